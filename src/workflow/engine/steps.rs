//! What every step has in common: its condition, its attempts, and what its failure means.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Flow, Frame, Halt, State, agents, blocks, commands, context::RunContext, cost, gates, log, output, pipelines,
    printed_json, state, timers,
};
use crate::{
    domain::*,
    notices::RunNotice,
    turn::{Permit, Stop},
    workflow::{
        file::{OnError, Retry, Step, Work, lone_invoke},
        lang::{
            condition::check_keys,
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
    /// The slot that its command holds.
    pub slot: Mutex<Option<Permit>>,
}

impl Attempt<'_> {
    pub fn free_slot(&self) {
        self.slot.lock().take();
    }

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
    fn check_references(&self, cx: &RunContext<'_>, scope: &Scope) -> Result<(), String> {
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
            Some(unset) => Err(cx.word(RunNotice::NotGiven {
                argument: unset.to_string(),
            })),
            None => check_keys("it", references.into_iter(), scope),
        }
    }
}

/// Runs a whole workflow, and gives its output.
pub(super) async fn run_workflow(cx: &RunContext<'_>, frame: &Frame, mut state: State) -> Flow<Vec<Value>> {
    run_all(cx, &frame.workflow.steps, frame, &mut state).await?;
    match state.troubles.pop() {
        Some((id, why)) => Err(cx.word(RunNotice::NotDealtWith { step: id, why }).into()),
        None => Ok(output(state.last.as_deref())),
    }
}

pub(super) async fn run_all(cx: &RunContext<'_>, steps: &[Step], frame: &Frame, state: &mut State) -> Flow<()> {
    let mut steps = steps.iter();
    while let Some(step) = steps.next() {
        if run_one(cx, step, frame, state).await? == OnError::SkipRest {
            let reason = cx.word(RunNotice::RestSkipped { step: step.id.clone() });
            steps
                .by_ref()
                .for_each(|step| skip(cx, step, frame, state, reason.clone()));
        }
        cost::check_cost(cx, frame)?;
    }
    Ok(())
}

/// Runs a step, and says how the steps after it go on.
pub(super) fn run_one<'s>(
    cx: &'s RunContext<'_>,
    step: &'s Step,
    frame: &'s Frame,
    state: &'s mut State,
) -> BoxFuture<'s, Flow<OnError>> {
    Box::pin(async move {
        if let Some(when) = &step.when {
            let unreadable = |why| Halt::End(TaskState::Failed, failed(cx, step, frame, why));
            if !when.holds(&state.scope).map_err(unreadable)? {
                skip(cx, step, frame, state, when.explain(&state.scope));
                return Ok(OnError::Continue);
            }
            state.acted_on(when);
        }
        let key = key(frame, step);
        let result = match attempts(cx, step, frame, &key, state).await {
            Ok(result) => completed(step, result),
            Err(Halt::Failed(why, result)) => return on_error(cx, step, frame, state, why, result),
            Err(halt) => return Err(halt),
        };
        let result = Arc::new(gates::hold_for_approval(cx, step, &key, result, &state.scope).await?);
        state.troubles.shift_remove(&step.id);
        state.scope.set(&step.id, result.clone());
        state.last = Some(result);
        Ok(OnError::Continue)
    })
}

/// A failure ends the list of steps, unless `on_error` says otherwise or a later condition reads its result.
fn on_error(
    cx: &RunContext<'_>,
    step: &Step,
    frame: &Frame,
    state: &mut State,
    why: String,
    result: Option<Value>,
) -> Flow<OnError> {
    let result = result.filter(|result| !result.is_null());
    if step.on_error == OnError::Stop {
        if result.is_none() || !frame.workflow.watched.contains(&step.id) {
            return Err(failed(cx, step, frame, why).into());
        }
        state.troubles.insert(step.id.clone(), why.clone());
    }
    let mut result = result.unwrap_or_else(|| json!({"status": "failed"}));
    result["id"] = json!(step.id);
    result["error"] = true.into();
    result["errorMessage"] = why.into();
    state.scope.set(&step.id, result.into());
    state.fill_in(step.children());
    Ok(step.on_error)
}

/// Names the step that failed, unless it is a hub turn, in which its sender wrote no steps.
fn failed(cx: &RunContext<'_>, step: &Step, frame: &Frame, why: String) -> String {
    if frame.converses {
        return why;
    }
    let step = step.id.clone();
    cx.word(RunNotice::StepFailed { step, why })
}

fn skip(cx: &RunContext<'_>, step: &Step, frame: &Frame, state: &mut State, reason: String) {
    let key = key(frame, step);
    if cx.log.entry(&key).is_none() {
        cx.log.note(StepEntry {
            reason,
            ..StepEntry::new(&key, StepState::Skipped)
        });
    }
    state.scope.set(&step.id, state::skipped(step));
    state.fill_in(step.children());
}

