//! A platform's message is judged and stored before its ack. Whatever needs the network comes after, in order per chat.

use super::{groups, inbound, pairing};
use crate::{
    config::{Feature, Redact},
    domain::*,
    ledger::{LedgerError, Result, Txn, guests, intake, language, requests},
    notices::RequestNotice,
    routing::{self, Admission, ChatCommand, Route},
    store::tables::{ACCOUNT_VALUES, ARRIVALS, BOTS, SEEN, Seen},
};

/// What was fetched for an [`Arrival`].
pub struct Fetched {
    /// With the names and the quoted text filled in.
    pub arrival: Arrival,
    pub files: Vec<FileRef>,
}

/// What becomes of a message that is not a repeat, and why.
enum Disposition {
    Take,
    KeepAsContext(String),
    Refuse(String),
}

pub fn identify(txn: &mut Txn, channel: &str, account: &str, bot: Identity) -> Result<()> {
    let key = (channel.to_owned(), account.to_owned());
    let known = BOTS.get(txn, &key)?;
    // Another bot's first messages would pass for repeats.
    if Feature::MessageIdsPerBot.is_on(channel) && known.as_ref().is_some_and(|known| known.id != bot.id) {
        for seen in SEEN.scan(&key).read(txn)? {
            txn.delete(&SEEN, &(seen.chat, seen.id));
        }
    }
    if known.as_ref() != Some(&bot) {
        txn.put(&BOTS, &key, bot);
    }
    Ok(())
}

/// Stores what an account received. Once this has committed, it may be acknowledged.
pub fn receive_from_platform(txn: &mut Txn, channel: &str, account: &str, batch: Batch) -> Result<Vec<RoutingRecord>> {
    if !batch.messages.is_empty() {
        txn.sync();
    }
    for (name, value) in batch.values {
        let key = (channel.to_owned(), account.to_owned(), name);
        match value {
            Some(value) => txn.put(&ACCOUNT_VALUES, &key, value),
            None => txn.delete(&ACCOUNT_VALUES, &key),
        }
    }
    txn.effects.extend(
        batch
            .active_chats
            .into_iter()
            .map(|chat| Effect::Chat(chat, Direction::Out)),
    );
    let mut heard = Vec::new();
    for message in batch.messages {
        let key = (message.address.without_thread(), message.id.clone());
        if SEEN.get(txn, &key)?.is_none() {
            let (chat, id) = key.clone();
            txn.put(
                &SEEN,
                &key,
                Seen {
                    chat,
                    id,
                    at: txn.now.at,
                    seq: None,
                    request: None,
                    answer: None,
                },
            );
            heard.push(receive_new(txn, message)?);
        }
    }
    Ok(heard)
}

fn receive_new(txn: &mut Txn, mut message: Received) -> Result<RoutingRecord> {
    message.redact(&txn.config);
    let direct = message.address.kind == PeerKind::Direct;
    if direct {
        // What was held for this person can go now.
        txn.effects.push(Effect::Chat(message.address.clone(), Direction::Out));
    }
    // In a topic every message answers the first, which is neither a mention nor worth quoting each time.
    if message
        .quote
        .as_ref()
        .is_some_and(|quote| Some(&quote.id) == message.address.thread.as_ref())
    {
        if requests::load_chat(txn, &message.address)?.messages > 0 {
            message.quote = None;
        }
    } else {
        message.mentioned |= groups::answers_its_bot(txn, &message)?;
    }
    let route = routing::route(&txn.config, &inbound(&message));
    let verdict = judge(txn, &message, &route)?;
    let heard = RoutingRecord {
        at: txn.now.at,
        address: message.address.clone(),
        place: message.place.clone(),
        sender: message.sender.clone(),
        preview: text::one_line(&message.text, 60),
        mentioned: message.mentioned,
        agent: route.agent.clone(),
        admitted: matches!(verdict, Disposition::Take),
        why: String::new(),
    };
    let why = match verdict {
        Disposition::Take => take(txn, message, &route).map(|()| "admitted".into())?,
        Disposition::KeepAsContext(why) => groups::keep_as_context(txn, message).map(|()| why)?,
        Disposition::Refuse(why) => why,
    };
    Ok(RoutingRecord { why, ..heard })
}

