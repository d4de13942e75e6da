//! MCP servers: started when an agent first needs them, and again when they have died.

mod answer;
mod connection;
mod events;
mod http;
mod server;
mod stdio;
mod transport;

use std::{sync::Arc, time::Duration};

pub use answer::Answer;
use parking_lot::Mutex;
pub use server::Server;

use crate::{
    config::{Agent, Config},
    domain::ToolSpec,
};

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

#[derive(Clone, Debug)]
pub struct RemoteTool {
    /// Under the name that models and the tool policy know: `<server>__<tool>`.
    pub spec: ToolSpec,
    /// The server's own name for it.
    name: String,
    /// Its server says that it changes nothing.
    pub read_only: bool,
}

/// An agent's servers. Each agent has connections of its own, so that what a server remembers is not shared.
pub fn servers(config: &Arc<Config>, agent: &Agent) -> Vec<Arc<Server>> {
    static KNOWN: Mutex<Vec<Arc<Server>>> = Mutex::new(Vec::new());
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
