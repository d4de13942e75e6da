//! The commands of a turn's runner: claiming the turn, recording replies, and ending it.

use serde::{Deserialize, Serialize};

use super::{
    Audience, LedgerError, Reader, Result, Txn,
    answers::{self, final_speech},
    background, briefing, budget, calls, checks, deadlines, forward, limits, outages, projects, reaping, recovery,
    requests, sessions, tasks, updates,
};
use crate::{
    config::Redact,
    domain::*,
    notices::{Cause, RequestNotice, TaskNotice},
    prompts::page,
    store::tables::{JOURNAL, REQUESTS, SESSIONS, TASKS},
};

/// A turn that keeps killing its runner is given up after this many resumptions without progress.
const MAX_DEATHS: u32 = 5;

/// A turn in the hands of one runner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub token: Token,
    pub session: Session,
    pub turn: Turn,
    pub origin: Origin,
    /// It may end with `task_report`: it does a task, or a person addressed its agent directly.
    pub reports: bool,
    /// The journal entry that started its job, or 0.
    pub opening: u64,
    /// Of its task.
    pub kind: Option<TaskKind>,
    pub audience: Audience,
    /// Set if its task works in a project.
    #[serde(default)]
    pub checkout: Option<Checkout>,
}

/// Takes a turn over from whoever had it. None if there is nothing left to run.
pub fn claim(txn: &mut Txn, ticket: &Ticket) -> Result<Option<Claim>> {
    let key = &ticket.session;
    let waiting = SESSIONS.get(txn, key)?.and_then(|session| session.turn);
    let Some(before) = waiting.filter(|turn| turn.ticket == Some(ticket.number)) else {
        return Ok(None);
    };
    let (job, died) = (before.job, before.active);
    let (attempt, deaths) = edit_turn(txn, key, |turn| {
        turn.attempt += 1;
        turn.deaths += u32::from(died);
        turn.active = true;
        // The call may have gone out, so what was set aside for it stays spent.
        turn.reserved = None;
        (turn.attempt, turn.deaths)
    })?;
    let token = Token {
        session: key.clone(),
        turn: before.id,
        job,
        attempt,
    };
    if deaths > MAX_DEATHS {
        fail(txn, &token, Cause::NoProgress { times: MAX_DEATHS })?;
        return Ok(None);
    }
    if died {
        tasks::mark(txn, job.task, MarkKind::Restart, "")?;
    }
    tasks::set_running(txn, job.task)?;
    if before.calls.is_none() {
        background::tell_endings(txn, &token)?;
    }
    if before.calls.is_some_and(|calls| calls.next == CallState::InFlight) {
        if before.checks {
            // Its requester has asked for a check to be run as often as it takes.
            calls::set_call_state(txn, key, CallState::Approved)?;
        } else {
            calls::give_up_call(txn, &token)?;
        }
    }
    claimed(txn, token)
}

/// What the holder of a new token starts from. None if the turn has ended meanwhile.
pub(super) fn claimed(txn: &Txn, token: Token) -> Result<Option<Claim>> {
    let (session, job) = (SESSIONS.need(txn, &token.session)?, token.job);
    let Some(turn) = session.turn.clone() else {
        return Ok(None);
    };
    let turn = limits::with_time_for_calls(txn, turn)?;
    let request = REQUESTS.need(txn, &job.request)?;
    let reports = job.task.is_some() || request.fallback.is_some();
    let task = job.task.map(|id| TASKS.need(txn, &id)).transpose()?;
    let reader = task.as_ref().map_or(Ok(Reader::People), |task| Reader::of(txn, task))?;
    let checkout = task.as_ref().map_or(Ok(None), |task| projects::checkout(txn, task))?;
    let audience = Audience::of(
        txn,
        &txn.config,
        &session.agent,
        (&request.origin, &request.roles),
        reader,
    )?;
    let (opening, kind) = task.map_or((request.opening, None), |task| (task.opening, Some(task.kind)));
    Ok(Some(Claim {
        token,
        session,
        turn,
        origin: request.origin,
        reports,
        opening,
        kind,
        audience,
        checkout,
    }))
}

/// The runner stops work for now, in a queue or for a shutdown. That is no death, and costs the task no time.
pub fn pause(txn: &mut Txn, token: &Token) -> Result<()> {
    let turn = held_turn(txn, token)?;
    edit_turn(txn, &token.session, |turn| turn.active = false)?;
    if turn.waiting_on.is_some() {
        return Ok(());
    }
    tasks::mark(txn, token.job.task, MarkKind::Queued, "")?;
    deadlines::set_held(txn, token.job.task, true)?;
    if let Some(id) = token.job.task
        && TASKS.need(txn, &id)?.spend.calls == 0
    {
        // It never got to its first model call, so it has not started after all.
        txn.edit(&TASKS, &id, |task| {
            (task.state, task.started) = (TaskState::Queued, None);
            // A run never calls a model, and its steps' timeouts go by its clock.
            if task.kind != TaskKind::Run {
                task.clock.used_ms = 0;
            }
        })?;
        txn.emit(Event::Task(id));
    }
    Ok(())
}