fn judge(txn: &mut Txn, message: &Received, route: &Route) -> Result<Disposition> {
    if message.sender.is_bot && groups::is_our_own(txn, message)? {
        return Ok(Disposition::Refuse(
            "one of our own bots wrote it, and agents hear each other directly".into(),
        ));
    }
    let addressed = match &route.admission {
        Admission::Admitted => true,
        Admission::Unaddressed => false,
        Admission::NeedsPairing if pairing::is_paired(txn, &message.address)? => true,
        Admission::NeedsPairing => return pairing::ask_to_pair(txn, message).map(Disposition::Refuse),
        Admission::Refused(why) => return Ok(Disposition::Refuse(why.to_string())),
    };
    if !message.sender.is_bot {
        groups::note_person(txn, message)?;
        language::follow(txn, &message.address, &message.text)?;
    }
    if !addressed {
        return Ok(Disposition::KeepAsContext(
            "it does not mention the bot (requireMention), so it is kept as context".into(),
        ));
    }
    if let Some(other) = groups::meant_for_another_bot(txn, message, route)? {
        return Ok(Disposition::KeepAsContext(format!(
            "it is meant for {other}, who has a bot of its own here"
        )));
    }
    if message.sender.is_bot && !groups::grant_bot_turn(txn, &message.address)? {
        return Ok(Disposition::Refuse("bots have had too many turns in a row".into()));
    }
    let flood = if route.access.is_guest() {
        guests::throttle(txn, message)?
    } else {
        None
    };
    Ok(flood.map_or(Disposition::Take, Disposition::Refuse))
}

fn take(txn: &mut Txn, message: Received, route: &Route) -> Result<()> {
    let chat = message.address.clone();
    let command = routing::parse(&txn.config, &message.text).command;
    if matches!(command, Some(ChatCommand::New(_))) {
        groups::take_context(txn, &chat)?;
    }
    // Commands wait for no download.
    if command.is_some() {
        return admit_or_say(txn, inbound(&message), route).map(drop);
    }
    let (number, context) = (txn.serial(), groups::take_context(txn, &chat)?);
    txn.put(
        &ARRIVALS,
        &(chat.clone(), number),
        Arrival {
            number,
            message,
            context,
            rehearsal: txn.config.rehearsing,
        },
    );
    txn.effects.push(Effect::Chat(chat, Direction::In));
    Ok(())
}

/// Stops a platform chat's work that is not among its own open requests, and says how many there were.
pub(in crate::ledger) fn stop_on_platform(txn: &mut Txn, chat: &Address, why: &Notice) -> Result<usize> {
    let waiting = ARRIVALS.scan(chat).read(txn)?;
    waiting
        .iter()
        .for_each(|arrival| txn.delete(&ARRIVALS, &(chat.clone(), arrival.number)));
    Ok(waiting.len()
        + if chat.is_built_in() {
            0
        } else {
            groups::stop_bots(txn, chat, why)?
        })
}

/// Turns an arrival into a request, unless `/stop` has withdrawn it.
pub fn take_in(txn: &mut Txn, Fetched { arrival, files }: Fetched) -> Result<Option<RequestId>> {
    let Arrival {
        number,
        message,
        context,
        rehearsal,
    } = arrival;
    let key = (message.address.clone(), number);
    if ARRIVALS.get(txn, &key)?.is_none() {
        return Ok(None);
    }
    txn.delete(&ARRIVALS, &key);
    groups::note_title(txn, &message)?;
    let quote = message.quote.as_ref().filter(|quote| !quote.text.is_empty());
    let inbound = Inbound {
        quoted: quote.map(|quote| format!("{}: {}", quote.sender, quote.text)),
        context: context
            .iter()
            .map(|message| groups::context_line(txn, message))
            .collect(),
        files,
        rehearsal,
        ..inbound(&message)
    };
    let route = routing::route(&txn.config, &inbound);
    // The config may have changed since it was judged.
    if matches!(route.admission, Admission::Refused(_)) {
        Ok(None)
    } else {
        admit_or_say(txn, inbound, &route)
    }
}

/// A platform would only send a refused message again, so its people are told instead.
fn admit_or_say(txn: &mut Txn, inbound: Inbound, route: &Route) -> Result<Option<RequestId>> {
    let chat = inbound.address.clone();
    match txn.savepoint(|txn| intake::admit(txn, inbound, route)) {
        Ok(receipt) => Ok(receipt.request),
        Err(error @ LedgerError::Store(_)) => Err(error),
        Err(error) => requests::notify(txn, &chat, RequestNotice::NotHandled { why: error.notice() }).map(|()| None),
    }
}
