//! Which agent and which session a message goes to.

use std::collections::HashMap;

use crate::domain::{AgentId, PeerKind};

/// All its ids but the agent's are in lower case.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    /// Its place in the config's `bindings`.
    pub position: usize,
    /// It may name no agent of the config. Its chats are then refused.
    pub agent: AgentId,
    pub channel: String,
    /// None means the default account, and `*` every account.
    pub account: Option<String>,
    /// An id, `#name` or `*`.
    pub peer: Option<(PeerKind, String)>,
    pub guild: Option<String>,
    /// Any one of them is enough.
    pub roles: Vec<String>,
    pub team: Option<String>,
}

/// The narrowest thing that a binding names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Anchor {
    Peer(String),
    Guild(String),
    Team(String),
    Account(Option<String>),
}

impl Binding {
    /// Whether it is for this account of its channel.
    pub fn covers(&self, account: &str, is_default: bool) -> bool {
        self.account
            .as_deref()
            .map_or(is_default, |id| id == "*" || id == account)
    }

    pub fn anchor(&self) -> Anchor {
        match (&self.peer, &self.guild, &self.team) {
            (Some((_, id)), ..) if id != "*" => Anchor::Peer(id.clone()),
            (_, Some(guild), _) => Anchor::Guild(guild.clone()),
            (.., Some(team)) => Anchor::Team(team.clone()),
            _ => Anchor::Account(self.account.clone()),
        }
    }
}

/// The bindings in the order of the file, indexed so that routing looks only at those that could match.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    all: Vec<Binding>,
    anchored: HashMap<Anchor, Vec<usize>>,
}

impl Bindings {
    pub fn push(&mut self, binding: Binding) {
        self.anchored.entry(binding.anchor()).or_default().push(self.all.len());
        self.all.push(binding);
    }

    pub fn all(&self) -> &[Binding] {
        &self.all
    }

    pub fn at(&self, anchor: &Anchor) -> impl Iterator<Item = &Binding> + use<'_> {
        self.anchored
            .get(anchor)
            .into_iter()
            .flatten()
            .map(|&index| &self.all[index])
    }
}

/// An entry of `routes`.
#[derive(Clone, Debug, PartialEq)]
pub struct KeywordRoute {
    /// As [`fold`](crate::config::fold) spells them.
    pub keywords: Vec<String>,
    pub agent: AgentId,
    /// An agent that learns the outcome.
    pub notify: Option<AgentId>,
}

/// `session`.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionRules {
    pub dm_scope: DmScope,
    pub main_key: String,
    /// `identityLinks`: from `<channel>:<peer>` in lower case to the one name of that person.
    pub identities: HashMap<String, String>,
}

/// From the most shared to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DmScope {
    Main,
    PerPeer,
    PerChannelPeer,
    #[default]
    PerAccountChannelPeer,
}
