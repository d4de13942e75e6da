//! What wakes a workflow run by time: the end of a sleep, and a step's timeout.
//!
//! A wake-up is only a hint. The engine reads from its log what is due, so one that is no longer needed does no harm.

use super::{Result, Txn, deadlines, runs, sessions};
use crate::{
    domain::*,
    prompts::page,
    store::tables::{INBOX, SESSIONS, TASKS},
};

/// The two clocks of a run, in milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct RunTime {
    /// Sleeps are measured by this.
    pub uptime: u64,
    /// Timeouts are measured by the run's task clock, which stands still while it waits for a person or a provider.
    pub used: u64,
}

/// The readings of each clock at which a run has something to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wakeup {
    pub uptime: Option<u64>,
    pub used: Option<u64>,
}

pub fn read(txn: &mut Txn, token: &Token) -> Result<RunTime> {
    let clock = TASKS.need(txn, &runs::run_of(txn, token)?)?.clock;
    let uptime = txn.now.uptime;
    let used = clock.used_ms + clock.since.map_or(0, |since| uptime.saturating_sub(since));
    Ok(RunTime { uptime, used })
}

/// A run has no time limit of its own, so its task's deadline serves for its next timeout.
pub fn set(txn: &mut Txn, token: &Token, wakeup: Wakeup) -> Result<()> {
    let run = runs::run_of(txn, token)?;
    if let Some(due) = wakeup.uptime {
        deadlines::set_timer(txn, due, Timer::Wake(run));
    }
    set_limit(txn, run, wakeup.used)
}

/// The deadline of a run's task has come. The engine decides what has timed out.
pub(super) fn reach_limit(txn: &mut Txn, run: TaskId) -> Result<()> {
    set_limit(txn, run, None)?;
    wake(txn, run)
}

/// Gives a run another turn, unless it has ended or one is queued.
pub(super) fn wake(txn: &mut Txn, run: TaskId) -> Result<()> {
    let Some(task) = TASKS.get(txn, &run)?.filter(|task| task.state.is_open()) else {
        return Ok(());
    };
    let session = SESSIONS.need(txn, &task.session)?;
    let inbox = INBOX.scan(&session.number).read(txn)?;
    if inbox.iter().any(|queued| queued.job == task.job()) {
        return Ok(());
    }
    sessions::enqueue(
        txn,
        &task.session,
        task.job(),
        page!("workflows").part("timer").to_string().into(),
    )
}

fn set_limit(txn: &mut Txn, run: TaskId, limit_ms: Option<u64>) -> Result<()> {
    let mut task = TASKS.need(txn, &run)?;
    if task.clock.limit_ms == limit_ms {
        return Ok(());
    }
    if let Some(due) = task.clock.deadline() {
        deadlines::clear_timer(txn, due, &Timer::Deadline(run));
    }
    task.clock.limit_ms = limit_ms;
    if let Some(due) = task.clock.deadline() {
        deadlines::set_timer(txn, due, Timer::Deadline(run));
    }
    txn.put(&TASKS, &run, task);
    Ok(())
}
