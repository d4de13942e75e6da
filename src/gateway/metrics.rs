//! `/metrics`. Every figure is read from the store when it is asked for, so counting costs a turn nothing, and
//! counters go on across restarts.

use std::{collections::BTreeMap, sync::atomic::AtomicU64};

use axum::{extract::State, http::header, response::IntoResponse};
use prometheus_client::{
    encoding::{EncodeMetric, text::encode},
    metrics::{TypedMetric, counter::Counter, family::Family, gauge::Gauge, info::Info},
    registry::Registry,
};

use super::{
    ApiError, Gateway, Result,
    route::{Routes, routes},
};
use crate::{
    config::Config,
    domain::*,
    runtime::{AccountState, ChannelStatus},
    store::{
        Store,
        tables::{DAILY, OPEN_QUESTIONS, OPEN_REQUESTS, OPEN_TASKS, RECORDS, SESSIONS, TASKS, TICKETS},
    },
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;
type Sum = Counter<f64, AtomicU64>;

pub(super) const ROUTES: Routes = routes![metrics];

/// Gives figures for Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "application/openmetrics-text")))]
async fn metrics(State(gateway): State<Gateway>) -> Result<impl IntoResponse> {
    let (config, mut registry) = (gateway.config(), Registry::with_prefix("clawcrew"));
    registry.register(
        "build",
        "The version that runs",
        Info::new(vec![("version", env!("CARGO_PKG_VERSION"))]),
    );
    gauge(
        &mut registry,
        "start_time_seconds",
        "When this process started",
        gateway.started.as_second(),
    );
    gateway
        .read(|store| work(&mut registry, store, &config).and_then(|()| spend(&mut registry, store)))
        .await?;
    channels(&mut registry, gateway.runtime.channel_status()?);
    let mut text = String::new();
    encode(&mut text, &registry).map_err(ApiError::internal)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}

fn gauge(registry: &mut Registry, name: &str, help: &str, value: i64) {
    let gauge = <Gauge>::default();
    gauge.set(value);
    registry.register(name, help, gauge);
}

fn family<M>(registry: &mut Registry, name: &str, help: &str) -> Family<Labels, M>
where
    M: EncodeMetric + TypedMetric + Default + std::fmt::Debug + Send + Sync + 'static,
{
    let family = Family::<Labels, M>::default();
    registry.register(name, help, family.clone());
    family
}

fn labels(agent: &AgentId, more: &[(&'static str, &str)]) -> Labels {
    [("agent", agent.as_str())]
        .iter()
        .chain(more)
        .map(|(name, value)| (*name, value.to_string()))
        .collect()
}

fn work(registry: &mut Registry, store: &Store, config: &Config) -> Result<()> {
    let (requests, approvals) = (
        OPEN_REQUESTS.scan(&()).read(store)?,
        OPEN_QUESTIONS.scan(&()).read(store)?,
    );
    gauge(
        registry,
        "requests_open",
        "Requests with no answer yet",
        requests.len() as i64,
    );
    gauge(
        registry,
        "approvals_open",
        "Approvals that wait for a person",
        approvals.len() as i64,
    );
    gauge(
        registry,
        "disk_free_bytes",
        "Free space where the store is",
        store.free_bytes()? as i64,
    );
    let open = family::<Gauge>(registry, "tasks_open", "Tasks that have not ended");
    let turns = family::<Gauge>(registry, "turns_open", "Turns that run or wait for a slot");
    let ended = family::<Counter>(registry, "tasks_ended", "Tasks by how they ended");
    let seconds = family::<Sum>(
        registry,
        "task_seconds",
        "Time from the start to the end of ended tasks",
    );
    for agent in config.agents.keys() {
        for state in [TaskState::Queued, TaskState::Running, TaskState::Waiting] {
            open.get_or_create(&labels(agent, &[("state", state.as_str())])).set(0);
        }
        turns
            .get_or_create(&labels(agent, &[]))
            .set(TICKETS.scan(agent).read(store)?.len() as i64);
        let record = RECORDS.get(store, agent)?.unwrap_or_default();
        seconds
            .get_or_create(&labels(agent, &[]))
            .inc_by(record.duration_ms as f64 / 1e3);
        for (state, count) in record.ended {
            ended
                .get_or_create(&labels(agent, &[("state", state.as_str())]))
                .inc_by(count);
        }
    }
    for id in OPEN_TASKS.scan(&()).read(store)? {
        let task = TASKS.need(store, &id)?;
        open.get_or_create(&labels(&task.agent, &[("state", task.state.as_str())]))
            .inc();
    }
    Ok(())
}

fn spend(registry: &mut Registry, store: &Store) -> Result<()> {
    let mut agents = BTreeMap::<AgentId, Spend>::new();
    for daily in DAILY.scan(&()).read(store)? {
        *agents.entry(daily.agent).or_default() += daily.spend;
    }
    // A call in flight is charged at an estimate, which is then corrected. Counters must not go back down with it.
    for ticket in TICKETS.scan(&()).read(store)? {
        let session = SESSIONS.need(store, &ticket.session)?;
        let reserved = session
            .turn
            .and_then(|turn| turn.reserved)
            .filter(|_| !session.rehearsal);
        if let Some((reserved, spend)) = reserved.zip(agents.get_mut(&session.agent)) {
            *spend -= reserved.spend;
        }
    }
    let mut count = |name, help, pick: fn(&Spend) -> u64| {
        let counters = family::<Counter>(registry, name, help);
        agents
            .iter()
            .for_each(|(agent, spend)| _ = counters.get_or_create(&labels(agent, &[])).inc_by(pick(spend)));
    };
    count("model_calls", "Model calls", |spend| spend.calls);
    count(
        "unpriced_model_calls",
        "Calls to models with no price in the config",
        |spend| spend.unpriced_calls,
    );
    count("input_tokens", "Tokens sent to models, cached ones included", |spend| {
        spend.input
    });
    count(
        "cached_tokens",
        "Input tokens that the provider had in its cache",
        |spend| spend.cache_read,
    );
    count("output_tokens", "Tokens that models wrote", |spend| spend.output);
    count(
        "coordination_tokens",
        "Tokens of calls that handed out work or took it in",
        |spend| spend.coordination,
    );
    let cost = family::<Sum>(registry, "cost_usd", "The cost of the calls that have a price");
    agents
        .iter()
        .for_each(|(agent, spend)| _ = cost.get_or_create(&labels(agent, &[])).inc_by(spend.priced_usd()));
    Ok(())
}

fn channels(registry: &mut Registry, status: ChannelStatus) {
    let up = family::<Gauge>(registry, "channel_up", "Whether a chat account is connected");
    for account in status.accounts {
        let labels = vec![("channel", account.channel), ("account", account.account_id)];
        up.get_or_create(&labels)
            .set((account.state == AccountState::Ready).into());
    }
    let undelivered = family::<Gauge>(registry, "undelivered", "The messages that `channels status` lists");
    for message in status.undelivered {
        undelivered.get_or_create(&vec![("state", message.state)]).inc();
    }
}
