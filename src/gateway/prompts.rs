//! What an agent's model is sent, part by part.

use axum::extract::{Path, Query, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    ApiError, Gateway, Json, Result, agents,
    route::{Routes, routes},
};
use crate::{
    adapters::model::Message,
    config::{Config, Runtime},
    domain::*,
    routing,
    store::{
        Store,
        tables::{JOURNAL, REQUESTS, SESSIONS},
    },
    tools::Scope,
    turn::Preview,
    workspace::Workspace,
};

pub(super) const ROUTES: Routes = routes![show_prompt];

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct PromptView {
    model: Option<String>,
    /// The estimate that budgets and compaction use. It errs on the high side.
    tokens: u64,
    /// What a request to that model may have. Past it, the history is compacted.
    max_tokens: Option<u64>,
    /// In the order that they are sent. A blank line joins the `system` parts.
    parts: Vec<PromptPart>,
    /// The tools that it is not offered.
    withheld: Vec<WithheldTool>,
}

#[derive(Serialize, ToSchema)]
struct PromptPart {
    /// `system`, `tool`, `message` or `tail`.
    kind: &'static str,
    /// Of a file, a tool or a message's role.
    name: String,
    /// A tool is its JSON. A reply's calls follow its text, a line each.
    text: String,
    tokens: u64,
}

#[derive(Serialize, ToSchema)]
struct WithheldTool {
    name: String,
    why: String,
}

impl From<Preview> for PromptView {
    fn from(
        Preview {
            prompt,
            preamble,
            instructions,
            toolbox,
            model,
        }: Preview,
    ) -> Self {
        let part = |kind, name: &str, text: String| PromptPart {
            kind,
            name: name.into(),
            tokens: text::estimate_tokens(&text),
            text,
        };
        let mut parts = vec![part("system", "Preamble", preamble)];
        parts.extend(instructions.iter().map(|it| part("system", it.name, it.to_string())));
        parts.extend(
            prompt
                .tools
                .iter()
                .map(|it| part("tool", &it.name, serde_json::json!(it).to_string())),
        );
        parts.extend(prompt.messages.iter().map(|message| {
            let (role, text) = match message {
                Message::User { text, .. } => ("user", text.clone()),
                Message::Tool(result, _) => ("tool", result.text.clone()),
                Message::Assistant(reply) => {
                    let calls = reply
                        .calls
                        .iter()
                        .map(|call| format!("\n{}({})", call.name, call.arguments));
                    (
                        "assistant",
                        format!("{}{}", reply.text, calls.collect::<String>())
                            .trim_start()
                            .into(),
                    )
                }
            };
            PromptPart {
                tokens: message.estimate_tokens(),
                ..part("message", role, text)
            }
        }));
        parts.extend(prompt.tail.clone().map(|tail| part("tail", "Open tasks", tail)));
        let withheld = toolbox.withheld().map(|(name, why)| WithheldTool {
            name: name.into(),
            why: why.into(),
        });
        let (model, max_tokens) = model.unzip();
        Self {
            model,
            tokens: prompt.estimate_tokens(),
            max_tokens,
            parts,
            withheld: withheld.collect(),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Setting {
    /// One of the agent's sessions, with its history. Without it, a new session of a room.
    session: Option<SessionKey>,
    /// A new session for a task, not for people.
    #[serde(default)]
    task: bool,
}

/// Where a turn would run.
struct Stage {
    session: Option<Session>,
    origin: Origin,
    delegated: bool,
    /// Somebody other than the chat's bound agent was asked.
    stands_in: bool,
}

impl Setting {
    fn stage(&self, store: &Store, config: &Config, agent: &AgentId) -> Result<Stage> {
        let Some(key) = &self.session else {
            let origin = Origin::operator(Address::room("general"), false);
            let bound = routing::route(config, &Inbound::new(origin.address.clone(), origin.sender.clone(), "")).agent;
            return Ok(Stage {
                session: None,
                origin,
                delegated: self.task,
                stands_in: bound != *agent,
            });
        };
        let name = text::clip(key.as_str(), 200);
        let session = SESSIONS.get(store, key)?.filter(|session| session.agent == *agent);
        let session = session.ok_or_else(|| ApiError::not_found(format!("{agent} has no session \"{name}\"")))?;
        // Its rights are those of the request that it works for, or last did.
        let latest = JOURNAL.scan(&session.number).reverse().limit(100).read(store)?;
        let id = session
            .turn
            .as_ref()
            .map(|turn| turn.job.request)
            .or(latest.iter().find_map(|entry| entry.request));
        let request = id.map(|id| REQUESTS.get(store, &id)).transpose()?.flatten();
        let request = request.ok_or_else(|| ApiError::not_found(format!("\"{name}\" has no recent request")))?;
        let (delegated, stands_in) = (session.owner.is_some(), request.fallback.is_some());
        Ok(Stage {
            session: Some(session),
            origin: request.origin,
            delegated,
            stands_in,
        })
    }
}

/// Shows what the agent's model would be sent now, and calls none.
#[utoipa::path(get, path = "/api/v1/agents/{id}/prompt", params(("id" = AgentId, Path), Setting),
    responses((status = 200, body = PromptView)))]
async fn show_prompt(
    State(gateway): State<Gateway>,
    Path(id): Path<String>,
    Query(setting): Query<Setting>,
) -> Result<Json<PromptView>> {
    let config = gateway.config();
    let agent = agents::find(&config, &id)?.clone();
    if agent.runtime != Runtime::Model {
        return Err(ApiError::invalid(format!(
            "{} is a program, which builds its own prompt and tools",
            agent.id
        )));
    }
    let Stage {
        session,
        origin,
        delegated,
        stands_in,
    } = gateway.read(|store| setting.stage(store, &config, &agent.id)).await?;
    let scope = Scope {
        workspace: Workspace::open(&config, &agent, &origin, delegated)?,
        session: setting
            .session
            .unwrap_or_else(|| routing::session_key(&config, &agent.id, &origin.address)),
        session_kind: session.as_ref().map_or(SessionKind::Chat, Session::kind),
        job: None,
        blobs: gateway.runtime.blobs().clone(),
        received: Vec::new(),
        reports: delegated || stands_in,
        config,
        agent,
        origin,
        delegated,
    };
    let preview = gateway
        .runtime
        .preview(&scope, session.as_ref())
        .await
        .map_err(ApiError::internal)?;
    Ok(Json(preview.into()))
}
