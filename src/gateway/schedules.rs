//! Schedules.

use axum::{
    extract::{Path, State},
    http::StatusCode,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{
    ApiError, Gateway, Json, Result,
    extract::{self, JsonBody},
    rooms::ChatView,
    route::{Routes, routes},
    run_views::{self, RunView},
    runs::operator_in,
};
use crate::{
    config::channel_name,
    domain::*,
    ledger,
    store::{
        Store,
        tables::{CHATS, SCHEDULES, TASKS},
    },
    workflow::file::{self, Known},
};

pub(super) const ROUTES: Routes = routes![list_schedules, add_schedule, remove_schedule, run_schedule];

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleView {
    pub id: ScheduleId,
    pub name: String,
    /// In words, such as `0 9 * * * (Asia/Shanghai)` or `every 2h 0m`.
    pub when: String,
    /// The message, or the workflow.
    pub does: String,
    pub agent_id: AgentId,
    pub chat: ChatView,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_at: Option<Timestamp>,
    pub last_run_id: Option<TaskId>,
    pub last_state: Option<TaskState>,
    /// Why the latest slot started nothing.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NewSchedule {
    pub name: Option<String>,
    #[serde(flatten)]
    pub timing: Timing,
    /// What to ask `agentId`, or else the coordinator. Give this or `workflow`.
    pub message: Option<String>,
    pub agent_id: Option<AgentId>,
    pub workflow: Option<String>,
    pub args: Map<String, Value>,
    /// The chat that gets the results: a room, or with `channel` a chat's id. Put `user:`, `group:` or `channel:` in
    /// front of a chat that has never written.
    pub to: String,
    pub channel: Option<String>,
    pub account: Option<String>,
    pub thread: Option<String>,
}

fn view(store: &Store, schedule: Schedule) -> Result<ScheduleView> {
    let last = schedule.last.map(|id| TASKS.get(store, &id)).transpose()?.flatten();
    Ok(ScheduleView {
        id: schedule.id,
        name: schedule.name,
        when: schedule.when.to_string(),
        does: schedule.run.source.title(),
        agent_id: if let Source::Message { agent, .. } = schedule.run.source {
            agent
        } else {
            schedule.agent
        },
        chat: schedule.origin.address.into(),
        next_at: schedule.next,
        last_run_id: schedule.last,
        last_state: last.map(|task| task.state),
        problem: schedule.problem,
    })
}

/// Lists the schedules.
#[utoipa::path(get, path = "/api/v1/schedules", responses((status = 200, body = [ScheduleView])))]
async fn list_schedules(State(gateway): State<Gateway>) -> Result<Json<Vec<ScheduleView>>> {
    gateway
        .read(|store| {
            SCHEDULES
                .scan(&())
                .read(store)?
                .into_iter()
                .map(|it| view(store, it))
                .collect()
        })
        .await
        .map(Json)
}

/// Adds a schedule, which runs with an operator's rights.
#[utoipa::path(post, path = "/api/v1/schedules", request_body = NewSchedule, responses((status = 201, body = ScheduleView)))]
async fn add_schedule(
    State(gateway): State<Gateway>,
    JsonBody(new): JsonBody<NewSchedule>,
) -> Result<(StatusCode, Json<ScheduleView>)> {
    let (config, origin) = (gateway.config(), operator_in(chat(&gateway, &new)?));
    let source = match (new.message.filter(|text| !text.trim().is_empty()), new.workflow) {
        (Some(text), None) => Source::Message {
            agent: new.agent_id.unwrap_or(config.coordinator.clone()),
            text,
        },
        (None, Some(name)) => {
            // A wrong file should show now, not at the first slot.
            let agents = Vec::from_iter(config.agents.keys().map(AgentId::to_string));
            let known = Known {
                args: Some(&new.args),
                agents: Some(&agents),
            };
            let path = file::locate(&config.home.workflows(), &name).map_err(ApiError::invalid)?;
            file::read(&path)
                .and_then(|text| file::check_tree(&path, &text, known, &file::read))
                .map_err(ApiError::invalid)?;
            Source::File(name)
        }
        _ => return Err(ApiError::invalid("give either a message or a workflow")),
    };
    let run = Run::new(source, new.args, Starter::Operator);
    let added = gateway.steer(move |txn| {
        ledger::schedules::add_schedule(txn, new.name, &new.timing, run, config.coordinator.clone(), origin)
    });
    let added = added.await?;
    Ok((StatusCode::CREATED, Json(view(gateway.store(), added)?)))
}

fn chat(gateway: &Gateway, new: &NewSchedule) -> Result<Address> {
    let (config, to) = (gateway.config(), extract::name("to", &new.to)?);
    let channel = new.channel.as_deref().map(channel_name);
    let Some(channel) = channel.as_deref().filter(|channel| *channel != WEB) else {
        return Ok(Address::room(to));
    };
    let named = |account: &str| new.account.as_ref().is_none_or(|id| id.eq_ignore_ascii_case(account));
    let accounts = Vec::from_iter(
        config
            .accounts
            .iter()
            .filter(|it| it.channel == channel && named(&it.id)),
    );
    let account = match accounts[..] {
        [only] => only,
        [] => {
            return Err(ApiError::invalid(format!(
                "the config has no such account of the channel \"{channel}\""
            )));
        }
        _ => config
            .account(channel, DEFAULT_ACCOUNT)
            .ok_or_else(|| ApiError::invalid(format!("name one of {channel}'s accounts")))?,
    };
    let kinds = [
        ("user:", PeerKind::Direct),
        ("group:", PeerKind::Group),
        ("channel:", PeerKind::Channel),
    ];
    let at = |kind, peer: &str| Address {
        thread: new.thread.clone(),
        ..Address::new(channel, &account.id, kind, peer)
    };
    let spelt = kinds
        .iter()
        .find_map(|(prefix, kind)| Some(at(*kind, to.strip_prefix(prefix)?)));
    let has_written = |chat: &Address| CHATS.get(gateway.store(), chat).is_ok_and(|it| it.is_some());
    let found = spelt.or_else(|| kinds.iter().map(|(_, kind)| at(*kind, to)).find(has_written));
    found.ok_or_else(|| {
        ApiError::invalid(format!(
            "{to} has never written, so say what it is: user:{to}, group:{to} or channel:{to}"
        ))
    })
}

/// Removes a schedule. A run that it has started goes on.
#[utoipa::path(delete, path = "/api/v1/schedules/{id}", params(("id" = ScheduleId, Path)), responses((status = 200, body = ScheduleView)))]
async fn remove_schedule(State(gateway): State<Gateway>, Path(id): Path<ScheduleId>) -> Result<Json<ScheduleView>> {
    let removed = gateway
        .steer(move |txn| ledger::schedules::remove_schedule(txn, id))
        .await?;
    view(gateway.store(), removed).map(Json)
}

/// Starts a schedule's run now. Its slots stay as they are.
#[utoipa::path(post, path = "/api/v1/schedules/{id}/run", params(("id" = ScheduleId, Path)), responses((status = 202, body = RunView)))]
async fn run_schedule(
    State(gateway): State<Gateway>,
    Path(id): Path<ScheduleId>,
) -> Result<(StatusCode, Json<RunView>)> {
    let run = gateway
        .steer(move |txn| ledger::schedules::run_schedule(txn, id))
        .await?;
    Ok((StatusCode::ACCEPTED, Json(run_views::view(gateway.store(), run)?)))
}
