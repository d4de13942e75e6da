//! Making a store consistent after a repair that could not bring every commit back.
//!
//! Any row may be missing or out of date, so nothing here goes by the usual commands, which trust the rows. Open work
//! is ended, because going on from a stale step could do a second time what was done already.

mod readable;

use std::collections::{BTreeSet, HashSet};

pub use readable::{Readable, Transcript};
use serde::Serialize;

use super::{Result, Txn, requests, sessions};
use crate::{
    domain::*,
    notices::{Cause, RequestNotice},
    prompts::page,
    store::{Store, tables::*},
};

const WHY: Cause = Cause::StoreDamaged;
/// Ids that are left unused after the highest one known, since some that were given out may have left no trace.
const SKIPPED: u64 = 1000;
/// The same for numbers that nobody types.
const SKIPPED_SERIALS: u64 = 1_000_000;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RowRepairs {
    /// Taken from the readable state.
    pub recovered_steps: usize,
    pub recovered_requests: Vec<RequestId>,
    pub recovered_tasks: Vec<TaskId>,
    /// These were open. Their chats have been told.
    pub ended_requests: Vec<RequestId>,
    pub ended_tasks: Vec<TaskId>,
    /// These were given out, and nothing is left of them.
    pub gone_requests: Vec<RequestId>,
    pub gone_tasks: Vec<TaskId>,
}

/// `history` is the store with its archive, and `known` the highest ids that were seen outside its rows.
pub fn repair_rows(txn: &mut Txn, history: &Store, known: Counters, readable: Readable) -> Result<RowRepairs> {
    let mut repairs = RowRepairs::default();
    txn.sync();
    let numbers = SESSIONS.scan(&()).read(txn)?.into_iter().map(|session| session.number);
    let numbers = numbers.chain(readable.transcripts.iter().map(|transcript| transcript.number));
    txn.counters.serial = numbers.fold(txn.counters.serial.max(known.serial), u64::max) + SKIPPED_SERIALS;
    txn.counters.event = txn.counters.event.max(known.event) + SKIPPED_SERIALS;
    txn.batch.clear(&EVENTS)?;
    txn.put(&MIRRORED, &(), txn.counters.event);

    readable::recover(txn, history, readable, &mut repairs)?;
    count_ids(txn, history, known, &mut repairs)?;
    forget_open_work(txn)?;
    repair_chats(txn, history)?;
    repair_tasks(txn, history, &mut repairs)?;
    repair_requests(txn, history, &mut repairs)?;
    SESSIONS
        .scan(&())
        .read(txn)?
        .into_iter()
        .try_for_each(|session| repair_session(txn, session))?;
    txn.batch.clear(&SLOTS)?;
    for schedule in SCHEDULES.scan(&()).read(txn)? {
        if let Some(slot) = schedule.next {
            txn.put(
                &SLOTS,
                &(slot.as_millisecond().max(0) as u64, schedule.id),
                (slot, schedule.id),
            );
        }
    }
    Ok(repairs)
}

/// Nothing is left of these pinned files, so an export goes on without them.
pub fn give_up_files(txn: &mut Txn, hashes: Vec<String>) -> Result<()> {
    let mut gone = GONE.get(txn, &())?.unwrap_or_default();
    gone.files.extend(hashes);
    txn.put(&GONE, &(), gone);
    Ok(())
}

/// Leaves the ids up to these unused.
pub fn skip_ids(txn: &mut Txn, request: RequestId, task: TaskId) -> Result<()> {
    let (
        mut gone,
        Counters {
            request: last_request,
            task: last_task,
            ..
        },
    ) = (GONE.get(txn, &())?.unwrap_or_default(), txn.counters);
    if request.0 > last_request || task.0 > last_task {
        gone.requests
            .extend((request.0 > last_request).then_some((last_request + 1, request.0)));
        gone.tasks
            .extend((task.0 > last_task).then_some((last_task + 1, task.0)));
        (txn.counters.request, txn.counters.task) = (last_request.max(request.0), last_task.max(task.0));
        txn.put(&GONE, &(), gone);
    }
    Ok(())
}

/// Lists the ids that are missing, and moves the counters past all that may have been given out.
fn count_ids(txn: &mut Txn, history: &Store, known: Counters, repairs: &mut RowRepairs) -> Result<()> {
    let mut gone = GONE.get(txn, &())?.unwrap_or_default();
    let requests = REQUESTS.scan(&()).read(history)?.into_iter().map(|request| request.id);
    let requests = requests
        .chain(repairs.recovered_requests.clone())
        .map(|id| id.0)
        .collect();
    let tasks = TASKS.scan(&()).read(history)?.into_iter().map(|task| task.id);
    let tasks = tasks.chain(repairs.recovered_tasks.clone()).map(|id| id.0).collect();
    let approval = QUESTIONS
        .scan(&())
        .reverse()
        .first(history)?
        .map_or(0, |last| last.id.0);
    let schedule = SCHEDULES.scan(&()).reverse().first(txn)?.map_or(0, |last| last.id.0);
    let counters = &mut txn.counters;
    let lost = missing(&mut counters.request, known.request, &requests, &mut gone.requests);
    repairs.gone_requests = lost.into_iter().map(RequestId).collect();
    repairs.gone_tasks = missing(&mut counters.task, known.task, &tasks, &mut gone.tasks)
        .into_iter()
        .map(TaskId)
        .collect();
    counters.approval = counters.approval.max(known.approval).max(approval) + SKIPPED;
    counters.schedule = counters.schedule.max(known.schedule).max(schedule) + SKIPPED;
    txn.put(&GONE, &(), gone);
    Ok(())
}

