//! Who hears of an outage: each chat that waits, once, and operators if it will not pass by itself.

use crate::{
    domain::*,
    ledger::{Result, Txn, requests, turns},
    routing,
    store::tables::{CHATS, OUTAGE_CHATS, REQUESTS},
};

/// `first` says that the job has not waited at this step before.
pub(super) fn tell_of_outage(
    txn: &mut Txn,
    request: &Request,
    job: Job,
    outage: &mut Outage,
    first: bool,
) -> Result<()> {
    let chat = &request.origin.address;
    let key = (outage.upstream.clone(), chat.clone());
    let (upstream, cause, limit) = (outage.upstream.to_string(), outage.cause, outage_limit(txn));
    let mut told = None;
    if !knows_of_outage(txn, &key)? {
        txn.put(&OUTAGE_CHATS, &key, (chat.clone(), request.id));
        if first {
            let text = if request.origin.access.is_guest() {
                format!("{NO_MODEL_FOR_GUESTS} Your messages are kept, for up to {limit}.")
            } else {
                format!(
                    "The provider {upstream} {cause}: {}\nWork waits for up to {limit}.",
                    outage.error
                )
            };
            requests::alert(
                txn,
                request,
                job.task,
                format!("{text} It goes on by itself, and /stop ends it."),
            )?;
            told = Some(chat);
        }
    }
    if cause.needs_operator() && !std::mem::replace(&mut outage.told_operators, true) {
        let remedy = match cause {
            OutageCause::NoCredit => "Add credit, and it goes on within a minute.",
            _ => "Save a key that works in the config, and it goes on at once.",
        };
        let text = format!(
            "The provider {upstream} {cause}: {}\nWork waits for up to {limit}. {remedy}",
            outage.error
        );
        for operator in operators_chats(txn)?.iter().filter(|operator| Some(*operator) != told) {
            requests::post(txn, operator, requests::new_notice(txn, &text))?;
        }
    }
    Ok(())
}

/// A chat whose waiting request has been stopped cannot know that its new message waits too.
fn knows_of_outage(txn: &Txn, key: &(Upstream, Address)) -> Result<bool> {
    let Some((_, request)) = OUTAGE_CHATS.get(txn, key)? else {
        return Ok(false);
    };
    Ok(REQUESTS
        .get(txn, &request)?
        .is_some_and(|request| request.outcome.is_none()))
}

pub(super) fn forget_who_was_told(txn: &mut Txn, upstream: &Upstream) -> Result<()> {
    for (chat, _) in OUTAGE_CHATS.scan(upstream).read(txn)? {
        txn.delete(&OUTAGE_CHATS, &(upstream.clone(), chat));
    }
    Ok(())
}

/// One direct chat with each operator on each platform: with a bot that they have written to, if there is one.
fn operators_chats(txn: &Txn) -> Result<Vec<Address>> {
    let (mut known, mut others) = (Vec::new(), Vec::new());
    for chat in routing::operators_chats(&txn.config) {
        if CHATS.get(txn, &chat)?.is_some() {
            known.push(chat)
        } else {
            others.push(chat)
        }
    }
    let mut chats: Vec<Address> = Vec::new();
    for chat in known.into_iter().chain(others) {
        if chats
            .iter()
            .all(|other| (&other.channel, &other.peer) != (&chat.channel, &chat.peer))
        {
            chats.push(chat);
        }
    }
    Ok(chats)
}

/// Fails a turn that has waited for long enough.
pub(super) fn give_up_on(txn: &mut Txn, outage: &Outage, token: &Token) -> Result<()> {
    let (upstream, limit) = (&outage.upstream, outage_limit(txn));
    let why = format!("the provider {upstream} was not back within {limit} (agents.defaults.outageMinutes)");
    let is_guest = REQUESTS.need(txn, &token.job.request)?.origin.access.is_guest();
    turns::fail(
        txn,
        token,
        &if is_guest {
            why
        } else {
            format!("{why}: {}", outage.error)
        },
    )
}

fn outage_limit(txn: &Txn) -> String {
    text::duration(txn.config.limits.outage.as_millis() as u64)
}
