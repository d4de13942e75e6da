//! `routing debug`

use std::fmt::Write;

use serde::Serialize;

use super::{Context, Result};
use crate::{
    config::Config,
    domain::{RoutingRecord, text},
    routing::{self, Explanation, Trial},
};

/// Of the bindings that do not match at all, people are shown this many. `--json` has every one.
const MISSES_SHOWN: usize = 30;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Explain where a message would go. With no flags, list the last messages received
    Debug(Trial),
}

pub fn run(cx: &Context, Command::Debug(args): Command) -> Result {
    let config = cx.config()?;
    if args == Trial::default() {
        return cx.show(&recent(&config)?, |messages| describe_recent(&config, messages));
    }
    let explanation = routing::explain(&config, &args.inbound(&config));
    cx.show(&explanation, describe)
}

fn describe(explained: &Explanation) -> String {
    let Explanation {
        agent_id,
        matched_by,
        session_key,
        sender,
        reach,
        ..
    } = explained;
    let mut text = format!("agent:    {agent_id} ({matched_by})\nsession:  {session_key}\n");
    let reason = explained
        .reason
        .as_ref()
        .map(|reason| format!(": {reason}"))
        .unwrap_or_default();
    _ = writeln!(text, "decision: {}{reason}", explained.admission.replace('_', " "));
    let standing = if explained.operator {
        "an operator"
    } else {
        "not an operator"
    };
    _ = writeln!(text, "sender:   {sender}, {standing}; reach {reach:?}");
    explained
        .account_off
        .iter()
        .for_each(|why| _ = writeln!(text, "account:  off: {why}"));
    text.push('\n');
    let verdict = |won| if won { "won " } else { "lost" };
    let mut misses = 0;
    for binding in &explained.bindings {
        misses += usize::from(binding.tier.is_none());
        if binding.tier.is_some() || misses <= MISSES_SHOWN {
            let (outcome, agent) = (verdict(binding.won), &binding.agent_id);
            _ = writeln!(
                text,
                "{outcome} bindings[{}] → {agent}: {}",
                binding.index, binding.reason
            );
        }
    }
    if misses > MISSES_SHOWN {
        _ = writeln!(
            text,
            "{} more bindings do not match. --json says why.",
            misses - MISSES_SHOWN
        );
    }
    for route in &explained.routes {
        let notify = route
            .notify
            .as_ref()
            .map(|agent| format!(", notifying {agent}"))
            .unwrap_or_default();
        let (outcome, agent) = (verdict(route.won), &route.agent_id);
        _ = writeln!(
            text,
            "{outcome} route \"{}\" → {agent}{notify}: {}",
            route.keyword, route.reason
        );
    }
    format!(
        "{}\n\nA binding for exactly this chat:\n  {},",
        text.trim_end(),
        explained.binding_to_paste
    )
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Recent {
    #[serde(flatten)]
    record: RoutingRecord,
    binding_to_paste: serde_json::Value,
}

fn recent(config: &Config) -> Result<Vec<Recent>> {
    let with_binding = |record: RoutingRecord| Recent {
        binding_to_paste: routing::binding_for(&record.agent, &record.address, &record.place),
        record,
    };
    Ok(config.home.routing_records()?.into_iter().map(with_binding).collect())
}

fn describe_recent(config: &Config, messages: &[Recent]) -> String {
    if messages.is_empty() {
        return "No message has come from a chat platform yet. Run `clawcrew serve` and write to the bot, \
                or describe a message with --channel."
            .into();
    }
    let describe = |Recent {
                        record,
                        binding_to_paste,
                    }: &Recent| {
        let RoutingRecord {
            address,
            place,
            sender,
            agent,
            why,
            ..
        } = record;
        let at = config
            .timezone
            .to_datetime(record.at)
            .strftime("%Y-%m-%d %H:%M:%S")
            .to_string();
        let mut line = format!(
            "{at}  {} account {}  {} {}",
            address.channel, address.account, address.kind, address.peer
        );
        let known = [
            ("name", &place.name),
            ("thread", &address.thread),
            ("parent", &place.parent_peer),
            ("guild", &place.guild),
            ("team", &place.team),
        ];
        for (label, value) in known {
            value
                .iter()
                .for_each(|value| _ = write!(line, "  {label} {}", text::one_line(value, 80)));
        }
        let (name, said) = (text::one_line(&sender.name, 40), text::one_line(&record.preview, 80));
        format!(
            "{line}\n  from {name} ({}): {said}\n  agent {agent}: {why}\n  binding: {binding_to_paste},\n",
            sender.id
        )
    };
    messages.iter().map(describe).collect::<Vec<_>>().join("\n")
}
