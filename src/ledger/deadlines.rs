//! Task clocks and the timer index.

use super::{Result, Txn};
use crate::{
    domain::*,
    store::tables::{TASKS, TIMERS},
};

/// Says whether a job's task, if it has one, is in a queue or waits for a person. While it does, its clock stands
/// still, and so do the clocks of all tasks that wait for it.
pub(super) fn set_held(txn: &mut Txn, task: Option<TaskId>, held: bool) -> Result<()> {
    let Some(id) = task else { return Ok(()) };
    if txn.edit(&TASKS, &id, |task| std::mem::replace(&mut task.clock.held, held))? == held {
        return Ok(());
    }
    let mut next = task;
    while let Some(id) = next {
        next = txn.edit(&TASKS, &id, |task| {
            task.clock.holds = task.clock.holds.saturating_add_signed(if held { 1 } else { -1 });
            task.parent.filter(|_| !task.detached)
        })?;
        update_clock(txn, id)?;
    }
    Ok(())
}

/// Starts or stops a task's clock to match its state, and moves its timer with it.
pub(super) fn update_clock(txn: &mut Txn, id: TaskId) -> Result<()> {
    let now = txn.now.uptime;
    let (before, after) = txn.edit(&TASKS, &id, |task| {
        let (runs, clock) = (task.state.is_open() && task.clock.holds == 0, &mut task.clock);
        let before = clock.deadline();
        if runs {
            clock.since.get_or_insert(now);
        } else if let Some(since) = clock.since.take() {
            clock.used_ms += now.saturating_sub(since);
        }
        (before, clock.deadline())
    })?;
    if before != after {
        before.inspect(|due| clear_timer(txn, *due, &Timer::Deadline(id)));
        after.inspect(|due| set_timer(txn, *due, Timer::Deadline(id)));
    }
    Ok(())
}

pub(super) fn set_timer(txn: &mut Txn, due: u64, timer: Timer) {
    txn.put(&TIMERS, &(due, timer.subject()), (due, timer));
    txn.effects.push(Effect::Alarm(due));
}

pub(super) fn clear_timer(txn: &mut Txn, due: u64, timer: &Timer) {
    txn.delete(&TIMERS, &(due, timer.subject()));
}
