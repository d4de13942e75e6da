//! Tasks: listing, showing, cancelling and retrying.

use std::cmp::Reverse;

use axum::extract::{Path, Query, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    ApiError, Gateway, Json, OPERATOR, Result,
    acceptance::{CheckView, ReviewView},
    extract,
    files::FileView,
    outages::WaitingOnView,
    route::{Routes, routes},
    usage::SpendView,
};
use crate::{
    domain::*,
    ledger::{self, briefing},
    store::{
        Store,
        tables::{OPEN_TASKS, REQUEST_TASKS, TASKS},
    },
};

pub(super) const ROUTES: Routes = routes![list_tasks, show_task, cancel_task, retry_task];

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskView {
    pub id: TaskId,
    /// Who does it.
    pub agent_id: AgentId,
    /// The task on whose behalf it was started.
    pub parent_id: Option<TaskId>,
    pub request_id: RequestId,
    pub state: TaskState,
    pub waiting_on: Option<WaitingOnView>,
    /// What was asked.
    pub task: String,
    /// Its label, or the start of its text.
    pub title: String,
    pub label: Option<String>,
    pub kind: TaskKind,
    pub report: Option<ReportView>,
    /// Who asked for it.
    pub requester_id: AgentId,
    pub requester_session_key: SessionKey,
    /// Holds its transcript.
    pub session_key: SessionKey,
    /// What it was given.
    pub files: Vec<FileView>,
    pub depth: u32,
    /// Nobody waits for it.
    pub detached: bool,
    pub retry_of: Option<TaskId>,
    /// It starts when these have completed.
    pub after: Vec<TaskId>,
    /// The task that took its place, after it had not completed.
    pub replaced_by: Option<TaskId>,
    pub check: Option<CheckView>,
    pub review: Option<ReviewView>,
    /// The task whose result it reviews.
    pub review_of: Option<TaskId>,
    pub project: Option<ProjectView>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// From its start to its end, or to now.
    pub duration_ms: u64,
    pub timeout_ms: Option<u64>,
    pub usage: SpendView,
    /// Its waits, retries and restarts.
    pub timeline: Vec<MarkView>,
    /// An answer that came after it had ended.
    pub late: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReportView {
    pub status: TaskState,
    pub summary: String,
    /// What its agent wrote beside its tool calls.
    pub notes: String,
    pub artifacts: Vec<FileView>,
    pub evidence: Vec<String>,
    pub stats: Option<serde_json::Value>,
    pub anomalies: Vec<String>,
    pub missing: Vec<String>,
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProjectView {
    pub name: String,
    /// Null until the task has ended and its work has been committed.
    pub changes: Option<Changes>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MarkView {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub kind: MarkKind,
    pub note: String,
}

impl From<Task> for TaskView {
    fn from(task: Task) -> Self {
        Self {
            title: task.title(),
            check: CheckView::of(&task),
            review: ReviewView::of(&task),
            duration_ms: task.duration_ms(Timestamp::now()),
            id: task.id,
            agent_id: task.agent,
            parent_id: task.parent,
            request_id: task.request,
            state: task.state,
            waiting_on: task.waiting_on.map(Into::into),
            task: task.text,
            label: task.label,
            kind: task.kind,
            report: task.report.map(Into::into),
            requester_id: task.owner.agent(),
            requester_session_key: task.owner,
            session_key: task.session,
            files: FileView::all(task.files),
            depth: task.depth,
            detached: task.detached,
            retry_of: task.retry_of,
            after: task.after,
            replaced_by: task.replaced_by,
            review_of: task.review_of,
            project: task.project.map(|it| ProjectView {
                name: it.worktree.project,
                changes: it.changes,
            }),
            created_at: task.created,
            started_at: task.started,
            ended_at: task.ended,
            timeout_ms: task.clock.limit_ms,
            usage: task.spend.into(),
            timeline: task
                .marks
                .into_iter()
                .map(|Mark { at, kind, note }| MarkView { at, kind, note })
                .collect(),
            late: task.late,
        }
    }
}

impl From<Report> for ReportView {
    fn from(
        Report {
            status,
            summary,
            notes,
            artifacts,
            evidence,
            stats,
            anomalies,
            missing,
            verdict,
            ..
        }: Report,
    ) -> Self {
        Self {
            status,
            summary,
            notes,
            artifacts: FileView::all(artifacts),
            evidence,
            stats,
            anomalies,
            missing,
            verdict,
        }
    }
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TaskFilter {
    pub limit: Option<usize>,
    /// The last id of the page before.
    pub before: Option<TaskId>,
    /// Only tasks that have not ended.
    pub open: Option<bool>,
    /// Only this request's tasks.
    pub request: Option<RequestId>,
    /// Only tasks of this room that have not ended.
    pub room: Option<String>,
}

impl TaskFilter {
    fn read(&self, store: &Store) -> Result<Vec<Task>> {
        let (limit, before) = (
            extract::page_size(self.limit, 100),
            self.before.unwrap_or(TaskId(u64::MAX)),
        );
        let open = self.open == Some(true);
        let mut ids = match (self.request, &self.room) {
            (Some(_), Some(_)) => return Err(ApiError::invalid("give `request` or `room`, not both")),
            (Some(request), _) => REQUEST_TASKS.scan(&request).read(store)?,
            (_, Some(room)) => OPEN_TASKS.scan(&Address::room(room)).read(store)?,
            _ if open => OPEN_TASKS.scan(&()).read(store)?,
            _ => return Ok(TASKS.scan(&()).before(&before).reverse().limit(limit).read(store)?),
        };
        ids.sort_by_key(|id| Reverse(*id));
        let tasks = ids
            .iter()
            .filter(|id| **id < before)
            .map(|id| Ok(TASKS.need(store, id)?));
        tasks
            .filter(|task| !open || task.as_ref().map_or(true, |task| task.state.is_open()))
            .take(limit)
            .collect()
    }
}

/// A request's tasks, oldest first.
pub(super) fn of_request(store: &Store, request: RequestId) -> Result<Vec<TaskView>> {
    Ok(briefing::load(store, REQUEST_TASKS.scan(&request).read(store)?)?
        .into_iter()
        .map(Into::into)
        .collect())
}

/// Lists tasks, newest first.
#[utoipa::path(get, path = "/api/v1/tasks", params(TaskFilter), responses((status = 200, body = [TaskView])))]
async fn list_tasks(State(gateway): State<Gateway>, Query(filter): Query<TaskFilter>) -> Result<Json<Vec<TaskView>>> {
    Ok(Json(
        gateway
            .read_history(|store| filter.read(store))
            .await?
            .into_iter()
            .map(Into::into)
            .collect(),
    ))
}

/// Shows a task.
#[utoipa::path(get, path = "/api/v1/tasks/{id}", params(("id" = TaskId, Path)),
    responses((status = 200, body = TaskView)))]
async fn show_task(State(gateway): State<Gateway>, Path(id): Path<TaskId>) -> Result<Json<TaskView>> {
    let task = gateway.read_history(|store| Ok(TASKS.get(store, &id)?)).await?;
    Ok(Json(
        task.ok_or_else(|| ApiError::not_found(format!("there is no task {id}")))?
            .into(),
    ))
}

/// Cancels a task and all below it. Its requester is told.
#[utoipa::path(post, path = "/api/v1/tasks/{id}/cancel", params(("id" = TaskId, Path)),
    responses((status = 200, body = TaskView), (status = 409, description = "It has already ended.")))]
async fn cancel_task(State(gateway): State<Gateway>, Path(id): Path<TaskId>) -> Result<Json<TaskView>> {
    Ok(Json(
        gateway
            .steer(move |txn| ledger::tasks::cancel_task(txn, id, OPERATOR))
            .await?
            .into(),
    ))
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RetryOptions {
    /// Start from the beginning, not from the last step.
    pub fresh: Option<bool>,
}

/// Runs a task that did not complete again, and gives the new task.
#[utoipa::path(post, path = "/api/v1/tasks/{id}/retry", params(("id" = TaskId, Path), RetryOptions),
    responses((status = 200, body = TaskView), (status = 409, description = "It is open, or has completed.")))]
async fn retry_task(
    State(gateway): State<Gateway>,
    Path(id): Path<TaskId>,
    Query(options): Query<RetryOptions>,
) -> Result<Json<TaskView>> {
    Ok(Json(
        gateway
            .steer(move |txn| ledger::tasks::retry_task(txn, id, options.fresh == Some(true)))
            .await?
            .into(),
    ))
}
