//! What has been finished long enough to leave the store.
//!
//! A sweep goes through the tables a page at a time. The runtime archives a page and then asks for its removal, which
//! happens only if the page is still exactly what was archived.

use std::time::Duration;

use super::{
    Result, Txn,
    chats::{outbox, quiet},
};
use crate::{
    domain::*,
    store::{ArchivedRow, Key, Scan, Volume, tables::*},
};

/// Rows that one command looks at or removes, about.
const PAGE: usize = 256;
/// Events that stay for clients that resume.
const EVENTS_KEPT: u64 = 10_000;
/// Platforms resend a message for some hours, whatever the retention.
const SEEN_FOR: Duration = Duration::from_secs(48 * 3600);

/// How many readings of the clock are kept over one period of retention, about.
const READINGS: u64 = 100;

/// Where a sweep stands: a table, and the last key that it is done with.
#[derive(Clone, Debug, PartialEq)]
pub enum Sweep {
    Requests(RequestId),
    Questions(QuestionId),
    Sessions(Option<SessionKey>),
    Chats(Option<Address>),
    Seen(Option<(Address, String)>),
    Context(Option<(Address, u64)>),
    Outbox(Option<(Address, u64)>),
    Arrivals(Option<(Address, u64)>),
    Events,
}

impl Sweep {
    pub const START: Self = Self::Requests(RequestId(0));
}

#[derive(Default)]
pub struct Expired {
    /// Rows that go to the archive.
    pub kept: Vec<ArchivedRow>,
    /// Rows that mean nothing without the store.
    dropped: Vec<ArchivedRow>,
    /// Chats that may have nothing recent left.
    quiet: Vec<Address>,
    /// Messages among `kept` that never got where they were going.
    stranded: Vec<DeliveryFailure>,
    pub next: Option<Sweep>,
}

/// What ended before this is old enough to go.
///
/// Age is counted in uptime: the cutoff is no later than anything that the wall clock has read during the last
/// period of it. So a clock that jumps, in either direction and for however long, frees nothing early.
pub fn retention_cutoff(txn: &mut Txn) -> Result<Timestamp> {
    let (retention, now) = (txn.config.limits.retention, txn.now);
    let period = u64::try_from(retention.as_millis()).unwrap_or(u64::MAX);
    let mut readings = CLOCK_READINGS.get(txn, &())?.unwrap_or_default();
    let old = readings
        .iter()
        .rposition(|(uptime, _)| now.uptime.saturating_sub(*uptime) >= period);
    readings.drain(..old.unwrap_or(0));
    let read = readings.iter().map(|(_, at)| *at).min().filter(|_| old.is_some());
    if readings
        .last()
        .is_none_or(|(uptime, at)| now.uptime.saturating_sub(*uptime) >= period / READINGS || now.at < *at)
    {
        readings.push((now.uptime, now.at));
        txn.put(&CLOCK_READINGS, &(), readings);
    }
    let cutoff = read
        .zip(now.at.checked_sub(retention).ok())
        .map(|(read, by_the_clock)| read.min(by_the_clock));
    Ok(cutoff.unwrap_or(Timestamp::UNIX_EPOCH))
}

/// Notes how long these files of the archive are now, and their checksums.
pub fn record_volumes(txn: &mut Txn, volumes: Vec<Volume>) -> Result<()> {
    volumes
        .into_iter()
        .for_each(|it| txn.put(&VOLUMES, &(it.table.clone(), it.name.clone()), it));
    Ok(())
}

