//! What the team has used, and what that cost.

use std::collections::BTreeMap;

use axum::extract::{Query, State};
use jiff::{ToSpan, civil::Date};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    ApiError, Gateway, Json, Result, extract,
    requests::RequestView,
    route::{Routes, routes},
};
use crate::{
    config::{Budget, Budgets, Config},
    domain::*,
    store::tables::{DAILY, REQUESTS},
};

const MAX_DAYS: u32 = 3660;

pub(super) const ROUTES: Routes = routes![show_usage];

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpendView {
    pub calls: u64,
    /// Input and output.
    pub tokens: u64,
    /// Cached parts included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Input that the provider had in its cache.
    pub cached_tokens: u64,
    /// Of the calls that handed out work or took in its results.
    pub coordination_tokens: u64,
    /// Null if some call was to a model with no price in the config.
    pub usd: Option<f64>,
    /// The cost of the calls that have a price.
    pub priced_usd: f64,
    pub unpriced_calls: u64,
}

impl From<Spend> for SpendView {
    fn from(spend: Spend) -> Self {
        Self {
            calls: spend.calls,
            tokens: spend.tokens(),
            input_tokens: spend.input,
            output_tokens: spend.output,
            cached_tokens: spend.cache_read,
            coordination_tokens: spend.coordination,
            usd: spend.usd(),
            priced_usd: spend.priced_usd(),
            unpriced_calls: spend.unpriced_calls,
        }
    }
}

impl SpendView {
    /// The cost for people to read.
    pub fn cost(&self) -> String {
        let nano_usd = (self.priced_usd * 1e9).round() as u64;
        Spend {
            nano_usd,
            unpriced_calls: self.unpriced_calls,
            ..Spend::default()
        }
        .cost()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentSpend {
    pub agent_id: AgentId,
    pub usage: SpendView,
}

impl AgentSpend {
    pub(super) fn all(spend: BTreeMap<AgentId, Spend>) -> Vec<Self> {
        spend
            .into_iter()
            .map(|(agent_id, spend)| Self {
                agent_id,
                usage: spend.into(),
            })
            .collect()
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct DayUsage {
    #[schema(value_type = String, format = Date)]
    pub day: Date,
    pub usage: SpendView,
    pub agents: Vec<AgentSpend>,
}

/// Limits from the config. Null means none.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetView {
    pub model_calls: Option<u64>,
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct BudgetsView {
    pub request: BudgetView,
    pub daily: BudgetView,
}

impl From<Budgets> for BudgetsView {
    fn from(budgets: Budgets) -> Self {
        let view = |Budget {
                        model_calls,
                        tokens,
                        usd,
                    }| BudgetView {
            model_calls,
            tokens,
            usd,
        };
        Self {
            request: view(budgets.request),
            daily: view(budgets.daily),
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct UsageView {
    /// The first day counted.
    #[schema(value_type = String, format = Date)]
    pub from: Date,
    /// Today, in the config's time zone.
    #[schema(value_type = String, format = Date)]
    pub to: Date,
    pub total: SpendView,
    pub agents: Vec<AgentSpend>,
    /// Oldest first. Days with no call are left out.
    pub days: Vec<DayUsage>,
    /// The latest requests, newest first.
    pub requests: Vec<RequestView>,
    /// For all agents together.
    pub budgets: BudgetsView,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsageFilter {
    /// How many days to count, today included. 30 by default.
    pub days: Option<u32>,
    /// How many of the latest requests to look at. 20 by default.
    pub requests: Option<usize>,
}

pub(super) fn day_of(config: &Config, at: Timestamp) -> Date {
    config.timezone.to_datetime(at).date()
}

/// Shows usage and cost by agent, day and request. Rehearsals are left out.
#[utoipa::path(get, path = "/api/v1/usage", params(UsageFilter), responses((status = 200, body = UsageView)))]
async fn show_usage(State(gateway): State<Gateway>, Query(filter): Query<UsageFilter>) -> Result<Json<UsageView>> {
    let days = filter.days.unwrap_or(30);
    if !(1..=MAX_DAYS).contains(&days) {
        return Err(ApiError::invalid(format!("days must be from 1 to {MAX_DAYS}")));
    }
    let config = gateway.config();
    let to = day_of(&config, Timestamp::now());
    let from = to.saturating_sub(i64::from(days - 1).days());
    let latest = REQUESTS
        .scan(&())
        .reverse()
        .limit(extract::page_size(filter.requests, 20));
    let (daily, mut requests) = gateway
        .read(|store| Ok((DAILY.scan(&()).from(&from).read(store)?, latest.read(store)?)))
        .await?;
    requests.retain(|request| request.origin.leaves_records() && day_of(&config, request.created) >= from);
    let days = daily.chunk_by(|a, b| a.day == b.day).map(|rows| {
        let (usage, agents) = sum(rows);
        DayUsage {
            day: rows[0].day,
            usage,
            agents,
        }
    });
    let (total, agents) = sum(&daily);
    let requests = requests.into_iter().map(Into::into).collect();
    Ok(Json(UsageView {
        from,
        to,
        total,
        agents,
        days: days.collect(),
        requests,
        budgets: config.budgets.into(),
    }))
}

/// In all, and by agent.
fn sum(rows: &[DailySpend]) -> (SpendView, Vec<AgentSpend>) {
    let (mut total, mut agents) = (Spend::default(), BTreeMap::<AgentId, Spend>::new());
    for row in rows {
        total += row.spend;
        *agents.entry(row.agent.clone()).or_default() += row.spend;
    }
    (total.into(), AgentSpend::all(agents))
}