/// Tells the chat why a turn is taking long.
pub(super) fn announce_delay(txn: &mut Txn, token: &Token, why: Notice) -> Result<()> {
    held_turn(txn, token)?;
    let request = REQUESTS.need(txn, &token.job.request)?;
    // It quotes the provider, which may name the account.
    let why = if request.origin.access.is_guest() {
        RequestNotice::SlowModel.into()
    } else {
        why
    };
    requests::tell(
        txn,
        &request,
        token.job.task,
        RequestNotice::Delayed {
            agent: token.session.agent(),
            why,
        },
    )
}

/// Ends a pause, if there was one.
pub(super) fn resume(txn: &mut Txn, token: &Token) -> Result<()> {
    if held_turn(txn, token)?.active {
        return Ok(());
    }
    edit_turn(txn, &token.session, |turn| turn.active = true)?;
    tasks::set_running(txn, token.job.task)
}

/// Journals a model's reply. Gives the turn if it goes on.
pub fn record(txn: &mut Txn, token: &Token, reply: Reply, price: Option<Price>) -> Result<Option<Turn>> {
    let turn = match held_turn(txn, token) {
        Err(LedgerError::Stale) => return record_late(txn, token, reply.text).map(|()| None),
        turn => turn?,
    };
    let mut spend = Spend::of_call(reply.usage, price);
    if turn.reviews
        || reply
            .calls
            .iter()
            .any(|call| COORDINATION_TOOLS.contains(&call.name.as_str()))
    {
        spend.coordination = spend.tokens();
    }
    budget::settle_reservation(txn, token, spend)?;
    outages::model_answered(txn, token, &turn, &reply.model)?;
    if let Some(flaw) = recovery::judge(txn, token, &reply, spend)? {
        return recovery::correct(txn, token, reply, flaw);
    }
    let whole = recovery::accept(txn, token, &turn, &reply)?;
    let (answers, mut problems) = (reply.calls.is_empty(), reply.media.clone().unwrap_or_default().problems);
    let is_last = answers || reply.calls.iter().any(|call| call.name == "task_report");
    let mut speech = if is_last {
        final_speech(txn, token, &whole)?
    } else {
        whole.speech()
    };
    problems.extend(forward::into_reply(txn, token, &mut speech, answers)?);
    let entry = sessions::append(txn, &token.session, Some(token.job.request), Body::Reply(reply))?;
    if answers {
        if let Some(turn) = answers::refuse_missing_files(txn, token, &problems)? {
            return Ok(Some(turn));
        }
        return take_answer(txn, token, speech);
    }
    answers::set_aside(txn, &token.session, token.job, speech)?;
    reaping::watch(txn, token.job.request)?;
    let turn = edit_turn(txn, &token.session, |turn| {
        turn.steps += 1;
        turn.deaths = 0;
        turn.calls = Some(OpenCalls {
            entry,
            answered: 0,
            yields: true,
            digest: 0,
            next: CallState::Ready,
        });
        turn.clone()
    })?;
    limits::with_time_for_calls(txn, turn).map(Some)
}

/// Ends a turn with a model's plain words, unless they are sent back to it. Gives the turn if they are.
fn take_answer(txn: &mut Txn, token: &Token, answer: Speech) -> Result<Option<Turn>> {
    if let Some(turn) = recovery::question_answer(txn, token, &answer)? {
        return Ok(Some(turn));
    }
    let waits = SESSIONS.need(txn, &token.session)?.awaits(token.job);
    match held_turn(txn, token)?.recovery.near {
        Some(limit) if !waits => limits::end_unfinished(txn, token, answer, limit)?,
        _ => conclude(txn, token, answer)?,
    }
    Ok(None)
}

