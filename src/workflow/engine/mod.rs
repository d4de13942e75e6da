//! The step engine.
//!
//! A turn of a run reads the workflow from the top. Whatever has happened is in the run's log, so a finished step
//! gives its logged result at once, and the first unfinished one is where work goes on. To wait for a task, a
//! person or a timer the engine unwinds and the turn ends. Resuming after a crash is therefore no different from waking up.

mod agents;
mod blocks;
mod bridge;
mod calls;
mod commands;
mod context;
mod cost;
mod gates;

mod hub_turns;
mod log;
mod pipelines;
mod sources;
mod state;
mod steps;
mod timers;
mod tools;
mod waiting;

use std::{future::poll_fn, path::PathBuf, pin::pin, sync::Arc};

pub use bridge::{BRIDGE_VARIABLE, call_bridge};
use indexmap::IndexMap;
use serde_json::{Value, json};
pub use sources::SOURCE_KEY;

use self::context::RunContext;
use super::{
    file::Workflow,
    lang::reference::{Scope, plain},
};
use crate::{
    domain::*,
    ledger::{
        self, Claim,
        run_timers::{self, Wakeup},
    },
    turn::{Services, Stop},
};

/// The log's key for the run as a whole.
pub const OUTCOME_KEY: &str = "#outcome";
/// Characters of a run's output that its report holds. The log has all of it.
const MAX_SUMMARY: usize = 100_000;

/// Why the engine unwinds.
#[derive(Debug)]
enum Halt {
    /// For a task, a person or a timer.
    Wait,
    /// The step failed, and its `retry` and `on_error` apply. It may have a result all the same.
    Failed(String, Option<Value>),
    /// The run ends here, whatever its steps say.
    End(TaskState, String),
    Stop(Stop),
}

type Flow<T> = Result<T, Halt>;

impl From<String> for Halt {
    fn from(why: String) -> Self {
        Self::Failed(why, None)
    }
}

impl From<Stop> for Halt {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl From<crate::store::StoreError> for Halt {
    fn from(error: crate::store::StoreError) -> Self {
        Self::Stop(error.into())
    }
}

/// What a list of steps inherits from those around it.
#[derive(Clone)]
struct Frame {
    workflow: Arc<Workflow>,
    /// The files being run, outermost first.
    files: Vec<PathBuf>,
    /// The start of the keys of the workflow's steps, and of this list's.
    root: String,
    prefix: String,
    env: IndexMap<String, String>,
    cwd: Option<String>,
    /// For the tasks that its steps start. A task outlives the turn, so it needs a deadline of its own.
    timeout_ms: Option<u64>,
    /// Saved files that led here.
    hops: u32,
    /// Its agents answer in the chat.
    speaks: bool,
    /// Its agents go on in the sessions that they keep for the chat's hub turns.
    converses: bool,
}

/// What steps leave for those after them.
#[derive(Clone, Default)]
struct State {
    scope: Scope,
    /// The result of the last step that completed.
    last: Option<Arc<Value>>,
    /// Tasks that went wrong, which a later condition has yet to act on.
    troubles: IndexMap<String, String>,
}

/// Runs one turn of a run.
pub async fn drive(services: &Services, claim: Claim, task: TaskId) -> Result<(), Stop> {
    let cx = RunContext::open(services, claim, task)?;
    let mut work = pin!(sources::start(&cx));
    let ended = poll_fn(|poll| {
        let polled = work.as_mut().poll(poll);
        cx.send_notes();
        polled
    });
    match ended.await {
        Ok(output) => finish(&cx, TaskState::Completed, describe(&output), output).await,
        Err(Halt::Failed(why, _)) => finish(&cx, TaskState::Failed, why, Vec::new()).await,
        Err(Halt::End(state, why)) => finish(&cx, state, why, Vec::new()).await,
        Err(Halt::Wait) => park(&cx).await,
        Err(Halt::Stop(stop)) => Err(stop),
    }
}

async fn park(cx: &RunContext<'_>) -> Result<(), Stop> {
    let wakeup = cx.alarms.earliest();
    let parked = cx.write(move |txn, token| {
        run_timers::set(txn, token, wakeup)?;
        ledger::runs::park_run(txn, token)
    });
    parked.await
}

async fn finish(cx: &RunContext<'_>, status: TaskState, summary: String, output: Vec<Value>) -> Result<(), Stop> {
    let report = Report {
        anomalies: log::remarks(cx, status),
        artifacts: log::artifacts(cx)?,
        ..Report::new(status, text::clip(&summary, MAX_SUMMARY))
    };
    let outcome = json!({"output": output, "cost": cost::total(cx)});
    cx.log.note(StepEntry::done(OUTCOME_KEY, outcome));
    cx.services.environments.forget(cx.task.id);
    let finished = cx.write(|txn, token| {
        run_timers::set(txn, token, Wakeup::default())?;
        ledger::runs::finish_run(txn, token, report)
    });
    finished.await
}

/// A run's output for people. An agent's result is its words.
fn describe(output: &[Value]) -> String {
    let lines = output
        .iter()
        .map(|item| match (item["taskId"].is_string(), &item["summary"]) {
            (true, Value::String(summary)) => summary.into(),
            _ => plain(item),
        });
    Vec::from_iter(lines).join("\n").trim_end().into()
}

/// A step's result as a list of items.
fn output(result: Option<&Value>) -> Vec<Value> {
    let Some(result) = result else { return Vec::new() };
    match result.get("json").or_else(|| result.get("response")) {
        Some(Value::Array(items)) => items.clone(),
        Some(value) => vec![value.clone()],
        None => result
            .get("stdout")
            .filter(|stdout| *stdout != "")
            .cloned()
            .into_iter()
            .collect(),
    }
}

/// What a program printed, as data. A file that Windows saved may start with a BOM.
fn printed_json(stdout: &str) -> serde_json::Result<Value> {
    stdout.trim_start_matches('\u{feff}').parse()
}

/// One item as itself, any other number as a list.
fn collapse(mut items: Vec<Value>) -> Value {
    if items.len() == 1 {
        items.remove(0)
    } else {
        items.into()
    }
}
