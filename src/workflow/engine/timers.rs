//! Sleeps and timeouts. The log holds when each is due by the ledger's clocks, so a restart goes on with what is left.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{Flow, Halt, context::RunContext, steps::Attempt};
use crate::{
    domain::*,
    ledger::{
        briefing,
        run_timers::{self, Wakeup},
    },
    notices::RunNotice,
    turn::Stop,
};

/// A sleep up to this long keeps its turn, since a new turn reads the whole log again.
const SHORT_SLEEP_MS: u64 = 2000;
/// A step's task has the step's limit, from a moment later. This lets it end first, so that the step gets its result.
const GRACE_MS: u64 = 1000;

/// When the steps that have unwound in this turn want to go on, by key.
#[derive(Default)]
pub struct Alarms(Mutex<HashMap<String, (Instant, Wakeup)>>);

impl Alarms {
    fn set(&self, key: &str, in_ms: u64, wakeup: Wakeup) {
        let at = tokio::time::sleep(Duration::from_millis(in_ms)).deadline();
        self.0.lock().insert(key.into(), (at, wakeup));
    }

    /// What the ledger is to wake the run for, once its turn has ended.
    pub fn earliest(&self) -> Wakeup {
        let alarms = self.0.lock();
        let wakeups = || alarms.values().map(|(_, wakeup)| wakeup);
        Wakeup {
            uptime: wakeups().filter_map(|wakeup| wakeup.uptime).min(),
            used: wakeups().filter_map(|wakeup| wakeup.used).min(),
        }
    }

    /// Resolves at the first alarm after `seen`, for a turn that another branch keeps going.
    pub async fn next_after(&self, seen: Instant) {
        let next = self.0.lock().values().map(|(at, _)| *at).filter(|at| *at > seen).min();
        match next {
            Some(at) => tokio::time::sleep_until(at).await,
            None => std::future::pending().await,
        }
    }
}

/// Sleeps once. A long sleep unwinds, and so holds nothing.
pub async fn sleep(cx: &RunContext<'_>, key: &str, ms: u64) -> Flow<()> {
    let entry = cx.log.entry(key);
    if ms == 0 || entry.as_ref().is_some_and(|entry| !entry.state.is_open()) {
        return Ok(());
    }
    let now = cx.write(run_timers::read).await?.uptime;
    let due = entry.and_then(|entry| entry.value.as_u64()).unwrap_or_else(|| {
        let due = now.saturating_add(ms);
        cx.log.note(StepEntry {
            value: due.into(),
            ..StepEntry::new(key, StepState::Running)
        });
        due
    });
    let left = due.saturating_sub(now);
    if left > SHORT_SLEEP_MS {
        let wakeup = Wakeup {
            uptime: Some(due),
            used: None,
        };
        cx.alarms.set(key, left, wakeup);
        return Err(Halt::Wait);
    }
    let sleep = tokio::time::sleep(Duration::from_millis(left));
    cx.services.drain.run_until_cancelled(sleep).await.ok_or(Stop::Paused)?;
    cx.log.note(StepEntry::done(key, Value::Null));
    Ok(())
}

/// Gives up on `work` once the attempt has spent `timeout_ms` on it, over all its turns. `name` tells the limit apart
/// from the attempt's other effects.
pub async fn within<T>(
    cx: &RunContext<'_>,
    attempt: &Attempt<'_>,
    name: &str,
    timeout_ms: Option<u64>,
    work: impl Future<Output = Flow<T>>,
) -> Flow<T> {
    let Some(ms) = timeout_ms else { return work.await };
    let key = attempt.effect(name);
    let now = cx.write(run_timers::read).await?.used;
    let due = cx.log.recall(&key).and_then(|due| due.as_u64()).unwrap_or_else(|| {
        let due = now.saturating_add(ms);
        cx.log.note(StepEntry::done(&key, due.into()));
        due
    });
    let mut left = due.saturating_sub(now);
    if left == 0 {
        if !has_ended_task(cx, attempt)? {
            return Err(timed_out(cx, ms).into());
        }
        left = GRACE_MS;
    }
    let ended = tokio::time::timeout(Duration::from_millis(left), work).await;
    if matches!(ended, Ok(Err(Halt::Wait))) {
        let wakeup = Wakeup {
            uptime: None,
            used: Some(due.saturating_add(GRACE_MS)),
        };
        cx.alarms.set(&key, left.saturating_add(GRACE_MS), wakeup);
    }
    ended.unwrap_or_else(|_| Err(timed_out(cx, ms).into()))
}

pub fn timed_out(cx: &RunContext<'_>, ms: u64) -> String {
    cx.word(RunNotice::TimedOut { ms: ms.to_string() })
}

/// Whether a task of the step itself has ended since the step last looked.
fn has_ended_task(cx: &RunContext<'_>, attempt: &Attempt<'_>) -> Flow<bool> {
    let open = cx.log.open_under(&attempt.effect(""));
    let tasks = briefing::load(cx.store(), Vec::from_iter(open.iter().filter_map(|entry| entry.task)))?;
    Ok(tasks.iter().any(|task| !task.state.is_open()))
}
