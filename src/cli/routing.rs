//! `routing debug`

use std::{fmt::Write, io::ErrorKind};

use serde::Serialize;

use super::{Context, Failure, Result};
use crate::{
    config::{Anchor, Config, GroupRules, bare_id, channel_name},
    domain::{API, Address, DEFAULT_ACCOUNT, Heard, Inbound, PeerKind, Place, Sender, WEB, text},
    routing::{self, Admission, Explanation},
};

/// Of the bindings that do not match at all, people are shown this many. `--json` has every one.
const MISSES_SHOWN: usize = 30;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Explain where a message would go. With no flags, list the last messages received
    Debug(Args),
}

#[derive(clap::Args, Default, PartialEq)]
pub struct Args {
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

pub fn run(cx: &Context, Command::Debug(args): Command) -> Result {
    let config = cx.config()?;
    if args == Args::default() {
        return cx.show(&recent(&config)?, |messages| describe_recent(&config, messages));
    }
    let explanation = routing::explain(&config, &inbound(&config, args));
    cx.show(&explanation, describe)
}

fn inbound(config: &Config, args: Args) -> Inbound {
    let channel = args.channel.as_deref().map_or(WEB.into(), channel_name);
    let named = args.account_id.filter(|id| id != DEFAULT_ACCOUNT || config.account(&channel, id).is_some());
    let default = config.accounts.iter().find(|account| account.channel == channel && account.is_default);
    let account = named.as_deref().or(default.map(|account| account.id.as_str())).unwrap_or(DEFAULT_ACCOUNT);
    // Some ids differ by case alone, so one that needs no unwrapping stays as it was typed.
    let id = |typed: String| Some(bare_id(&typed)).filter(|bare| *bare != typed.to_lowercase()).unwrap_or(typed);
    let peer = args.peer_id.map(id);
    let bound = |peer: &String| Some(config.bindings.at(&Anchor::Peer(peer.to_lowercase())).next()?.peer.as_ref()?.0);
    let kind = args.peer_kind.or_else(|| peer.as_ref().and_then(bound)).unwrap_or(match &peer {
        _ if args.guild_id.is_some() => PeerKind::Channel,
        _ if channel == WEB => PeerKind::Group,
        Some(_) if channel != API => PeerKind::Group,
        _ => PeerKind::Direct,
    });
    let peer = peer.unwrap_or("unknown".into());
    let guessed = args.sender_id.is_none() && kind != PeerKind::Direct;
    let sender = args.sender_id.map_or_else(|| if guessed { "unknown".into() } else { peer.clone() }, id);
    let address = Address { thread: args.thread_id, ..Address::new(&channel, account, kind, &peer) };
    let mut inbound = Inbound::new(address, Sender::named(&sender), args.text.unwrap_or_default());
    inbound.mentioned = !args.no_mention;
    inbound.place = Place {
        name: args.peer_name.map(|name| name.trim_start_matches('#').into()),
        parent_peer: args.parent_peer_id,
        guild: args.guild_id,
        roles: args.roles,
        team: args.team_id,
    };
    guessed.then(|| from_someone_admitted(config, &inbound)).flatten().unwrap_or(inbound)
}

/// A question about a group that names no sender should not be answered with a refusal of the sender.
fn from_someone_admitted(config: &Config, inbound: &Inbound) -> Option<Inbound> {
    fn senders(group: &GroupRules) -> Vec<&String> {
        group.senders.iter().flatten().chain(group.children.values().flat_map(senders)).collect()
    }
    let rules = config.account(&inbound.address.channel, &inbound.address.account).map(|account| &account.rules);
    let listed = rules.into_iter().flat_map(|rules| {
        rules.group_senders.iter().chain(rules.groups.values().chain(rules.guilds.values()).flat_map(senders))
    });
    let tries = [&inbound.sender.id].into_iter().chain(listed);
    let mut tries = tries.map(|id| Inbound { sender: Sender::named(id), ..inbound.clone() });
    tries.find(|tried| !matches!(routing::route(config, tried).admission, Admission::Refused(_)))
}

fn describe(explained: &Explanation) -> String {
    let Explanation { agent_id, matched_by, session_key, sender, reach, .. } = explained;
    let mut text = format!("agent:    {agent_id} ({matched_by})\nsession:  {session_key}\n");
    let reason = explained.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    _ = writeln!(text, "decision: {}{reason}", explained.admission.replace('_', " "));
    let standing = if explained.operator { "an operator" } else { "not an operator" };
    _ = writeln!(text, "sender:   {sender}, {standing}; reach {reach:?}");
    explained.account_off.iter().for_each(|why| _ = writeln!(text, "account:  off: {why}"));
    text.push('\n');
    let verdict = |won| if won { "won " } else { "lost" };
    let mut misses = 0;
    for binding in &explained.bindings {
        misses += usize::from(binding.tier.is_none());
        if binding.tier.is_some() || misses <= MISSES_SHOWN {
            let (outcome, agent) = (verdict(binding.won), &binding.agent_id);
            _ = writeln!(text, "{outcome} bindings[{}] → {agent}: {}", binding.index, binding.reason);
        }
    }
    if misses > MISSES_SHOWN {
        _ = writeln!(text, "{} more bindings do not match. --json says why.", misses - MISSES_SHOWN);
    }
    for route in &explained.routes {
        let notify = route.notify.as_ref().map(|agent| format!(", notifying {agent}")).unwrap_or_default();
        let (outcome, agent) = (verdict(route.won), &route.agent_id);
        _ = writeln!(text, "{outcome} route \"{}\" → {agent}{notify}: {}", route.keyword, route.reason);
    }
    format!("{}\n\nA binding for exactly this chat:\n  {},", text.trim_end(), explained.binding_to_paste)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Recent {
    #[serde(flatten)]
    heard: Heard,
    binding_to_paste: serde_json::Value,
}

fn recent(config: &Config) -> Result<Vec<Recent>> {
    let path = config.home.recent_messages();
    let lines = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.map_err(|error| Failure::failed(format!("cannot read {}: {error}", path.display())))?,
    };
    // The service may be in the middle of the last line.
    let heard = lines.lines().filter_map(|line| serde_json::from_str::<Heard>(line).ok());
    let with_binding = |heard: Heard| Recent {
        binding_to_paste: routing::binding_for(&heard.agent, &heard.address, &heard.place),
        heard,
    };
    Ok(heard.map(with_binding).collect())
}

fn describe_recent(config: &Config, messages: &[Recent]) -> String {
    if messages.is_empty() {
        return "No message has come from a chat platform yet. Run `clawcrew serve` and write to the bot, \
                or describe a message with --channel."
            .into();
    }
    let describe = |Recent { heard, binding_to_paste }: &Recent| {
        let Heard { address, place, sender, agent, why, .. } = heard;
        let at = config.timezone.to_datetime(heard.at).strftime("%Y-%m-%d %H:%M:%S").to_string();
        let mut line =
            format!("{at}  {} account {}  {} {}", address.channel, address.account, address.kind, address.peer);
        let known = [
            ("name", &place.name),
            ("thread", &address.thread),
            ("parent", &place.parent_peer),
            ("guild", &place.guild),
            ("team", &place.team),
        ];
        for (label, value) in known {
            value.iter().for_each(|value| _ = write!(line, "  {label} {}", text::one_line(value, 80)));
        }
        let (name, said) = (text::one_line(&sender.name, 40), text::one_line(&heard.preview, 80));
        format!(
            "{line}\n  from {name} ({}): {said}\n  agent {agent}: {why}\n  binding: {binding_to_paste},\n",
            sender.id
        )
    };
    messages.iter().map(describe).collect::<Vec<_>>().join("\n")
}
