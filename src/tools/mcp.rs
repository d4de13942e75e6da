//! The tools of an agent's MCP servers.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;

use super::{Args, Offer, Outcome, Safety, Scope, Tool};
use crate::{
    domain::ToolOutput,
    mcp::{self, RemoteTool, Server},
};

struct McpTool {
    server: Arc<Server>,
    listed: Arc<[RemoteTool]>,
    index: usize,
}

/// Starts the servers that are not running. A rehearsal has none.
pub async fn mcp_tools(scope: &Scope) -> Vec<Arc<dyn Tool>> {
    let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
    if !scope.origin.rehearsal {
        let servers = mcp::servers(&scope.config, &scope.agent);
        for (server, listed) in servers.iter().zip(join_all(servers.iter().map(Server::tools)).await) {
            let tool = |index| Arc::new(McpTool { server: server.clone(), listed: listed.clone(), index }) as _;
            tools.extend((0..listed.len()).map(tool));
        }
    }
    tools
}

impl McpTool {
    fn remote(&self) -> &RemoteTool {
        &self.listed[self.index]
    }
}

#[async_trait]
impl Tool for McpTool {
    fn name(&self) -> &str {
        &self.remote().spec.name
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        let spec = &self.remote().spec;
        Ok(Offer { description: spec.description.clone(), parameters: spec.parameters.clone() })
    }

    fn safety(&self) -> Safety {
        if self.remote().read_only { Safety::ReadOnly } else { Safety::Unsafe }
    }

    async fn call(&self, _: &Scope, args: Args) -> Outcome {
        self.server.call(self.remote(), args.0).await.map(ToolOutput::Text).map_err(|error| error.to_string())
    }
}
