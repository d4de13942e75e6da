//! The OpenAI-compatible endpoint: the team behind the face of one model.

mod completion;
mod messages;

use axum::{
    extract::{Path, State},
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::{completion::Completion, messages::Said};
use super::{
    ApiError, Gateway, Json, MAIN_SESSION, Result, agents,
    extract::{self, JsonBody},
    requests,
    route::{Routes, routes},
};
use crate::{config::Config, domain::*, ledger::Receipt, routing};

/// Images travel in the body.
const MAX_BODY_BYTES: usize = 32 << 20;
/// The model that stands for whoever routing picks.
const TEAM: &str = "openclaw";

pub(super) const ROUTES: Routes = routes![create_chat_completion, list_models, show_model];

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
    let with_usage = call
        .stream_options
        .as_ref()
        .is_some_and(|options| options.include_usage == Some(true));
    let (streams, completion) = (
        call.stream == Some(true),
        Completion::new(call.model.as_deref().unwrap_or(TEAM)),
    );
    // The wait may be long, and holds none of this. Headers alone would keep a second buffer of the connection alive.
    let receipt = Box::pin(take_in(&gateway, headers, call)).await?;
    let request = receipt.request.map(|id| [("x-request-id", id.to_string())]);
    let answer = async move { completion::succeeded(gateway.final_answer(receipt).await?) };
    let response = if streams {
        completion.stream(answer, with_usage)
    } else {
        answer.await.map(|answer| completion.whole(answer)).into_response()
    };
    Ok((request, response).into_response())
}

async fn take_in(gateway: &Gateway, headers: HeaderMap, call: CompletionRequest) -> Result<Receipt> {
    if call.n.is_some_and(|n| n != 1) {
        return Err(ApiError::invalid("n must be 1: the team gives one answer"));
    }
    let config = gateway.config();
    let agent = match header(&headers, "x-openclaw-agent-id")? {
        Some(id) => Some(agents::find(&config, id)?.id.clone()),
        None => agent_of(&config, call.model.as_deref().unwrap_or(TEAM))?,
    };
    let name = header(&headers, "x-openclaw-session-key")?;
    let session = name
        .map(|name| session_of(&config, name, agent.as_ref()))
        .transpose()?
        .flatten();
    let user = call.user.as_deref().filter(|user| !user.is_empty());
    let conversation = session.as_ref().map(SessionKey::as_str).or(name).or(user);
    let id = header(&headers, "idempotency-key")?.map(Into::into);
    let talk = messages::read(gateway, call.messages).await?;
    let inbound = requests::from_caller(conversation, id, talk.text)?;
    gateway
        .receive(Inbound {
            agent,
            session,
            files: talk.files,
            history: talk.history,
            ..inbound
        })
        .await
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>> {
    let value = headers.get(name).filter(|value| !value.is_empty());
    value
        .map(|value| extract::name(name, str::from_utf8(value.as_bytes()).unwrap_or_default()))
        .transpose()
}

/// The session that a header's value is the key of. Any other value names a conversation of the caller's own.
fn session_of(config: &Config, name: &str, agent: Option<&AgentId>) -> Result<Option<SessionKey>> {
    if name == MAIN_SESSION {
        let routed = || routing::route(config, &Inbound::new(Address::api(name), Sender::named(""), "")).agent;
        return Ok(Some(SessionKey::new(&agent.cloned().unwrap_or_else(routed), name)));
    }
    let Some(session) = SessionKey::parse(name) else {
        return Ok(None);
    };
    let mut parts = session
        .as_str()
        .split(':')
        .skip(2)
        .skip_while(|part| *part == "rehearsal");
    if matches!(parts.next(), Some("subagent" | "cron" | "acp")) {
        return Err(ApiError::invalid(format!(
            "{session} is kept for the runtime's own work: name another session"
        )));
    }
    match agent {
        Some(agent) if *agent != session.agent() => Err(ApiError::invalid(format!(
            "{session} is not a session of {agent}: name one agent in both"
        ))),
        _ => Ok(Some(session)),
    }
}

/// The agent that a model's name picks, if it picks one.
fn agent_of(config: &Config, model: &str) -> Result<Option<AgentId>> {
    let agent = match ["openclaw/", "openclaw:", "agent:"]
        .iter()
        .find_map(|prefix| model.strip_prefix(prefix))
    {
        None if model == TEAM => return Ok(None),
        Some("default") if !config.agents.contains_key("default") => return Ok(None),
        Some(id) => agents::find(config, id),
        None => Err(ApiError::not_found(format!(
            "there is no model \"{}\": use \"{TEAM}\", or \"{TEAM}/<agent>\" as /v1/models lists them",
            text::clip(model, 100)
        ))),
    };
    agent
        .map(|agent| Some(agent.id.clone()))
        .map_err(|error| error.code("model_not_found"))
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
        Self {
            id,
            object: "model",
            created: gateway.started.as_second(),
            owned_by: "clawcrew",
        }
    }
}

/// Lists the team and each of its agents as models.
#[utoipa::path(get, path = "/v1/models", responses((status = 200, body = ModelList)))]
async fn list_models(State(gateway): State<Gateway>) -> Json<ModelList> {
    let config = gateway.config();
    let agents = config.agents.keys().map(AgentId::as_str).filter(|id| *id != "default");
    let names = std::iter::once("default")
        .chain(agents)
        .map(|id| format!("{TEAM}/{id}"));
    let data = std::iter::once(TEAM.into())
        .chain(names)
        .map(|id| ModelView::new(&gateway, id))
        .collect();
    Json(ModelList { object: "list", data })
}

/// Shows one model. Its name holds a slash, which need not be escaped.
#[utoipa::path(get, path = "/v1/models/{*model}", params(("model" = String, Path)),
    responses((status = 200, body = ModelView)))]
async fn show_model(State(gateway): State<Gateway>, Path(model): Path<String>) -> Result<Json<ModelView>> {
    agent_of(&gateway.config(), &model)?;
    Ok(Json(ModelView::new(&gateway, model)))
}
