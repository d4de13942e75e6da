//! What guests get only by name: all that acts with the team's rights and cannot be kept to a guest's own folder.

use super::Refusal;
use crate::{
    config::Config,
    domain::{Access, Notice},
    notices::RefusalNotice,
};

#[derive(Clone, Copy, Debug)]
pub enum Grant<'a> {
    Tool(&'a str),
    /// An agent that is a program, by its id.
    OutsideAgent(&'a str),
    /// The keys of the skill of this name.
    SkillKeys(&'a str),
}

impl From<Grant<'_>> for Notice {
    fn from(grant: Grant<'_>) -> Self {
        Self::from(match grant {
            Grant::Tool(name) => RefusalNotice::TheTool { name: name.into() },
            Grant::OutsideAgent(name) => RefusalNotice::TheOutsideAgent { name: name.into() },
            Grant::SkillKeys(name) => RefusalNotice::TheSkillKeys { name: name.into() },
        })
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
        what: grant.into(),
        name: name.into(),
    })
}
