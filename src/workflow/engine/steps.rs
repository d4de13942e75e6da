//! What every step has in common: its condition, its attempts, and what its failure means.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{Flow, Frame, Halt, State, host::RunContext, output, printed_json};
use crate::{
    domain::*,
    turn::Stop,
    workflow::{
        file::{OnError, Retry, Step, Work},
        lang::{
            condition::{Condition, check_keys},
            reference::{Reference, Scope, plain},
        },
    },
};

/// One attempt at one step.
pub struct Attempt<'a> {
    pub step: &'a Step,
    /// With the step's own `env`, `cwd` and `timeout_ms`.
    pub frame: Frame,
    /// The step's key in the log.
    pub key: &'a str,
    /// Earlier attempts.
    pub failures: u64,
}

impl Attempt<'_> {
    /// The key of one of its effects.
    pub fn effect(&self, name: impl std::fmt::Display) -> String {
        format!("{}#{}.{name}", self.key, self.failures)
    }

    /// The frame of the steps inside it. Each attempt runs them anew.
    pub fn inside(&self, part: impl std::fmt::Display) -> Frame {
        let again = if self.failures == 0 {
            String::new()
        } else {
            format!("~{}", self.failures + 1)
        };
        Frame {
            prefix: format!("{}{again}/{part}", self.key),
            ..self.frame.clone()
        }
    }

    /// Refuses to start with a gap that nobody meant: an argument that has no value, or a misspelt key.
    fn check_references(&self, scope: &Scope) -> Result<(), String> {
        let (step, workflow) = (self.step, &self.frame.workflow);
        let shared = workflow
            .env
            .values()
            .chain(&workflow.cwd)
            .filter(|_| self.frame.is_outermost());
        let own = step
            .texts()
            .into_iter()
            .map(|(_, text)| text)
            .chain(step.approval_texts());
        let texts = own
            .chain(step.stdin.as_ref().and_then(Value::as_str))
            .chain(shared.map(String::as_str));
        let references = Vec::from_iter(texts.flat_map(Reference::all));
        let unset = references.iter().find(
            |it| matches!(it, Reference::Arg(name) if workflow.args.contains_key(*name) && !scope.args.contains_key(*name)),
        );
        match unset {
            Some(unset) => Err(format!(
                "{unset} was not given and has no default: give it, or declare `default: \"\"`"
            )),
            None => check_keys("it", references.into_iter(), scope),
        }
    }
}

