//! Steps that hold other steps.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::{
    Flow, Frame, Halt, State, collapse,
    context::RunContext,
    log, sources,
    steps::{self, Attempt},
    timers, waiting,
};
use crate::{
    domain::text,
    notices::RunNotice,
    workflow::{
        file::{ForEach, Step},
        lang::{
            condition::Condition,
            reference::{Reference, Scope, plain},
        },
    },
};

const MAX_ITEMS: usize = 100_000;

pub(super) async fn parallel(
    cx: &RunContext<'_>,
    attempt: &Attempt<'_>,
    any: bool,
    timeout_ms: Option<u64>,
    branches: &[Step],
    before: &State,
) -> Flow<Value> {
    let frame = Frame {
        timeout_ms: timeout_ms.or(attempt.frame.timeout_ms),
        ..attempt.inside("")
    };
    let all = run_branches(cx, branches, any, &frame, before);
    let ended = timers::within(cx, attempt, "branches-timeout", timeout_ms, all).await?;
    if any {
        log::abandon(cx, attempt.key).await?;
    }
    let (mut state, mut merged, mut stdout) = (before.clone(), Map::new(), Value::Null);
    for (step, branch) in ended {
        let troubles = std::mem::take(&mut state.troubles);
        state.take_in(json!({"inner": branch.handed_out(before)}));
        let dealt_with = |id: &String| before.troubles.contains_key(id);
        state
            .troubles
            .retain(|id, _| !dealt_with(id) || troubles.contains_key(id));
        state
            .troubles
            .extend(troubles.into_iter().filter(|(id, _)| !dealt_with(id)));
        let result = &branch.scope.results[&step.id];
        merged.extend(result.get("json").map(|json| (step.id.clone(), json.clone())));
        stdout = result["stdout"].clone();
    }
    state.fill_in(branches);
    let stdout = if any {
        plain(&stdout).into_owned()
    } else {
        json!(merged).to_string()
    };
    Ok(json!({"stdout": stdout, "json": merged, "inner": state.handed_out(before)}))
}

async fn run_branch<'s>(cx: &RunContext<'_>, step: &'s Step, frame: &Frame, before: &State) -> Flow<(&'s Step, State)> {
    let mut state = before.clone();
    steps::run_one(cx, step, frame, &mut state).await?;
    Ok((step, state))
}

/// Runs branches side by side, and gives them in their order. With `any`, it gives only the first to end, well or
/// badly; one that is skipped, or fails and may go on, does not count.
async fn run_branches<'s>(
    cx: &RunContext<'_>,
    branches: &'s [Step],
    any: bool,
    frame: &Frame,
    before: &State,
) -> Flow<Vec<(&'s Step, State)>> {
    let start = |index: usize| async move { (index, run_branch(cx, &branches[index], frame, before).await) };
    let mut changed = Box::pin(waiting::change(cx));
    let mut looked = Instant::now();
    let mut running = FuturesUnordered::from_iter((0..branches.len()).map(start));
    let mut unwound = Vec::new();
    let mut ended = BTreeMap::new();
    loop {
        let next = tokio::select! {
            biased;
            next = running.next() => Some(next),
            () = &mut changed, if !unwound.is_empty() => None,
            () = cx.alarms.next_after(looked), if !unwound.is_empty() => None,
        };
        // What a branch waits for may have come, and it need not wait for the others' commands.
        let Some(next) = next else {
            changed.set(waiting::change(cx));
            looked = Instant::now();
            running.extend(unwound.drain(..).map(start));
            continue;
        };
        match next {
            Some((index, Err(Halt::Wait))) => unwound.push(index),
            Some((_, Ok((step, state)))) if any && state.scope.results[&step.id]["status"] != "completed" => {}
            Some((_, result)) if any => return Ok(vec![result?]),
            Some((index, result)) => drop(ended.insert(index, result)),
            None => break,
        }
    }
    // A failure need not wait for the other branches' tasks.
    let ended = ended.into_values().collect::<Flow<Vec<_>>>()?;
    if !unwound.is_empty() {
        return Err(Halt::Wait);
    }
    if any {
        return Err(cx.word(RunNotice::NoBranchCompleted).into());
    }
    Ok(ended)
}

