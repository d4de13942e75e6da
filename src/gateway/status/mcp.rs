//! How the MCP servers are doing, for `status`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    adapters::{
        mcp::{self, Health},
        model::refused_tools,
    },
    config::Config,
};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct McpServerView {
    pub name: String,
    pub state: McpState,
    /// How many tools it has, if it is ready.
    pub tools: Option<usize>,
    /// Why it cannot start.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum McpState {
    /// No agent of this process has needed it yet.
    Idle,
    Starting,
    Ready,
    Failed,
}

pub(super) fn servers(config: &Config) -> Vec<McpServerView> {
    let views = config.mcp_servers.iter().map(|server| {
        let (state, tools, error) = match mcp::health(server) {
            None => (McpState::Idle, None, None),
            Some(Health::Starting) => (McpState::Starting, None, None),
            Some(Health::Ready { tools }) => (McpState::Ready, Some(tools), None),
            Some(Health::Failed(why)) => (McpState::Failed, None, Some(config.redact(&why))),
        };
        McpServerView {
            name: server.name.clone(),
            state,
            tools,
            error,
        }
    });
    views.collect()
}

/// The tools that agents should have and do not.
pub(super) fn warnings(config: &Config) -> impl Iterator<Item = String> + use<> {
    let failed = servers(config).into_iter().filter_map(|server| {
        Some(format!(
            "the MCP server {} cannot start: {}",
            server.name, server.error?
        ))
    });
    let refused = refused_tools::current().into_iter().map(|it| {
        format!(
            "the tool {} is left out for {}, which refuses it: {}",
            it.tool.name, it.model, it.why
        )
    });
    failed.chain(refused)
}
