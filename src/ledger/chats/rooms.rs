//! Agents that address each other in a room. The rules are those of bots in a group, with no platform in between.

use super::groups;
use crate::{
    config::Config,
    domain::*,
    ledger::{Result, Txn},
    policy, routing,
    store::tables::MESSAGES,
};

/// Messages of the room that an agent is given with a hand-over, at most.
const CONTEXT_MESSAGES: usize = 20;

/// The agents that take over when `author` writes their `@name` in a room.
pub(in crate::ledger) fn colleagues(config: &Config, author: &AgentId) -> Vec<AgentId> {
    let agents = config.agents.keys();
    Vec::from_iter(
        agents
            .filter(|other| policy::may_hand_over(config, author, other))
            .cloned(),
    )
}

/// Sets to work each agent that a reply names. `seq` is its place in its chat.
pub(in crate::ledger) fn hand_over(txn: &mut Txn, request: &Request, author: &AgentId, seq: u64) -> Result<()> {
    let room = &request.origin.address;
    if room.channel != WEB {
        return Ok(());
    }
    let reply = MESSAGES.need(txn, &(room.clone(), seq))?;
    if !reply.text.contains('@') {
        return Ok(());
    }
    for agent in colleagues(&txn.config, author) {
        if groups::names_agent(txn, &reply.text, &agent) && groups::may_pass_on(txn, room, request)? {
            let said = Inbound {
                context: context(txn, room, &agent, seq)?,
                files: reply.files.clone(),
                ..Inbound::new(room.clone(), groups::as_bot(author), &reply.text)
            };
            groups::pass_on(txn, request, said, &agent, request.origin.access)?;
        }
    }
    Ok(())
}

/// What people and agents have said before the message `seq`, since `agent` last spoke.
fn context(txn: &Txn, room: &Address, agent: &AgentId, seq: u64) -> Result<Vec<String>> {
    let earlier = MESSAGES.scan(room).before(&seq).reverse().limit(CONTEXT_MESSAGES);
    let mut lines = Vec::new();
    for message in earlier.read(txn)? {
        let is_own = message.kind == MessageKind::Reply && message.sender == agent.as_str();
        let is_reset = || {
            matches!(
                routing::parse(&txn.config, &message.text).command,
                Some(routing::ChatCommand::New(_))
            )
        };
        if is_own || message.kind == MessageKind::User && is_reset() {
            break;
        }
        if message.kind != MessageKind::Notice {
            let heard = Received::new(room.clone(), "", Sender::named(&message.sender), message.text);
            lines.push(groups::context_line(txn, &heard));
        }
    }
    lines.reverse();
    Ok(lines)
}
