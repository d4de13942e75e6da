//! Answers to the commands that people type in a chat.

use crate::domain::*;

notices! {
    pub enum CommandNotice {
        Help,
        Unknown { name: String },

        // /stop and /new
        NothingRunning,
        Stopped { requests: Notice, tasks: Notice },
        NewConversation,
        StoppedTasks { tasks: Notice },
        RestUnread,

        // /agent and /agents
        WhoAnswers { agent: AgentId },
        Chosen { agent: AgentId },
        Agent { agent: AgentId, here: bool },

        // /tasks, /status and /usage
        NoTasks,
        Status { agent: AgentId, model: Option<Notice>, requests: Notice, tasks: Notice },
        OnModel { model: String },
        Usage { what: Notice, calls: u64, tokens: u64, cost: Notice },
        Quoted { title: String },
        Today,
        NothingUsed,

        // /approve and /deny
    }
}
