//! What models are told of plans.

use std::collections::{BTreeMap, BTreeSet};

use super::{NAMED, load, waiting_steps};
use crate::{
    domain::*,
    ledger::{briefing, checks, projects},
    prompts::{Page, page},
    store::{
        Result, Rows,
        tables::{TASKS, WAITING_STEPS},
    },
};

pub const WORDS: Page = page!("plans");

/// The results of a step's inputs, in full, to follow its task.
pub fn inputs(inputs: &[Task]) -> String {
    let mut parts = Vec::new();
    for input in inputs {
        parts.push(WORDS.fill("input", &[("task", &line(input))]));
        parts.extend(input.report.as_ref().map(briefing::report_body));
        let names = Vec::from_iter(input.artifacts().iter().map(FileRef::own_name));
        if !names.is_empty() {
            parts.push(WORDS.fill("its files", &[("names", &names.join(", "))]));
        }
    }
    parts.join("\n")
}

fn line(task: &Task) -> String {
    let verdict = task.report.as_ref().and_then(|report| report.verdict);
    let verdict = verdict.map(|it| format!(", verdict {it}")).unwrap_or_default();
    format!(
        "{} {}{verdict}{}: {}",
        task.id,
        task.agent,
        checks::marks(task) + &projects::mark(task),
        task.title()
    )
}

/// The completed steps of the same job that led to `last`, oldest first.
pub fn earlier_steps(rows: &impl Rows, last: &[Task]) -> Result<Vec<Task>> {
    let mut found = BTreeMap::new();
    let mut seen = BTreeSet::from_iter(last.iter().map(|task| task.id));
    for task in last {
        let mut inputs = task.after.clone();
        while let Some(id) = inputs.pop() {
            if seen.insert(id)
                && let Some(input) = TASKS.get(rows, &id)?
                && input.state == TaskState::Completed
                && input.owners_job() == task.owners_job()
            {
                inputs.extend(&input.after);
                found.insert(id, input);
            }
        }
    }
    Ok(found.into_values().collect())
}

/// Adds to the results that wake a job: a line for each earlier step, and which steps are held up.
pub fn add_to_results(
    rows: &impl Rows,
    results: &mut Input,
    earlier: &[Task],
    owner: &Session,
    job: Job,
) -> Result<()> {
    if !earlier.is_empty() {
        let lines = Vec::from_iter(earlier.iter().map(line)).join("\n");
        results.text += &format!("\n{}", WORDS.fill("earlier steps", &[("lines", &lines)]));
        results.files.extend(earlier.iter().flat_map(briefing::artifacts));
    }
    let steps = waiting_steps(rows, owner, job)?;
    let blockers = blockers(rows, &steps)?;
    if !blockers.is_empty() {
        let values: [(&str, &dyn std::fmt::Display); 3] = [
            ("steps", &list(&steps)),
            ("blockers", &states(&blockers)),
            ("how", &how_to_go_on(&blockers)),
        ];
        results.text += &format!("\n{}", WORDS.fill("held up", &values));
    }
    Ok(())
}

/// The inputs of `steps` that have ended without completing.
pub(super) fn blockers(rows: &impl Rows, steps: &[TaskId]) -> Result<Vec<Task>> {
    let steps = load(rows, steps)?;
    let inputs = BTreeSet::from_iter(steps.iter().flat_map(Task::missing_inputs));
    let mut inputs = load(rows, &Vec::from_iter(inputs))?;
    inputs.retain(Task::fell_short);
    Ok(inputs)
}

pub(super) fn dropped(steps: &[TaskId], blockers: &[Task]) -> String {
    WORDS.fill(
        "dropped",
        &[
            ("steps", &list(steps)),
            ("blockers", &states(blockers)),
            ("how", &how_to_go_on(blockers)),
        ],
    )
}

fn how_to_go_on(blockers: &[Task]) -> String {
    let was_stopped = |task: &Task| task.report.as_ref().is_some_and(|report| report.by_operator);
    match (blockers.iter().find(|task| !was_stopped(task)), blockers.first()) {
        (Some(failed), _) => WORDS.fill("how to go on", &[("task", &failed.id)]),
        (None, Some(stopped)) => WORDS.fill("stopped", &[("task", &stopped.id)]),
        (None, None) => String::new(),
    }
}

/// A line for the tail of a session's model requests, if it has steps that wait.
pub fn waiting_line(rows: &impl Rows, owner: &Session) -> Result<Option<String>> {
    if owner.plans.is_empty() {
        return Ok(None);
    }
    let waiting = WAITING_STEPS.scan(&owner.number).limit(NAMED).read(rows)?;
    let steps = briefing::load(rows, waiting.iter().map(|pending| pending.task))?;
    let all: usize = owner.plans.iter().map(|plan| plan.waiting as usize).sum();
    let more = (all > steps.len()).then(|| WORDS.fill("more steps", &[("count", &(all - steps.len()))]));
    Ok(Some(
        Vec::from_iter(steps.iter().map(briefing::line).chain(more)).join("\n"),
    ))
}

pub(super) fn list(ids: &[TaskId]) -> String {
    let more = (ids.len() > NAMED).then(|| WORDS.fill("more steps", &[("count", &(ids.len() - NAMED))]));
    Vec::from_iter(ids.iter().take(NAMED).map(TaskId::to_string).chain(more)).join(", ")
}

fn states(tasks: &[Task]) -> String {
    Vec::from_iter(
        tasks
            .iter()
            .take(NAMED)
            .map(|task| format!("{} ({})", task.id, task.state)),
    )
    .join(", ")
}
