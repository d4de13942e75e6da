//! `memory_search`: the agent's own notes.

use std::convert::Infallible;

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Scope, Tool, Unlisted, blocking};
use crate::domain::ToolOutput;

const USUAL_HITS: u64 = 10;
const MAX_HITS: u64 = 50;

pub struct MemorySearch;

#[async_trait]
impl Tool for MemorySearch {
    fn name(&self) -> &str {
        "memory_search"
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        let description = "Search your notes (MEMORY.md, memory/) and past tasks by keywords.";
        Ok(Offer::new(description, json!({"query": {"type": "string"}}), &["query"]))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[("maxResults", Unlisted::Taken), ("minScore", Unlisted::Taken)])
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let (query, limit) = (args.text("query")?, args.number("maxResults")?.unwrap_or(USUAL_HITS).clamp(1, MAX_HITS));
        let hits = blocking(scope, move |workspace, _| Ok::<_, Infallible>(workspace.search(&query, limit as usize)));
        let lines: Vec<_> = hits.await?.iter().map(|hit| format!("{}:{}: {}", hit.path, hit.line, hit.text)).collect();
        Ok(ToolOutput::Text(if lines.is_empty() { "No note matches.".into() } else { lines.join("\n") }))
    }
}
