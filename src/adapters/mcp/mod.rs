//! MCP servers: started when an agent first needs them, and again when they have died. rmcp speaks the protocol.

mod answer;
mod connection;
mod duplex;
mod endpoint;
mod events;
mod http;
pub mod oauth;
mod schema;
mod server;
mod session;
mod tool;
mod wire;

use std::{sync::Arc, time::Duration};

pub use answer::Answer;
use parking_lot::Mutex;
pub use schema::portable;
pub use server::{Health, Server};
pub use tool::RemoteTool;

use crate::config::{Agent, Config, McpServer};

static KNOWN: Mutex<Vec<Arc<Server>>> = Mutex::new(Vec::new());

#[derive(Clone, Debug, thiserror::Error)]
pub enum McpError {
    #[error("the MCP server {server} cannot be reached: {why}")]
    Connect { server: String, why: String },
    #[error("the MCP server {server} went away during the call, which may or may not have taken effect: {why}")]
    Lost { server: String, why: String },
    #[error("the MCP server {server} did not answer within {}s; the call may still take effect", limit.as_secs())]
    TimedOut { server: String, limit: Duration },
    /// The tool itself said that it failed.
    #[error("{0}")]
    Tool(String),
}

/// How a server is doing in this process: the worst that any agent has seen. None if no agent has needed it yet.
pub fn health(settings: &McpServer) -> Option<Health> {
    let known = KNOWN.lock();
    known
        .iter()
        .filter(|server| *server.settings == *settings)
        .filter_map(|server| server.health())
        .max()
}

/// An agent's servers. Each agent has connections of its own, so that what a server remembers is not shared.
pub fn servers(config: &Arc<Config>, agent: &Agent) -> Vec<Arc<Server>> {
    let mut known = KNOWN.lock();
    // A server that a reload removed or changed ends with its last call.
    known.retain(|server| {
        config
            .agents
            .get(&server.agent)
            .is_some_and(|it| it.mcp_servers.contains(&server.settings))
    });
    let mut servers = Vec::new();
    for settings in &agent.mcp_servers {
        let found = known
            .iter()
            .find(|server| server.agent == agent.id && server.settings == *settings)
            .cloned();
        servers.push(found.unwrap_or_else(|| {
            let server = Arc::new(Server::new(agent.id.clone(), settings.clone(), config.clone()));
            known.push(server.clone());
            server
        }));
    }
    servers.iter().for_each(|server| server.config.store(config.clone()));
    servers
}