/// The next page of what ended before `cutoff`.
pub fn expired(txn: &Txn, sweep: &Sweep, cutoff: Timestamp) -> Result<Expired> {
    let (mut page, platform_cutoff) = (Expired::default(), cutoff.min(txn.now.at - SEEN_FOR));
    page.next = match sweep {
        Sweep::Requests(after) => Some(old_requests(txn, *after, cutoff, &mut page)?),
        Sweep::Questions(after) => Some(old_questions(txn, *after, cutoff, &mut page)?),
        Sweep::Sessions(after) => Some(old_sessions(txn, after, cutoff, &mut page)?),
        Sweep::Chats(after) => Some(old_chats(txn, after, cutoff, &mut page)?),
        Sweep::Seen(after) => {
            let rows = page_after(SEEN.scan(&()), after).read(txn)?;
            let key = |seen: &Seen| (seen.chat.clone(), seen.id.clone());
            for seen in rows.iter().filter(|seen| seen.at < platform_cutoff) {
                page.dropped.push(SEEN.line(&key(seen), seen));
                page.quiet.push(seen.chat.clone());
            }
            Some(
                rows.last()
                    .map_or(Sweep::Context(None), |last| Sweep::Seen(Some(key(last)))),
            )
        }
        Sweep::Context(after) => {
            let rows = page_after(CONTEXT_MESSAGES.scan(&()), after).read(txn)?;
            let key = |row: &ContextMessage| (row.message.address.clone(), row.number);
            page.dropped.extend(
                rows.iter()
                    .filter(|row| row.at < cutoff)
                    .map(|row| CONTEXT_MESSAGES.line(&key(row), row)),
            );
            Some(
                rows.last()
                    .map_or(Sweep::Outbox(None), |last| Sweep::Context(Some(key(last)))),
            )
        }
        Sweep::Outbox(after) => Some(stranded_outbox(txn, after, platform_cutoff, &mut page)?),
        Sweep::Arrivals(after) => Some(stranded_arrivals(txn, after, platform_cutoff, &mut page)?),
        Sweep::Events => {
            let end = txn
                .counters
                .event
                .saturating_sub(EVENTS_KEPT)
                .min(MIRRORED.get(txn, &())?.unwrap_or(0));
            let rows = EVENTS.scan(&()).before(&end).limit(PAGE).read(txn)?;
            page.dropped.extend(rows.iter().map(|row| EVENTS.line(&row.0, row)));
            (!rows.is_empty()).then_some(Sweep::Events)
        }
    };
    Ok(page)
}

/// Removes a page that is in the archive now. If it has changed since, it stays until the next sweep.
/// Gives the messages that it has given up on.
pub fn remove_expired(
    txn: &mut Txn,
    sweep: &Sweep,
    cutoff: Timestamp,
    archived: &[ArchivedRow],
) -> Result<Vec<DeliveryFailure>> {
    let page = expired(txn, sweep, cutoff)?;
    if page.kept != archived {
        return Ok(Vec::new());
    }
    page.kept
        .into_iter()
        .chain(page.dropped)
        .for_each(|line| txn.batch.delete_line(line));
    quiet::forget_quiet(txn, page.quiet, cutoff)?;
    page.stranded
        .iter()
        .try_for_each(|failure| outbox::record_failure(txn, failure.clone()))?;
    Ok(page.stranded)
}

/// The readable state files reflect every event up to this one.
pub fn mirrored(txn: &mut Txn, event: u64) -> Result<()> {
    txn.put(&MIRRORED, &(), event);
    Ok(())
}

