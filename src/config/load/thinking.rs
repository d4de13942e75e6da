//! Thinking levels in the config, and which models take one.

use crate::{config::source::Field, domain::Thinking};

/// Parts of the ids of models that think. Others refuse a request that names a level.
const FAMILIES: [&str; 18] = [
    "claude-3-7",
    "claude-sonnet",
    "claude-opus",
    "claude-haiku",
    "claude-fable",
    "claude-mythos",
    "gpt-5",
    "gpt-6",
    "gpt-oss",
    "gemini-2.5",
    "gemini-3",
    "deepseek-v4",
    "deepseek-flash",
    "qwen3",
    "kimi-k2.",
    "kimi-k3",
    "glm-4.",
    "glm-5",
];
/// Members of those families that do not.
const EXCEPTIONS: [&str; 4] = ["-chat", "coder", "instruct", "k2.7-code"];

pub fn level(field: Field<'_>) -> Option<Thinking> {
    field.choice(&Thinking::NAMES)
}

/// For a model whose `reasoning` the config does not give.
pub fn takes_a_level(id: &str) -> bool {
    let id = id.rsplit('/').next().unwrap_or(id).to_lowercase();
    let has = |part: &&str| id.contains(part);
    let is_o_series = ["o1", "o3", "o4"].iter().any(|family| id.starts_with(family));
    (is_o_series || FAMILIES.iter().any(has)) && !EXCEPTIONS.iter().any(has)
}
