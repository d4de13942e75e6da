//! The reaper's commands: deadlines, progress notices and orphans.

use super::{Result, Txn, briefing};
use crate::{
    domain::*,
    store::tables::{OPEN_REQUESTS, OPEN_TASKS, REQUEST_TASKS, REQUESTS, ROSTER, SESSIONS, TASKS, TIMERS},
};

/// Timers fired by one command, so that a backlog never holds up people's messages for long.
const TIMERS_AT_ONCE: usize = 64;

impl Txn {
    /// Fires timers that are due. Gives the uptime of the next one. While `rehearsing`, real work stands still.
    pub fn fire_timers(&mut self, rehearsing: bool) -> Result<Option<u64>> {
        for _ in 0..TIMERS_AT_ONCE {
            match TIMERS.scan(&()).first(self)? {
                Some((due, timer)) if due <= self.now.uptime => {
                    self.clear_timer(due, &timer);
                    match timer {
                        Timer::Deadline(task) => self.time_out(task)?,
                        Timer::Progress(request) => self.show_progress(request, rehearsing)?,
                        Timer::Probe(upstream) => self.probe(&upstream, rehearsing)?,
                    }
                }
                next => return Ok(next.map(|(due, _)| due)),
            }
        }
        Ok(Some(self.now.uptime))
    }

    fn time_out(&mut self, id: TaskId) -> Result<()> {
        let limit = text::duration(TASKS.need(self, &id)?.clock.limit_ms.unwrap_or_default());
        let why = format!("no result within {limit}; runTimeoutSeconds sets that limit");
        self.settle(id, Report::new(TaskState::TimedOut, why))
    }

    /// Makes sure that a request's chat hears from it, should it take long.
    pub(super) fn watch(&mut self, id: RequestId) -> Result<()> {
        let request = REQUESTS.need(self, &id)?;
        if let Some(every) = self.config.limits.progress_every
            && request.outcome.is_none()
            && request.progress_at.is_none()
        {
            let due = self.now.uptime + (every.as_millis() as u64).max(1);
            self.put(&REQUESTS, &id, Request { progress_at: Some(due), ..request });
            self.set_timer(due, Timer::Progress(id));
        }
        Ok(())
    }

    fn show_progress(&mut self, id: RequestId, rehearsing: bool) -> Result<()> {
        self.edit(&REQUESTS, &id, |request| request.progress_at = None)?;
        let request = REQUESTS.need(self, &id)?;
        if request.origin.rehearsal || !rehearsing {
            let mut tasks = briefing::load(self, REQUEST_TASKS.scan(&id).read(self)?)?;
            tasks.retain(|task| task.state.is_open());
            // The chat knows what the work waits for, and the end of the wait sets the timer again.
            let for_a_provider = request.waiting_on.is_some() || tasks.iter().any(|task| task.waiting_on.is_some());
            if for_a_provider || self.waits_for_a_person(&request, &tasks)? {
                return Ok(());
            }
            self.tell(&request, None, briefing::progress(&request, &tasks, self.now.at))?;
        }
        self.watch(id)
    }

    /// It goes by the request's own rows, so its cost does not grow with what other requests wait for.
    fn waits_for_a_person(&self, request: &Request, open: &[Task]) -> Result<bool> {
        let is_parked = |turn: Turn, job| turn.job == job && turn.ticket.is_none();
        for task in open.iter().filter(|task| task.state == TaskState::Waiting && task.clock.held) {
            // A run has no turn while its question is open.
            if SESSIONS.need(self, &task.session)?.turn.is_none_or(|turn| is_parked(turn, task.job())) {
                return Ok(true);
            }
        }
        Ok(SESSIONS.need(self, &request.session)?.turn.is_some_and(|turn| is_parked(turn, request.job())))
    }

    /// Ends the work of agents that have left the config, and the work that they were waiting for.
    pub fn reap_orphans(&mut self) -> Result<()> {
        let roster: Vec<AgentId> = self.config.agents.keys().cloned().collect();
        let before = ROSTER.get(self, &())?.unwrap_or_default();
        if before == roster {
            return Ok(());
        }
        self.put(&ROSTER, &(), roster);
        let config = self.config.clone();
        let gone =
            |agent: &AgentId| (!config.agents.contains_key(agent)).then(|| format!("{agent} has left the config"));
        if before.iter().all(|agent| gone(agent).is_none()) {
            return Ok(());
        }
        for id in OPEN_REQUESTS.scan(&()).read(self)? {
            if let Some(why) = gone(&REQUESTS.need(self, &id)?.agent) {
                self.interrupt(id, &why)?;
            }
        }
        for id in OPEN_TASKS.scan(&()).read(self)? {
            if let Some(why) = gone(&TASKS.need(self, &id)?.agent) {
                self.settle(id, Report::new(TaskState::Failed, why))?;
            }
        }
        Ok(())
    }
}