/// A request leaves together with all of its tasks.
fn old_requests(txn: &Txn, after: RequestId, cutoff: Timestamp, page: &mut Expired) -> Result<Sweep> {
    let mut next = Sweep::Questions(QuestionId(0));
    let requests = REQUESTS.scan(&()).after(&after).limit(PAGE).read(txn)?;
    // One that was stamped by a clock that ran ahead says nothing about those after it.
    for request in requests
        .into_iter()
        .take_while(|it| it.created < cutoff || it.created > txn.now.at)
    {
        next = Sweep::Requests(request.id);
        let tasks = super::briefing::load(txn, REQUEST_TASKS.scan(&request.id).read(txn)?)?;
        let mut ends = tasks
            .iter()
            .map(|task| task.ended)
            .chain([request.outcome.as_ref().map(|it| it.at)]);
        if !ends.all(|ended| ended.is_some_and(|at| at < cutoff)) {
            continue;
        }
        page.kept.push(REQUESTS.line(&request.id, &request));
        for task in &tasks {
            page.kept.push(TASKS.line(&task.id, task));
            page.kept.push(REQUEST_TASKS.line(&(request.id, task.id), &task.id));
            page.kept
                .extend(RUNS.get(txn, &task.id)?.map(|run| RUNS.line(&task.id, &run)));
            page.kept.extend(
                STEPS
                    .scan(&task.id)
                    .read(txn)?
                    .iter()
                    .map(|it| STEPS.line(&(task.id, it.seq), it)),
            );
            page.dropped.extend(
                PROMPTS
                    .get(txn, &task.id)?
                    .map(|choice| PROMPTS.line(&task.id, &choice)),
            );
            let owner = SESSIONS.need(txn, &task.owner)?.number;
            page.dropped.push(OWNED_TASKS.line(&(owner, task.id), &task.id));
            let name = super::plans::name_row(owner, task);
            page.dropped.extend(name.map(|row| TASK_NAMES.line(&row, &task.id)));
            let inputs = task.after.iter().filter(|_| task.dropped);
            page.dropped
                .extend(inputs.map(|input| FOLLOWERS.line(&(*input, task.id), &task.id)));
        }
        if page.kept.len() >= PAGE {
            break;
        }
    }
    Ok(next)
}

fn old_questions(txn: &Txn, after: QuestionId, cutoff: Timestamp, page: &mut Expired) -> Result<Sweep> {
    let approvals = QUESTIONS.scan(&()).after(&after).limit(PAGE).read(txn)?;
    let old = approvals
        .iter()
        .filter(|it| it.decision.as_ref().is_some_and(|decision| decision.at < cutoff));
    for approval in old {
        // A run reads its old answers again at every turn.
        let task = approval.job.task.map(|id| TASKS.get(txn, &id)).transpose()?.flatten();
        if task.is_none_or(|task| !task.state.is_open()) {
            page.kept.push(QUESTIONS.line(&approval.id, approval));
            page.kept.extend(
                GATES
                    .get(txn, &approval.id)?
                    .map(|gate| GATES.line(&approval.id, &gate)),
            );
        }
    }
    Ok(approvals
        .last()
        .map_or(Sweep::Sessions(None), |last| Sweep::Questions(last.id)))
}

/// A session that people can come back to stays, with all that its model still sees.
fn old_sessions(txn: &Txn, after: &Option<SessionKey>, cutoff: Timestamp, page: &mut Expired) -> Result<Sweep> {
    let sessions = page_after(SESSIONS.scan(&()), after).read(txn)?;
    let mut done = after.clone();
    for session in &sessions {
        if session.turn.is_none()
            && session.pending.is_empty()
            && session.questions.is_empty()
            && session.created < cutoff
        {
            let leaves = (session.owner.is_some() || session.is_one_off())
                && session.updated < cutoff
                && OWNED_TASKS.scan(&session.number).first(txn)?.is_none()
                && !serves_a_request(txn, session)?;
            let end = if leaves { u64::MAX } else { session.window };
            let entries = JOURNAL.scan(&session.number).before(&end).limit(PAGE).read(txn)?;
            let old = entries.iter().take_while(|entry| entry.at < cutoff);
            page.kept
                .extend(old.map(|entry| JOURNAL.line(&(session.number, entry.seq), entry)));
            if page.kept.len() >= PAGE {
                return Ok(Sweep::Sessions(done));
            }
            page.kept.extend(leaves.then(|| SESSIONS.line(&session.key, session)));
        }
        done = Some(session.key.clone());
    }
    Ok(if sessions.is_empty() {
        Sweep::Chats(None)
    } else {
        Sweep::Sessions(done)
    })
}

/// The tasks of a request point to their sessions for as long as it is in the store.
fn serves_a_request(txn: &Txn, session: &Session) -> Result<bool> {
    // A step that waits for its inputs has left nothing in the journal yet.
    if session.last_task.map_or(Ok(None), |id| TASKS.get(txn, &id))?.is_some() {
        return Ok(true);
    }
    let latest = JOURNAL
        .get(txn, &(session.number, session.entries))?
        .and_then(|entry| entry.request);
    Ok(latest.map_or(Ok(None), |id| REQUESTS.get(txn, &id))?.is_some())
}

