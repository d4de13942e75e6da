//! Who is told of an outage: each chat that waits, once, and operators if it will not pass by itself.

use crate::{
    domain::*,
    ledger::{Result, Txn, requests, turns},
    notices::{OutageNotice, Unit},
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
    let cause = outage.cause;
    let down = OutageNotice::Down {
        provider: Notice::from(&outage.upstream),
        cause,
        error: outage.error.clone(),
        limit: outage_limit(txn),
    };
    let mut told = None;
    if !knows_of_outage(txn, &key)? {
        txn.put(&OUTAGE_CHATS, &key, (chat.clone(), request.id));
        if first {
            let mut sentences = if request.origin.access.is_guest() {
                vec![
                    OutageNotice::NoModel,
                    OutageNotice::Kept {
                        limit: outage_limit(txn),
                    },
                ]
            } else {
                vec![down.clone()]
            };
            sentences.push(OutageNotice::GoesOnByItself);
            requests::alert(txn, request, job.task, Notice::sentences(sentences))?;
            told = Some(chat);
        }
    }
    if cause.needs_operator() && !std::mem::replace(&mut outage.told_operators, true) {
        let remedy = match cause {
            OutageCause::NoCredit => OutageNotice::AddCredit,
            _ => OutageNotice::SaveAKey,
        };
        let notice = Notice::sentences([down, remedy]);
        for operator in operators_chats(txn)?.iter().filter(|operator| Some(*operator) != told) {
            requests::notify(txn, operator, &notice)?;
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
    let not_back = OutageNotice::NotBack {
        provider: Notice::from(&outage.upstream),
        limit: outage_limit(txn),
    };
    if REQUESTS.need(txn, &token.job.request)?.origin.access.is_guest() {
        return turns::fail(txn, token, not_back);
    }
    turns::fail(txn, token, Unit::detailed(not_back, &outage.error))
}

fn outage_limit(txn: &Txn) -> Notice {
    Unit::duration(txn.config.limits.outage.as_millis() as u64)
}
