//! Why something is not allowed. As a [`Notice`] it is for a person to act on, and as text for a model.

use std::fmt;

use crate::{
    domain::{AgentId, Notice},
    notices::RefusalNotice,
    prompts::page,
};

/// More ids than this cost a model tokens and tell it little.
const MAX_LISTED: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    UnknownAgent {
        name: String,
        nearest: Option<AgentId>,
        allowed: Vec<AgentId>,
    },
    Spawn {
        from: AgentId,
        to: AgentId,
        allowed: Vec<AgentId>,
    },
    SendingOff,
    Send {
        unlisted: AgentId,
        allowed: Vec<AgentId>,
    },
    Address {
        bound: AgentId,
        to: AgentId,
        allowed: Vec<AgentId>,
    },
    /// `helper` is an agent that may use it, and whether this one may delegate to that one.
    Tool {
        agent: AgentId,
        tool: String,
        rule: Rule,
        helper: Option<(AgentId, bool)>,
    },
    Skill {
        agent: AgentId,
        skill: String,
        rule: Rule,
        helper: Option<(AgentId, bool)>,
    },
    Guest {
        what: Notice,
        name: String,
    },
}

/// The config key that refused a name.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    Denies(String),
    Omits(String),
}

impl From<Rule> for Notice {
    fn from(rule: Rule) -> Self {
        Self::from(match rule {
            Rule::Denies(key) => RefusalNotice::DeniedBy { key },
            Rule::Omits(key) => RefusalNotice::NotIn { key },
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Notice::from(self.clone()).fmt(f)
    }
}

impl Refusal {
    /// What is refused, and then what is possible.
    fn sentences(self) -> Vec<RefusalNotice> {
        match self {
            Self::UnknownAgent { name, nearest, allowed } => {
                let mut sentences = vec![RefusalNotice::UnknownAgent { name }];
                sentences.extend(nearest.map(|agent| RefusalNotice::DidYouMean { agent }));
                sentences.push(list(allowed));
                sentences
            }
            Self::Spawn { from, to, allowed } => vec![RefusalNotice::Spawn { from, to }, list(allowed)],
            Self::SendingOff => vec![RefusalNotice::SendingOff],
            Self::Send { unlisted, allowed } => vec![RefusalNotice::Send { agent: unlisted }, list(allowed)],
            Self::Address { bound, to, allowed } => vec![RefusalNotice::Address { to, bound }, list(allowed)],
            Self::Tool {
                agent,
                tool,
                rule,
                helper,
            } => {
                let rule = rule.into();
                vec![RefusalNotice::Tool { agent, tool, rule }, help(helper)]
            }
            Self::Skill {
                agent,
                skill,
                rule,
                helper,
            } => {
                let rule = rule.into();
                vec![RefusalNotice::Skill { agent, skill, rule }, help(helper)]
            }
            Self::Guest { what, name } => vec![RefusalNotice::Guest { what, name }],
        }
    }
}

impl From<Refusal> for Notice {
    fn from(refusal: Refusal) -> Self {
        Self::sentences(refusal.sentences())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sentences = self.clone().sentences();
        match self {
            Self::Tool {
                helper: Some((helper, true)),
                ..
            }
            | Self::Skill {
                helper: Some((helper, true)),
                ..
            } => {
                let advice = page!("calls").fill("delegate instead", &[("helper", helper)]);
                write!(f, "{} {advice}", sentences[0])
            }
            _ => Notice::sentences(sentences).fmt(f),
        }
    }
}

impl std::error::Error for Refusal {}

fn list(mut agents: Vec<AgentId>) -> RefusalNotice {
    let more = agents.len().saturating_sub(MAX_LISTED);
    agents.truncate(MAX_LISTED);
    match more {
        _ if agents.is_empty() => RefusalNotice::AllowedNobody,
        0 => RefusalNotice::Allowed { agents },
        more => RefusalNotice::AllowedAndMore { agents, more },
    }
}

fn help(helper: Option<(AgentId, bool)>) -> RefusalNotice {
    helper.map_or(RefusalNotice::NobodyMayUseIt, |(agent, _)| RefusalNotice::MayUseIt {
        agent,
    })
}
