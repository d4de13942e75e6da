//! What the API tells of a run.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{ApiError, Result, files::FileView, rooms::ChatView};
use crate::{
    domain::*,
    ledger::briefing,
    store::{Store, tables::*},
    workflow::{
        OUTCOME_KEY, SOURCE_KEY,
        file::{Graph, Known, Workflow},
        lang::reference::{Scope, plain},
    },
};

/// Characters of a step's output that a view shows.
const SHOWN: usize = 2000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunView {
    /// A run is a task: `/api/v1/tasks/{id}/cancel` ends it.
    pub id: TaskId,
    pub request_id: RequestId,
    pub title: String,
    pub state: TaskState,
    pub chat: ChatView,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    pub duration_ms: u64,
    /// Once it has ended: its output, or why it failed.
    pub summary: Option<String>,
    /// Once it has ended: what was skipped or passed over, and warnings.
    pub remarks: Vec<String>,
    pub artifacts: Vec<FileView>,
    pub waits_for: Vec<Wait>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wait {
    /// `approval`, `input`, `task` or `step`.
    pub kind: String,
    /// In words.
    pub text: String,
    pub approval_id: Option<QuestionId>,
    pub task_id: Option<TaskId>,
    /// For a person: `prompt`, and `items` and `preview`, or `responseSchema`, `defaults` and `subject`.
    #[schema(value_type = Option<Object>)]
    pub question: Option<Gate>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepView {
    /// Its path, such as `build` or `each/2/build`. The last part is its id in the graph.
    pub key: String,
    pub state: StepState,
    /// For a skipped step, its condition and the values compared; for a failed one, why.
    pub reason: String,
    pub failed_attempts: u64,
    pub task_id: Option<TaskId>,
    pub approval_id: Option<QuestionId>,
    /// The start of what it printed.
    pub stdout: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
}

#[derive(Serialize, ToSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub run: RunView,
    /// In the order that they started. A step of the graph that is not here has not been reached.
    pub steps: Vec<StepView>,
    /// `nodes: [{id, kind, detail, gate, parent}]` and `edges: [{from, to, label, data}]`, joined by index.
    #[schema(value_type = Object)]
    pub graph: Graph,
    pub mermaid: String,
    pub output: Vec<Value>,
    pub cost: Value,
}

impl StepView {
    /// An entry as news of its step. Of a step's effects, only waits are news.
    pub(super) fn of(entry: &StepEntry) -> Option<Self> {
        let own = entry.key == entry.step();
        let state = match entry.state {
            StepState::InFlight if own => StepState::Running,
            state if own => state,
            StepState::Waiting if !entry.step().is_empty() => StepState::Waiting,
            _ => return None,
        };
        Some(Self {
            key: entry.step().into(),
            state,
            reason: entry.reason.clone(),
            failed_attempts: entry.failures,
            task_id: entry.task.or_else(|| entry.value["taskId"].as_str()?.parse().ok()),
            approval_id: entry.approval,
            stdout: entry.value["stdout"]
                .as_str()
                .map(|stdout| text::clip(stdout, SHOWN).into()),
            at: entry.at,
        })
    }
}

fn task(store: &Store, id: TaskId) -> Result<Task> {
    let run = TASKS.get(store, &id)?.filter(|task| task.kind == TaskKind::Run);
    run.ok_or_else(|| ApiError::not_found(format!("there is no run {id}")))
}

/// The open approvals of a run and of the tasks below it.
fn approvals(store: &Store, run: &Task) -> Result<Vec<Question>> {
    let mut found = Vec::new();
    for id in OPEN_QUESTIONS.scan(&()).read(store)? {
        let approval = QUESTIONS.need(store, &id)?;
        let mut asker = approval.job.task.filter(|_| approval.job.request == run.request);
        while let Some(id) = asker.filter(|id| *id != run.id) {
            asker = TASKS.need(store, &id)?.parent;
        }
        found.extend(asker.map(|_| approval));
    }
    Ok(found)
}

pub(super) fn rests(store: &Store, id: TaskId) -> Result<bool> {
    let run = task(store, id)?;
    if run.state != TaskState::Waiting {
        return Ok(!run.state.is_open());
    }
    Ok(SESSIONS.need(store, &run.session)?.turn.is_none() && !approvals(store, &run)?.is_empty())
}

fn waits(store: &Store, run: &Task) -> Result<Vec<Wait>> {
    let wait = |kind: &str, text| Wait {
        kind: kind.into(),
        text,
        approval_id: None,
        task_id: None,
        question: None,
    };
    let mut waits = Vec::new();
    for approval in approvals(store, run)? {
        let gate = GATES.get(store, &approval.id)?.unwrap_or(Gate {
            prompt: approval.text,
            ..Gate::default()
        });
        let kind = if approval.kind.takes_text() {
            "input"
        } else {
            "approval"
        };
        let text = format!("{kind} {}: {}", approval.id, text::one_line(&gate.prompt, 200));
        waits.push(Wait {
            approval_id: Some(approval.id),
            question: Some(gate),
            ..wait(kind, text)
        });
    }
    let pending = SESSIONS
        .need(store, &run.session)?
        .pending
        .into_iter()
        .filter(|pending| pending.state == PendingState::Open);
    for task in briefing::load(store, pending.map(|pending| pending.task))? {
        let text = format!("{}'s task {}: {}", task.agent, task.id, task.title());
        waits.push(Wait {
            task_id: Some(task.id),
            ..wait("task", text)
        });
    }
    let last = STEPS
        .scan(&run.id)
        .reverse()
        .first(store)?
        .filter(|last| waits.is_empty() && last.state.is_open());
    waits.extend(last.map(|last| wait("step", format!("step {}", last.step()))));
    Ok(waits)
}

pub(super) fn view(store: &Store, id: TaskId) -> Result<RunView> {
    let run = task(store, id)?;
    let report = run.report.clone().unwrap_or_else(|| Report::new(run.state, ""));
    Ok(RunView {
        id,
        request_id: run.request,
        title: run.title(),
        state: run.state,
        chat: REQUESTS.need(store, &run.request)?.origin.address.into(),
        created_at: run.created,
        duration_ms: run.duration_ms(Timestamp::now()),
        summary: run.report.is_some().then_some(report.summary),
        remarks: report.anomalies,
        artifacts: FileView::all(report.artifacts),
        waits_for: if run.state.is_open() {
            waits(store, &run)?
        } else {
            Vec::new()
        },
    })
}

/// The output and the cost of a run that has ended.
pub(super) fn outcome(store: &Store, id: TaskId) -> Result<(Vec<Value>, Value)> {
    let last = STEPS
        .scan(&id)
        .reverse()
        .first(store)?
        .filter(|last| last.key == OUTCOME_KEY);
    let mut outcome = last.map(|last| last.value).unwrap_or_default();
    Ok((
        serde_json::from_value(outcome["output"].take()).unwrap_or_default(),
        outcome["cost"].take(),
    ))
}

pub(super) fn detail(store: &Store, id: TaskId) -> Result<RunDetail> {
    let run = view(store, id)?;
    let log: IndexMap<String, StepEntry> = STEPS
        .scan(&id)
        .read(store)?
        .into_iter()
        .map(|it| (it.key.clone(), it))
        .collect();
    let mut steps = IndexMap::<String, StepView>::new();
    for mut step in log.values().filter_map(StepView::of) {
        if step.state.is_open() && !run.state.is_open() {
            step.state = StepState::Cancelled;
        }
        // A wait is logged after its step, and says more.
        if steps
            .get(&step.key)
            .is_none_or(|own| own.state.is_open() || step.state.is_open())
        {
            let stdout = steps
                .get(&step.key)
                .and_then(|own| own.stdout.clone())
                .or(step.stdout.take());
            steps.insert(step.key.clone(), StepView { stdout, ..step });
        }
    }
    let args = RUNS.need(store, &id)?.args;
    let known = Known {
        args: Some(&args),
        agents: None,
    };
    let workflow = log
        .get(SOURCE_KEY)
        .and_then(|source| Workflow::parse("", &plain(&source.value["text"]), known).ok());
    let scope = Scope {
        args: args.clone().into(),
        ..Scope::default()
    };
    let graph = workflow.map(|(workflow, _)| workflow.graph(&scope)).unwrap_or_default();
    let (output, cost) = outcome(store, id)?;
    Ok(RunDetail {
        run,
        steps: steps.into_values().collect(),
        mermaid: graph.mermaid(),
        graph,
        output,
        cost,
    })
}
