//! Which binding takes a chat.

use std::fmt;

use serde::Serialize;

use crate::{
    config::{Account, Anchor, Binding, Config, Feature, fold},
    domain::{DEFAULT_ACCOUNT, Inbound, PeerKind},
};

/// How closely a binding fits a chat, the closest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    Peer,
    ParentPeer,
    WildcardPeer,
    GuildRoles,
    Guild,
    Team,
    Account,
    Channel,
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Peer => "exact peer",
            Self::ParentPeer => "parent peer",
            Self::WildcardPeer => "wildcard peer",
            Self::GuildRoles => "guild and roles",
            Self::Guild => "guild",
            Self::Team => "team",
            Self::Account => "account",
            Self::Channel => "channel",
        })
    }
}

/// The first condition of a binding that a message fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    Channel,
    Account,
    PeerKind,
    Peer,
    Guild,
    Team,
    Roles,
}

/// How closely the bindings name a group, which puts it on the allowlist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Naming {
    Unnamed,
    /// By a `#name` that any guild could give to a channel, so it admits nothing by itself.
    ByCommonName,
    Guild,
    Group,
}

pub struct Found<'a> {
    pub winner: Option<(Tier, &'a Binding)>,
    pub naming: Naming,
}

/// A message's whereabouts, spelt as the config's ids are.
pub struct Chat<'a> {
    pub inbound: &'a Inbound,
    pub account: Option<&'a Account>,
    pub account_id: String,
    is_default_account: bool,
    /// The ids that a binding's peer may have, the closest first.
    pub peers: Vec<(String, Tier)>,
    pub guild: Option<String>,
    team: Option<String>,
}

impl<'a> Chat<'a> {
    pub fn new(config: &'a Config, inbound: &'a Inbound) -> Self {
        let (address, place) = (&inbound.address, &inbound.place);
        let account = config
            .account(&address.channel, &address.account)
            .map(|account| &**account);
        let account_id = address.account.to_lowercase();
        let peer = fold(&address.peer);
        let mut peers = Vec::new();
        if let Some(thread) = &address.thread {
            peers.push((format!("{peer}:topic:{}", thread.to_lowercase()), Tier::Peer));
        }
        peers.push((
            peer,
            if address.thread.is_some() {
                Tier::ParentPeer
            } else {
                Tier::Peer
            },
        ));
        peers.extend(
            place
                .parent_peer
                .as_ref()
                .map(|parent| (parent.to_lowercase(), Tier::ParentPeer)),
        );
        if let Some(name) = &place.name
            && Feature::NamedChannels.is_on(&address.channel)
        {
            peers.push((format!("#{}", fold(name)), peers[peers.len() - 1].1));
        }
        Self {
            inbound,
            account,
            is_default_account: account.map_or(account_id == DEFAULT_ACCOUNT, |account| account.is_default),
            account_id,
            peers,
            guild: place.guild.as_deref().map(str::to_lowercase),
            team: place.team.as_deref().map(str::to_lowercase),
        }
    }

    pub fn is_direct(&self) -> bool {
        self.inbound.address.kind == PeerKind::Direct
    }

    pub fn has_any_role(&self, roles: &[String]) -> bool {
        roles.iter().any(|role| {
            self.inbound
                .place
                .roles
                .iter()
                .any(|held| held.eq_ignore_ascii_case(role))
        })
    }

    pub fn fit(&self, binding: &Binding) -> Result<Tier, Miss> {
        let require = |holds: bool, miss| if holds { Ok(()) } else { Err(miss) };
        require(binding.channel == self.inbound.address.channel, Miss::Channel)?;
        require(binding.covers(&self.account_id, self.is_default_account), Miss::Account)?;
        let tier = match &binding.peer {
            // Platforms and configs disagree on what is a group and what a channel, so the two are alike.
            Some((kind, _)) if (*kind == PeerKind::Direct) != self.is_direct() => return Err(Miss::PeerKind),
            Some((_, id)) if id == "*" => Tier::WildcardPeer,
            Some((_, id)) => self.peers.iter().find(|(peer, _)| peer == id).ok_or(Miss::Peer)?.1,
            None if !binding.roles.is_empty() => Tier::GuildRoles,
            None if binding.guild.is_some() => Tier::Guild,
            None if binding.team.is_some() => Tier::Team,
            None if binding.account.as_deref() == Some("*") => Tier::Channel,
            None => Tier::Account,
        };
        require(binding.guild.is_none() || binding.guild == self.guild, Miss::Guild)?;
        require(binding.team.is_none() || binding.team == self.team, Miss::Team)?;
        require(
            binding.roles.is_empty() || self.has_any_role(&binding.roles),
            Miss::Roles,
        )?;
        Ok(tier)
    }

    /// Looks only at the bindings that name something of this chat's.
    pub fn search<'c>(&self, config: &'c Config) -> Found<'c> {
        let peers = self.peers.iter().map(|(id, _)| Anchor::Peer(id.clone()));
        let accounts = [None, Some(self.account_id.clone()), Some("*".into())].map(Anchor::Account);
        let anchors = peers
            .chain(self.guild.clone().map(Anchor::Guild))
            .chain(self.team.clone().map(Anchor::Team));
        let mut found = Found {
            winner: None,
            naming: Naming::Unnamed,
        };
        for binding in anchors.chain(accounts).flat_map(|anchor| config.bindings.at(&anchor)) {
            let fit = self.fit(binding);
            // Roles are the sender's, so a binding names the chat whoever speaks.
            if matches!(fit, Ok(_) | Err(Miss::Roles)) {
                found.naming = found.naming.max(naming(binding));
            }
            if let Ok(tier) = fit
                && found
                    .winner
                    .is_none_or(|(best, earlier)| (tier, binding.position) < (best, earlier.position))
            {
                found.winner = Some((tier, binding));
            }
        }
        found
    }
}

fn naming(binding: &Binding) -> Naming {
    match (binding.peer.as_ref().map(|(_, id)| id.as_str()), &binding.guild) {
        (Some(id), None) if id.starts_with('#') && Feature::Guilds.is_on(&binding.channel) => Naming::ByCommonName,
        (Some("*") | None, None) => Naming::Unnamed,
        (Some("*") | None, Some(_)) => Naming::Guild,
        (Some(_), _) => Naming::Group,
    }
}
