//! Workflow runs: starting them, watching them and answering their questions.

use std::{collections::HashMap, path::PathBuf};

use axum::{
    extract::{Path, Query, State},
    http::StatusCode,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::broadcast::error::RecvError;
use utoipa::{IntoParams, ToSchema};

use super::{
    ApiError, Gateway, Json, OPERATOR, Result,
    extract::{self, JsonBody},
    route::{Routes, routes},
    run_views::{self, RunDetail, RunView, StepView},
};
use crate::{
    config::workflow_files,
    domain::*,
    ledger,
    store::tables::{OPEN_TASKS, REQUEST_TASKS, RUNS, STEPS},
};

pub(super) const ROUTES: Routes = routes![list_workflows, list_runs, start_run, show_run, follow_run, answer];

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct NewRun {
    /// A name in the home's `workflows` folder, or an absolute path.
    pub workflow: String,
    pub args: Map<String, Value>,
    /// Where its commands start. The home by default.
    pub cwd: Option<String>,
    /// Variables for its commands. They are never stored, so a restart of the service loses them.
    pub env: Option<HashMap<String, String>>,
    /// The room that is told of it.
    pub room: Option<String>,
    /// The caller follows it to its end, so with no room it fails rather than wait for a provider that is down.
    pub attended: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Answer {
    /// It may be left out beside a response.
    pub approved: Option<bool>,
    /// For an agent's question, or a workflow's that asks for input.
    pub response: Option<Value>,
    /// In place of `response`: the answer as a person would type it after `/answer`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Who answers, where the workflow names its approver.
    pub by: Option<String>,
    /// Replaces the variables of the run's commands.
    pub env: Option<HashMap<String, String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub run: RunView,
    /// What has happened since `after`, in order.
    pub steps: Vec<StepView>,
    /// The `after` of the next call.
    pub seq: u64,
    /// It has ended, or can go no further without a person.
    pub rests: bool,
    /// Once it has completed: the last step's result, as a list.
    pub output: Vec<Value>,
    /// Once it has ended: what its model calls cost, by step.
    pub cost: Value,
}

/// Lists the names of the operator's workflows.
#[utoipa::path(get, path = "/api/v1/workflows", responses((status = 200, body = [String])))]
async fn list_workflows(State(gateway): State<Gateway>) -> Json<Vec<String>> {
    Json(
        workflow_files(&gateway.config().home.workflows())
            .into_iter()
            .map(|(name, _)| name)
            .collect(),
    )
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RunPage {
    limit: Option<usize>,
    /// The last id of the page before.
    before: Option<TaskId>,
    /// Only runs that have not ended.
    open: Option<bool>,
}

/// Lists runs, newest first.
#[utoipa::path(get, path = "/api/v1/runs", params(RunPage), responses((status = 200, body = [RunView])))]
async fn list_runs(State(gateway): State<Gateway>, Query(page): Query<RunPage>) -> Result<Json<Vec<RunView>>> {
    let (limit, before) = (
        extract::page_size(page.limit, 50),
        page.before.unwrap_or(TaskId(u64::MAX)),
    );
    let runs = gateway.read_history(|store| {
        let ids = if page.open == Some(true) {
            let mut ids = OPEN_TASKS.scan(&()).read(store)?;
            // An open run is never archived, and a miss there would read a file.
            ids.retain(|id| *id < before && RUNS.get(gateway.store(), id).is_ok_and(|run| run.is_some()));
            ids.sort_by(|a, b| b.cmp(a));
            ids
        } else {
            RUNS.scan(&())
                .before(&before)
                .reverse()
                .limit(limit)
                .read(store)?
                .into_iter()
                .filter_map(|run| run.task)
                .collect()
        };
        ids.into_iter()
            .take(limit)
            .map(|id| run_views::view(store, id))
            .collect()
    });
    runs.await.map(Json)
}

/// Starts a workflow with an operator's rights. A file that is wrong gives a run that fails before its first step.
#[utoipa::path(post, path = "/api/v1/runs", request_body = NewRun, responses((status = 202, body = RunView)))]
async fn start_run(
    State(gateway): State<Gateway>,
    JsonBody(new): JsonBody<NewRun>,
) -> Result<(StatusCode, Json<RunView>)> {
    if new.workflow.trim().is_empty() {
        return Err(ApiError::invalid("name the `workflow` to run"));
    }
    let room = new
        .room
        .as_deref()
        .map(|room| extract::name("room", room).map(Address::room))
        .transpose()?;
    let origin = Origin {
        rehearsal: gateway.runtime.rehearses(),
        unattended: !new.attended,
        ..operator_in(room.unwrap_or_else(Address::one_off))
    };
    let run = Run {
        cwd: new.cwd.map(PathBuf::from),
        has_variables: new.env.as_ref().is_some_and(|env| !env.is_empty()),
        ..Run::new(Source::File(new.workflow), new.args, Starter::Operator)
    };
    let services = gateway.runtime.services().clone();
    let started = gateway.steer(move |txn| {
        let id = ledger::runs::open_run(txn, origin, &txn.config.coordinator.clone(), run)?;
        new.env
            .into_iter()
            .for_each(|env| services.environments.keep(txn, id, env));
        Ok(id)
    });
    let id = started.await?;
    Ok((StatusCode::ACCEPTED, Json(run_views::view(gateway.store(), id)?)))
}

pub(super) fn operator_in(address: Address) -> Origin {
    Origin {
        sender: Sender::named(OPERATOR),
        ..Origin::operator(address, false)
    }
}

/// Shows a run with its graph and the state of each step.
#[utoipa::path(get, path = "/api/v1/runs/{id}", params(("id" = TaskId, Path)), responses((status = 200, body = RunDetail)))]
async fn show_run(State(gateway): State<Gateway>, Path(id): Path<TaskId>) -> Result<Json<RunDetail>> {
    gateway
        .read_history(|store| run_views::detail(store, id))
        .await
        .map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Follow {
    /// Also answer as soon as the run's log goes beyond this, and give those steps. Start with 0.
    after: Option<u64>,
}

/// Waits until a run has ended or waits for a person.
#[utoipa::path(get, path = "/api/v1/runs/{id}/progress", params(("id" = TaskId, Path), Follow),
    responses((status = 200, body = Progress)))]
async fn follow_run(
    State(gateway): State<Gateway>,
    Path(id): Path<TaskId>,
    Query(follow): Query<Follow>,
) -> Result<Json<Progress>> {
    let (mut events, store) = (gateway.runtime.events(), gateway.store());
    loop {
        // Read first, so that the steps of a run at rest are all of them.
        let rests = run_views::rests(store, id)?;
        let entries = follow
            .after
            .map_or(Ok(Vec::new()), |after| STEPS.scan(&id).after(&after).read(store))?;
        if rests || !entries.is_empty() {
            let progress = gateway.read(|store| {
                let (output, cost) = run_views::outcome(store, id)?;
                let seq = entries.last().map(|entry| entry.seq).or(follow.after).unwrap_or(0);
                let steps = entries.iter().filter_map(StepView::of).collect();
                Ok(Progress {
                    run: run_views::view(store, id)?,
                    steps,
                    seq,
                    rests,
                    output,
                    cost,
                })
            });
            return progress.await.map(Json);
        }
        tokio::select! {
            event = events.recv() => if matches!(event, Err(RecvError::Lagged(_))) { events = events.resubscribe() },
            () = gateway.stopped.cancelled() => {
                let message = format!("the service has stopped. Run {id} is stored, and goes on at its next start");
                return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message));
            }
        }
        while events.try_recv().is_ok() {}
    }
}

