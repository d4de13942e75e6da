//! A task's life after its start: it ends once, and its requester is told.

use std::collections::HashSet;

use super::{
    LedgerError, Result, Txn, answers,
    briefing::{self, WORDS},
    calls::Applied,
    checks, deadlines,
    delegate::{self, NewTask},
    memos, plans, requests, reviews, runs, sessions, updates,
};
use crate::{
    domain::*,
    notices::{Cause, PlanNotice, TaskNotice},
    prompts::page,
    store::tables::{OPEN_TASKS, RECORDS, REQUEST_TASKS, REQUESTS, RUNS, SESSIONS, TASKS},
};

/// Failures in a row of one agent for one request, after which it is given no more of that request's work.
pub(super) const MAX_FAILURES: usize = 3;
const MAX_MARKS: usize = 100;

/// Ends a task, unless it has ended. Its own tasks end with it, and its owner is told.
pub(super) fn settle(txn: &mut Txn, id: TaskId, mut report: Report) -> Result<()> {
    let task = TASKS.need(txn, &id)?;
    if !task.state.is_open() {
        return Ok(());
    }
    add_loose_ends(txn, &task, &mut report)?;
    super::steering::return_unread(txn, &task, &mut report)?;
    let unstarted = plans::stop_waiting(txn, &task)?;
    let task = record_ending(txn, id, report)?;
    let state = task.state;
    sessions::abandon(txn, &task.session, task.job(), Cause::ParentEnded { id, state })?;
    offer_result(txn, &task, unstarted)?;
    account_for(txn, &task)?;
    super::amendments::add_requesters_answer(txn, &task)?;
    plans::input_ended(txn, &task)?;
    reviews::review_ended(txn, &task)
}

/// Adds to a report what its agent said on the way, and which of its own tasks it leaves behind.
pub(super) fn add_loose_ends(txn: &mut Txn, task: &Task, report: &mut Report) -> Result<()> {
    let session = SESSIONS.need(txn, &task.session)?;
    let asides = answers::take_asides(txn, &session, task.job())?;
    if asides != Speech::default() {
        report.add(asides);
    }
    let pending = session.pending.iter().filter(|pending| pending.job == task.job());
    let mut tasks = Vec::from_iter(pending.map(|pending| pending.task));
    tasks.extend(plans::waiting_steps(txn, &session, task.job())?);
    if !tasks.is_empty() {
        let unread = requests::word_for(txn, task.request, TaskNotice::ResultsUnread { tasks })?;
        report.anomalies.push(unread);
    }
    Ok(())
}

/// Gives a task its report and its final state, and stops its clock.
fn record_ending(txn: &mut Txn, id: TaskId, mut report: Report) -> Result<Task> {
    let at = txn.now.at;
    txn.edit(&TASKS, &id, |task| {
        checks::add_evidence(&mut task.acceptance, &mut report);
        task.state = report.status;
        task.ended = Some(at);
        task.report = Some(report);
    })?;
    deadlines::set_held(txn, Some(id), false)?;
    deadlines::update_clock(txn, id)?;
    txn.emit(Event::Task(id));
    Ok(TASKS.need(txn, &id)?)
}

/// Marks an ended task among the results that its owner is to be given. A step that never started joins them now.
fn offer_result(txn: &mut Txn, task: &Task, unstarted: Option<PendingResult>) -> Result<()> {
    let state = match task.state {
        TaskState::Completed => PendingState::Completed,
        _ => PendingState::Unsuccessful,
    };
    txn.to_advance.push(task.owner.clone());
    txn.edit(&SESSIONS, &task.owner, |owner| {
        if let Some(pending) = unstarted {
            owner.expect(pending);
        }
        let own = owner.pending.iter_mut().filter(|pending| pending.task == task.id);
        own.for_each(|pending| pending.state = state);
    })
}

/// Does the bookkeeping for a task that has just ended, and tells its chat.
fn account_for(txn: &mut Txn, task: &Task) -> Result<()> {
    let request = REQUESTS.need(txn, &task.request)?;
    txn.delete(&OPEN_TASKS, &(request.origin.address.clone(), task.id));
    if !task.is_shown() || task.never_began() {
        return if task.kind == TaskKind::Run {
            runs::run_ended(txn, task, &request)
        } else {
            Ok(())
        };
    }
    if request.origin.leaves_records() {
        let mut record = RECORDS.get(txn, &task.agent)?.unwrap_or_default();
        *record.ended.entry(task.state).or_default() += 1;
        record.duration_ms += task.duration_ms(txn.now.at);
        record.spend += task.spend;
        txn.put(&RECORDS, &task.agent, record);
    }
    memos::remember_task(txn, task, &request.origin);
    let line = checks::with_marks(task, updates::ending(task, txn.now.at));
    let failed = matches!(task.state, TaskState::Failed | TaskState::TimedOut);
    if failed && task.detached {
        requests::alert(txn, &request, Some(task.id), line.clone())?;
    } else {
        requests::tell(txn, &request, Some(task.id), line.clone())?;
    }
    if failed {
        let failures = txn.edit(&REQUESTS, &task.request, |request| {
            let failures = request.failures.entry(task.agent.clone()).or_default();
            if failures.len() <= MAX_FAILURES {
                failures.push(line);
            }
            failures.clone()
        })?;
        if failures.len() == MAX_FAILURES {
            let notice = TaskNotice::NotTriedAgain {
                agent: task.agent.clone(),
                times: MAX_FAILURES,
                failures: Notice::lines(failures),
            };
            requests::alert(txn, &request, None, notice)?;
        }
    } else if task.state == TaskState::Completed && request.failures.contains_key(&task.agent) {
        txn.edit(&REQUESTS, &task.request, |request| request.failures.remove(&task.agent))?;
    }
    Ok(())
}

