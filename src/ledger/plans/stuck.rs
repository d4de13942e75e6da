//! Plans that nothing under way can carry on. Their job is woken, or it would hang.

use super::{follow, load, waiting_steps};
use crate::{
    domain::*,
    ledger::{Result, Txn},
    store::tables::{SESSIONS, WAITING_STEPS},
};

/// A job of an idle session whose steps can never start. It then waits for nothing, so its answer ends it.
pub fn stuck_job(txn: &mut Txn, session: &Session) -> Result<Option<Job>> {
    let is_idle = |plan: &OpenPlan| !session.awaits_own(plan.job);
    if !session.plans.iter().any(is_idle) {
        return Ok(None);
    }
    for plan in session.plans.iter().filter(|plan| !session.awaits(plan.job)) {
        follow_again(txn, session, plan.job)?;
    }
    let mut idle = SESSIONS.need(txn, &session.key)?.plans;
    idle.retain(is_idle);
    if let Some(plan) = idle.iter().find(|plan| plan.outside.is_empty()) {
        return Ok(Some(plan.job));
    }
    let Some(job) = first_in_deadlock(txn, session, &idle)? else {
        return Ok(None);
    };
    txn.edit(&SESSIONS, &session.key, |session| {
        let own = session.plans.iter_mut().filter(|plan| plan.job == job);
        own.for_each(|plan| plan.outside.clear());
    })?;
    Ok(Some(job))
}

/// A job that was woken from a deadlock, and has repaired its plan, waits for other jobs' tasks again.
fn follow_again(txn: &mut Txn, session: &Session, job: Job) -> Result<()> {
    let steps = waiting_steps(txn, session, job)?;
    for step in load(txn, &steps)? {
        for input in load(txn, &step.missing_inputs())? {
            follow(txn, &step, &input)?;
        }
    }
    Ok(())
}

/// The oldest of the jobs whose steps wait only for each other's waiting steps.
fn first_in_deadlock(txn: &Txn, session: &Session, idle: &[OpenPlan]) -> Result<Option<Job>> {
    // Each job, and the jobs of the waiting steps that it needs. None stands for a task that is under way.
    let mut waits = Vec::new();
    for plan in idle {
        let mut needs = Vec::new();
        for task in &plan.outside {
            needs.push(WAITING_STEPS.get(txn, &(session.number, *task))?.map(|step| step.job));
        }
        waits.push((plan.job, needs));
    }
    loop {
        let stuck = Vec::from_iter(waits.iter().map(|(job, _)| Some(*job)));
        waits.retain(|(_, needs)| needs.iter().all(|job| stuck.contains(job)));
        if waits.len() == stuck.len() {
            return Ok(waits.first().map(|(job, _)| *job));
        }
    }
}
