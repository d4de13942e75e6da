//! Why something is not allowed, in words for a model or a person to act on.

use std::fmt;

use crate::domain::AgentId;

/// More ids than this cost a model tokens and tell it little.
const MAX_LISTED: usize = 40;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("There is no agent \"{name}\".{} {}", hint(nearest), list(allowed))]
    UnknownAgent {
        name: String,
        nearest: Option<AgentId>,
        allowed: Vec<AgentId>,
    },
    #[error(
        "{from} is not allowed to spawn {to}: its subagents.allowAgents does not list it. {}",
        list(allowed)
    )]
    Spawn {
        from: AgentId,
        to: AgentId,
        allowed: Vec<AgentId>,
    },
    #[error("Messages between agents are not allowed: tools.agentToAgent.enabled is not true.")]
    SendingOff,
    #[error(
        "The message is not allowed: tools.agentToAgent.allow does not list {unlisted}. {}",
        list(allowed)
    )]
    Send { unlisted: AgentId, allowed: Vec<AgentId> },
    #[error(
        "{to} cannot be addressed here: it is not in the subagents.allowAgents of {bound}. {}",
        list(allowed)
    )]
    Address {
        bound: AgentId,
        to: AgentId,
        allowed: Vec<AgentId>,
    },
    /// `helper` is an agent that may use it, and whether this one may delegate to that one.
    #[error("{agent} is not allowed to use the tool {tool}: {rule}. {}", help(helper))]
    Tool {
        agent: AgentId,
        tool: String,
        rule: Rule,
        helper: Option<(AgentId, bool)>,
    },
    #[error("{agent} is not allowed to use the skill {skill}: {rule}. {}", help(helper))]
    Skill {
        agent: AgentId,
        skill: String,
        rule: Rule,
        helper: Option<(AgentId, bool)>,
    },
    #[error(
        "Work for a guest may not use {what}, whichever agent does it. An operator can allow that by adding \
         \"{name}\" to tools.guests.allow."
    )]
    Guest { what: String, name: String },
}

/// The config key that refused a name.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    Denies(String),
    Omits(String),
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denies(key) => write!(f, "it is denied by {key}"),
            Self::Omits(key) => write!(f, "it is not in {key}"),
        }
    }
}

fn hint(nearest: &Option<AgentId>) -> String {
    nearest
        .as_ref()
        .map(|id| format!(" Did you mean \"{id}\"?"))
        .unwrap_or_default()
}

fn list(allowed: &[AgentId]) -> String {
    let shown: Vec<_> = allowed.iter().take(MAX_LISTED).map(AgentId::as_str).collect();
    match allowed.len() - shown.len() {
        _ if shown.is_empty() => "Allowed: nobody.".into(),
        0 => format!("Allowed: {}.", shown.join(", ")),
        more => format!("Allowed: {} and {more} more.", shown.join(", ")),
    }
}

fn help(helper: &Option<(AgentId, bool)>) -> String {
    match helper {
        Some((id, true)) => format!("{id} may use it: delegate to {id}."),
        Some((id, false)) => format!("{id} may use it."),
        None => "No other agent may use it.".into(),
    }
}
