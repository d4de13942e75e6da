//! The config as the rest of the program sees it: defaults applied, paths absolute, names resolved.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use indexmap::IndexMap;
use jiff::tz::TimeZone;

use super::{Home, Secret};
use crate::domain::{AgentId, Price};

#[derive(Clone, Debug)]
pub struct Config {
    pub path: PathBuf,
    pub home: Home,
    /// In the order of the file. Never empty.
    pub agents: IndexMap<AgentId, Arc<Agent>>,
    pub coordinator: AgentId,
    pub limits: Limits,
    /// For all agents together.
    pub budgets: Budgets,
    /// Where a day begins, for budgets and memory notes.
    pub timezone: TimeZone,
    pub gateway: Gateway,
}

#[derive(Clone, Debug)]
pub struct Agent {
    pub id: AgentId,
    pub name: Option<String>,
    /// One line on what it is for, shown to agents that may delegate to it.
    pub description: Option<String>,
    pub workspace: PathBuf,
    /// Where its readable state goes.
    pub state_dir: PathBuf,
    /// The primary model, then its fallbacks; or why there is none, and what to set.
    pub models: Result<Vec<Arc<Model>>, String>,
    /// For this agent's own calls.
    pub budgets: Budgets,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// `provider/id`.
    pub name: String,
    /// What the provider calls it.
    pub id: String,
    pub provider: Arc<Provider>,
    pub context_window: u64,
    /// The cap on one reply, if the config sets one.
    pub max_tokens: Option<u64>,
    pub takes_images: bool,
    pub price: Option<Price>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Provider {
    pub name: String,
    pub api: Api,
    pub base_url: String,
    pub api_key: Option<Secret>,
    pub headers: Vec<(String, Secret)>,
    /// How long a call may stay silent.
    pub idle_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    OpenaiCompletions,
    OpenaiResponses,
    AnthropicMessages,
    GoogleGenerativeAi,
    Ollama,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub max_spawn_depth: u32,
    /// Open tasks of one session.
    pub max_children: usize,
    /// None means no deadline.
    pub run_timeout: Option<Duration>,
    /// Model calls at once.
    pub max_concurrent: usize,
    /// Model calls in one turn.
    pub max_steps: u32,
    /// `budgets.request.hops`.
    pub max_hops: u32,
    /// `agents.defaults.progressSeconds`: how often a chat hears about long work. None means never.
    pub progress_every: Option<Duration>,
    /// `store.retentionDays`: how long finished work stays in the store.
    pub retention: Duration,
    /// `store.minFreeMb`: new work is refused below this much free disk space.
    pub min_free_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_spawn_depth: 5,
            max_children: 20,
            run_timeout: Some(Duration::from_secs(1800)),
            max_concurrent: 32,
            max_steps: 50,
            max_hops: 8,
            progress_every: Some(Duration::from_secs(120)),
            retention: Duration::from_secs(30 * 24 * 3600),
            min_free_bytes: 64 << 20,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budgets {
    pub request: Budget,
    pub daily: Budget,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub model_calls: Option<u64>,
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gateway {
    /// Port 0 picks a free one.
    pub listen: SocketAddr,
    /// None means the generated one in the home.
    pub token: Option<Secret>,
    /// Origins besides its own that a browser may call it from.
    pub allowed_origins: Vec<String>,
}
