//! What guests get only by name: all that acts with the team's rights and cannot be kept to a guest's own folder.

use std::fmt;

use super::Refusal;
use crate::{config::Config, domain::Access};

#[derive(Clone, Copy, Debug)]
pub enum Grant<'a> {
    Tool(&'a str),
    /// An agent that is a program, by its id.
    OutsideAgent(&'a str),
    /// The keys of the skill of this name.
    SkillKeys(&'a str),
}

impl fmt::Display for Grant<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool(name) => write!(f, "the tool {name}"),
            Self::OutsideAgent(id) => write!(f, "the outside agent {id}"),
            Self::SkillKeys(name) => write!(f, "the keys of the skill {name}"),
        }
    }
}

/// Whether the work of a request with this `access` may have something that its agent's own rules allow.
pub fn may_grant(config: &Config, access: Access, grant: Grant<'_>) -> Result<(), Refusal> {
    let name = match grant {
        // Tools of MCP servers are called `<server>__<tool>`.
        Grant::Tool(name) if !matches!(name, "exec" | "process") && !name.contains("__") => return Ok(()),
        Grant::Tool(name) | Grant::OutsideAgent(name) | Grant::SkillKeys(name) => name,
    };
    if !access.is_guest() || config.guests.allow.contains(name) {
        return Ok(());
    }
    Err(Refusal::Guest {
        what: grant.to_string(),
        name: name.into(),
    })
}
