//! One agent's settings.

use std::{path::PathBuf, sync::Arc};

use super::{Allowed, Budgets, Exec, Glob, McpServer, Model, NameRule, Peers, Program};
use crate::domain::AgentId;

#[derive(Clone, Debug)]
pub struct Agent {
    pub id: AgentId,
    /// Where the config has it, such as `agents.list[2]`. None for the `main` of a config without agents.
    pub key: Option<String>,
    pub name: Option<String>,
    /// One line on what it is for, shown to agents that may delegate to it.
    pub description: Option<String>,
    pub identity: Identity,
    /// `groupChat.mentionPatterns`.
    pub mention_patterns: Vec<regex::Regex>,
    pub workspace: PathBuf,
    /// Where its readable state goes.
    pub state_dir: PathBuf,
    pub runtime: Runtime,
    /// Its turns run in `worker` processes.
    pub remote: bool,
    /// In a worker, what the service has said. Ask `policy::peers`.
    pub peers: Option<Peers>,
    /// The primary model, then its fallbacks; or why there is none, and what to set.
    pub models: Result<Vec<Arc<Model>>, String>,
    /// `subagents.model`: what its delegated sessions run on instead. See [`Agent::models_for`].
    pub delegated_models: Option<Vec<Arc<Model>>>,
    /// What a conversation may choose instead. See [`Agent::with_choices`].
    pub allowed: Allowed,
    /// For this agent's own calls.
    pub budgets: Budgets,
    /// `subagents.allowAgents`, or itself alone.
    pub allow_agents: Vec<Glob>,
    /// A tool must pass all of these. Ask `policy::may_use_tool`.
    pub tools: Vec<NameRule>,
    /// A skill must pass all of these. Ask `policy::may_use_skill`.
    pub skills: Vec<NameRule>,
    pub exec: Exec,
    /// The servers that it is given. Each of their tools still has to pass `tools`.
    pub mcp_servers: Vec<Arc<McpServer>>,
}

impl Agent {
    pub fn status_file(&self) -> PathBuf {
        self.state_dir.join("status.md")
    }

    /// The models of one of its sessions, the primary first; or why there is none.
    pub fn models_for(&self, delegated: bool) -> Result<&[Arc<Model>], &str> {
        match &self.delegated_models {
            Some(models) if delegated => Ok(models),
            _ => self.models.as_deref().map_err(String::as_str),
        }
    }

    /// What people call it.
    pub fn display_name(&self) -> &str {
        self.identity
            .name
            .as_deref()
            .or(self.name.as_deref())
            .unwrap_or(self.id.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub name: Option<String>,
    pub emoji: Option<String>,
    /// A few words on its manner.
    pub theme: Option<String>,
}

/// What runs an agent's turns.
#[derive(Clone, Debug, PartialEq)]
pub enum Runtime {
    /// Our own loop over `models`.
    Model,
    /// A program that speaks the Agent Client Protocol.
    Acp(Program),
    /// A program that reads a task and prints its answer.
    Command(Program),
}

impl Runtime {
    pub fn program(&self) -> Option<&Program> {
        match self {
            Self::Model => None,
            Self::Acp(program) | Self::Command(program) => Some(program),
        }
    }
}