/// Cancels a task whose owner no longer wants its result.
pub(super) fn withdraw(txn: &mut Txn, id: TaskId, why: impl Into<Notice>) -> Result<()> {
    let task = TASKS.need(txn, &id)?;
    plans::stop_waiting(txn, &task)?;
    let owner = task.owner;
    txn.edit(&SESSIONS, &owner, |owner| {
        owner.pending.retain(|pending| pending.task != id)
    })?;
    txn.to_advance.push(owner);
    settle(txn, id, Report::ended_by(TaskState::Cancelled, why))
}

/// Cancels a task for its owner. A job other than the caller's is woken and told, or it would wait for ever.
pub(super) fn cancel_own(txn: &mut Txn, token: &Token, task: &Task) -> Result<()> {
    let why = Cause::CancelledBy {
        by: task.owner.agent().to_string(),
    };
    if (task.request, task.parent) == (token.job.request, token.job.task) {
        withdraw(txn, task.id, why)
    } else {
        settle(txn, task.id, Report::ended_by(TaskState::Cancelled, why))
    }
}

/// A task of the token's session, or the answer for the model.
pub(super) fn own_task(txn: &Txn, token: &Token, id: TaskId) -> Result<Result<Task, Applied>> {
    let own = TASKS.get(txn, &id)?.filter(|task| task.owner == token.session);
    Ok(own.ok_or_else(|| Applied::error(WORDS.fill("no such task", &[("id", &id)]))))
}

/// Cancels a task and all below it, for an operator. Its requester is told.
pub fn cancel_task(txn: &mut Txn, id: TaskId, by: &str) -> Result<Task> {
    let Task { state, request, .. } = known_task(txn, id)?;
    if !state.is_open() {
        return Err(LedgerError::conflict(TaskNotice::AlreadyEnded { id, state }));
    }
    let report = Report {
        by_operator: true,
        ..Report::ended_by(TaskState::Cancelled, Cause::CancelledBy { by: by.into() })
    };
    settle(txn, id, report)?;
    // Sends that want no answer outlive a task that ends in any other way. A task comes after its parent.
    let mut tree = HashSet::from([id]);
    for task in briefing::load(txn, REQUEST_TASKS.scan(&request).after(&id).read(txn)?)? {
        if task.parent.is_some_and(|parent| tree.contains(&parent)) {
            tree.insert(task.id);
            withdraw(
                txn,
                task.id,
                Cause::CancelledWith {
                    by: by.into(),
                    task: id,
                },
            )?;
        }
    }
    known_task(txn, id)
}

/// Runs a task that did not complete again, as a new task. The result goes to its requester if that still waits,
/// and otherwise to its chat's agent, under a new request. It goes on from its last step, unless `fresh`.
pub fn retry_task(txn: &mut Txn, id: TaskId, fresh: bool) -> Result<Task> {
    let old = known_task(txn, id)?;
    let request = check_retry(txn, &old)?;
    let (owner, job) = requester_of_retry(txn, &old, request)?;
    let resumes = !fresh && prepare_to_resume(txn, &old)?;
    let starts_anew = old.kind == TaskKind::Spawn && !resumes;
    let ties = plans::ties_for_retry(txn, &old, &owner)?;
    let new = NewTask {
        kind: old.kind,
        owner,
        job,
        batch: BatchId(txn.serial()),
        session: if starts_anew {
            SessionKey::subagent(&old.agent)
        } else {
            old.session
        },
        text: old.text,
        label: old.label,
        files: old.files,
        limit_ms: old.clock.limit_ms,
        detached: false,
        retry_of: Some(id),
        ties,
    };
    let id = delegate::start_task(txn, new)?;
    known_task(txn, id)
}

