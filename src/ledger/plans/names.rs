//! What a new task says of its caller's other tasks: which it comes after, and whose place it takes.

use std::collections::HashSet;

use super::{MAX_WAITING, briefing::WORDS, load, replacing::latest};
use crate::{
    domain::*,
    ledger::{Result, Txn, checks, delegate::Ties},
    store::tables::{FOLLOWERS, REQUESTS, SESSIONS, TASK_NAMES, TASKS},
};

/// A decision, or what the model is told in its place.
type Allowed<T> = std::result::Result<T, String>;

/// The latest tasks of one label that are looked at.
const NAMESAKES: usize = 256;

/// The row by which a task is found from its label, if it has one.
pub fn name_row(owner: u64, task: &Task) -> Option<(u64, u64, TaskId)> {
    let label = task.label.as_deref().filter(|_| task.review_of.is_none())?;
    Some((owner, label_digest(label), task.id))
}

fn label_digest(label: &str) -> u64 {
    text::digest(["label", label.trim()])
}

/// A task of this digest whose result the session is yet to get.
pub fn open_twin(txn: &Txn, owner: &Session, digest: u64) -> Result<Option<TaskId>> {
    match owner.pending.iter().find(|pending| pending.digest == digest) {
        Some(pending) => Ok(Some(pending.task)),
        None if owner.plans.is_empty() => Ok(None),
        None => Ok(TASK_NAMES.scan(&(owner.number, digest)).first(txn)?),
    }
}

/// Works out the ties of a task that `owner` wants done in `session`. What it leaves unsaid, it takes over from the
/// task that it replaces.
pub fn tie(txn: &Txn, owner: &Session, job: Job, session: &SessionKey, asked: &Delegation) -> Result<Allowed<Ties>> {
    let replaced = replaced_task(txn, owner, job, session, asked)?;
    if let Some(old) = &replaced
        && !may_feed_followers(txn, job, old)?
    {
        return Ok(Err(WORDS.fill("not their plan", &[("task", &old.id)])));
    }
    let mut after = Vec::new();
    for name in &asked.after {
        match inputs_named(txn, owner, job, name)? {
            Ok(inputs) => after.extend(inputs),
            Err(refusal) => return Ok(Err(refusal)),
        }
    }
    if let Some(refusal) = circle(txn, owner, job, &after, replaced.as_ref())? {
        return Ok(Err(refusal));
    }
    if let Some(old) = replaced.as_ref().filter(|_| after.is_empty()) {
        for input in load(txn, &old.after)? {
            after.push(latest(txn, input)?.id);
        }
    }
    after.sort();
    after.dedup();
    let waiting: usize = owner.plans.iter().map(|plan| plan.waiting as usize).sum();
    if !after.is_empty() && waiting + owner.pending.len() >= MAX_WAITING {
        return Ok(Err(WORDS.fill("too many steps", &[("most", &MAX_WAITING)])));
    }
    let inherited = replaced.as_ref().map(|old| old.acceptance.anew()).unwrap_or_default();
    let acceptance = checks::demands(txn, &owner.agent, job, &session.agent(), asked, inherited)?;
    Ok(acceptance
        .map_err(|refused| refused.for_model())
        .map(|acceptance| Ties {
            after,
            acceptance,
            replaces: replaced.map(|old| old.id),
            project: asked.project.clone(),
            ..Ties::default()
        }))
}

