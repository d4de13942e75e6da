//! An agent's four files, for an editor.

use axum::{
    extract::{Path, State},
    http::StatusCode,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ApiError, Gateway, Json, Result, agents,
    extract::JsonBody,
    route::{Routes, routes},
};
use crate::{
    domain::*,
    workspace::{Versioned, Workspace, WorkspaceError},
};

const NAMES: [&str; 4] = ["AGENTS.md", "SOUL.md", "TOOLS.md", "MEMORY.md"];

pub(super) const ROUTES: Routes = routes![show_agent_file, save_agent_file];

#[derive(Serialize, Deserialize, ToSchema)]
struct AgentFile {
    text: String,
    /// Null for a file that does not exist. When saving, the version that the text was made from.
    version: Option<String>,
}

impl From<Option<Versioned>> for AgentFile {
    fn from(file: Option<Versioned>) -> Self {
        let (text, version) = file.map(|file| (file.text, file.version)).unzip();
        Self {
            text: text.unwrap_or_default(),
            version,
        }
    }
}

/// Gives AGENTS.md, SOUL.md, TOOLS.md or MEMORY.md.
#[utoipa::path(get, path = "/api/v1/agents/{id}/files/{name}", params(("id" = AgentId, Path), ("name" = String, Path)),
    responses((status = 200, body = AgentFile)))]
async fn show_agent_file(
    State(gateway): State<Gateway>,
    Path((id, name)): Path<(String, String)>,
) -> Result<Json<AgentFile>> {
    with_file(&gateway, &id, &name, |workspace, name| {
        Ok(workspace.read_versioned(name)?)
    })
    .await
}

/// Saves one of those files. The agent's next turn has it.
#[utoipa::path(put, path = "/api/v1/agents/{id}/files/{name}", params(("id" = AgentId, Path), ("name" = String, Path)),
    request_body = AgentFile,
    responses((status = 200, body = AgentFile), (status = 409, description = "It no longer has that version.")))]
async fn save_agent_file(
    State(gateway): State<Gateway>,
    Path((id, name)): Path<(String, String)>,
    JsonBody(AgentFile { text, version }): JsonBody<AgentFile>,
) -> Result<Json<AgentFile>> {
    let save = move |workspace: Workspace, name| match workspace.write_versioned(name, text, version.as_deref()) {
        Err(WorkspaceError::Changed(_)) => {
            let message = format!("{name} has changed since that version: read it again, and work your change in");
            Err(ApiError::new(StatusCode::CONFLICT, message))
        }
        saved => Ok(Some(saved?)),
    };
    with_file(&gateway, &id, &name, save).await
}

async fn with_file(
    gateway: &Gateway,
    id: &str,
    name: &str,
    work: impl FnOnce(Workspace, &'static str) -> Result<Option<Versioned>> + Send + 'static,
) -> Result<Json<AgentFile>> {
    let config = gateway.config();
    let agent = agents::find(&config, id)?.clone();
    let other = || ApiError::not_found(format!("the files that can be edited here are {}", NAMES.join(", ")));
    let name = NAMES.into_iter().find(|known| *known == name).ok_or_else(other)?;
    let origin = Origin::operator(Address::one_off(), false);
    let done = tokio::task::spawn_blocking(move || work(Workspace::open(&config, &agent, &origin, false)?, name));
    Ok(Json(done.await.map_err(ApiError::internal)??.into()))
}
