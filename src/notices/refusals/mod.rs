//! What the config does not allow, and what is possible instead.

use crate::domain::*;

notices! {
    pub enum RefusalNotice {
        // Agents
        NoSuchAgentNear { name: String, nearest: String },
        NoSuchAgentAmong { name: String, agents: Vec<AgentId> },
        UnknownAgent { name: String },
        DidYouMean { agent: AgentId },
        Spawn { from: AgentId, to: AgentId },
        SendingOff,
        Send { agent: AgentId },
        Address { to: AgentId, bound: AgentId },
        AllowedNobody,
        Allowed { agents: Vec<AgentId> },
        AllowedAndMore { agents: Vec<AgentId>, more: usize },

        // Tools and skills
        Tool { agent: AgentId, tool: String, rule: Notice },
        Skill { agent: AgentId, skill: String, rule: Notice },
        DeniedBy { key: String },
        NotIn { key: String },
        MayUseIt { agent: AgentId },
        NobodyMayUseIt,
        Guest { what: Notice, name: String },
        TheTool { name: String },
        TheOutsideAgent { name: String },
        TheSkillKeys { name: String },
    }
}
