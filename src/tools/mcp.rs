//! The tools of an agent's MCP servers.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;

use super::{Args, Offer, Outcome, Safety, Scope, Tool, Unlisted, blocking};
use crate::{
    adapters::mcp::{self, RemoteTool, Server},
    config::{Glob, NameRule},
    domain::ToolOutput,
    pictures,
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
        let mut servers = mcp::servers(&scope.config, &scope.agent);
        servers.retain(|server| scope.agent.tools.iter().all(|rule| may_permit_any(rule, server.name())));
        for (server, listed) in servers.iter().zip(join_all(servers.iter().map(Server::tools)).await) {
            let tool = |index| {
                Arc::new(McpTool {
                    server: server.clone(),
                    listed: listed.clone(),
                    index,
                }) as _
            };
            tools.extend((0..listed.len()).map(tool));
        }
    }
    tools
}

/// False where a server need not even be started to know that the rule refuses all its tools.
fn may_permit_any(rule: &NameRule, server: &str) -> bool {
    let prefix = format!("{server}__");
    let may_match = |pattern: &Glob| {
        let pattern = pattern.as_str();
        pattern.starts_with(&prefix)
            || pattern
                .split_once('*')
                .is_some_and(|(start, _)| prefix.starts_with(start))
    };
    !rule.deny.contains(&prefix)
        && rule
            .allow
            .as_ref()
            .is_none_or(|allow| allow.patterns.iter().any(may_match))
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
        Ok(Offer {
            description: spec.description.clone(),
            parameters: spec.parameters.clone(),
        })
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        None
    }

    fn safety(&self, _: &Args) -> Safety {
        if self.remote().read_only {
            Safety::ReadOnly
        } else {
            Safety::Unsafe
        }
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let answer = self
            .server
            .call(self.remote(), args.0)
            .await
            .map_err(|error| error.to_string())?;
        if answer.pictures.is_empty() {
            return Ok(ToolOutput::Text(answer.text));
        }
        let source = self.server.name().to_owned();
        blocking(scope, move |workspace, blobs| {
            pictures::keep(workspace, blobs, answer.text, &source, &answer.pictures)
        })
        .await
    }
}
