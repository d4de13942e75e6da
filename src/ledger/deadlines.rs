//! Task clocks and the timer index.

use super::{Result, Txn};
use crate::{
    domain::*,
    store::tables::{TASKS, TIMERS},
};

impl Txn {
    /// Says whether a job's task, if it has one, is in a queue or waits for a person. While it does, its clock stands
    /// still, and so do the clocks of all tasks that wait for it.
    pub(super) fn set_held(&mut self, task: Option<TaskId>, held: bool) -> Result<()> {
        let Some(id) = task else { return Ok(()) };
        if self.edit(&TASKS, &id, |task| std::mem::replace(&mut task.clock.held, held))? == held {
            return Ok(());
        }
        let mut next = task;
        while let Some(id) = next {
            next = self.edit(&TASKS, &id, |task| {
                task.clock.holds = task.clock.holds.saturating_add_signed(if held { 1 } else { -1 });
                task.parent.filter(|_| !task.detached)
            })?;
            self.wind_clock(id)?;
        }
        Ok(())
    }

    /// Starts or stops a task's clock to match its state, and moves its timer with it.
    pub(super) fn wind_clock(&mut self, id: TaskId) -> Result<()> {
        let now = self.now.uptime;
        let (before, after) = self.edit(&TASKS, &id, |task| {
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
            before.inspect(|due| self.clear_timer(*due, &Timer::Deadline(id)));
            after.inspect(|due| self.set_timer(*due, Timer::Deadline(id)));
        }
        Ok(())
    }

    pub(super) fn set_timer(&mut self, due: u64, timer: Timer) {
        self.put(&TIMERS, &(due, timer.subject()), (due, timer));
        self.effects.push(Effect::Alarm(due));
    }

    pub(super) fn clear_timer(&mut self, due: u64, timer: &Timer) {
        self.delete(&TIMERS, &(due, timer.subject()));
    }
}