/// Empties every table that holds or points to work under way.
fn forget_open_work(txn: &mut Txn) -> Result<()> {
    txn.batch.clear(&TICKETS)?;
    txn.batch.clear(&INBOX)?;
    txn.batch.clear(&ASIDES)?;
    txn.batch.clear(&TIMERS)?;
    txn.batch.clear(&OUTAGES)?;
    txn.batch.clear(&WAITERS)?;
    txn.batch.clear(&OUTAGE_CHATS)?;
    txn.batch.clear(&OPEN_REQUESTS)?;
    txn.batch.clear(&OPEN_TASKS)?;
    txn.batch.clear(&OPEN_QUESTIONS)?;
    txn.batch.clear(&CHAT_QUESTIONS)?;
    txn.batch.clear(&REQUEST_TASKS)?;
    txn.batch.clear(&OWNED_TASKS)?;
    txn.batch.clear(&TASK_NAMES)?;
    txn.batch.clear(&WAITING_STEPS)?;
    txn.batch.clear(&FOLLOWERS)?;
    for approval in QUESTIONS
        .scan(&())
        .read(txn)?
        .into_iter()
        .filter(|approval| approval.decision.is_none())
    {
        let decision = Some(Decision {
            approved: false,
            by: "a repair".into(),
            answer: None,
            at: txn.now.at,
        });
        txn.put(&QUESTIONS, &approval.id.clone(), Question { decision, ..approval });
    }
    Ok(())
}

/// Has each chat go on after its last message. Its readers count on numbers without gaps, so a notice fills each.
fn repair_chats(txn: &mut Txn, history: &Store) -> Result<()> {
    let chats = CHATS.scan(&()).read(txn)?.into_iter().map(|chat| chat.address);
    let asking = REQUESTS
        .scan(&())
        .read(txn)?
        .into_iter()
        .map(|request| request.origin.address);
    let sessions: HashSet<SessionKey> = SESSIONS.scan(&()).read(txn)?.into_iter().map(|it| it.key).collect();
    for address in chats.chain(asking).collect::<HashSet<_>>() {
        let mut chat = requests::load_chat(txn, &address)?;
        let kept = Vec::from_iter(MESSAGES.scan(&address).read(txn)?.into_iter().map(|it| (it.seq, it.at)));
        chat.messages = chat.messages.max(kept.last().map_or(0, |(seq, _)| *seq));
        let ends = kept.iter().skip(1).map(|(seq, _)| *seq).chain([chat.messages + 1]);
        for (&(before, at), end) in kept.iter().zip(ends) {
            for seq in before + 1..end {
                if MESSAGES.get(history, &(address.clone(), seq))?.is_some() {
                    continue;
                }
                let notice = requests::notice_for(txn, &address, RequestNotice::MessageLost)?;
                txn.put(&MESSAGES, &(address.clone(), seq), ChatMessage { seq, at, ..notice });
            }
        }
        chat.sessions.retain(|key| sessions.contains(key));
        txn.put(&CHATS, &address, chat);
    }
    Ok(())
}

fn repair_tasks(txn: &mut Txn, history: &Store, repairs: &mut RowRepairs) -> Result<()> {
    for mut task in TASKS.scan(&()).read(txn)? {
        let Some(request) = REQUESTS.get(txn, &task.request)? else {
            // Its request is in the archive, and so is a later state of the task.
            txn.delete(&TASKS, &task.id);
            continue;
        };
        let Origin { address, rehearsal, .. } = &request.origin;
        reopen_session(txn, &task.owner, address, None, *rehearsal)?;
        reopen_session(txn, &task.session, address, Some(&task.owner), *rehearsal)?;
        task.parent = task
            .parent
            .map_or(Ok(None), |id| TASKS.get(txn, &id))?
            .map(|parent| parent.id);
        if task.kind == TaskKind::Run && RUNS.get(history, &task.id)?.is_none() {
            task.kind = TaskKind::Spawn;
        }
        (task.clock.since, task.clock.held, task.clock.holds) = (None, false, 0);
        task.waiting_on = None;
        if task.state.is_open() {
            (task.state, task.ended) = (TaskState::Failed, Some(txn.now.at));
            task.report = Some(Report::ended_by(TaskState::Failed, WHY));
            repairs.ended_tasks.push(task.id);
            txn.emit(Event::Task(task.id));
            if request.outcome.is_some() {
                requests::alert(
                    txn,
                    &request,
                    Some(task.id),
                    RequestNotice::TaskStopped {
                        id: task.id,
                        title: task.title(),
                        why: WHY.into(),
                    },
                )?;
            }
        }
        txn.put(&REQUEST_TASKS, &(task.request, task.id), task.id);
        txn.put(
            &OWNED_TASKS,
            &(SESSIONS.need(txn, &task.owner)?.number, task.id),
            task.id,
        );
        txn.put(&TASKS, &task.id.clone(), task);
    }
    for id in RUNS.scan(&()).read(txn)?.into_iter().filter_map(|run| run.task) {
        if TASKS.get(txn, &id)?.is_none() {
            txn.delete(&RUNS, &id);
        }
    }
    Ok(())
}

