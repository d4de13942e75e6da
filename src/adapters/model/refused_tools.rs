//! MCP tools whose definitions a provider refuses. One of them would fail every request, so it is left out for a while.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Fault, ModelError, Prompt};
use crate::{config::Model, domain::ToolSpec, prompts::page};

/// Providers fix their validators, and to try again costs one refused request.
const KEPT: Duration = Duration::from_secs(3600);
/// For an error that points at no tool, which may have had another cause.
const KEPT_ON_SUSPICION: Duration = Duration::from_secs(120);
/// One of these is in an error about a definition, and not in one about a call in the history.
const ABOUT_DEFINITIONS: [&str; 4] = ["schema", "parameters", "function_declarations", "functiondeclarations"];
/// What precedes a tool's place in the request: for Gemini, for OpenAI and for Anthropic.
const BEFORE_INDEX: [&str; 4] = ["function_declarations[", "functiondeclarations[", "tools[", "tools."];

static REFUSED: Mutex<Vec<Refusal>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub struct Refusal {
    pub model: String,
    /// A tool that its server has changed since is offered again.
    pub tool: ToolSpec,
    /// The provider's words.
    pub why: String,
    until: Instant,
}

pub fn current() -> Vec<Refusal> {
    let mut refused = REFUSED.lock();
    refused.retain(|refusal| Instant::now() < refusal.until);
    refused.clone()
}

/// Takes the tools that `model` has refused, and the `suspects`, out of a prompt, and names them in its instructions.
pub fn leave_out(model: &Model, prompt: &mut Prompt, suspects: &[Refusal]) {
    let refused = [&current(), suspects].concat();
    let is_refused = |tool: &&ToolSpec| refused.iter().any(|it| it.model == model.name && it.tool == **tool);
    let names = Vec::from_iter(prompt.tools.iter().filter(is_refused).map(|tool| tool.name.as_str()));
    if !names.is_empty() {
        let note = page!("mcp").fill("refused", &[("tools", &names.join(", "))]);
        prompt.system.extend(["\n\n", &note]);
        prompt.tools = prompt.tools.iter().filter(|tool| !is_refused(tool)).cloned().collect();
    }
}

/// The MCP tools of `prompt` that `error` blames. The request may succeed without them.
pub fn suspects(model: &Model, prompt: &Prompt, error: &ModelError) -> Vec<Refusal> {
    let said = error.detail.to_lowercase();
    let is_invalid = matches!(error.fault, Fault::Status(400 | 422) | Fault::Reported(Some(400 | 422)));
    // llama.cpp fails so when it cannot make a grammar of a schema.
    let is_unconverted = error.fault == Fault::Status(500) && said.contains("json schema conversion");
    if !(is_invalid || is_unconverted)
        || error.is_overflow()
        || error.is_about_a_call()
        || !ABOUT_DEFINITIONS.iter().any(|word| said.contains(word))
    {
        return Vec::new();
    }
    let (blamed, kept) = match blamed(&prompt.tools, &said) {
        Some(tools) => (tools, KEPT),
        None if said.contains("schema") => (prompt.tools.iter().collect(), KEPT_ON_SUSPICION),
        None => return Vec::new(),
    };
    let refusal = |tool: &ToolSpec| Refusal {
        model: model.name.clone(),
        tool: tool.clone(),
        why: error.detail.clone(),
        until: Instant::now() + kept,
    };
    blamed.into_iter().filter(|tool| tool.is_mcp()).map(refusal).collect()
}

/// The request has succeeded without these tools, so later ones go without them too.
pub fn confirm(suspects: Vec<Refusal>) {
    for new in suspects {
        tracing::warn!(
            "{} refuses the tool {}, which is left out: {}",
            new.model,
            new.tool.name,
            new.why
        );
        let mut refused = REFUSED.lock();
        refused.retain(|it| it.model != new.model || it.tool != new.tool);
        refused.push(new);
    }
}

/// The tools that an error names or numbers, or else the MCP tools with the argument that it names.
fn blamed<'a>(tools: &'a [ToolSpec], said: &str) -> Option<Vec<&'a ToolSpec>> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let words = Vec::from_iter(said.split(|c| !is_in_name(c)));
    let those = |holds: &dyn Fn(&ToolSpec) -> bool| {
        Some(Vec::from_iter(tools.iter().filter(|tool| tool.is_mcp() && holds(tool)))).filter(|found| !found.is_empty())
    };
    let numbered = || {
        let after = BEFORE_INDEX
            .iter()
            .find_map(|before| Some(said.split_once(before)?.1))?;
        let index: usize = after.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
        Some(vec![tools.get(index)?])
    };
    let with_argument = || {
        let argument = said.split_once("properties.")?.1.split(|c| !is_in_name(c)).next()?;
        those(&|tool| {
            let arguments = tool.parameters["properties"].as_object();
            arguments.is_some_and(|arguments| arguments.keys().any(|name| name.eq_ignore_ascii_case(argument)))
        })
    };
    those(&|tool| words.iter().any(|word| tool.name.eq_ignore_ascii_case(word)))
        .or_else(numbered)
        .or_else(with_argument)
}
