//! How the service is doing.

pub mod mcp;

use axum::{extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ApiError, Gateway, Json, Result, agents,
    outages::{self, OutageView},
    presence::Presence,
    route::{Routes, routes},
    usage::{self, SpendView},
};
use crate::{
    config::Severity,
    domain::*,
    remote::RemoteAgent,
    runtime::ChannelStatus,
    store::tables::{DAILY_TOTAL, OPEN_QUESTIONS, OPEN_REQUESTS, OPEN_TASKS},
};

pub(super) const ROUTES: Routes = routes![show_status];
pub(super) const PUBLIC: Routes = routes![healthz, readyz];

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatusView {
    pub version: String,
    /// Whether a process runs the team. If none does, open work waits.
    pub running: bool,
    pub pid: Option<u32>,
    pub url: Option<String>,
    pub uptime_ms: Option<u64>,
    /// Every new request is a rehearsal.
    pub rehearsal: bool,
    pub config: String,
    /// Why the saved config is not the one in use.
    pub config_error: Option<String>,
    /// What is wrong with the store or its backups, which MCP tools are missing, and what in the config is off, or does not do what it seems to.
    pub warnings: Vec<String>,
    pub coordinator: AgentId,
    pub agents: usize,
    /// The coordinator's.
    pub model: Option<String>,
    /// Which model was chosen from the environment, if one was.
    pub model_note: Option<String>,
    /// Why the coordinator cannot answer, and what to set.
    pub model_problem: Option<String>,
    pub open_requests: usize,
    pub open_tasks: usize,
    pub open_approvals: usize,
    /// The providers that work waits for.
    pub outages: Vec<OutageView>,
    pub today: SpendView,
    pub disk_free_bytes: u64,
    /// New work is refused for lack of space.
    pub disk_full: bool,
    pub channels: ChannelStatus,
    #[serde(default)]
    pub mcp_servers: Vec<mcp::McpServerView>,
    pub remote_agents: Vec<RemoteAgent>,
}

/// Shows the service's state and its open work.
#[utoipa::path(get, path = "/api/v1/status", responses((status = 200, body = StatusView)))]
async fn show_status(State(gateway): State<Gateway>) -> Result<Json<StatusView>> {
    let (config, now) = (gateway.config(), Timestamp::now());
    let coordinator = &config.agents[&config.coordinator];
    let running = gateway.runtime.is_running();
    let presence = Presence::find(&config.home);
    let warnings = config
        .findings
        .iter()
        .filter(|finding| finding.severity == Severity::Warning);
    let status = gateway.read(|store| {
        let disk_free_bytes = store.free_bytes()?;
        Ok(StatusView {
            version: env!("CARGO_PKG_VERSION").into(),
            running,
            pid: presence.as_ref().map(|presence| presence.pid),
            url: presence.as_ref().map(Presence::url),
            uptime_ms: running.then(|| now.duration_since(gateway.started).as_millis().max(0) as u64),
            rehearsal: gateway.runtime.rehearses(),
            config: config.path.display().to_string(),
            config_error: gateway.config_error.lock().clone(),
            warnings: gateway
                .runtime
                .store_problems()
                .into_iter()
                .chain(mcp::warnings(&config))
                .chain(warnings.map(ToString::to_string))
                .collect(),
            coordinator: config.coordinator.clone(),
            agents: config.agents.len(),
            model: coordinator
                .models
                .iter()
                .flatten()
                .next()
                .map(|model| model.name.clone()),
            model_note: config.model_note.clone(),
            model_problem: agents::problem(coordinator).map(Into::into),
            open_requests: OPEN_REQUESTS.scan(&()).read(store)?.len(),
            open_tasks: OPEN_TASKS.scan(&()).read(store)?.len(),
            open_approvals: OPEN_QUESTIONS.scan(&()).read(store)?.len(),
            outages: outages::current(store)?,
            today: DAILY_TOTAL
                .get(store, &usage::day_of(&config, now))?
                .unwrap_or_default()
                .into(),
            disk_free_bytes,
            disk_full: disk_free_bytes < config.limits.min_free_bytes,
            channels: gateway.runtime.channel_status()?,
            mcp_servers: mcp::servers(&config),
            remote_agents: gateway.runtime.remote_agents(),
        })
    });
    status.await.map(Json)
}

#[derive(Serialize, ToSchema)]
struct Probe {
    ok: bool,
}

/// Answers while the process lives.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = Probe)))]
async fn healthz() -> Json<Probe> {
    Json(Probe { ok: true })
}

/// Answers 200 while new work would be taken and run.
#[utoipa::path(get, path = "/readyz", security(()),
    responses((status = 200, body = Probe), (status = 503, description = "It is stopping, or the disk is full.")))]
async fn readyz(State(gateway): State<Gateway>) -> Result<Json<Probe>> {
    let why = if !gateway.runtime.is_running() {
        "the service is starting or stopping"
    } else if gateway.store().free_bytes()? < gateway.config().limits.min_free_bytes {
        "the disk is nearly full"
    } else {
        return Ok(Json(Probe { ok: true }));
    };
    Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, why))
}
