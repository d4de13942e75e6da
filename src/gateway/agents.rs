//! The team, and how each agent's work has gone.

use std::{collections::BTreeMap, sync::Arc};

use axum::extract::{Path, State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ApiError, Gateway, Json, Result,
    route::{Routes, routes},
    usage::{self, BudgetsView, SpendView},
};
use crate::{
    config::{Agent, Config, Runtime},
    domain::*,
    ledger::briefing,
    policy,
    store::{
        Store,
        tables::{DAILY, RECORDS, TICKETS},
    },
};

pub(super) const ROUTES: Routes = routes![list_agents, show_agent];

/// What the config says of an agent.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentProfile {
    pub id: AgentId,
    /// Whether it is the coordinator.
    pub default: bool,
    /// Whether its turns run in workers.
    pub remote: bool,
    pub name: String,
    pub emoji: Option<String>,
    pub description: Option<String>,
    pub model: Option<String>,
    pub fallbacks: Vec<String>,
    /// Why it cannot answer, and what to set.
    pub problem: Option<String>,
    /// Whom it may spawn.
    pub delegates_to: Vec<AgentId>,
    pub workspace: String,
    /// Where its readable state is.
    pub agent_dir: String,
    pub budgets: BudgetsView,
}

impl AgentProfile {
    pub fn of(config: &Config, agent: &Agent) -> Self {
        let mut models = agent.models.iter().flatten().map(|model| model.name.clone());
        Self {
            id: agent.id.clone(),
            default: agent.id == config.coordinator,
            remote: agent.remote,
            name: agent.display_name().into(),
            emoji: agent.identity.emoji.clone(),
            description: agent.description.clone(),
            model: models.next(),
            fallbacks: models.collect(),
            problem: problem(agent).map(Into::into),
            delegates_to: policy::spawnable(config, &agent.id)
                .into_iter()
                .map(|other| other.id.clone())
                .collect(),
            workspace: agent.workspace.display().to_string(),
            agent_dir: agent.state_dir.display().to_string(),
            budgets: agent.budgets.into(),
        }
    }
}

/// Why an agent cannot answer. One that is a program needs no model, and a remote one none here.
pub fn problem(agent: &Agent) -> Option<&str> {
    agent
        .models_for(false)
        .err()
        .filter(|_| agent.runtime == Runtime::Model && !agent.remote)
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AgentView {
    #[serde(flatten)]
    pub profile: AgentProfile,
    /// It has a turn to run.
    pub busy: bool,
    pub tasks: TaskRecord,
    pub today: SpendView,
}

/// How an agent's tasks have ended, over all time. Rehearsals are left out.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskRecord {
    pub ended: u64,
    pub by_state: BTreeMap<TaskState, u64>,
    /// The share that completed, of those that were not cancelled.
    pub success_rate: Option<f64>,
    pub mean_duration_ms: Option<u64>,
    pub usage: SpendView,
}

impl From<Record> for TaskRecord {
    fn from(record: Record) -> Self {
        let count = |state| record.ended.get(&state).copied().unwrap_or(0);
        let ended: u64 = record.ended.values().sum();
        let tried = ended - count(TaskState::Cancelled);
        Self {
            ended,
            success_rate: (tried > 0).then(|| count(TaskState::Completed) as f64 / tried as f64),
            mean_duration_ms: record.duration_ms.checked_div(ended),
            usage: record.spend.into(),
            by_state: record.ended,
        }
    }
}

fn view(store: &Store, config: &Config, agent: &Agent) -> Result<AgentView> {
    let today = DAILY.get(store, &(usage::day_of(config, Timestamp::now()), agent.id.clone()))?;
    Ok(AgentView {
        profile: AgentProfile::of(config, agent),
        busy: TICKETS.scan(&agent.id).first(store)?.is_some(),
        tasks: RECORDS.get(store, &agent.id)?.unwrap_or_default().into(),
        today: today.map(|daily| daily.spend).unwrap_or_default().into(),
    })
}

/// The agent with this id, in any letter case.
pub(super) fn find<'a>(config: &'a Config, id: &str) -> Result<&'a Arc<Agent>> {
    config
        .agent(id)
        .ok_or_else(|| ApiError::not_found(briefing::no_such_agent(config, &text::clip(id, 100))))
}

/// Lists the team, in the order of the config.
#[utoipa::path(get, path = "/api/v1/agents", responses((status = 200, body = [AgentView])))]
async fn list_agents(State(gateway): State<Gateway>) -> Result<Json<Vec<AgentView>>> {
    let config = gateway.config();
    gateway
        .read(|store| {
            config
                .agents
                .values()
                .map(|agent| view(store, &config, agent))
                .collect()
        })
        .await
        .map(Json)
}

/// Shows an agent.
#[utoipa::path(get, path = "/api/v1/agents/{id}", params(("id" = AgentId, Path)),
    responses((status = 200, body = AgentView)))]
async fn show_agent(State(gateway): State<Gateway>, Path(id): Path<String>) -> Result<Json<AgentView>> {
    let config = gateway.config();
    gateway
        .read(|store| view(store, &config, find(&config, &id)?))
        .await
        .map(Json)
}
