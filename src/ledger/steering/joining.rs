//! `messages.queue`: a person writes again while the chat's agent is at work on their last message.
//!
//! Each message opens a request and is queued, so it gets a turn of its own unless it joins another first. One that
//! has joined stays open, and ends with the same answer.

use super::WORDS;
use crate::{
    domain::*,
    ledger::{Result, Txn, requests, sessions},
    notices::SteeringNotice,
    store::tables::{INBOX, REQUESTS, SESSIONS},
};

/// Messages that may join one request. Further ones wait for turns of their own.
const MAX_JOINED: usize = 20;

/// Whether the same person sent both to the same chat, with the same rights. Callers of the API all look alike, and
/// each waits for an answer of its own.
fn is_from_same_person(first: &Request, second: &Request) -> bool {
    let (a, b) = (&first.origin, &second.origin);
    let is_a_persons = |it: &Request| it.hops == 0 && !it.origin.sender.is_bot && !it.origin.unattended;
    a.address.channel != API
        && (&a.address, &a.sender.id, a.access, a.rehearsal) == (&b.address, &b.sender.id, b.access, b.rehearsal)
        && is_a_persons(first)
        && is_a_persons(second)
}

/// Takes the queued messages that join a chat's turn before its next step.
pub(super) fn take(txn: &mut Txn, session: &Session, turn: &Turn) -> Result<Vec<Input>> {
    let first = REQUESTS.need(txn, &turn.job.request)?;
    let room = MAX_JOINED.saturating_sub(first.joined.len());
    let mode = txn.config.queue.of(&first.origin.address.channel);
    let is_their_turn = match mode {
        QueueMode::Steer => turn.steps > 0,
        QueueMode::Collect => turn.steps == 0 && !turn.reviews,
        QueueMode::Followup | QueueMode::Interrupt => false,
    };
    let mut inputs = Vec::new();
    for queued in INBOX.scan(&session.number).limit(MAX_JOINED).read(txn)? {
        if inputs.len() == room || queued.job.task.is_some() {
            continue;
        }
        let later = REQUESTS.need(txn, &queued.job.request)?;
        if (is_their_turn || later.steers) && is_from_same_person(&first, &later) {
            sessions::dequeue(txn, session, &queued)?;
            join(txn, &first, &later, &queued.input, mode)?;
            let advice = [WORDS.part("joined")].into_iter().chain(queued.input.advice.as_deref());
            let advice = Vec::from_iter(advice).join("\n");
            inputs.push(Input {
                folder: None,
                advice: Some(advice),
                ..queued.input
            });
        }
    }
    Ok(inputs)
}

fn join(txn: &mut Txn, first: &Request, later: &Request, input: &Input, mode: QueueMode) -> Result<()> {
    txn.edit(&REQUESTS, &first.id, |first| {
        first.joined.push(later.id);
        if let Some(fallback) = &mut first.fallback {
            fallback.input.text.extend(["\n", &input.text]);
            fallback.input.files.extend(input.files.iter().cloned());
        }
    })?;
    if mode == QueueMode::Collect && !later.steers {
        return Ok(());
    }
    let notice = SteeringNotice::Joined {
        agent: first.agent.clone(),
        summary: later.title.clone(),
    };
    requests::tell(txn, first, None, notice)
}

/// In the mode `interrupt`, a new request stops the one that its agent is at work on.
pub(in crate::ledger) fn interrupt_for(txn: &mut Txn, id: RequestId) -> Result<()> {
    let new = REQUESTS.need(txn, &id)?;
    if new.steers || txn.config.queue.of(&new.origin.address.channel) != QueueMode::Interrupt {
        return Ok(());
    }
    let turn = SESSIONS.need(txn, &new.session)?.turn;
    match turn.filter(|turn| turn.job.task.is_none() && turn.asked().is_none()) {
        Some(turn) if is_from_same_person(&REQUESTS.need(txn, &turn.job.request)?, &new) => {
            sessions::interrupt(txn, turn.job.request, &SteeringNotice::Superseded.into())
        }
        _ => Ok(()),
    }
}