fn repair_requests(txn: &mut Txn, history: &Store, repairs: &mut RowRepairs) -> Result<()> {
    for Request {
        id,
        origin,
        session,
        title,
        outcome,
        ..
    } in REQUESTS.scan(&()).read(txn)?
    {
        reopen_session(txn, &session, &origin.address, None, origin.rehearsal)?;
        let outcome = match outcome {
            Some(outcome) => {
                let find = |seq| MESSAGES.get(history, &(origin.address.clone(), seq));
                Outcome {
                    message: outcome.message.map_or(Ok(None), find)?.map(|it| it.seq),
                    ..outcome
                }
            }
            None => {
                let stopped = RequestNotice::Stopped {
                    title: title.clone(),
                    why: WHY.into(),
                };
                let notice = Notice::sentences([stopped, RequestNotice::AskAgain]);
                let message = Some(requests::post(
                    txn,
                    &origin.address,
                    ChatMessage {
                        request: Some(id),
                        ..requests::notice_for(txn, &origin.address, notice)?
                    },
                )?);
                sessions::note(
                    txn,
                    &session,
                    page!("messages").fill("stopped by repair", &[("title", &title), ("why", &WHY)]),
                )?;
                txn.emit(Event::Request(id));
                repairs.ended_requests.push(id);
                Outcome {
                    ending: Ending::Failed,
                    message,
                    at: txn.now.at,
                }
            }
        };
        txn.edit(&REQUESTS, &id, |request| {
            (request.outcome, request.progress_at, request.waiting_on) = (Some(outcome), None, None)
        })?;
    }
    Ok(())
}

/// Makes a session of which only the key is left, unless it exists.
fn reopen_session(
    txn: &mut Txn,
    key: &SessionKey,
    chat: &Address,
    owner: Option<&SessionKey>,
    rehearsal: bool,
) -> Result<()> {
    let kind = SessionKind::recover(key, chat, owner.is_some());
    sessions::open_session(txn, key, kind, chat, owner, rehearsal)
}

/// Leaves a session idle, with a history in which each call has its result.
fn repair_session(txn: &mut Txn, mut session: Session) -> Result<()> {
    let entries = JOURNAL.scan(&session.number).from(&session.window).read(txn)?;
    let (mut unanswered, mut is_cut) = (Vec::<ToolCall>::new(), false);
    for entry in &entries {
        let fits = match &entry.body {
            Body::Result(result) => !unanswered.is_empty() && unanswered.remove(0).id == result.call_id,
            Body::Picture(_) => true,
            other => std::mem::replace(&mut unanswered, other.calls().to_vec()).is_empty(),
        };
        // The model sees the history from the first input after a gap.
        is_cut |= !fits;
        if is_cut {
            is_cut = !matches!(entry.body, Body::Input(_) | Body::Reset);
            session.window = entry.seq + u64::from(is_cut);
        }
    }
    (session.turn, session.queued, session.asides) = (None, 0, 0);
    session.pending.clear();
    session.questions.clear();
    session.steering.clear();
    session.plans.clear();
    session.entries = session.entries.max(entries.last().map_or(0, |last| last.seq));
    let key = session.key.clone();
    txn.put(&SESSIONS, &key, session);
    for ToolCall { id: call_id, name, .. } in unanswered.into_iter().filter(|_| !is_cut) {
        let text = page!("calls").fill("lost in repair", &[("why", &WHY)]);
        sessions::append(
            txn,
            &key,
            None,
            Body::Result(ToolResult {
                call_id,
                name,
                text,
                is_error: true,
                ..Default::default()
            }),
        )?;
    }
    Ok(())
}

/// The ids that were given out and are not `there`, less those that an earlier repair has `accounted` for.
fn missing(counter: &mut u64, known: u64, there: &BTreeSet<u64>, accounted: &mut Vec<(u64, u64)>) -> Vec<u64> {
    let highest = known.max(*counter).max(there.last().copied().unwrap_or(0));
    let is_accounted = |id: &u64| accounted.iter().any(|(first, last)| (first..=last).contains(&id));
    let lost = Vec::from_iter((1..=highest).filter(|id| !there.contains(id) && !is_accounted(id)));
    accounted.extend(
        lost.chunk_by(|a, b| a + 1 == *b)
            .map(|run| (run[0], run[run.len() - 1])),
    );
    *counter = highest + SKIPPED;
    accounted.push((highest + 1, *counter));
    lost
}
