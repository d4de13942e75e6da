//! Life in a group: context, several of our bots, agents that address each other, and the cap on bots' turns.
//!
//! Our agents never hear each other through the platform, because some platforms forward a bot's messages and some do
//! not. The word is passed here, in the commit that records the delivery.

use super::{account_key, inbound};
use crate::{
    config::Config,
    domain::*,
    ledger::{NewRequest, Result, Txn, briefing, intake, requests},
    notices::ChatNotice,
    policy,
    routing::{self, Admission, Route},
    store::tables::{BOTS, CONTEXT_MESSAGES, GROUPS, OPEN_REQUESTS, OUTBOX, REQUESTS},
};

/// Of one context message, and of all that go with one request.
const LINE_CHARS: usize = 500;
const CONTEXT_CHARS: usize = 4000;
const CONTEXT_SECONDS: i64 = 24 * 3600;
const RECENT_MINUTES: i64 = 5;
const POSTS_REMEMBERED: usize = 32;
/// After this long without a bot's turn the count starts again, so that a bot that posts alerts is not shut out for good.
const BOT_PAUSE_SECONDS: i64 = 600;

/// Whether the text has `@name` as a word.
fn calls(text: &str, name: &str) -> bool {
    let (text, in_word) = (text.to_lowercase(), |c: char| {
        c.is_ascii_alphanumeric() || c == '_' || c == '-'
    });
    !name.is_empty()
        && text
            .match_indices(&format!("@{}", name.to_lowercase()))
            .any(|(at, found)| {
                let (before, after) = (text.split_at(at).0, text.split_at(at + found.len()).1);
                !before.ends_with(in_word) && !after.starts_with(in_word)
            })
}

/// The same chat as each of the channel's other accounts sees it.
pub(super) fn other_accounts(config: &Config, chat: &Address) -> Vec<Address> {
    let accounts = config.accounts.iter().filter(|account| {
        chat.kind != PeerKind::Direct
            && account.channel == chat.channel
            && account.id != chat.account
            && account.connection.is_ok()
    });
    accounts
        .map(|account| Address {
            account: account.id.clone(),
            ..chat.clone()
        })
        .collect()
}

/// The agents that `asked`'s sender can reach in its chat through other bots, each with the first such bot.
pub fn other_speakers(config: &Config, asked: &Inbound) -> Vec<(Address, Route)> {
    let mut speakers: Vec<(Address, Route)> = Vec::new();
    for address in other_accounts(config, &asked.address) {
        let probe = Inbound::new(address.clone(), asked.sender.clone(), "");
        let route = routing::route(
            config,
            &Inbound {
                place: asked.place.clone(),
                mentioned: true,
                ..probe
            },
        );
        if matches!(route.admission, Admission::Admitted) && speakers.iter().all(|(_, it)| it.agent != route.agent) {
            speakers.push((address, route));
        }
    }
    speakers
}

pub(in crate::ledger) fn load_group(txn: &Txn, chat: &Address) -> Result<Group> {
    Ok(GROUPS
        .get(txn, &(chat.channel.clone(), chat.peer.clone()))?
        .unwrap_or_default())
}

fn change_group<T>(txn: &mut Txn, chat: &Address, change: impl FnOnce(&mut Group) -> T) -> Result<T> {
    let before = load_group(txn, chat)?;
    let mut group = before.clone();
    let output = change(&mut group);
    if group != before {
        txn.put(&GROUPS, &(chat.channel.clone(), chat.peer.clone()), group);
    }
    Ok(output)
}

pub(super) fn note_person(txn: &mut Txn, message: &Received) -> Result<()> {
    let place = Place {
        roles: Vec::new(),
        ..message.place.clone()
    };
    change_group(txn, &message.address, |group| {
        (group.place, group.bot_turns) = (place, 0)
    })
}

pub(super) fn note_title(txn: &mut Txn, message: &Received) -> Result<()> {
    let Some(title) = &message.group_title else {
        return Ok(());
    };
    change_group(txn, &message.address, |group| group.title = Some(title.clone()))
}

/// A context message on one line, with its time unless that is about now.
pub(super) fn context_line(txn: &Txn, message: &Received) -> String {
    let files: String = message
        .files
        .iter()
        .map(|file| format!(" [file {}]", text::one_line(&file.name, 80)))
        .collect();
    let earlier = message
        .written
        .filter(|at| txn.now.at.duration_since(*at).as_mins() >= RECENT_MINUTES);
    let when = earlier
        .map(|at| format!(" [{}]", text::moment(at, &txn.config.timezone)))
        .unwrap_or_default();
    let (name, said) = (
        text::one_line(&message.sender.name, 60),
        text::one_line(&message.text, LINE_CHARS),
    );
    format!("{name}: {said}{files}{when}")
}