fn old_chats(txn: &Txn, after: &Option<Address>, cutoff: Timestamp, page: &mut Expired) -> Result<Sweep> {
    let chats = page_after(CHATS.scan(&()), after).read(txn)?;
    let mut done = after.clone();
    for chat in &chats {
        let address = &chat.address;
        let is_old = |message: &ChatMessage| message.at < cutoff;
        if MESSAGES.scan(address).first(txn)?.is_some_and(|first| is_old(&first)) {
            let messages = MESSAGES.scan(address).limit(PAGE).read(txn)?;
            let old = messages.iter().take_while(|message| is_old(message));
            page.kept
                .extend(old.map(|message| MESSAGES.line(&(address.clone(), message.seq), message)));
        }
        if page.kept.len() >= PAGE {
            return Ok(Sweep::Chats(done));
        }
        if address.is_one_off() && chat.updated < cutoff && OPEN_REQUESTS.scan(address).first(txn)?.is_none() {
            page.dropped.push(CHATS.line(address, chat));
        }
        page.quiet.extend((chat.updated < cutoff).then(|| address.clone()));
        done = Some(address.clone());
    }
    Ok(if chats.is_empty() {
        Sweep::Seen(None)
    } else {
        Sweep::Chats(done)
    })
}

fn stranded_outbox(txn: &Txn, after: &Option<(Address, u64)>, cutoff: Timestamp, page: &mut Expired) -> Result<Sweep> {
    let items = page_after(OUTBOX.scan(&()), after).read(txn)?;
    let key = |item: &OutboxItem| (item.chat.clone(), item.number);
    for item in items
        .iter()
        .filter(|item| item.queued < cutoff && has_no_account(txn, &item.chat))
    {
        page.kept.push(OUTBOX.line(&key(item), item));
        if !matches!(item.kind, OutboxKind::Status(_)) {
            page.stranded.push(stranded(txn, &item.chat, "sent", &item.text));
        }
    }
    Ok(items
        .last()
        .map_or(Sweep::Arrivals(None), |last| Sweep::Outbox(Some(key(last)))))
}

fn stranded_arrivals(
    txn: &Txn,
    after: &Option<(Address, u64)>,
    cutoff: Timestamp,
    page: &mut Expired,
) -> Result<Sweep> {
    let arrivals = page_after(ARRIVALS.scan(&()), after).read(txn)?;
    let key = |arrival: &Arrival| (arrival.message.address.clone(), arrival.number);
    for arrival in arrivals
        .iter()
        .filter(|arrival| has_no_account(txn, &arrival.message.address))
    {
        let Received { address, id, text, .. } = &arrival.message;
        let seen = SEEN.get(txn, &(address.without_thread(), id.clone()))?;
        if seen.is_none_or(|seen| seen.at < cutoff) {
            page.kept.push(ARRIVALS.line(&key(arrival), arrival));
            page.stranded.push(stranded(txn, address, "read", text));
        }
    }
    Ok(arrivals
        .last()
        .map_or(Sweep::Events, |last| Sweep::Arrivals(Some(key(last)))))
}

/// An account that is only off, as for a missing secret, is still in the config.
fn has_no_account(txn: &Txn, chat: &Address) -> bool {
    !txn.config
        .accounts
        .iter()
        .any(|account| account.channel == chat.channel && account.id == chat.account)
}

fn stranded(txn: &Txn, chat: &Address, done: &str, words: &str) -> DeliveryFailure {
    let why = format!("its account is not in the config, so it was never {done} and has moved to the archive");
    DeliveryFailure {
        at: txn.now.at,
        chat: chat.clone(),
        kind: DeliveryFailureKind::Refused,
        why,
        preview: text::one_line(words, 80),
    }
}

fn page_after<V: serde::de::DeserializeOwned + Clone + 'static>(scan: Scan<V>, after: &Option<impl Key>) -> Scan<V> {
    match after {
        Some(key) => scan.after(key).limit(PAGE),
        None => scan.limit(PAGE),
    }
}
