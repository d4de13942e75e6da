//! Messages for tasks that are under way.

use axum::extract::{Path, State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ApiError, Gateway, Json, OPERATOR, Result,
    extract::{self, JsonBody},
    files::FileView,
    route::{Routes, routes},
    tasks::TaskView,
};
use crate::{
    domain::*,
    ledger::{MAX_MESSAGE_BYTES, briefing, steering},
    store::tables::TASKS,
};

pub(super) const ROUTES: Routes = routes![steer_task];

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct SteeringMessage {
    pub text: String,
    /// Whom the task's agent is told that it comes from.
    pub sender: Option<String>,
    /// Uploads.
    #[serde(default)]
    pub files: Vec<FileView>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SteeringReceipt {
    /// When the task reads it, in a sentence. Its `timeline` gets a `steered` mark when it has.
    pub delivery: String,
    pub task: TaskView,
}

/// Gives an open task a message, which it reads before its next model call.
#[utoipa::path(post, path = "/api/v1/tasks/{id}/steer", params(("id" = TaskId, Path)), request_body = SteeringMessage,
    responses((status = 200, body = SteeringReceipt),
        (status = 409, description = "It has ended, is a workflow's run, or has too many unread messages.")))]
async fn steer_task(
    State(gateway): State<Gateway>,
    Path(id): Path<TaskId>,
    JsonBody(message): JsonBody<SteeringMessage>,
) -> Result<Json<SteeringReceipt>> {
    if message.text.trim().is_empty() || message.text.len() > MAX_MESSAGE_BYTES {
        let limit = MAX_MESSAGE_BYTES >> 20;
        return Err(ApiError::invalid(format!(
            "`text` must hold a message of at most {limit} MiB"
        )));
    }
    let sender = extract::name("sender", message.sender.as_deref().unwrap_or(OPERATOR))?.to_string();
    let input = briefing::with_files(message.text, &id.to_string(), &gateway.attachments(&message.files)?);
    let receipt = gateway.steer(move |txn| {
        let delivery = steering::steer(txn, id, &sender, input)?;
        Ok(SteeringReceipt {
            delivery: steering::receipt(id, delivery).to_string(),
            task: TASKS.need(txn, &id)?.into(),
        })
    });
    receipt.await.map(Json)
}