pub(super) fn keep_as_context(txn: &mut Txn, mut message: Received) -> Result<()> {
    let chat = message.address.clone();
    (message.text, message.quote) = (text::clip(&message.text, LINE_CHARS).into(), None);
    let number = CONTEXT_MESSAGES
        .scan(&chat)
        .reverse()
        .first(txn)?
        .map_or(0, |last| last.number + 1);
    txn.put(
        &CONTEXT_MESSAGES,
        &(chat.clone(), number),
        ContextMessage {
            number,
            at: txn.now.at,
            message,
        },
    );
    if let Some(oldest) = number.checked_sub(history_limit(txn, &chat) as u64) {
        txn.delete(&CONTEXT_MESSAGES, &(chat, oldest));
    }
    Ok(())
}

fn history_limit(txn: &Txn, chat: &Address) -> usize {
    txn.config
        .account(&chat.channel, &chat.account)
        .map_or(0, |account| account.history_limit)
}

/// The latest context messages, the oldest first. They enter the session's history, so they are given once.
pub(super) fn take_context(txn: &mut Txn, chat: &Address) -> Result<Vec<Received>> {
    let (mut context, mut chars) = (Vec::new(), 0);
    for ContextMessage { number, at, message } in CONTEXT_MESSAGES.scan(chat).reverse().read(txn)? {
        txn.delete(&CONTEXT_MESSAGES, &(chat.clone(), number));
        chars += message.text.chars().count();
        if chars <= CONTEXT_CHARS && txn.now.at.as_second() - at.as_second() < CONTEXT_SECONDS {
            context.push(message);
        }
    }
    context.truncate(history_limit(txn, chat));
    context.reverse();
    Ok(context)
}

pub(super) fn remember_post(txn: &mut Txn, chat: &Address, id: &str) -> Result<()> {
    if chat.kind == PeerKind::Direct || id.is_empty() {
        return Ok(());
    }
    change_group(txn, chat, |group| {
        group.posted.push((chat.account.clone(), id.into()));
        group
            .posted
            .drain(..group.posted.len().saturating_sub(POSTS_REMEMBERED));
    })
}

/// Some platforms say only which message is answered, not whose it is.
pub(super) fn answers_its_bot(txn: &Txn, message: &Received) -> Result<bool> {
    let Some(quote) = &message.quote else { return Ok(false) };
    Ok(load_group(txn, &message.address)?
        .posted
        .contains(&(message.address.account.clone(), quote.id.clone())))
}

/// Whether another of our accounts posted it. Feishu gives each app its own ids for other bots, so there the
/// message is known by its id, or by its words while the send has not returned.
pub(super) fn is_our_own(txn: &Txn, message: &Received) -> Result<bool> {
    let chat = &message.address;
    let words = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
    let start = words(text::head(&message.text, 60));
    for other in other_accounts(&txn.config, chat) {
        let in_flight = OUTBOX
            .scan(&other)
            .first(txn)?
            .filter(|item| item.progress.unconfirmed.is_some());
        if BOTS
            .get(txn, &account_key(&other))?
            .is_some_and(|bot| bot.id == message.sender.id)
            || in_flight.is_some_and(|item| words(&item.text).contains(&start))
        {
            return Ok(true);
        }
    }
    Ok(load_group(txn, chat)?
        .posted
        .iter()
        .any(|(account, id)| *account != chat.account && *id == message.id))
}

/// The agent that a message names, if that agent's own bot will answer it.
pub(super) fn meant_for_another_bot(txn: &Txn, message: &Received, route: &Route) -> Result<Option<AgentId>> {
    let text = &message.text;
    if message.mentioned || !text.contains('@') || mentions(txn, text, &message.address, &route.agent)? {
        return Ok(None);
    }
    for (address, other) in other_speakers(&txn.config, &inbound(message)) {
        // An agent's name is no mention, so its bot takes that only where it needs none.
        let as_heard = Inbound {
            address: address.clone(),
            ..inbound(message)
        };
        let takes_it = || routing::route(&txn.config, &as_heard).admission == Admission::Admitted;
        if other.agent != route.agent
            && (names_bot(txn, text, &address)? || names_agent(txn, text, &other.agent) && takes_it())
        {
            return Ok(Some(other.agent));
        }
    }
    Ok(None)
}

/// Whether the text has `@` and a name of the agent or of its bot.
fn mentions(txn: &Txn, text: &str, bot: &Address, agent: &AgentId) -> Result<bool> {
    Ok(text.contains('@') && (names_agent(txn, text, agent) || names_bot(txn, text, bot)?))
}

pub(super) fn names_agent(txn: &Txn, text: &str, agent: &AgentId) -> bool {
    txn.config.agents.get(agent).is_some_and(|agent| {
        let names = [
            Some(agent.id.as_str()),
            agent.name.as_deref(),
            agent.identity.name.as_deref(),
        ];
        names.into_iter().flatten().any(|name| calls(text, name))
    })
}

/// Slack's mentions hold an id where the others' hold a name.
fn names_bot(txn: &Txn, text: &str, bot: &Address) -> Result<bool> {
    Ok(BOTS
        .get(txn, &account_key(bot))?
        .is_some_and(|bot| calls(text, &bot.name) || calls(text, &bot.id)))
}