pub(super) async fn for_each(
    cx: &RunContext<'_>,
    attempt: &Attempt<'_>,
    each: &ForEach,
    before: &State,
) -> Flow<Value> {
    let items = match Reference::whole(&each.items).and_then(|reference| before.scope.value(reference)) {
        Some(Value::Array(items)) if items.len() <= MAX_ITEMS => items,
        Some(Value::Array(_)) => return Err(cx.word(RunNotice::TooManyItems { limit: MAX_ITEMS }).into()),
        other => {
            let found = other.map_or("missing".into(), |value| text::one_line(&value.to_string(), 80));
            return Err(cx
                .word(RunNotice::NoList {
                    items: each.items.clone(),
                    found,
                })
                .into());
        }
    };
    let mut rows = Vec::new();
    for (index, item) in items.iter().enumerate() {
        if index > 0 && (index as u64).is_multiple_of(each.batch_size) {
            timers::sleep(cx, &attempt.effect(format!("pause{index}")), each.pause_ms).await?;
        }
        let mut state = State {
            scope: before.scope.clone(),
            ..State::default()
        };
        let mut row = Map::new();
        for (name, value) in [(&each.item_var, item.clone()), (&each.index_var, index.into())] {
            state
                .scope
                .set(name, json!({"id": name, "stdout": plain(&value), "json": value}).into());
            row.insert(name.clone(), value);
        }
        let in_item = |why: String| {
            Halt::from(cx.word(RunNotice::InItem {
                index: index.to_string(),
                why,
            }))
        };
        match steps::run_all(cx, &each.steps, &attempt.inside(format!("{index}/")), &mut state).await {
            Err(Halt::Failed(why, _)) => return Err(in_item(why)),
            other => other?,
        }
        state.troubles.pop().map_or(Ok(()), |(_, why)| Err(in_item(why)))?;
        for step in &each.steps {
            let result = &state.scope.results[&step.id];
            let value = ["json", "response", "stdout"]
                .iter()
                .find_map(|field| result.get(field));
            row.extend(value.map(|value| (step.id.clone(), value.clone())));
        }
        rows.push(row);
    }
    Ok(json!({"stdout": json!(rows).to_string()}))
}

pub(super) async fn rounds(
    cx: &RunContext<'_>,
    attempt: &Attempt<'_>,
    until: &Condition,
    max: u64,
    steps: &[Step],
    before: &State,
) -> Flow<Value> {
    let mut state = before.clone();
    state.fill_in(steps);
    for round in 1..=max {
        steps::run_all(cx, steps, &attempt.inside(format!("{round}/")), &mut state).await?;
        if until.holds(&state.scope)? {
            state.acted_on(until);
            let last = state.last.as_deref().unwrap_or(&Value::Null);
            let mut result = Map::from_iter(
                ["stdout", "json"]
                    .iter()
                    .filter_map(|f| Some((f.to_string(), last.get(f)?.clone()))),
            );
            result.insert("inner".into(), state.handed_out(before));
            return Ok(result.into());
        }
    }
    Err(format!(
        "after {}, {}",
        text::count(max as usize, "round"),
        until.explain(&state.scope)
    )
    .into())
}

pub(super) async fn sub_workflow(
    cx: &RunContext<'_>,
    attempt: &Attempt<'_>,
    path: &str,
    args: &Map<String, Value>,
    scope: &Scope,
) -> Flow<Value> {
    let fill = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.clone(), |text| scope.fill(text).into())
    };
    let args = args.iter().map(|(name, value)| (name.clone(), fill(value))).collect();
    let items = sources::run_file(cx, &attempt.effect("file"), &scope.fill(path), args, attempt.inside("")).await?;
    let stdout = if items.is_empty() { Some(String::new()) } else { None };
    let json = collapse(items);
    Ok(json!({"stdout": stdout.unwrap_or_else(|| plain(&json).into()), "json": json}))
}
