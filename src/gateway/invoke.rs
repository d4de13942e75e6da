//! `POST /tools/invoke`, in OpenClaw's shapes.

use axum::{extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::{
    ApiError, Gateway, Json, MAIN_SESSION, Result, agents,
    extract::{self, JsonBody},
    route::{Routes, routes},
};
use crate::{
    config::Config,
    domain::{SessionKey, ToolCall},
    pictures,
    runtime::InvokeError,
};

pub(super) const ROUTES: Routes = routes![invoke_tool];

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Invocation {
    #[serde(alias = "name")]
    tool: String,
    #[schema(value_type = Option<Object>)]
    args: Option<Map<String, Value>>,
    /// Stands for `args.action`.
    action: Option<String>,
    /// By default the session's agent, or the coordinator.
    agent_id: Option<String>,
    /// By default the agent's main session.
    session_key: Option<String>,
    /// Refused if true.
    dry_run: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct InvocationOutcome {
    ok: bool,
    /// `{content: [{type: "text", text}], details?: {taskId}}`. Pictures follow the text in `content`, as
    /// `{type: "image", data, mimeType}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    result: Option<Value>,
    /// `{type, message, requiresApproval?}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    error: Option<Value>,
}

/// Calls one tool as an agent, under that agent's policy.
#[utoipa::path(post, path = "/tools/invoke", request_body = Invocation, responses(
    (status = 200, body = InvocationOutcome),
    (status = 400, body = InvocationOutcome, description = "The arguments are wrong, or the tool failed."),
    (status = 403, body = InvocationOutcome, description = "The call needs approval."),
    (status = 404, body = InvocationOutcome, description = "There is no such agent or tool, or it is not allowed."),
    (status = 409, body = InvocationOutcome, description = "Its request was cancelled."),
))]
async fn invoke_tool(
    State(gateway): State<Gateway>,
    body: Result<JsonBody<Invocation>>,
) -> (StatusCode, Json<InvocationOutcome>) {
    let error = match async { invoke(&gateway, body?.0).await }.await {
        Ok(result) => {
            return (
                StatusCode::OK,
                Json(InvocationOutcome {
                    ok: true,
                    result: Some(result),
                    error: None,
                }),
            );
        }
        Err(error) => error,
    };
    let mut shown = json!({"type": error.body().error.code, "message": error.to_string()});
    if error.status() == StatusCode::FORBIDDEN {
        shown["requiresApproval"] = true.into();
    }
    (
        error.status(),
        Json(InvocationOutcome {
            ok: false,
            result: None,
            error: Some(shown),
        }),
    )
}

async fn invoke(gateway: &Gateway, asked: Invocation) -> Result<Value> {
    if asked.dry_run == Some(true) {
        return Err(ApiError::invalid("dryRun is not supported, so nothing was run"));
    }
    let session = session(&gateway.config(), &asked)?;
    let mut args = asked.args.unwrap_or_default();
    if let Some(action) = asked.action {
        args.entry("action").or_insert(action.into());
    }
    let call = ToolCall {
        id: String::new(),
        name: asked.tool,
        arguments: Value::from(args).to_string(),
    };
    let invoked = gateway
        .stopped
        .run_until_cancelled(gateway.runtime.invoke(session, call))
        .await;
    let stopped = || {
        ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the service stopped; the outcome is unknown",
        )
    };
    let invoked = invoked.ok_or_else(stopped)?.map_err(|error| match error {
        InvokeError::Unavailable(_) => ApiError::not_found(error),
        InvokeError::NeedsApproval(_) => ApiError::new(StatusCode::FORBIDDEN, error).code("tool_call_blocked"),
        InvokeError::Failed(_) => ApiError::invalid(error).code("tool_error"),
        InvokeError::Stopped(_) if !gateway.runtime.is_running() => stopped(),
        InvokeError::Stopped(_) => ApiError::new(StatusCode::CONFLICT, error),
        InvokeError::Ledger(error) => error.into(),
    })?;
    let mut content = vec![json!({"type": "text", "text": invoked.text})];
    for picture in &invoked.pictures {
        let prepared = pictures::prepare(&gateway.config(), gateway.runtime.blobs(), picture).await;
        match async { prepared?.images(usize::MAX).await }.await {
            Ok(images) => content.extend(
                images
                    .iter()
                    .map(|it| json!({"type": "image", "data": it.base64(), "mimeType": it.media_type})),
            ),
            Err(why) => content.push(json!({"type": "text", "text": format!("{} is not shown: {why}", picture.name)})),
        }
    }
    let mut result = json!({"content": content});
    if let Some(task) = invoked.task {
        result["details"] = json!({"taskId": task});
    }
    Ok(result)
}

fn session(config: &Config, asked: &Invocation) -> Result<SessionKey> {
    let agent = asked
        .agent_id
        .as_deref()
        .map(|id| agents::find(config, id))
        .transpose()?
        .map(|agent| &agent.id);
    let name = extract::name("sessionKey", asked.session_key.as_deref().unwrap_or(MAIN_SESSION))?;
    match SessionKey::parse(name) {
        Some(key) if agent.is_some_and(|agent| *agent != key.agent()) => Err(ApiError::invalid(format!(
            "sessionKey belongs to {}, and agentId names another agent",
            key.agent()
        ))),
        Some(key) => Ok(key),
        None => Ok(SessionKey::new(agent.unwrap_or(&config.coordinator), name)),
    }
}
