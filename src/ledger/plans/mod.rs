//! Plans: steps that wait for their inputs, and start with no word from the agent that laid them out.
//!
//! A waiting step is a row of [`WAITING_STEPS`]. It joins its owner's pending results when its inputs have completed,
//! and they leave. So a session's row holds only the steps at work and those whose results nothing has taken yet, and
//! the usual rule wakes the owner: when one has gone wrong, or all have ended.

pub(super) mod briefing;
mod layout;
mod names;
mod replacing;
mod stuck;

pub(super) use layout::Layout;
pub(super) use names::{name_row, open_twin, tie};
pub(super) use replacing::{replace, take_over, ties_for_retry};
pub(super) use stuck::stuck_job;

use super::{Result, Txn, delegate, projects, requests, sessions, tasks};
use crate::{
    domain::*,
    notices::PlanNotice,
    store::{
        self, Rows,
        tables::{FOLLOWERS, REQUESTS, SESSIONS, TASK_NAMES, TASKS, WAITING_STEPS},
    },
};

/// Steps that one session may have waiting.
const MAX_WAITING: usize = 1000;
/// Steps that a message names one by one.
const NAMED: usize = 20;

/// Takes in a new task that has inputs. It starts as soon as they have completed.
pub(super) fn add_step(txn: &mut Txn, step: &Task, pending: PendingResult) -> Result<()> {
    let mut unfinished = load(txn, &step.after)?;
    unfinished.retain(|input| input.state != TaskState::Completed);
    if unfinished.is_empty() {
        return make_ready(txn, step, pending);
    }
    let owner = txn.edit(&SESSIONS, &step.owner, |owner| {
        match owner.plans.iter_mut().find(|plan| plan.job == pending.job) {
            Some(plan) => plan.waiting += 1,
            None => owner.plans.push(OpenPlan {
                job: pending.job,
                waiting: 1,
                outside: Vec::new(),
            }),
        }
        owner.number
    })?;
    txn.put(&TASK_NAMES, &(owner, pending.digest, step.id), step.id);
    txn.put(&WAITING_STEPS, &(owner, step.id), pending);
    for input in &unfinished {
        follow(txn, step, input)?;
    }
    // An operator's retry may put a step behind a failed input while its owner is idle.
    txn.to_advance.push(step.owner.clone());
    let tasks = unfinished.iter().map(|input| input.id).collect();
    txn.edit(&TASKS, &step.id, |step| {
        step.state = TaskState::Waiting;
        step.waiting_on = Some(WaitingOn::Tasks { tasks });
    })
}

/// What the requester of a new step is told, unless the step waits for nothing.
pub(super) fn when_it_starts(txn: &Txn, id: TaskId) -> Result<Option<String>> {
    let inputs = TASKS.need(txn, &id)?.missing_inputs();
    let words = || briefing::WORDS.fill("queued", &[("task", &id), ("inputs", &briefing::list(&inputs))]);
    Ok((!inputs.is_empty()).then(words))
}

/// Notes that a waiting step needs `input`. If the step's job would not get that task's result, it now waits for it too.
fn follow(txn: &mut Txn, step: &Task, input: &Task) -> Result<()> {
    txn.put(&FOLLOWERS, &(input.id, step.id), step.id);
    let job = step.owners_job();
    if input.state.is_open() && (input.detached || input.owners_job() != job) {
        txn.edit(&SESSIONS, &step.owner, |owner| {
            let plan = owner.plans.iter_mut().find(|plan| plan.job == job);
            if let Some(plan) = plan.filter(|plan| !plan.outside.contains(&input.id)) {
                plan.outside.push(input.id);
            }
        })?;
    }
    Ok(())
}

/// Tells the steps behind a task that it has ended. They go on only if it has completed.
pub(super) fn input_ended(txn: &mut Txn, input: &Task) -> Result<()> {
    let has_plans = txn.edit(&SESSIONS, &input.owner, |owner| {
        for plan in &mut owner.plans {
            plan.outside.retain(|task| *task != input.id);
        }
        !owner.plans.is_empty()
    })?;
    if !has_plans || input.state != TaskState::Completed {
        return Ok(());
    }
    for id in FOLLOWERS.scan(&input.id).read(txn)? {
        let Some(mut step) = TASKS.get(txn, &id)? else { continue };
        let Some(WaitingOn::Tasks { tasks }) = &mut step.waiting_on else {
            continue;
        };
        tasks.retain(|task| *task != input.id);
        if !tasks.is_empty() {
            txn.put(&TASKS, &id, step);
        } else if let Some(pending) = stop_waiting(txn, &step)? {
            make_ready(txn, &step, pending)?;
        }
        txn.emit(Event::Task(id));
    }
    Ok(())
}