/// Whether the job's sender may direct the steps behind `old`, which would be given its replacement's result.
fn may_feed_followers(txn: &Txn, job: Job, old: &Task) -> Result<bool> {
    let asking = REQUESTS.need(txn, &job.request)?.origin;
    for step in load(txn, &FOLLOWERS.scan(&old.id).read(txn)?)? {
        if step.request != job.request && !asking.may_steer(&REQUESTS.need(txn, &step.request)?.origin) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The task that did not complete, and that this one reworks in its session or takes over by its label or id.
fn replaced_task(
    txn: &Txn,
    owner: &Session,
    job: Job,
    session: &SessionKey,
    asked: &Delegation,
) -> Result<Option<Task>> {
    let candidates = match (&asked.to, &asked.label) {
        _ if asked.detached => Vec::new(),
        (Target::Spawn(_), None) => Vec::new(),
        (Target::Spawn(_), Some(label)) => {
            // Last week's failure under the same label has nothing to do with this task.
            let mut namesakes = labelled(txn, owner, label)?;
            namesakes.retain(|task| task.request == job.request);
            if namesakes.is_empty() && label.trim().starts_with('t') {
                namesakes.extend(by_id(txn, owner, label)?);
            }
            namesakes
        }
        _ => {
            let last = SESSIONS.get(txn, session)?.and_then(|session| session.last_task);
            load(txn, last.as_slice())?
        }
    };
    for task in candidates.into_iter().filter(|task| task.owner == owner.key) {
        let task = latest(txn, task)?;
        if task.fell_short() && task.review_of.is_none() {
            return Ok(Some(task));
        }
    }
    Ok(None)
}

/// A label of this request comes first, since models also choose labels such as `2` and `t2`. Where open tasks share
/// a label, it stands for them all.
fn inputs_named(txn: &Txn, owner: &Session, job: Job, name: &str) -> Result<Allowed<Vec<TaskId>>> {
    let mut named = labelled(txn, owner, name)?;
    if named.iter().any(|task| task.request == job.request) {
        named.retain(|task| task.request == job.request);
    } else if let Some(task) = by_id(txn, owner, name)? {
        named = vec![task];
    }
    let mut named = named.into_iter();
    let Some(newest) = named.next() else {
        return Ok(Err(WORDS.fill("unknown input", &[("name", &text::one_line(name, 80))])));
    };
    let newest = latest(txn, newest)?;
    if newest.fell_short() {
        return Ok(Err(
            WORDS.fill("failed input", &[("task", &newest.id), ("state", &newest.state)])
        ));
    }
    let others = named.filter(|task| task.state.is_open());
    Ok(Ok(others.chain([newest]).map(|task| task.id).collect()))
}

/// Newest first.
fn labelled(txn: &Txn, owner: &Session, label: &str) -> Result<Vec<Task>> {
    let rows = TASK_NAMES.scan(&(owner.number, label_digest(label)));
    Ok(load(txn, &rows.reverse().limit(NAMESAKES).read(txn)?)?)
}

fn by_id(txn: &Txn, owner: &Session, name: &str) -> Result<Option<Task>> {
    let Ok(id) = name.trim().parse::<TaskId>() else {
        return Ok(None);
    };
    Ok(TASKS.get(txn, &id)?.filter(|task| task.owner == owner.key))
}

/// The refusal, if one of `after` cannot complete before the new task has: it waits for the task that this one
/// replaces, or for the caller's answer.
fn circle(txn: &Txn, owner: &Session, job: Job, after: &[TaskId], replaced: Option<&Task>) -> Result<Option<String>> {
    if after.is_empty() {
        return Ok(None);
    }
    let mut behind = Vec::from_iter(replaced.map(|task| task.id));
    let mut above = job.task;
    while let Some(id) = above {
        let task = TASKS.need(txn, &id)?;
        behind.extend((task.owner == owner.key).then_some(id));
        above = task.parent.filter(|_| !task.detached);
    }
    let mut seen = HashSet::new();
    for first in after.iter().filter(|_| !behind.is_empty()) {
        let mut inputs = vec![*first];
        while let Some(id) = inputs.pop() {
            if behind.contains(&id) {
                return Ok(Some(WORDS.fill("circle", &[("name", first)])));
            }
            if seen.insert(id) {
                inputs.extend(TASKS.get(txn, &id)?.iter().flat_map(Task::missing_inputs));
            }
        }
    }
    Ok(None)
}
