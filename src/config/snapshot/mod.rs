//! The config as the rest of the program sees it: defaults applied, paths absolute, names resolved.

mod agent;
mod binding;
mod channel;
mod choices;
mod guests;
mod hosts;
mod limits;
mod model;
mod nats;
mod project;
mod queue;
mod tools;
mod web_search;

use std::{collections::HashMap, net::SocketAddr, path::PathBuf, sync::Arc};

pub use agent::*;
pub use binding::*;
pub use channel::*;
pub use choices::*;
pub use guests::*;
pub use hosts::*;
use indexmap::IndexMap;
use jiff::tz::TimeZone;
pub use limits::*;
pub use model::*;
pub use nats::*;
pub use project::*;
pub use queue::*;
pub use tools::*;
pub use web_search::*;

use super::{Finding, Home, Secret};
use crate::domain::{AgentId, Language, Origin};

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
    pub guests: Guests,
    pub queue: QueueModes,
    pub projects: Vec<Project>,
    /// Where a day begins, for budgets and memory notes.
    pub timezone: TimeZone,
    /// Of notices. None follows what the people of each chat write.
    pub language: Option<Language>,
    pub gateway: Gateway,
    /// Where workers are met; or why nowhere, and what to set.
    pub nats: Result<Nats, String>,
    pub compaction: Compaction,
    pub pictures: Pictures,
    /// `tools.agentToAgent.allow`, or None while it is not enabled.
    pub agent_to_agent: Option<Vec<Glob>>,
    /// `tools.subagents.tools`: what delegated sessions may use, on top of their agent's own rules.
    pub delegated_tools: NameRule,
    pub skills: Skills,
    pub web_fetch: WebFetch,
    pub web_search: WebSearch,
    /// Those that are enabled and complete.
    pub mcp_servers: Vec<Arc<McpServer>>,
    /// None if every MCP tool is offered whole, however many there are.
    pub tool_search: Option<ToolSearch>,
    /// Every account of the channels that we have, also those that are off.
    pub accounts: Vec<Arc<Account>>,
    pub bindings: Bindings,
    pub routes: Vec<KeywordRoute>,
    pub sessions: SessionRules,
    /// `commands.ownerAllowFrom`, if it is set.
    pub owners: Option<Vec<Owner>>,
    /// `commands.allowFrom`: by channel or `*`, the only people besides operators who may use chat commands.
    pub commanders: HashMap<String, Vec<String>>,
    /// Everything that `check` lists.
    pub findings: Vec<Finding>,
    /// The files that were read.
    pub sources: Vec<PathBuf>,
    /// Which model was chosen from the environment, when the config names none.
    pub model_note: Option<String>,
    /// Every secret that the config holds or refers to, the longest first.
    pub secrets: Vec<Secret>,
    /// `--rehearse`: every new request is a rehearsal, and real work stands still.
    pub rehearsing: bool,
}

impl Config {
    /// The agent with this id, in any letter case.
    pub fn agent(&self, id: &str) -> Option<&Arc<Agent>> {
        self.agents.get(id).or_else(|| {
            self.agents
                .values()
                .find(|agent| agent.id.as_str().eq_ignore_ascii_case(id))
        })
    }

    pub fn is_remote(&self, id: &AgentId) -> bool {
        self.agents.get(id).is_some_and(|agent| agent.remote)
    }

    pub fn account(&self, channel: &str, id: &str) -> Option<&Arc<Account>> {
        self.accounts
            .iter()
            .find(|account| account.channel == channel && account.id.eq_ignore_ascii_case(id))
    }

    /// Whether this work has to wait for a later start.
    pub fn holds_back(&self, origin: &Origin) -> bool {
        self.rehearsing && !origin.rehearsal
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gateway {
    /// Port 0 picks a free one.
    pub listen: SocketAddr,
    /// None means the generated one in the home.
    pub token: Option<Secret>,
    /// Origins besides its own that a browser may call it from.
    pub allowed_origins: Vec<String>,
    /// `gateway.tools`: what `/tools/invoke` may call, on top of the agent's own rules.
    pub tools: NameRule,
}