/// Keeps an answer that came after its task had ended. It wakes nobody.
fn record_late(txn: &mut Txn, token: &Token, text: String) -> Result<()> {
    match token.job.task {
        Some(id) if !text.is_empty() && !TASKS.need(txn, &id)?.state.is_open() => {
            txn.edit(&TASKS, &id, |task| task.late = Some(text))?;
            txn.emit(Event::Task(id));
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Replaces the entries before `window` with a summary, in what models see. The journal keeps them.
pub fn compact(txn: &mut Txn, token: &Token, summary: String, window: u64, spend: Spend) -> Result<()> {
    held_turn(txn, token)?;
    budget::settle_reservation(txn, token, spend)?;
    sessions::append(txn, &token.session, Some(token.job.request), Body::Summary(summary))?;
    edit_turn(txn, &token.session, |turn| turn.deaths = 0)?;
    txn.edit(&SESSIONS, &token.session, |session| session.window = window)
}

/// Ends a turn with plain words. They are its job's answer, unless the job still has tasks out.
pub(super) fn conclude(txn: &mut Txn, token: &Token, answer: Speech) -> Result<()> {
    if super::steering::defer_answer(txn, token)? {
        return Ok(());
    }
    let (session, request) = (SESSIONS.need(txn, &token.session)?, token.job.request);
    let waiting = session.awaits(token.job);
    if recovery::is_empty(txn, token, &answer)? {
        return fail(txn, token, Cause::EmptyAnswer);
    }
    match token.job.task {
        Some(_) if waiting => {
            answers::set_aside(txn, &token.session, token.job, answer)?;
            wait(txn, token)
        }
        Some(task) => {
            let artifacts = answer.files.unwrap_or_default();
            let mut report = Report {
                artifacts,
                ..Report::new(TaskState::Completed, answer.text)
            };
            if held_turn(txn, token)?.repairs > 0 && report.artifacts.is_empty() {
                report
                    .anomalies
                    .push(requests::word_for(txn, request, TaskNotice::ReportNeverFixed)?);
            }
            sessions::end_turn(txn, &token.session, "")?;
            checks::submit(txn, task, report)
        }
        None => {
            sessions::end_turn(txn, &token.session, "")?;
            let mut asides = answers::take_asides(txn, &session, token.job)?;
            asides.files.take_if(|_| answer.files.is_some());
            let answer = answer.after(asides);
            if waiting {
                answers::post_early(txn, &REQUESTS.need(txn, &request)?, token, answer)
            } else {
                answers::answer_request(txn, request, answer)
            }
        }
    }
}

/// Ends a turn whose job goes on when its tasks have settled.
pub(super) fn wait(txn: &mut Txn, token: &Token) -> Result<()> {
    sessions::end_turn(txn, &token.session, "")?;
    answers::post_asides(txn, token)?;
    tasks::set_state(txn, token.job.task, TaskState::Waiting)
}

/// Ends a turn with a report.
pub(super) fn conclude_with(txn: &mut Txn, token: &Token, mut report: Report) -> Result<()> {
    limits::mark_report(txn, token, &mut report)?;
    sessions::end_turn(txn, &token.session, page!("calls").part("after the report"))?;
    if let Some(task) = token.job.task {
        return checks::submit(txn, task, report);
    }
    let id = token.job.request;
    // An agent that has left the config meanwhile would never run the turn.
    match REQUESTS
        .need(txn, &id)?
        .fallback
        .filter(|it| txn.config.agents.contains_key(&it.session.agent()))
    {
        Some(fallback) if report.status == TaskState::OutOfScope => {
            requests::hand_over(txn, id, fallback, &report.summary)
        }
        _ => {
            report.add(answers::take_asides(
                txn,
                &SESSIONS.need(txn, &token.session)?,
                token.job,
            )?);
            sessions::abandon(txn, &token.session, token.job, Cause::RequesterFinished)?;
            let files = Some(report.artifacts.clone()).filter(|files| !files.is_empty());
            let chat = REQUESTS.need(txn, &id)?.origin.address;
            let text = requests::word(txn, &chat, updates::report(&report))?;
            answers::answer_request(txn, id, Speech { text, files })
        }
    }
}

/// Ends a turn that cannot go on. Its task fails; or the chat is told, with any results that it was to review.
pub fn fail(txn: &mut Txn, token: &Token, why: impl Into<Notice>) -> Result<()> {
    let turn = held_turn(txn, token)?;
    recovery::keep_begun(txn, token, &turn)?;
    let mut why = why.into();
    why.redact(&txn.config);
    sessions::end_turn(txn, &token.session, &why.to_string())?;
    if let Some(task) = token.job.task {
        return tasks::settle(txn, task, Report::ended_by(TaskState::Failed, why));
    }
    let session = SESSIONS.need(txn, &token.session)?;
    let said = answers::take_asides(txn, &session, token.job)?;
    answers::post_speech(
        txn,
        &REQUESTS.need(txn, &token.job.request)?,
        &session.agent,
        None,
        said,
    )?;
    let unreviewed = match JOURNAL.need(txn, &(session.number, turn.first))?.body {
        Body::Input(input) => briefing::load(txn, input.results)?,
        _ => Vec::new(),
    };
    let failure = RequestNotice::CouldNotAnswer {
        agent: session.agent,
        why,
    };
    let notice = Notice::paragraphs([failure.into(), updates::results(&unreviewed)]);
    requests::report_failure(txn, token.job.request, notice)
}

/// The token's turn, if the token still has the right to write.
pub(super) fn held_turn(txn: &Txn, token: &Token) -> Result<Turn> {
    let turn = SESSIONS.get(txn, &token.session)?.and_then(|session| session.turn);
    turn.filter(|turn| token.holds(turn)).ok_or(LedgerError::Stale)
}

pub(super) fn edit_turn<T>(txn: &mut Txn, key: &SessionKey, change: impl FnOnce(&mut Turn) -> T) -> Result<T> {
    txn.edit(&SESSIONS, key, |session| session.turn.as_mut().map(change))?
        .ok_or(LedgerError::Stale)
}
