//! A made-up message, as `routing debug` and the console describe it.

use serde::Deserialize;
use utoipa::ToSchema;

use super::{Admission, route};
use crate::{
    config::{Anchor, Config, GroupRules, bare_id, channel_name},
    domain::{API, Address, DEFAULT_ACCOUNT, Inbound, PeerKind, Place, Sender, WEB},
};

#[derive(clap::Args, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Trial {
    /// feishu, discord, telegram, slack, weixin or web [default with other flags: web]
    #[arg(long)]
    channel: Option<String>,
    /// The bot account [default: the channel's default account]
    #[arg(long, value_name = "ID")]
    account_id: Option<String>,
    /// direct (or dm), group or channel
    #[arg(long, value_name = "KIND", value_parser = peer_kind)]
    peer_kind: Option<PeerKind>,
    /// The id of the group or the person, or #name
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    peer_id: Option<String>,
    /// The Discord or Slack channel's name
    #[arg(long, value_name = "NAME")]
    peer_name: Option<String>,
    /// The channel that holds a Discord thread
    #[arg(long, value_name = "ID")]
    parent_peer_id: Option<String>,
    /// The thread or topic
    #[arg(long, value_name = "ID")]
    thread_id: Option<String>,
    /// The Discord server
    #[arg(long, value_name = "ID")]
    guild_id: Option<String>,
    /// The sender's Discord roles
    #[arg(long, value_name = "ID,...", value_delimiter = ',')]
    roles: Vec<String>,
    /// The Slack workspace
    #[arg(long, value_name = "ID")]
    team_id: Option<String>,
    /// Who speaks [default: the peer of a direct chat, or someone who may speak in the group]
    #[arg(long, value_name = "ID")]
    sender_id: Option<String>,
    /// The message does not mention the bot
    #[arg(long)]
    no_mention: bool,
    /// The message, to explain @agent and keyword routes
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
}

fn peer_kind(word: &str) -> Result<PeerKind, &'static str> {
    crate::config::peer_kind(word).ok_or("write direct, dm, group or channel")
}

impl Trial {
    /// The message, with what was left out filled in.
    pub fn inbound(self, config: &Config) -> Inbound {
        let channel = self.channel.as_deref().map_or(WEB.into(), channel_name);
        let named = self
            .account_id
            .filter(|id| id != DEFAULT_ACCOUNT || config.account(&channel, id).is_some());
        let default = config
            .accounts
            .iter()
            .find(|account| account.channel == channel && account.is_default);
        let account = named
            .as_deref()
            .or(default.map(|account| account.id.as_str()))
            .unwrap_or(DEFAULT_ACCOUNT);
        // Some ids differ by case alone, so one that needs no unwrapping stays as it was typed.
        let id = |typed: String| {
            Some(bare_id(&typed))
                .filter(|bare| *bare != typed.to_lowercase())
                .unwrap_or(typed)
        };
        let peer = self.peer_id.map(id);
        let bound = |peer: &String| {
            Some(
                config
                    .bindings
                    .at(&Anchor::Peer(peer.to_lowercase()))
                    .next()?
                    .peer
                    .as_ref()?
                    .0,
            )
        };
        let kind = self
            .peer_kind
            .or_else(|| peer.as_ref().and_then(bound))
            .unwrap_or(match &peer {
                _ if self.guild_id.is_some() => PeerKind::Channel,
                _ if channel == WEB => PeerKind::Group,
                Some(_) if channel != API => PeerKind::Group,
                _ => PeerKind::Direct,
            });
        let peer = peer.unwrap_or("unknown".into());
        let guessed = self.sender_id.is_none() && kind != PeerKind::Direct;
        let sender = self
            .sender_id
            .map_or_else(|| if guessed { "unknown".into() } else { peer.clone() }, id);
        let address = Address {
            thread: self.thread_id,
            ..Address::new(&channel, account, kind, &peer)
        };
        let mut inbound = Inbound::new(address, Sender::named(&sender), self.text.unwrap_or_default());
        inbound.mentioned = !self.no_mention;
        inbound.place = Place {
            name: self.peer_name.map(|name| name.trim_start_matches('#').into()),
            parent_peer: self.parent_peer_id,
            guild: self.guild_id,
            roles: self.roles,
            team: self.team_id,
        };
        guessed
            .then(|| from_someone_admitted(config, &inbound))
            .flatten()
            .unwrap_or(inbound)
    }
}

/// A question about a group that names no sender should not be answered with a refusal of the sender.
fn from_someone_admitted(config: &Config, inbound: &Inbound) -> Option<Inbound> {
    fn senders(group: &GroupRules) -> Vec<&String> {
        group
            .senders
            .iter()
            .flatten()
            .chain(group.children.values().flat_map(senders))
            .collect()
    }
    let rules = config
        .account(&inbound.address.channel, &inbound.address.account)
        .map(|account| &account.rules);
    let listed = rules.into_iter().flat_map(|rules| {
        rules
            .group_senders
            .iter()
            .chain(rules.groups.values().chain(rules.guilds.values()).flat_map(senders))
    });
    let tries = [&inbound.sender.id].into_iter().chain(listed);
    let mut tries = tries.map(|id| Inbound {
        sender: Sender::named(id),
        ..inbound.clone()
    });
    tries.find(|tried| !matches!(route(config, tried).admission, Admission::Refused(_)))
}