impl RunContext<'_> {
    /// Runs a whole workflow, and gives its output.
    pub(super) async fn workflow(&self, frame: &Frame, mut state: State) -> Flow<Vec<Value>> {
        self.steps(&frame.workflow.steps, frame, &mut state).await?;
        match state.troubles.pop() {
            Some((id, why)) => Err(format!("step \"{id}\" failed, and no later step dealt with that: {why}").into()),
            None => Ok(output(state.last.as_deref())),
        }
    }

    pub(super) async fn steps(&self, steps: &[Step], frame: &Frame, state: &mut State) -> Flow<()> {
        let mut steps = steps.iter();
        while let Some(step) = steps.next() {
            if self.step(step, frame, state).await? == OnError::SkipRest {
                let reason = format!("step \"{}\" failed, and its on_error is skip_rest", step.id);
                steps
                    .by_ref()
                    .for_each(|step| self.skip(step, frame, state, reason.clone()));
            }
            self.check_cost(frame)?;
        }
        Ok(())
    }

    /// Runs a step, and says how the steps after it go on.
    pub(super) fn step<'s>(
        &'s self,
        step: &'s Step,
        frame: &'s Frame,
        state: &'s mut State,
    ) -> BoxFuture<'s, Flow<OnError>> {
        Box::pin(async move {
            let key = key(frame, step);
            let named = |why: &str| format!("step \"{}\" failed: {why}", step.id);
            if let Some(when) = &step.when {
                if !when
                    .holds(&state.scope)
                    .map_err(|why| Halt::End(TaskState::Failed, named(&why)))?
                {
                    self.skip(step, frame, state, when.explain(&state.scope));
                    return Ok(OnError::Continue);
                }
                state.acted_on(when);
            }
            let (result, failure) = match self.attempts(step, frame, &key, state).await {
                Ok(result) => (result, None),
                Err(Halt::Failed(why, result)) => (result.unwrap_or_default(), Some(why)),
                Err(halt) => return Err(halt),
            };
            let Some(why) = failure else {
                let result = Arc::new(self.gate(step, &key, completed(step, result), &state.scope).await?);
                state.troubles.shift_remove(&step.id);
                state.scope.set(&step.id, result.clone());
                state.last = Some(result);
                return Ok(OnError::Continue);
            };
            if step.on_error == OnError::Stop {
                if result.is_null() || !frame.workflow.watched.contains(&step.id) {
                    return Err(named(&why).into());
                }
                state.troubles.insert(step.id.clone(), why.clone());
            }
            let mut result = if result.is_null() {
                json!({"status": "failed"})
            } else {
                result
            };
            (result["id"], result["error"], result["errorMessage"]) = (json!(step.id), true.into(), why.into());
            state.scope.set(&step.id, result.into());
            state.fill_in(step.children());
            Ok(step.on_error)
        })
    }

    fn skip(&self, step: &Step, frame: &Frame, state: &mut State, reason: String) {
        let key = key(frame, step);
        if self.entry(&key).is_none() {
            self.note(StepEntry {
                reason,
                ..StepEntry::new(&key, StepState::Skipped)
            });
        }
        state.scope.set(&step.id, skipped(step));
        state.fill_in(step.children());
    }

    async fn attempts(&self, step: &Step, frame: &Frame, key: &str, state: &mut State) -> Flow<Value> {
        loop {
            let entry = self.entry(key);
            let failures = entry.as_ref().map_or(0, |entry| entry.failures);
            let attempt = Attempt {
                step,
                frame: frame.with(step, state),
                key,
                failures,
            };
            match entry.as_ref().map(|entry| (entry.state, entry)) {
                Some((StepState::Completed, entry)) => return Ok(state.take_in(entry.value.clone())),
                Some((StepState::Failed, entry)) => {
                    return Err(Halt::Failed(entry.reason.clone(), Some(entry.value.clone())));
                }
                _ if self.services.drain.is_cancelled() => return Err(Stop::Paused.into()),
                Some((StepState::Retrying, _)) => {
                    self.sleep(&attempt.effect("delay"), step.retry.delay(failures)).await?
                }
                _ => {}
            }
            // A command's start is logged when it is marked as in flight.
            let starts = entry.is_none_or(|entry| entry.state == StepState::Retrying);
            if starts && !matches!(step.work, Work::Shell(_)) {
                self.note(StepEntry {
                    failures,
                    ..StepEntry::new(key, StepState::Running)
                });
            }
            let ended = match within(step.timeout_ms, self.work(&attempt, state)).await {
                Ok(result) => StepEntry {
                    failures,
                    ..StepEntry::done(key, result)
                },
                Err(Halt::Failed(why, result)) => {
                    self.abandon(key).await?;
                    let next = if failures + 1 < step.retry.max {
                        StepState::Retrying
                    } else {
                        StepState::Failed
                    };
                    let (reason, value) = (self.config.redact(&why), result.unwrap_or_default());
                    StepEntry {
                        failures: failures + 1,
                        reason,
                        value,
                        ..StepEntry::new(key, next)
                    }
                }
                Err(halt) => return Err(halt),
            };
            self.note(ended);
        }
    }

    async fn work(&self, attempt: &Attempt<'_>, state: &State) -> Flow<Value> {
        let (step, scope) = (attempt.step, &state.scope);
        attempt.check_references(scope)?;
        let stdin = step.stdin.as_ref().map(|stdin| scope.input(stdin)).unwrap_or_default();
        let result = match &step.work {
            Work::Nothing => match stdin {
                Value::Null => json!({}),
                Value::String(text) => json!({"stdout": text}),
                value => json!({"stdout": plain(&value), "json": value}),
            },
            Work::Shell(command) => self.shell_step(attempt, command, stdin, scope).await?,
            Work::Pipeline(stages) => self.pipeline(attempt, stages, stdin, scope).await?,
            Work::Agent(agent) => self.agent_step(attempt, agent, stdin, scope).await?,
            Work::Input {
                prompt,
                schema,
                defaults,
            } => {
                let last = state
                    .last
                    .as_ref()
                    .and_then(|last| ["json", "response", "stdout"].iter().find_map(|f| last.get(f)));
                let subject = if step.stdin.is_some() {
                    stdin
                } else {
                    last.cloned().unwrap_or_default()
                };
                let (response_schema, defaults) = (Some(schema.clone()), defaults.clone());
                let gate = Gate {
                    prompt: scope.fill(prompt),
                    response_schema,
                    defaults,
                    subject: subject.clone(),
                    ..Gate::default()
                };
                json!({"subject": subject, "response": self.input(&attempt.effect("input"), gate).await?})
            }
            Work::Workflow { path, args } => self.sub_workflow(attempt, path, args, scope).await?,
            Work::Parallel {
                any,
                timeout_ms,
                branches,
            } => self.parallel(attempt, *any, *timeout_ms, branches, state).await?,
            Work::ForEach(each) => self.for_each(attempt, each, state).await?,
            Work::Loop { until, max, steps } => self.rounds(attempt, until, *max, steps, state).await?,
        };
        let printed = result["stdout"]
            .as_str()
            .filter(|_| result.get("json").is_none())
            .map(printed_json);
        check_depth("its JSON", result.get("json").or(printed.and_then(Result::ok).as_ref()))?;
        if attempt.frame.workflow.judges.contains(&step.id) && result["verdict"].is_null() {
            return Err("a later condition compares it with a verdict, but its task gave none"
                .to_string()
                .into());
        }
        Ok(result)
    }
}

