//! `tools.toolSearch`: an agent with many MCP tools sees a directory of them, and fetches a schema when it needs one.
//!
//! A schema comes as a tool's result and the call goes through `tool_call`, so the tools of a request never change and
//! the provider's cache holds.

use std::{borrow::Cow, sync::Arc};

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Args, Offer, Outcome, Scope, Tool, Toolbox, Unlisted, shared};
use crate::{
    config::{ToolSearch, fold},
    domain::{ToolCall, ToolOutput, ToolSpec, text},
    prompts::{Page, page},
    search::{Query, weight},
};

const PAGE: Page = page!("tools/tool_search");
const SEARCH: &str = "tool_search";
/// Tools that take no more than this are offered whole, as the directory and a search would cost as much.
const CHEAP_TOKENS: u64 = 1500;
/// So are a few, unless they are huge.
const FEW: usize = 10;
const HUGE_TOKENS: u64 = 6000;
/// Every request pays for the directory.
const DIRECTORY_TOKENS: u64 = 900;
/// For one search's result.
const RESULT_TOKENS: u64 = 5000;
/// How much of each description a directory tries to show, until it fits.
const SUMMARY_CHARS: [usize; 3] = [120, 50, 0];

impl Toolbox {
    /// Puts the MCP tools behind a search if they are many. Only those that the policy allows are there to be found.
    pub fn with_search(mut self, scope: &Scope) -> Self {
        let served = || self.specs.iter().filter(|spec| spec.is_mcp());
        let Some(limits) = scope.config.tool_search.filter(|_| are_many(served())) else {
            return self;
        };
        self.deferred = shared(served().cloned().collect());
        let search = Search {
            tools: self.deferred.clone(),
            limits,
        };
        let mut specs = Vec::from_iter(self.specs.iter().filter(|spec| !spec.is_mcp()).cloned());
        for (name, offer) in [(SEARCH, search.describe()), (ToolCall::WRAPPER, describe_call())] {
            specs.push(ToolSpec {
                name: name.into(),
                description: offer.description,
                parameters: offer.parameters,
            });
        }
        self.specs = shared(specs);
        self.tools.push((Arc::new(search), Ok(())));
        self
    }

    /// A tool that the agent may use, whether it is offered or has to be searched for.
    pub fn spec(&self, name: &str) -> Option<&ToolSpec> {
        self.specs.iter().chain(&*self.deferred).find(|spec| spec.name == name)
    }

    /// The call that a `tool_call` stands for. From here on it is judged and run as if the model had made that one.
    pub(super) fn unwrap_call<'a>(&self, call: &'a ToolCall) -> Result<Cow<'a, ToolCall>, String> {
        if self.deferred.is_empty() || call.name != ToolCall::WRAPPER {
            return Ok(Cow::Borrowed(call));
        }
        let inner = call.wrapped().ok_or(PAGE.part("no id"))?;
        if inner.name.contains("__") && self.find(&inner.name).is_some() {
            return Ok(Cow::Owned(inner));
        }
        // The directory lists tools under their server, so models leave that out. An interrupted call is known
        // again by its name, which must therefore have one spelling.
        let meant = Vec::from_iter(self.deferred.iter().filter(|spec| parts(spec).1 == inner.name));
        if let [only] = meant[..] {
            return Err(PAGE.fill("whole id", &[("id", &only.name)]));
        }
        let part = if self.has(&inner.name) { "offered" } else { "unknown" };
        Err(PAGE.fill(part, &[("id", &text::clip(&inner.name, 80))]))
    }
}

fn are_many<'a>(tools: impl Iterator<Item = &'a ToolSpec> + Clone) -> bool {
    let limit = if tools.clone().count() > FEW {
        CHEAP_TOKENS
    } else {
        HUGE_TOKENS
    };
    let mut tokens = 0;
    tools.into_iter().any(|tool| {
        tokens += text::estimate_tokens(&definition(tool));
        tokens > limit
    })
}

fn describe_call() -> Offer {
    let properties = json!({"id": {"type": "string"}, "args": {"type": "object", "additionalProperties": true}});
    Offer::new(PAGE.part("call"), properties, &["id", "args"])
}

struct Search {
    tools: Arc<[ToolSpec]>,
    limits: ToolSearch,
}

impl Search {
    fn describe(&self) -> Offer {
        Offer::from_page(PAGE, json!({"query": {"type": "string"}}), &["query"])
            .and(directory(&self.tools, DIRECTORY_TOKENS))
    }

