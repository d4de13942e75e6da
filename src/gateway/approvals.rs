//! Calls that wait for an operator.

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
    store::tables::{APPROVALS, OPEN_APPROVALS},
};

pub(super) const ROUTES: Routes = routes![list_approvals, approve, deny];

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalView {
    pub id: ApprovalId,
    pub agent_id: AgentId,
    pub request_id: RequestId,
    pub task_id: Option<TaskId>,
    pub chat: ChatView,
    pub question: String,
    #[schema(value_type = String, format = DateTime)]
    pub asked_at: Timestamp,
    /// Null while it waits.
    pub approved: Option<bool>,
    pub decided_by: Option<String>,
}

impl From<Approval> for ApprovalView {
    fn from(approval: Approval) -> Self {
        Self {
            id: approval.id,
            agent_id: approval.agent,
            request_id: approval.job.request,
            task_id: approval.job.task,
            chat: approval.chat.into(),
            question: approval.question,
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
    after: Option<ApprovalId>,
}

/// Lists the approvals that wait, oldest first.
#[utoipa::path(get, path = "/api/v1/approvals", params(ApprovalPage), responses((status = 200, body = [ApprovalView])))]
async fn list_approvals(
    State(gateway): State<Gateway>,
    Query(page): Query<ApprovalPage>,
) -> Result<Json<Vec<ApprovalView>>> {
    let scan = OPEN_APPROVALS.scan(&()).after(&page.after.unwrap_or(ApprovalId(0)));
    let scan = scan.limit(extract::page_size(page.limit, 100));
    let waiting = gateway.read(|store| {
        scan.read(store)?
            .iter()
            .map(|id| Ok(APPROVALS.need(store, id)?.into()))
            .collect()
    });
    waiting.await.map(Json)
}

/// Lets the call run.
#[utoipa::path(post, path = "/api/v1/approvals/{id}/approve", params(("id" = ApprovalId, Path)),
    responses((status = 200, body = ApprovalView), (status = 409, description = "It is already decided.")))]
async fn approve(State(gateway): State<Gateway>, Path(id): Path<ApprovalId>) -> Result<Json<ApprovalView>> {
    Ok(Json(
        gateway
            .steer(move |txn| ledger::approvals::decide(txn, id, true, OPERATOR))
            .await?
            .into(),
    ))
}

/// Refuses the call. Its agent is told, and goes on.
#[utoipa::path(post, path = "/api/v1/approvals/{id}/deny", params(("id" = ApprovalId, Path)),
    responses((status = 200, body = ApprovalView), (status = 409, description = "It is already decided.")))]
async fn deny(State(gateway): State<Gateway>, Path(id): Path<ApprovalId>) -> Result<Json<ApprovalView>> {
    Ok(Json(
        gateway
            .steer(move |txn| ledger::approvals::decide(txn, id, false, OPERATOR))
            .await?
            .into(),
    ))
}