/// Counts a turn that a bot asks for. The first one too many is answered with a notice, which addresses nobody.
pub(super) fn grant_bot_turn(txn: &mut Txn, chat: &Address) -> Result<bool> {
    let (now, limit) = (txn.now.at, txn.config.limits.max_hops);
    let turns = change_group(txn, chat, |group| {
        let rested = (now.as_second() - group.last_bot_turn.as_second()).abs() > BOT_PAUSE_SECONDS;
        group.bot_turns = if rested { 1 } else { group.bot_turns.saturating_add(1) };
        if group.bot_turns <= limit {
            group.last_bot_turn = now;
        }
        group.bot_turns
    })?;
    if turns == limit.saturating_add(1) {
        requests::notify(txn, chat, ChatNotice::BotsWait { turns: limit })?;
    }
    Ok(turns <= limit)
}

/// A person has written in a room, so its agents' turns count from the start.
pub(in crate::ledger) fn reset_bot_turns(txn: &mut Txn, room: &Address) -> Result<()> {
    change_group(txn, room, |group| group.bot_turns = 0)
}

/// `/stop` to one bot also ends what the bots of the group have asked of each other.
pub(super) fn stop_bots(txn: &mut Txn, chat: &Address, why: &Notice) -> Result<usize> {
    let (now, mut stopped) = (txn.now.at, 0);
    change_group(txn, chat, |group| {
        (group.bot_turns, group.last_bot_turn, group.stopped) = (u32::MAX, now, now)
    })?;
    for other in other_accounts(&txn.config, chat) {
        for id in OPEN_REQUESTS.scan(&other).read(txn)? {
            let request = REQUESTS.need(txn, &id)?;
            if request.hops > 0 || request.origin.sender.is_bot {
                requests::stop_request(txn, id, why)?;
                stopped += 1;
            }
        }
    }
    Ok(stopped)
}

/// Lets the group's other agents hear a reply that was delivered: as a request if it names them, else as context.
pub(super) fn relay_to_bots(txn: &mut Txn, item: &OutboxItem, request: RequestId, author: &AgentId) -> Result<()> {
    if other_accounts(&txn.config, &item.chat).is_empty() {
        return Ok(());
    }
    let Some(request) = REQUESTS.get(txn, &request)? else {
        return Ok(());
    };
    let Group { place, stopped, .. } = load_group(txn, &item.chat)?;
    let asked = Inbound {
        place: Place {
            roles: request.roles.clone(),
            ..place
        },
        ..Inbound::new(item.chat.clone(), request.origin.sender.clone(), "")
    };
    for (address, route) in other_speakers(&txn.config, &asked) {
        let allowed = policy::may_hand_over(&txn.config, author, &route.agent);
        if route.agent == *author {
            continue;
        }
        // A stop that lies ahead was made before the clock was set back.
        let is_since_stop = item.queued > stopped || stopped > txn.now.at;
        let addressed = allowed && is_since_stop && mentions(txn, &item.text, &address, &route.agent)?;
        if !(addressed && may_pass_on(txn, &item.chat, &request)?) {
            if request.origin.leaves_records() {
                keep_as_context(txn, Received::new(address, "", as_bot(author), &item.text))?;
            }
            continue;
        }
        let context = take_context(txn, &address)?;
        let said = Inbound {
            context: context.iter().map(|it| context_line(txn, it)).collect(),
            files: item.files.clone(),
            ..Inbound::new(address, as_bot(author), &item.text)
        };
        // The rights stay those of the person who began it, and no more than they have with this bot.
        let access = Access {
            operator: request.origin.access.operator && route.access.operator,
            ..route.access
        };
        pass_on(txn, &request, said, &route.agent, access)?;
    }
    Ok(())
}

pub(super) fn as_bot(agent: &AgentId) -> Sender {
    Sender {
        is_bot: true,
        ..Sender::named(agent.as_str())
    }
}

/// Counts a hand-over by a reply to `request`, and says whether the hop limit allows it.
pub(super) fn may_pass_on(txn: &mut Txn, chat: &Address, request: &Request) -> Result<bool> {
    Ok(grant_bot_turn(txn, chat)? && request.hops < txn.config.limits.max_hops)
}

/// Asks `agent` what another has `said` in reply to `request`, on that request's budget.
pub(super) fn pass_on(
    txn: &mut Txn,
    request: &Request,
    mut said: Inbound,
    agent: &AgentId,
    access: Access,
) -> Result<()> {
    said.rehearsal = request.origin.rehearsal;
    let id = requests::next_request(txn);
    let onward = NewRequest {
        origin: Origin {
            address: said.address.clone(),
            message_id: None,
            access,
            ..request.origin.clone()
        },
        title: text::one_line(&said.text, 80),
        session: intake::chat_session(txn, agent, &said),
        input: briefing::message(&said, &said.text, id),
        fallback: None,
        notify: None,
        hops: request.hops + 1,
        began_with: request.began_with.or(Some(request.id)),
        roles: request.roles.clone(),
    };
    requests::ask(txn, id, onward)
}
