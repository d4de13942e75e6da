//! A task that takes the place of one that did not complete, so that the plan goes on from there.

use std::collections::VecDeque;

use super::{follow, load, unfollow};
use crate::{
    domain::*,
    ledger::{
        Result, Txn,
        delegate::{self, NewTask, Ties},
        projects,
    },
    policy,
    store::tables::{FOLLOWERS, SESSIONS, TASKS, WAITING_STEPS},
};

/// The task that stands for this one now.
pub(super) fn latest(txn: &Txn, mut task: Task) -> Result<Task> {
    while let Some(next) = load(txn, task.replaced_by.as_slice())?.pop() {
        task = next;
    }
    Ok(task)
}

/// Completes a task that replaces another. It joins the batch of the steps that wait for it, so that their owner is
/// woken once. A message for a step that never began comes with that step's task.
pub fn take_over(txn: &Txn, new: &mut NewTask) -> Result<()> {
    let Some(old) = load(txn, new.ties.replaces.as_slice())?.pop() else {
        return Ok(());
    };
    let owner = SESSIONS.need(txn, &new.owner)?.number;
    for step in FOLLOWERS.scan(&old.id).read(txn)? {
        if let Some(pending) = WAITING_STEPS.get(txn, &(owner, step))?.filter(|it| it.job == new.job) {
            new.batch = pending.batch;
            break;
        }
    }
    if old.never_began() && old.session == new.session && new.retry_of.is_none() {
        new.text = format!("{}\n\n{}", old.text, new.text);
        new.files.extend(old.files);
    }
    Ok(())
}

/// The ties of `old`, for a task that does the same again for `owner`. Another owner takes over no part of a plan.
pub fn ties_for_retry(txn: &Txn, old: &Task, owner: &SessionKey) -> Result<Ties> {
    let (current, is_own) = (latest(txn, old.clone())?, old.owner == *owner);
    let mut ties = same_ties(txn, old)?;
    ties.replaces = (is_own && current.fell_short()).then_some(current.id);
    if !is_own {
        let inputs = load(txn, &ties.after)?.into_iter();
        let completed = inputs.filter(|input| input.state == TaskState::Completed);
        ties.after = completed.map(|input| input.id).collect();
    }
    Ok(ties)
}

fn same_ties(txn: &Txn, old: &Task) -> Result<Ties> {
    let inputs = load(txn, &old.after)?.into_iter();
    let after = inputs.map(|input| Ok(latest(txn, input)?.id));
    Ok(Ties {
        after: after.collect::<Result<_>>()?,
        acceptance: old.acceptance.anew(),
        project: Some(projects::same_as(old)),
        ..Ties::default()
    })
}

/// Has the steps behind `old` wait for `new`. Those that were dropped come back as new tasks of its job and batch.
pub fn replace(txn: &mut Txn, old: TaskId, new: TaskId, batch: BatchId) -> Result<()> {
    txn.edit(&TASKS, &old, |old| old.replaced_by = Some(new))?;
    // If it was dropped itself, it must not come back a second time when its own input is replaced.
    let replaced = TASKS.need(txn, &old)?;
    unfollow(txn, &replaced);
    let mut swaps = VecDeque::from([(old, new)]);
    while let Some((old, new)) = swaps.pop_front() {
        let new = TASKS.need(txn, &new)?;
        for step in load(txn, &FOLLOWERS.scan(&old).read(txn)?)? {
            if step.state.is_open() {
                swap_input(txn, &step, old, &new)?;
            } else if policy::may_spawn(&txn.config, &step.owner.agent(), step.agent.as_str()).is_ok() {
                swaps.push_back((step.id, bring_back(txn, step, new.owners_job(), batch)?));
            }
        }
    }
    Ok(())
}

fn swap_input(txn: &mut Txn, step: &Task, old: TaskId, new: &Task) -> Result<()> {
    let swap = |ids: &mut Vec<TaskId>| {
        ids.retain(|id| *id != new.id);
        ids.iter_mut().filter(|id| **id == old).for_each(|id| *id = new.id);
    };
    txn.edit(&TASKS, &step.id, |step| {
        swap(&mut step.after);
        if let Some(WaitingOn::Tasks { tasks }) = &mut step.waiting_on {
            swap(tasks);
        }
    })?;
    txn.delete(&FOLLOWERS, &(old, step.id));
    txn.emit(Event::Task(step.id));
    follow(txn, step, new)
}

fn bring_back(txn: &mut Txn, step: Task, job: Job, batch: BatchId) -> Result<TaskId> {
    unfollow(txn, &step);
    let is_unused = SESSIONS.get(txn, &step.session)?.is_none_or(|it| it.entries == 0);
    let again = NewTask {
        ties: same_ties(txn, &step)?,
        kind: step.kind,
        session: if is_unused {
            SessionKey::subagent(&step.agent)
        } else {
            step.session
        },
        owner: step.owner,
        job,
        batch,
        text: step.text,
        label: step.label,
        files: step.files,
        limit_ms: step.clock.limit_ms,
        detached: false,
        retry_of: None,
    };
    let id = delegate::start_task(txn, again)?;
    txn.edit(&TASKS, &step.id, |step| step.replaced_by = Some(id))?;
    Ok(id)
}
