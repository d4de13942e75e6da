//! The reaper's commands: deadlines, progress notices and orphans.

use super::{Result, Txn, briefing, deadlines, outages, requests, sessions, tasks, updates};
use crate::{
    domain::*,
    notices::{Cause, Unit},
    store::tables::{COUNTERS, OPEN_REQUESTS, OPEN_TASKS, REQUEST_TASKS, REQUESTS, ROSTER, TASKS, TIMERS},
};

/// Timers fired by one command, so that a backlog never holds up people's messages for long.
const TIMERS_AT_ONCE: usize = 64;

/// Fires timers that are due. Gives the uptime of the next one.
pub fn fire_timers(txn: &mut Txn) -> Result<Option<u64>> {
    for _ in 0..TIMERS_AT_ONCE {
        match TIMERS.scan(&()).first(txn)? {
            Some((due, timer)) if due <= txn.now.uptime => {
                deadlines::clear_timer(txn, due, &timer);
                match timer {
                    Timer::Deadline(task) => time_out(txn, task)?,
                    Timer::Progress(request) => show_progress(txn, request)?,
                    Timer::Wake(run) => super::run_timers::wake(txn, run)?,
                    Timer::Remind(question) => super::questions::remind(txn, question)?,
                    Timer::Probe(upstream) => outages::probe(txn, &upstream)?,
                }
            }
            Some((due, _)) => {
                // Any commit stores the uptime. Without one, a crash would forget how long the timer has run.
                txn.put(&COUNTERS, &(), txn.counters);
                return Ok(Some(due));
            }
            None => return Ok(None),
        }
    }
    Ok(Some(txn.now.uptime))
}

fn time_out(txn: &mut Txn, id: TaskId) -> Result<()> {
    if TASKS.need(txn, &id)?.kind == TaskKind::Run {
        return super::run_timers::reach_limit(txn, id);
    }
    let limit = Unit::duration(TASKS.need(txn, &id)?.clock.limit_ms.unwrap_or_default());
    tasks::settle(
        txn,
        id,
        Report::ended_by(TaskState::TimedOut, Cause::TimedOut { limit }),
    )
}

/// Makes sure that a request's chat gets word of it, should it take long.
pub(super) fn watch(txn: &mut Txn, id: RequestId) -> Result<()> {
    let request = REQUESTS.need(txn, &id)?;
    if let Some(every) = txn.config.limits.progress_every
        && request.outcome.is_none()
        && request.progress_at.is_none()
    {
        let due = txn.now.uptime + (every.as_millis() as u64).max(1);
        txn.put(
            &REQUESTS,
            &id,
            Request {
                progress_at: Some(due),
                ..request
            },
        );
        deadlines::set_timer(txn, due, Timer::Progress(id));
    }
    Ok(())
}

fn show_progress(txn: &mut Txn, id: RequestId) -> Result<()> {
    txn.edit(&REQUESTS, &id, |request| request.progress_at = None)?;
    let request = REQUESTS.need(txn, &id)?;
    if !txn.config.holds_back(&request.origin) {
        let mut tasks = briefing::load(txn, REQUEST_TASKS.scan(&id).read(txn)?)?;
        tasks.retain(|task| task.state.is_open());
        // The chat knows what the work waits for, and the end of the wait sets the timer again.
        let mut waits = tasks
            .iter()
            .flat_map(|task| &task.waiting_on)
            .chain(&request.waiting_on);
        if waits.any(|on| matches!(on, WaitingOn::Provider(_) | WaitingOn::Person { .. })) {
            return Ok(());
        }
        requests::tell(txn, &request, None, updates::progress(&request, &tasks, txn.now.at))?;
    }
    watch(txn, id)
}

/// Ends the work of agents that have left the config, and the work that they were waiting for.
pub fn reap_orphans(txn: &mut Txn) -> Result<()> {
    let roster: Vec<AgentId> = txn.config.agents.keys().cloned().collect();
    let before = ROSTER.get(txn, &())?.unwrap_or_default();
    if before == roster {
        return Ok(());
    }
    txn.put(&ROSTER, &(), roster);
    let config = txn.config.clone();
    let gone = |agent: &AgentId| {
        (!config.agents.contains_key(agent)).then(|| Notice::from(Cause::AgentLeft { agent: agent.clone() }))
    };
    if before.iter().all(|agent| gone(agent).is_none()) {
        return Ok(());
    }
    for id in OPEN_REQUESTS.scan(&()).read(txn)? {
        if let Some(why) = gone(&REQUESTS.need(txn, &id)?.agent) {
            sessions::interrupt(txn, id, &why)?;
        }
    }
    for id in OPEN_TASKS.scan(&()).read(txn)? {
        if let Some(why) = gone(&TASKS.need(txn, &id)?.agent) {
            tasks::settle(txn, id, Report::ended_by(TaskState::Failed, why))?;
        }
    }
    Ok(())
}
