//! Work that nears a limit on its steps, time or budget. The model is told in time, so that what it has is not lost.

use super::{Result, Txn, answers, budget, requests, turns};
use crate::{
    domain::*,
    notices::ModelNotice,
    store::tables::{SESSIONS, TASKS},
};

/// Steps that are left for wrapping up: enough to save a file, report, and repair the report.
const LAST_STEPS: u32 = 3;
/// The time that is left for it: a fifth of the task's, up to this.
const LAST_MS: u64 = 300_000;
/// With less time than this, stopping a call would not make room for a report either.
const LEAST_MS: u64 = 4_000;

/// Notes a limit that has come near, before the turn's next model call. Gives the turn.
pub(super) fn look_ahead(txn: &mut Txn, token: &Token) -> Result<Option<Turn>> {
    let Some(mut turn) = SESSIONS.need(txn, &token.session)?.turn else {
        return Ok(None);
    };
    if turn.calls.is_none()
        && let Some(limit) = near(txn, token, &turn)?
    {
        turn.recovery.near = Some(limit);
        turns::edit_turn(txn, &token.session, |turn| turn.recovery.near = Some(limit))?;
    }
    with_time_for_calls(txn, turn).map(Some)
}

/// The turn for its runner, with how long its next call may take and still leave the time to wrap up.
pub(super) fn with_time_for_calls(txn: &Txn, mut turn: Turn) -> Result<Turn> {
    if turn.calls.is_some() && turn.recovery.last_call.is_some() {
        let times = times_left(txn, turn.job.task)?.into_iter();
        turn.recovery.call_time_ms = times
            .filter(|time| time.left >= LEAST_MS)
            .map(|time| time.left.saturating_sub(time.margin).max(time.left / 2))
            .min();
    }
    Ok(turn)
}

/// The limit that leaves a turn only the calls to wrap up. None for a turn that no model drives.
pub(super) fn near(txn: &Txn, token: &Token, turn: &Turn) -> Result<Option<Limit>> {
    let Some(last_call) = turn.recovery.last_call else {
        return Ok(None);
    };
    let steps = txn.config.limits.max_steps;
    Ok(if turn.recovery.near.is_some() {
        turn.recovery.near
    } else if steps.saturating_sub(turn.steps) <= (steps / 4).clamp(1, LAST_STEPS) {
        Some(Limit::Steps)
    } else if times_left(txn, token.job.task)?
        .iter()
        .any(|time| time.left <= time.margin)
    {
        Some(Limit::Time)
    } else if is_short_of_budget(txn, token, last_call)? {
        Some(Limit::Budget)
    } else {
        None
    })
}

/// Milliseconds until a deadline, and how many of them are for wrapping up.
struct TimeLeft {
    left: u64,
    margin: u64,
}

/// A task also ends when one that waits for it runs out of time.
fn times_left(txn: &Txn, mut next: Option<TaskId>) -> Result<Vec<TimeLeft>> {
    let mut times = Vec::new();
    while let Some(id) = next {
        let task = TASKS.need(txn, &id)?;
        times.extend(task.clock.deadline().map(|due| TimeLeft {
            left: due.saturating_sub(txn.now.uptime),
            margin: (task.clock.limit_ms.unwrap_or_default() / 5).min(LAST_MS),
        }));
        next = task.parent.filter(|_| !task.detached);
    }
    Ok(times)
}

/// The budget must bear one more step and a report, for each task that runs beside this one too, and then a call for
/// each requester to pass the result on.
fn is_short_of_budget(txn: &Txn, token: &Token, last_call: Spend) -> Result<bool> {
    let mut calls = 2;
    if let Some(id) = token.job.task {
        let task = TASKS.need(txn, &id)?;
        let pending = SESSIONS.need(txn, &task.owner)?.pending;
        let beside = pending
            .iter()
            .filter(|it| it.job.request == task.request && it.state == PendingState::Open);
        calls = 2 * beside.count().max(1) + task.hops as usize;
    }
    let mut needed = Spend::default();
    (0..calls).for_each(|_| needed += last_call);
    Ok(!budget::can_bear(txn, token, needed)?)
}

/// Ends a turn with what it has. A task fails, and its requester gets the words. A chat gets them, marked.
pub(super) fn end_unfinished(txn: &mut Txn, token: &Token, so_far: Speech, limit: Limit) -> Result<()> {
    if token.job.task.is_some() {
        answers::set_aside(txn, &token.session, token.job, so_far)?;
        return turns::fail(txn, token, ModelNotice::Unfinished { limit: named(limit) });
    }
    if so_far.is_silent() {
        return turns::conclude(txn, token, so_far);
    }
    let mark = may_be_unfinished(txn, token, limit)?;
    turns::conclude(txn, token, Speech::from(mark).after(so_far))
}

/// Marks the report of a turn that was told to wrap up.
pub(super) fn mark_report(txn: &Txn, token: &Token, report: &mut Report) -> Result<()> {
    let turn = SESSIONS.need(txn, &token.session)?.turn;
    if let Some(limit) = turn.and_then(|turn| turn.recovery.near) {
        report.anomalies.push(may_be_unfinished(txn, token, limit)?);
    }
    Ok(())
}

fn may_be_unfinished(txn: &Txn, token: &Token, limit: Limit) -> Result<String> {
    requests::word_for(
        txn,
        token.job.request,
        ModelNotice::MayBeUnfinished { limit: named(limit) },
    )
}

fn named(limit: Limit) -> Notice {
    match limit {
        Limit::Steps => ModelNotice::StepLimit,
        Limit::Time => ModelNotice::TimeLimit,
        Limit::Budget => ModelNotice::BudgetLimit,
        Limit::Length => ModelNotice::LengthLimit,
    }
    .into()
}