/// Attempts a step until the log says that it has completed or failed for good.
async fn attempts(cx: &RunContext<'_>, step: &Step, frame: &Frame, key: &str, state: &mut State) -> Flow<Value> {
    loop {
        let entry = cx.log.entry(key);
        match entry.as_deref() {
            Some(entry) if entry.state == StepState::Completed => return Ok(state.take_in(entry.value.clone())),
            Some(entry) if entry.state == StepState::Failed => {
                return Err(Halt::Failed(entry.reason.clone(), Some(entry.value.clone())));
            }
            _ if cx.services.drain.is_cancelled() => return Err(Stop::Paused.into()),
            _ => {}
        }
        let attempt = Attempt {
            step,
            frame: frame.with(step, state),
            key,
            failures: entry.as_ref().map_or(0, |entry| entry.failures),
            slot: Mutex::default(),
        };
        if entry.is_none_or(|entry| entry.state == StepState::Retrying) {
            start_attempt(cx, &attempt).await?;
        }
        let ended = finish_attempt(cx, &attempt, state).await?;
        cx.log.note(ended);
    }
}

async fn start_attempt(cx: &RunContext<'_>, attempt: &Attempt<'_>) -> Flow<()> {
    let Attempt {
        step, key, failures, ..
    } = *attempt;
    if failures > 0 {
        timers::sleep(cx, &attempt.effect("delay"), step.retry.delay(failures)).await?;
    }
    match &step.work {
        // The wait for a slot is no part of the command's time.
        Work::Shell(command) if step.timeout_ms.is_some() && lone_invoke(command).is_none() => {
            let slot = cx.services.tool_slot(&cx.turn).await?;
            *attempt.slot.lock() = Some(slot);
        }
        // A command's start is logged when it is marked as in flight.
        Work::Shell(_) => {}
        _ => cx.log.note(StepEntry {
            failures,
            ..StepEntry::new(key, StepState::Running)
        }),
    }
    Ok(())
}

/// Gives the entry that says how the attempt has ended.
async fn finish_attempt(cx: &RunContext<'_>, attempt: &Attempt<'_>, state: &State) -> Flow<StepEntry> {
    let Attempt {
        step, key, failures, ..
    } = *attempt;
    let work = do_work(cx, attempt, state);
    match timers::within(cx, attempt, "timeout", step.timeout_ms, work).await {
        Ok(result) => Ok(StepEntry {
            failures,
            ..StepEntry::done(key, result)
        }),
        Err(Halt::Failed(why, result)) => {
            log::abandon(cx, key).await?;
            let failures = failures + 1;
            let next = match failures < step.retry.max {
                true => StepState::Retrying,
                false => StepState::Failed,
            };
            Ok(StepEntry {
                failures,
                reason: cx.config.redact(&why),
                value: result.unwrap_or_default(),
                ..StepEntry::new(key, next)
            })
        }
        Err(halt) => Err(halt),
    }
}

async fn do_work(cx: &RunContext<'_>, attempt: &Attempt<'_>, state: &State) -> Flow<Value> {
    let (step, scope) = (attempt.step, &state.scope);
    attempt.check_references(cx, scope)?;
    let stdin = step.stdin.as_ref().map(|stdin| scope.input(stdin)).unwrap_or_default();
    let result = match &step.work {
        Work::Nothing => match stdin {
            Value::Null => json!({}),
            Value::String(text) => json!({"stdout": text}),
            value => json!({"stdout": plain(&value), "json": value}),
        },
        Work::Shell(command) => commands::shell_step(cx, attempt, command, stdin, scope).await?,
        Work::Pipeline(stages) => pipelines::pipeline(cx, attempt, stages, stdin, scope).await?,
        Work::Agent(agent) => agents::agent_step(cx, attempt, agent, stdin, scope).await?,
        Work::Input {
            prompt,
            schema,
            defaults,
        } => {
            let subject = if step.stdin.is_some() {
                stdin
            } else {
                state.last_value()
            };
            let gate = Gate {
                prompt: scope.fill(prompt),
                response_schema: Some(schema.clone()),
                defaults: defaults.clone(),
                subject: subject.clone(),
                ..Gate::default()
            };
            json!({"subject": subject, "response": gates::input(cx, &attempt.effect("input"), gate).await?})
        }
        Work::Workflow { path, args } => blocks::sub_workflow(cx, attempt, path, args, scope).await?,
        Work::Parallel {
            any,
            timeout_ms,
            branches,
        } => blocks::parallel(cx, attempt, *any, *timeout_ms, branches, state).await?,
        Work::ForEach(each) => blocks::for_each(cx, attempt, each, state).await?,
        Work::Loop { until, max, steps } => blocks::rounds(cx, attempt, until, *max, steps, state).await?,
    };
    let printed = result["stdout"]
        .as_str()
        .filter(|_| result.get("json").is_none())
        .map(printed_json);
    check_depth("its JSON", result.get("json").or(printed.and_then(Result::ok).as_ref()))?;
    if attempt.frame.workflow.judges.contains(&step.id) && result["verdict"].is_null() {
        return Err(cx.word(RunNotice::NoVerdict).into());
    }
    Ok(result)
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