/// Takes a task out of the waiting steps. Gives the result that its owner is owed, if it was one of them.
pub(super) fn stop_waiting(txn: &mut Txn, step: &Task) -> Result<Option<PendingResult>> {
    if step.after.is_empty() {
        return Ok(None);
    }
    let owner = SESSIONS.need(txn, &step.owner)?.number;
    let Some(pending) = WAITING_STEPS.get(txn, &(owner, step.id))? else {
        return Ok(None);
    };
    txn.delete(&WAITING_STEPS, &(owner, step.id));
    txn.delete(&TASK_NAMES, &(owner, pending.digest, step.id));
    if !step.dropped {
        unfollow(txn, step);
    }
    txn.edit(&TASKS, &step.id, |step| step.waiting_on = None)?;
    txn.edit(&SESSIONS, &step.owner, |owner| {
        owner.plans.retain_mut(|plan| {
            plan.waiting -= u32::from(plan.job == pending.job);
            plan.waiting > 0
        })
    })?;
    Ok(Some(pending))
}

fn unfollow(txn: &mut Txn, step: &Task) {
    for input in &step.after {
        txn.delete(&FOLLOWERS, &(*input, step.id));
    }
}

/// The step takes its inputs' place among the results that its owner waits for.
fn make_ready(txn: &mut Txn, step: &Task, pending: PendingResult) -> Result<()> {
    txn.edit(&TASKS, &step.id, |step| step.state = TaskState::Queued)?;
    txn.to_advance.push(step.owner.clone());
    txn.edit(&SESSIONS, &step.owner, |owner| {
        owner
            .pending
            .retain(|other| other.job != pending.job || !step.after.contains(&other.task));
        owner.expect(PendingResult {
            needs_room: true,
            ..pending
        });
    })
}

/// Starts a session's steps that are ready, as far as its limit on open tasks allows.
pub(super) fn start_ready(txn: &mut Txn, owner: &Session) -> Result<()> {
    let mut room = txn.config.limits.max_children.saturating_sub(owner.tasks_at_work());
    let ready = owner
        .pending
        .iter()
        .filter(|pending| pending.needs_room && pending.state == PendingState::Open);
    for id in ready.map(|pending| pending.task) {
        if room == 0 {
            break;
        }
        if !projects::inputs_are_ready(txn, id)? {
            continue;
        }
        room -= 1;
        txn.edit(&SESSIONS, &owner.key, |owner| {
            let own = owner.pending.iter_mut().filter(|pending| pending.task == id);
            own.for_each(|pending| pending.needs_room = false);
        })?;
        start_step(txn, id)?;
    }
    Ok(())
}

/// Gives a step its inputs' reports and artifacts. One that goes on in an earlier task's session has them already.
fn start_step(txn: &mut Txn, id: TaskId) -> Result<()> {
    let mut step = TASKS.need(txn, &id)?;
    let goes_on = step.kind == TaskKind::Send || step.retry_of.is_some();
    if goes_on && SESSIONS.need(txn, &step.session)?.entries > 0 {
        return delegate::begin(txn, &step, "");
    }
    let inputs = load(txn, &step.after)?;
    for file in inputs.iter().flat_map(Task::artifacts) {
        if !step.files.contains(file) {
            step.files.push(file.clone());
        }
    }
    txn.put(&TASKS, &id, step.clone());
    delegate::begin(txn, &step, &briefing::inputs(&inputs))
}

/// Cancels the waiting steps of a job that is over. Those of a stuck plan can come back, and the chat is told of them.
pub(super) fn drop_steps(txn: &mut Txn, owner: &Session, job: Job) -> Result<()> {
    let steps = waiting_steps(txn, owner, job)?;
    if steps.is_empty() {
        return Ok(());
    }
    let is_stuck = !owner.awaits(job);
    let blockers = briefing::blockers(txn, &steps)?;
    for step in &steps {
        txn.edit(&TASKS, step, |step| step.dropped = is_stuck)?;
        tasks::withdraw(txn, *step, PlanNotice::NeverStarted)?;
    }
    if is_stuck {
        sessions::note(txn, &owner.key, briefing::dropped(&steps, &blockers))?;
        let notice = PlanNotice::StepsDropped {
            count: steps.len(),
            steps: steps.into_iter().take(NAMED).collect(),
            blockers: blockers.iter().map(|task| task.id).take(NAMED).collect(),
        };
        requests::alert(txn, &REQUESTS.need(txn, &job.request)?, None, notice)?;
    }
    Ok(())
}

pub(super) fn waiting_steps(rows: &impl Rows, owner: &Session, job: Job) -> store::Result<Vec<TaskId>> {
    if owner.plans.iter().all(|plan| plan.job != job) {
        return Ok(Vec::new());
    }
    let waiting = WAITING_STEPS.scan(&owner.number).read(rows)?;
    Ok(waiting.iter().filter(|it| it.job == job).map(|it| it.task).collect())
}

/// An input of an earlier request may have gone to the archive since it was named.
pub(super) fn load(rows: &impl Rows, ids: &[TaskId]) -> store::Result<Vec<Task>> {
    ids.iter().filter_map(|id| TASKS.get(rows, id).transpose()).collect()
}
