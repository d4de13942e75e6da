//! The OpenAI-compatible endpoint: the team behind the face of one model.

mod completion;
mod messages;

use axum::{
    Json,
    extract::{Path, State},
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use self::{completion::Completion, messages::Said};
use super::{
    ApiError, Gateway, Result, Routes, agents,
    extract::{self, JsonBody},
    requests,
};
use crate::{config::Config, domain::*};

/// Images travel in the body.
const MAX_BODY_BYTES: usize = 32 << 20;
/// The model that stands for whoever routing picks.
const TEAM: &str = "openclaw";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(create_chat_completion)).routes(routes!(list_models)).route(
        // A model's name holds a slash, which clients do not all escape.
        "/v1/models/{*model}",
        axum::routing::get(show_model),
    )
}

/// Other fields, such as `temperature` and `tools`, are ignored: each agent has its own.
#[derive(Deserialize, ToSchema)]
struct CompletionRequest {
    /// `openclaw`, `openclaw/<agent>` or `openclaw:<agent>`.
    model: Option<String>,
    messages: Vec<Said>,
    /// Calls with the same `user` share a session.
    user: Option<String>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    n: Option<u32>,
}

#[derive(Deserialize, ToSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

/// Asks the team, and gives its final answer after all delegated work.
#[utoipa::path(post, path = "/v1/chat/completions", request_body = CompletionRequest,
    params(
        ("x-openclaw-session-key" = Option<String>, Header, description = "The session to go on with."),
        ("x-openclaw-agent-id" = Option<String>, Header, description = "The agent to ask, in place of `model`."),
        ("idempotency-key" = Option<String>, Header, description = "A repeated call is handled once."),
    ),
    responses(
        (status = 200, description = "A chat completion, or its chunks as server-sent events."),
        (status = 424, description = "The request failed or was stopped. Sending it again starts new work."),
    ))]
async fn create_chat_completion(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    JsonBody(call): JsonBody<CompletionRequest, MAX_BODY_BYTES>,
) -> Result<Response> {
    if call.n.is_some_and(|n| n != 1) {
        return Err(ApiError::invalid("n must be 1: the team gives one answer"));
    }
    let (config, model) = (gateway.config(), call.model.unwrap_or_else(|| TEAM.into()));
    let agent = match header(&headers, "x-openclaw-agent-id")? {
        Some(id) => Some(agents::find(&config, id)?.id.clone()),
        None => agent_of(&config, &model)?,
    };
    let key = header(&headers, "x-openclaw-session-key")?;
    let session = key.and_then(SessionKey::parse);
    if let Some(session) = &session {
        check_session(session, agent.as_ref())?;
    }
    let conversation = key.or(call.user.as_deref().filter(|user| !user.is_empty()));
    let id = header(&headers, "idempotency-key")?.map(Into::into);
    let talk = messages::read(&gateway, call.messages).await?;
    let inbound = Inbound {
        agent,
        session,
        files: talk.files,
        history: talk.history,
        ..requests::from_caller(conversation, id, talk.text)?
    };
    let receipt = gateway.receive(inbound).await?;
    let (request, completion) = (receipt.request, Completion::new(model));
    let answer = async move { completion::succeeded(gateway.final_answer(receipt).await?) };
    let response = if call.stream == Some(true) {
        completion.stream(answer, call.stream_options.and_then(|options| options.include_usage) == Some(true))
    } else {
        answer.await.map(|answer| Json(completion.whole(&answer))).into_response()
    };
    Ok((request.map(|id| [("x-request-id", id.to_string())]), response).into_response())
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>> {
    let value = headers.get(name).filter(|value| !value.is_empty());
    value.map(|value| extract::name(name, str::from_utf8(value.as_bytes()).unwrap_or_default())).transpose()
}

fn check_session(session: &SessionKey, agent: Option<&AgentId>) -> Result<()> {
    let mut parts = session.as_str().split(':').skip(2).skip_while(|part| *part == "rehearsal");
    if matches!(parts.next(), Some("subagent" | "cron" | "acp")) {
        return Err(ApiError::invalid(format!("{session} is kept for the runtime's own work: name another session")));
    }
    match agent {
        Some(agent) if *agent != session.agent() => {
            Err(ApiError::invalid(format!("{session} is not a session of {agent}: name one agent in both")))
        }
        _ => Ok(()),
    }
}

/// The agent that a model's name picks, if it picks one.
fn agent_of(config: &Config, model: &str) -> Result<Option<AgentId>> {
    let agent = match ["openclaw/", "openclaw:", "agent:"].iter().find_map(|prefix| model.strip_prefix(prefix)) {
        None if model == TEAM => return Ok(None),
        Some("default") if !config.agents.contains_key("default") => return Ok(None),
        Some(id) => agents::find(config, id),
        None => Err(ApiError::not_found(format!(
            "there is no model \"{}\": use \"{TEAM}\", or \"{TEAM}/<agent>\" as /v1/models lists them",
            text::clip(model, 100)
        ))),
    };
    agent.map(|agent| Some(agent.id.clone())).map_err(|error| error.code("model_not_found"))
}

#[derive(Serialize, ToSchema)]
struct ModelList {
    object: &'static str,
    data: Vec<ModelView>,
}

#[derive(Serialize, ToSchema)]
struct ModelView {
    id: String,
    object: &'static str,
    created: i64,
    owned_by: &'static str,
}

impl ModelView {
    fn new(gateway: &Gateway, id: String) -> Self {
        Self { id, object: "model", created: gateway.started.as_second(), owned_by: "clawcrew" }
    }
}

/// Lists the team and each of its agents as models.
#[utoipa::path(get, path = "/v1/models", responses((status = 200, body = ModelList)))]
async fn list_models(State(gateway): State<Gateway>) -> Json<ModelList> {
    let config = gateway.config();
    let agents = config.agents.keys().map(AgentId::as_str).filter(|id| *id != "default");
    let names = std::iter::once("default").chain(agents).map(|id| format!("{TEAM}/{id}"));
    let data = std::iter::once(TEAM.into()).chain(names).map(|id| ModelView::new(&gateway, id)).collect();
    Json(ModelList { object: "list", data })
}

async fn show_model(State(gateway): State<Gateway>, Path(model): Path<String>) -> Result<Json<ModelView>> {
    agent_of(&gateway.config(), &model)?;
    Ok(Json(ModelView::new(&gateway, model)))
}
