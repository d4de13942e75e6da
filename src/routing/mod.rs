//! Where a message goes and whether it gets in. Every decision is pure, and [`explain`] shows its working.

mod admission;
mod bindings;
mod explain;
mod keys;
mod operators;
mod text;
mod trial;

pub use bindings::Tier;
pub use explain::{BindingVerdict, Explanation, RouteVerdict, binding_for, explain};
pub use keys::session_key;
pub use operators::operators_chats;
pub use text::{ChatCommand, Parsed, keyword_route, parse, split_agent};
pub use trial::Trial;

use crate::{
    config::{Config, KeywordRoute},
    domain::{Access, AgentId, Inbound, Notice},
    notices::NotAdmitted,
    policy::{self, Refusal},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// The chat's bound agent. It is in the config unless the message is refused.
    pub agent: AgentId,
    pub admission: Admission,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Admission {
    Admitted,
    /// A stranger's direct message. It gets in only if an operator has paired the sender.
    NeedsPairing,
    /// A message in an admitted group that lacks the needed mention. It is kept as context.
    Unaddressed,
    Refused(Notice),
}

pub fn route(config: &Config, inbound: &Inbound) -> Route {
    let chat = bindings::Chat::new(config, inbound);
    decide(config, &chat, &chat.search(config))
}

fn decide(config: &Config, chat: &bindings::Chat<'_>, found: &bindings::Found<'_>) -> Route {
    let agent = found
        .winner
        .map_or(&config.coordinator, |(_, binding)| &binding.agent)
        .clone();
    let (admission, access) = admission::admit(config, chat, found.naming, &agent);
    let admission = match found.winner {
        Some((_, binding)) if !config.agents.contains_key(&agent) => {
            Admission::Refused(Notice::from(NotAdmitted::BoundToNobody {
                binding: binding.position,
                agent: agent.clone(),
            }))
        }
        _ => admission,
    };
    Route {
        agent,
        admission,
        access,
    }
}

/// Whom a message's text asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum Addressee<'a> {
    /// Nobody in particular: the chat's own agent answers.
    Usual,
    /// It starts with `@agent`.
    Named(AgentId),
    Keyword(&'a KeywordRoute),
}

/// An `@agent` that the sender may not address is refused. A keyword route to one is passed over, since the sender
/// did not ask for it.
pub fn addressee<'a>(config: &'a Config, route: &Route, parsed: &Parsed) -> Result<Addressee<'a>, Refusal> {
    let may_address = |agent| policy::may_address(config, route.access, &route.agent, agent);
    if let Some(agent) = &parsed.agent {
        return may_address(agent).map(|()| Addressee::Named(agent.clone()));
    }
    let routed = keyword_route(config, &parsed.text)
        .filter(|found| parsed.command.is_none() && may_address(&found.agent).is_ok());
    Ok(routed.map_or(Addressee::Usual, Addressee::Keyword))
}