/// Gives the task's request, if the task may run again.
fn check_retry(txn: &mut Txn, old: &Task) -> Result<Request> {
    let Task { id, state, .. } = *old;
    if state.is_open() || state == TaskState::Completed {
        return Err(LedgerError::conflict(TaskNotice::NothingToRetry { id, state }));
    }
    if let Some(of) = old.review_of {
        return Err(LedgerError::conflict(PlanNotice::RetryOfReview { id, of }));
    }
    if RUNS.get(txn, &old.parent.unwrap_or(id))?.is_some() || old.kind == TaskKind::Run {
        return Err(LedgerError::conflict(TaskNotice::BelongsToARun { id }));
    }
    txn.check_disk(txn.config.limits.min_free_bytes)?;
    let request = REQUESTS.need(txn, &old.request)?;
    for agent in [&old.agent, &request.agent] {
        if !txn.config.agents.contains_key(agent) {
            let gone = briefing::unknown_agent(&txn.config, agent.as_str());
            return Err(LedgerError::conflict(gone));
        }
    }
    Ok(request)
}

/// The old task's parent if that is still open, and otherwise a new request like its own.
fn requester_of_retry(txn: &mut Txn, old: &Task, request: Request) -> Result<(SessionKey, Job)> {
    let parent = old.parent.map(|id| TASKS.need(txn, &id)).transpose()?;
    if let Some(parent) = parent.filter(|parent| parent.state.is_open()) {
        return Ok((parent.session.clone(), parent.job()));
    }
    let title = TaskNotice::RetryTitle {
        id: old.id,
        title: old.title(),
    };
    let title = requests::word(txn, &request.origin.address, title)?;
    let origin = Origin {
        unattended: true,
        ..request.origin
    };
    let again = Request::new(requests::next_request(txn), origin, title, request.session, txn.now.at);
    let requester = (again.session.clone(), again.job());
    requests::open_request(txn, again)?;
    Ok(requester)
}

/// Tells the session of a task that was cut short to go on with it. False if there is no step to go on from.
fn prepare_to_resume(txn: &mut Txn, old: &Task) -> Result<bool> {
    let cut_short = matches!(
        old.state,
        TaskState::Failed | TaskState::TimedOut | TaskState::Cancelled
    );
    let has_steps = |session: Session| (session.reset_at + 1..session.entries).contains(&old.opening);
    if !cut_short || !SESSIONS.get(txn, &old.session)?.is_some_and(has_steps) {
        return Ok(false);
    }
    let why = old
        .report
        .as_ref()
        .map(|report| text::one_line(&report.summary, 300))
        .unwrap_or_default();
    let note = page!("outages").fill("resume", &[("task", &old.id), ("state", &old.state), ("why", &why)]);
    sessions::note(txn, &old.session, note).map(|()| true)
}

pub(super) fn known_task(txn: &Txn, id: TaskId) -> Result<Task> {
    TASKS.get(txn, &id)?.ok_or_else(|| {
        if (1..=txn.counters.task).contains(&id.0) {
            LedgerError::conflict(TaskNotice::Archived { id })
        } else {
            LedgerError::not_found(TaskNotice::Unknown { id })
        }
    })
}

/// A runner is at work on the job's task, if it has one. A task that only probes a provider goes on waiting.
pub(super) fn set_running(txn: &mut Txn, task: Option<TaskId>) -> Result<()> {
    let Some(id) = task else { return Ok(()) };
    let known = TASKS.need(txn, &id)?;
    match known.waiting_on {
        Some(WaitingOn::Provider(_)) => return Ok(()),
        Some(_) => super::waiting::set(txn, known.job(), None)?,
        None => {}
    }
    deadlines::set_held(txn, task, false)?;
    mark(txn, task, MarkKind::Running, "")?;
    set_state(txn, task, TaskState::Running)
}

/// Moves a job's task, if it has one, between the open states.
pub(super) fn set_state(txn: &mut Txn, task: Option<TaskId>, state: TaskState) -> Result<()> {
    let Some(id) = task else { return Ok(()) };
    let at = txn.now.at;
    let before = txn.edit(&TASKS, &id, |task| {
        task.started.get_or_insert(at);
        std::mem::replace(&mut task.state, state)
    })?;
    if before != state {
        txn.emit(Event::Task(id));
    }
    if state == TaskState::Waiting {
        mark(txn, task, MarkKind::Waiting, "")
    } else {
        Ok(())
    }
}

/// Adds to the timeline of a job's task, if it has one.
pub(super) fn mark(txn: &mut Txn, task: Option<TaskId>, kind: MarkKind, note: &str) -> Result<()> {
    let Some(id) = task else { return Ok(()) };
    let mark = Mark {
        at: txn.now.at,
        kind,
        note: text::one_line(&txn.config.redact(note), 200),
    };
    txn.edit(&TASKS, &id, |task| {
        if task.marks.len() == MAX_MARKS {
            task.marks.remove(0);
        }
        task.marks.push(mark);
    })
}
