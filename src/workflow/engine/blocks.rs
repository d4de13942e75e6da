//! Steps that hold other steps.

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use serde_json::{Map, Value, json};

use super::{
    Flow, Frame, Halt, State, collapse,
    host::RunContext,
    steps::{Attempt, within},
};
use crate::{
    domain::text,
    workflow::{
        file::{ForEach, Step},
        lang::{
            condition::Condition,
            reference::{Reference, Scope, plain},
        },
    },
};

const MAX_ITEMS: usize = 100_000;

impl RunContext<'_> {
    pub(super) async fn parallel(
        &self,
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
        let ended = if any {
            let winner = within(timeout_ms, self.race(branches, &frame, before)).await?;
            self.abandon(attempt.key).await?;
            vec![winner]
        } else {
            let all = async { Ok(join_all(branches.iter().map(|step| self.branch(step, &frame, before))).await) };
            let (waits, ended): (Vec<_>, Vec<_>) = within(timeout_ms, all)
                .await?
                .into_iter()
                .partition(|ended| matches!(ended, Err(Halt::Wait)));
            // A failure need not wait for the other branches' tasks.
            ended.into_iter().chain(waits).collect::<Flow<_>>()?
        };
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

    async fn branch<'s>(&self, step: &'s Step, frame: &Frame, before: &State) -> Flow<(&'s Step, State)> {
        let mut state = before.clone();
        self.step(step, frame, &mut state).await?;
        Ok((step, state))
    }

    /// The first branch to end, well or badly. One that is skipped, or fails and may go on, does not count.
    async fn race<'s>(&self, branches: &'s [Step], frame: &Frame, before: &State) -> Flow<(&'s Step, State)> {
        let start = |step: &'s Step| async move { (step, self.branch(step, frame, before).await) };
        let mut changed = Box::pin(self.change());
        let (mut running, mut waiting) = (FuturesUnordered::from_iter(branches.iter().map(start)), Vec::new());
        loop {
            tokio::select! {
                biased;
                ended = running.next() => match ended {
                    Some((step, Err(Halt::Wait))) => waiting.push(step),
                    Some((step, Ok((_, state)))) if state.scope.results[&step.id]["status"] != "completed" => {}
                    Some((_, ended)) => return ended,
                    None if waiting.is_empty() => return Err("none of its branches completed".to_string().into()),
                    None => return Err(Halt::Wait),
                },
                () = &mut changed, if !waiting.is_empty() => {
                    changed.set(self.change());
                    running.extend(waiting.drain(..).map(start));
                }
            }
        }
    }

    pub(super) async fn for_each(&self, attempt: &Attempt<'_>, each: &ForEach, before: &State) -> Flow<Value> {
        let items = match Reference::whole(&each.items).and_then(|reference| before.scope.value(reference)) {
            Some(Value::Array(items)) if items.len() <= MAX_ITEMS => items,
            Some(Value::Array(_)) => return Err(format!("for_each takes {MAX_ITEMS} items at most").into()),
            other => {
                let found = other.map_or("missing".into(), |value| text::one_line(&value.to_string(), 80));
                return Err(format!("for_each needs a list, but {} is {found}", each.items).into());
            }
        };
        let mut rows = Vec::new();
        for (index, item) in items.iter().enumerate() {
            if index > 0 && (index as u64).is_multiple_of(each.batch_size) {
                self.sleep(&attempt.effect(format!("pause{index}")), each.pause_ms)
                    .await?;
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
            let in_item = |why: String| Halt::from(format!("item {index}: {why}"));
            match self
                .steps(&each.steps, &attempt.inside(format!("{index}/")), &mut state)
                .await
            {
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
        &self,
        attempt: &Attempt<'_>,
        until: &Condition,
        max: u64,
        steps: &[Step],
        before: &State,
    ) -> Flow<Value> {
        let mut state = before.clone();
        state.fill_in(steps);
        for round in 1..=max {
            self.steps(steps, &attempt.inside(format!("{round}/")), &mut state)
                .await?;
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
        &self,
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
        let items = self
            .run_file(&attempt.effect("file"), &scope.fill(path), args, attempt.inside(""))
            .await?;
        let stdout = if items.is_empty() { Some(String::new()) } else { None };
        let json = collapse(items);
        Ok(json!({"stdout": stdout.unwrap_or_else(|| plain(&json).into()), "json": json}))
    }
}
