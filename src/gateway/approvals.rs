//! What waits for a person: approvals, and questions.

use axum::extract::{Path, Query, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Gateway, Json, OPERATOR, Result, extract,
    rooms::ChatView,
    route::{Routes, routes},
};
use crate::{
    domain::*,
    ledger,
    store::tables::{OPEN_QUESTIONS, QUESTIONS},
};

pub(super) const ROUTES: Routes = routes![list_approvals, approve, deny];

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalView {
    pub id: QuestionId,
    pub kind: QuestionKind,
    pub agent_id: AgentId,
    pub request_id: RequestId,
    pub task_id: Option<TaskId>,
    pub chat: ChatView,
    pub question: String,
    /// Answers that its agent suggests.
    pub options: Vec<String>,
    #[schema(value_type = String, format = DateTime)]
    pub asked_at: Timestamp,
    /// Null while it waits.
    pub approved: Option<bool>,
    pub decided_by: Option<String>,
    /// What an agent's question was answered.
    pub answer: Option<String>,
}

impl From<Question> for ApprovalView {
    fn from(approval: Question) -> Self {
        Self {
            id: approval.id,
            agent_id: approval.agent,
            request_id: approval.job.request,
            task_id: approval.job.task,
            chat: approval.chat.into(),
            kind: approval.kind,
            question: approval.text,
            options: approval.options,
            answer: approval
                .decision
                .as_ref()
                .and_then(|it| Some(it.answer.as_ref()?.text.clone())),
            asked_at: approval.asked,
            approved: approval.decision.as_ref().map(|decision| decision.approved),
            decided_by: approval.decision.map(|decision| decision.by),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ApprovalPage {
    limit: Option<usize>,
    /// The last id of the page before.
    after: Option<QuestionId>,
}

/// Lists the approvals and questions that wait, oldest first.
#[utoipa::path(get, path = "/api/v1/approvals", params(ApprovalPage), responses((status = 200, body = [ApprovalView])))]
async fn list_approvals(
    State(gateway): State<Gateway>,
    Query(page): Query<ApprovalPage>,
) -> Result<Json<Vec<ApprovalView>>> {
    let scan = OPEN_QUESTIONS.scan(&()).after(&page.after.unwrap_or(QuestionId(0)));
    let scan = scan.limit(extract::page_size(page.limit, 100));
    let waiting = gateway.read(|store| {
        scan.read(store)?
            .iter()
            .map(|id| Ok(QUESTIONS.need(store, id)?.into()))
            .collect()
    });
    waiting.await.map(Json)
}

/// Lets the call run.
#[utoipa::path(post, path = "/api/v1/approvals/{id}/approve", params(("id" = QuestionId, Path)),
    responses((status = 200, body = ApprovalView), (status = 409, description = "It is already decided.")))]
async fn approve(State(gateway): State<Gateway>, Path(id): Path<QuestionId>) -> Result<Json<ApprovalView>> {
    Ok(Json(
        gateway
            .steer(move |txn| ledger::questions::decide(txn, id, true, OPERATOR))
            .await?
            .into(),
    ))
}

/// Refuses the call. Its agent is told, and goes on.
#[utoipa::path(post, path = "/api/v1/approvals/{id}/deny", params(("id" = QuestionId, Path)),
    responses((status = 200, body = ApprovalView), (status = 409, description = "It is already decided.")))]
async fn deny(State(gateway): State<Gateway>, Path(id): Path<QuestionId>) -> Result<Json<ApprovalView>> {
    Ok(Json(
        gateway
            .steer(move |txn| ledger::questions::decide(txn, id, false, OPERATOR))
            .await?
            .into(),
    ))
}