/// Gives up on `work` after a time, if there is one.
pub async fn within<T>(timeout_ms: Option<u64>, work: impl Future<Output = Flow<T>>) -> Flow<T> {
    let Some(ms) = timeout_ms else { return work.await };
    let timed = tokio::time::timeout(Duration::from_millis(ms), work).await;
    timed.unwrap_or_else(|_| Err(format!("it timed out after {ms}ms").into()))
}

fn key(frame: &Frame, step: &Step) -> String {
    let id = step
        .id
        .replace('%', "%25")
        .replace('/', "%2f")
        .replace('#', "%23")
        .replace('~', "%7e");
    format!("{}{id}", frame.prefix)
}

/// A logged result with the fields that follow from it.
fn completed(step: &Step, mut result: Value) -> Value {
    if let (None, Some(Ok(json))) = (result.get("json"), result["stdout"].as_str().map(printed_json)) {
        result["json"] = json;
    }
    result["id"] = json!(step.id);
    if result["status"].is_null() {
        result["status"] = "completed".into();
    }
    result
}

fn skipped(step: &Step) -> Arc<Value> {
    json!({"id": step.id, "skipped": true, "status": "skipped"}).into()
}

impl Frame {
    /// Whether its steps stand in the workflow itself, and not in a block.
    fn is_outermost(&self) -> bool {
        self.prefix == self.root
    }

    fn with(&self, step: &Step, state: &State) -> Self {
        let mut frame = self.clone();
        // The workflow's own are filled in anew for each of its steps. A step's own hold for those inside it.
        let own = self
            .workflow
            .env
            .iter()
            .filter(|_| self.is_outermost())
            .chain(&step.env);
        frame
            .env
            .extend(own.map(|(name, value)| (name.clone(), state.scope.fill(value))));
        let cwd = step
            .cwd
            .as_ref()
            .or(self.workflow.cwd.as_ref().filter(|_| self.is_outermost()));
        frame.cwd = cwd.map(|cwd| state.scope.fill(cwd)).or(frame.cwd);
        frame.timeout_ms = step.timeout_ms.or(frame.timeout_ms);
        frame
    }
}

impl State {
    /// A condition that held has dealt with the failures of the steps that it reads.
    pub(super) fn acted_on(&mut self, condition: &Condition) {
        for (reference, _) in condition.reads() {
            if let Reference::Step { id, .. } = reference {
                self.troubles.shift_remove(id);
            }
        }
    }

    /// What a block hands out besides its own result: the results of the steps inside it, and their troubles.
    pub(super) fn handed_out(&self, before: &State) -> Value {
        let is_new = |id: &String, result| before.scope.results.get(id).is_none_or(|old| !Arc::ptr_eq(old, result));
        let results = self.scope.results.iter().filter(|(id, result)| is_new(id, result));
        json!({"results": Value::from_iter(results.map(|(id, result)| (id, (**result).clone()))), "troubles": self.troubles})
    }

    pub(super) fn take_in(&mut self, mut result: Value) -> Value {
        if let Some(mut inner) = result.as_object_mut().and_then(|fields| fields.shift_remove("inner")) {
            self.troubles = serde_json::from_value(inner["troubles"].take()).unwrap_or_default();
            if let Value::Object(results) = inner["results"].take() {
                results
                    .into_iter()
                    .for_each(|(id, result)| self.scope.set(&id, result.into()));
            }
        }
        result
    }

    /// Steps that never ran count as skipped, so that a reference to one is empty and not left as it is written.
    pub(super) fn fill_in(&mut self, steps: &[Step]) {
        for step in steps {
            self.scope
                .results
                .entry(step.id.clone())
                .or_insert_with(|| skipped(step));
            self.fill_in(step.children());
        }
    }
}

impl Retry {
    fn delay(&self, failures: u64) -> u64 {
        let mut ms = self.delay_ms;
        if self.exponential {
            ms = ms
                .saturating_mul(1 << failures.saturating_sub(1).min(40))
                .min(self.max_delay_ms);
        }
        if self.jitter {
            ms = ((ms as f64 * (0.9 + fastrand::f64() / 5.0)) as u64).min(self.max_delay_ms);
        }
        ms
    }
}