    /// The tools that the query names, or else those that hold its words, the best first.
    fn find(&self, query: &str) -> Vec<&ToolSpec> {
        let words = Vec::from_iter(query.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)));
        let is_named = |tool: &&ToolSpec| {
            let own = parts(tool).1;
            // A name such as `search` is also a word.
            words.contains(&tool.name.as_str()) || own.contains(['_', '-']) && words.contains(&own)
        };
        let named = Vec::from_iter(self.tools.iter().filter(is_named));
        if named.is_empty() {
            self.rank(&Query::new(&spaced(query)))
        } else {
            named
        }
    }

    fn rank(&self, query: &Query) -> Vec<&ToolSpec> {
        let fields = |tool: &ToolSpec| {
            let mut arguments = String::new();
            for (name, schema) in tool.parameters["properties"].as_object().into_iter().flatten() {
                arguments.extend([
                    &spaced(name),
                    " ",
                    schema["description"].as_str().unwrap_or_default(),
                    " ",
                ]);
            }
            [
                (3.0, fold(&spaced(&tool.name))),
                (2.0, fold(&tool.description)),
                (0.5, fold(&arguments)),
            ]
        };
        let fields = Vec::from_iter(self.tools.iter().map(fields));
        let mut scored = Vec::from_iter(self.tools.iter().map(|tool| (0.0, tool)));
        for term in query.terms() {
            let worth = Vec::from_iter(fields.iter().map(|fields| {
                fields
                    .iter()
                    .filter(|(_, text)| term.is_in(text))
                    .map(|(worth, _)| worth)
                    .sum::<f64>()
            }));
            let rarity = f64::from(weight(
                worth.iter().filter(|worth| **worth > 0.0).count() as u64,
                worth.len() as u64,
            ));
            for ((score, _), worth) in scored.iter_mut().zip(worth) {
                *score += worth * rarity;
            }
        }
        scored.retain(|(score, _)| *score > 0.0);
        // Of two that match alike, the shorter name says less besides.
        scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.name.len().cmp(&b.1.name.len())));
        scored.into_iter().map(|(_, tool)| tool).collect()
    }
}

#[async_trait]
impl Tool for Search {
    fn name(&self) -> &str {
        SEARCH
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        Ok(self.describe())
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[("limit", Unlisted::Taken), ("queries", Unlisted::Means("query"))])
    }

    async fn call(&self, _: &Scope, args: Args) -> Outcome {
        let found = self.find(&args.content("query")?);
        if found.is_empty() {
            // The query may be in another language than the tools, which the model can bridge and we cannot.
            return Ok(ToolOutput::Text(format!(
                "{}\n{}",
                PAGE.part("nothing"),
                directory(&self.tools, RESULT_TOKENS)
            )));
        }
        let asked = args.get("limit").and_then(Value::as_u64).map(|limit| limit as usize);
        let limit = asked
            .unwrap_or(self.limits.usual_results)
            .clamp(1, self.limits.max_results);
        let mut lines = vec![PAGE.part("found").to_owned()];
        let mut tokens = 0;
        for definition in found.iter().take(limit).map(|tool| definition(tool)) {
            tokens += text::estimate_tokens(&definition);
            if tokens > RESULT_TOKENS && lines.len() > 1 {
                break;
            }
            lines.push(definition);
        }
        let others = Vec::from_iter(
            found
                .iter()
                .skip(lines.len() - 1)
                .take(20)
                .map(|tool| tool.name.as_str()),
        );
        lines.extend((!others.is_empty()).then(|| PAGE.fill("others", &[("ids", &others.join(", "))])));
        Ok(ToolOutput::Text(lines.join("\n")))
    }
}

fn definition(tool: &ToolSpec) -> String {
    json!({"id": tool.name, "description": tool.description, "args": tool.parameters}).to_string()
}

/// The server's name, and the rest.
fn parts(tool: &ToolSpec) -> (&str, &str) {
    tool.name.split_once("__").unwrap_or(("", &tool.name))
}

/// `getPullRequest` as three words.
fn spaced(name: &str) -> String {
    let mut words = String::new();
    for c in name.chars() {
        if c.is_uppercase() && words.ends_with(char::is_lowercase) {
            words.push(' ');
        }
        words.push(c);
    }
    words
}

/// A line for each server. To fit into `tokens`, descriptions shorten and go, and then each server's last names.
fn directory(tools: &[ToolSpec], tokens: u64) -> String {
    let servers = Vec::from_iter(tools.chunk_by(|a, b| parts(a).0 == parts(b).0));
    let write = |summary_chars: usize, most: usize| {
        let lines = servers.iter().map(|tools| {
            let mut entries = Vec::from_iter(tools.iter().take(most).map(|tool| entry(tool, summary_chars)));
            entries.extend((tools.len() > most).then(|| PAGE.fill("more", &[("count", &(tools.len() - most))])));
            format!("{}__: {}", parts(&tools[0]).0, entries.join(", "))
        });
        Vec::from_iter(lines).join("\n")
    };
    let fewer = std::iter::successors(Some(tools.len().min(tokens as usize)), |most| {
        Some(most * 3 / 4).filter(|most| *most > 0)
    });
    let layouts = SUMMARY_CHARS
        .map(|chars| (chars, usize::MAX))
        .into_iter()
        .chain(fewer.map(|most| (0, most)));
    let fitting = layouts
        .map(|(chars, most)| write(chars, most))
        .find(|text| text::estimate_tokens(text) <= tokens);
    fitting.unwrap_or_else(|| write(0, 0))
}

fn entry(tool: &ToolSpec, summary_chars: usize) -> String {
    let name = parts(tool).1;
    // Nothing is left of a name in Chinese but dashes and a digest, so its description has to say what it does.
    let summary_chars = if name.contains("--") {
        summary_chars.max(12)
    } else {
        summary_chars
    };
    if summary_chars == 0 {
        return name.into();
    }
    let first = tool.description.trim().split(['\n', '。']).next().unwrap_or_default();
    let sentence = first.split(". ").next().unwrap_or(first).trim_end_matches('.');
    format!("{name} ({})", text::one_line(sentence, summary_chars))
}