/// Answers a question, or decides an approval with a response or in somebody's name. Gives the run that waited for it.
#[utoipa::path(post, path = "/api/v1/approvals/{id}/answer", params(("id" = QuestionId, Path)), request_body = Answer,
    responses((status = 200, body = Option<RunView>), (status = 409, description = "It is already decided.")))]
async fn answer(
    State(gateway): State<Gateway>,
    Path(id): Path<QuestionId>,
    JsonBody(answer): JsonBody<Answer>,
) -> Result<Json<Option<RunView>>> {
    let by = extract::name("by", answer.by.as_deref().unwrap_or(OPERATOR))?.to_string();
    let services = gateway.runtime.services().clone();
    let run = gateway.steer(move |txn| {
        let approval = match (answer.response, answer.approved) {
            (None, None | Some(true)) if answer.text.is_some() => {
                ledger::questions::asking::answer(txn, id, answer.text.unwrap_or_default().into(), &Sender::named(&by))?
            }
            (Some(response), approved) => {
                ledger::questions::asking::respond(txn, id, approved != Some(false), response, &Sender::named(&by))?
            }
            (None, Some(approved)) => ledger::questions::decide(txn, id, approved, &by)?,
            (None, None) => {
                return Err(ledger::LedgerError::invalid(Notice::verbatim(
                    "give `approved`, `response` or `text`",
                )));
            }
        };
        let first = REQUEST_TASKS.scan(&approval.job.request).first(txn)?;
        for task in [first, approval.job.task].into_iter().flatten() {
            let Some(run) = RUNS.get(txn, &task)? else { continue };
            // A run that began without variables, such as an agent's, must not get an operator's keys.
            let env = answer.env.filter(|_| run.has_variables);
            env.into_iter()
                .for_each(|env| services.environments.keep(txn, task, env));
            return Ok(Some(task));
        }
        Ok(None)
    });
    run.await?
        .map(|run| run_views::view(gateway.store(), run))
        .transpose()
        .map(Json)
}
