//! The tools of an agent's MCP servers.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;

use super::{Args, Offer, Outcome, Safety, Scope, Tool, Unlisted, blocking};
use crate::{
    adapters::mcp::{self, RemoteTool, Server},
    config::{Glob, NameList, NameRule},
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
    let servers = servers(scope);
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
    tools
}

/// The servers whose tools the agent would have, had they started.
pub fn missing_servers(scope: &Scope) -> Vec<String> {
    let is_granted = |server: &str| !scope.origin.access.is_guest() || may_hold_any(&scope.config.guests.allow, server);
    let missing = servers(scope)
        .into_iter()
        .filter(|server| !server.has_listed() && is_granted(server.name()));
    missing.map(|server| server.name().into()).collect()
}

/// Leaves out the servers that need not even be started to know that all their tools would be refused.
fn servers(scope: &Scope) -> Vec<Arc<Server>> {
    if !scope.origin.uses_services() {
        return Vec::new();
    }
    let mut servers = mcp::servers(&scope.config, &scope.agent);
    servers.retain(|server| scope.agent.tools.iter().all(|rule| may_permit_any(rule, server.name())));
    servers
}

fn may_permit_any(rule: &NameRule, server: &str) -> bool {
    let prefix = format!("{server}__");
    !rule.deny.contains(&prefix) && rule.allow.as_ref().is_none_or(|allow| may_hold_any(allow, server))
}

fn may_hold_any(list: &NameList, server: &str) -> bool {
    let prefix = format!("{server}__");
    list.patterns.iter().map(Glob::as_str).any(|pattern| {
        pattern.starts_with(&prefix)
            || pattern
                .split_once('*')
                .is_some_and(|(start, _)| prefix.starts_with(start))
    })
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
