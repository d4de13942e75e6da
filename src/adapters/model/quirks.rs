//! What a server has shown about itself since this process started. Its address and its models' names seldom tell.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use reqwest::header::{HeaderMap, SERVER};

use super::{Fault, ModelError, history};
use crate::{
    config::{Api, LOCAL_CALLS, Model, Provider},
    domain::Thinking,
};

/// How servers and chat templates say that two messages of one role may not follow each other, in lower case.
const MUST_ALTERNATE: &[&str] = &[
    "must alternate",             // the templates of Gemma, Mistral and Llama 2
    "should alternate",           // Perplexity
    "successive user",            // DeepSeek's reasoner
    "'user' after role 'tool'",   // Mistral
    "must be an odd number",      // Ernie
    "only supports u/a/u/a/u...", // Qwen's own server
];

/// How they say that a model does not take the thinking level, or the field that it came in.
const NO_SUCH_LEVEL: &[&str] = &[
    "thinking level",            // Gemini
    "thinking budget",           // Gemini
    "thinking.type",             // Anthropic
    "reasoning.effort",          // OpenAI's Responses API
    "is not supported with the", // OpenAI, of a value
    "reasoning_effort",          // compatible servers
    "enable_thinking",           // Qwen
    "chat_template_kwargs",      // hosts that run no chat template of ours
    "reasoning is mandatory",    // OpenRouter
    "does not support thinking", // Ollama
];

static LEARNT: Mutex<BTreeMap<String, Quirks>> = Mutex::new(BTreeMap::new());
static LOCAL_SERVERS: Mutex<Vec<Arc<str>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Quirks {
    /// A user's message may follow only an assistant's.
    pub alternates: bool,
    /// Over Chat Completions, GPT-5.6 takes tools only with its reasoning turned off.
    pub tools_without_reasoning: bool,
    /// The model runs at its provider's default in place of this level.
    pub refused_level: Option<Thinking>,
}

fn key(model: &Model) -> String {
    format!("{} {}", model.provider.base_url, model.id)
}

pub(super) fn of(model: &Model) -> Quirks {
    let mut quirks = LEARNT.lock().get(&key(model)).copied().unwrap_or_default();
    quirks.alternates |= history::is_mistral(model) || history::is_of(model, &["gemma"]);
    quirks
}

/// Whether `error`, to a request that was made for `known`, shows how to make one that the server takes.
pub(super) fn learn(model: &Model, known: Quirks, error: &ModelError) -> bool {
    // Nothing may have been written, since the call is simply made again.
    if !matches!(error.fault, Fault::Status(_) | Fault::Reported(_)) || error.output > 0 {
        return false;
    }
    let is_completions = model.provider.api == Api::OpenaiCompletions;
    let wants_no_reasoning = is_completions && error.says(&["set reasoning_effort to 'none'"]);
    let is_invalid = matches!(error.fault, Fault::Status(400 | 422) | Fault::Reported(Some(400 | 422)));
    let minds_level = is_invalid && model.reasons && !wants_no_reasoning && error.says(NO_SUCH_LEVEL);
    let shown = Quirks {
        alternates: known.alternates || error.says(MUST_ALTERNATE),
        tools_without_reasoning: known.tools_without_reasoning || wants_no_reasoning,
        refused_level: model.thinking.filter(|_| minds_level).or(known.refused_level),
    };
    if shown != known {
        LEARNT.lock().insert(key(model), shown);
    }
    shown != known
}

/// llama.cpp has no port of its own, but it names itself.
pub(super) fn note_server(provider: &Provider, headers: &HeaderMap) {
    if headers.get(SERVER).is_some_and(|name| name == "llama.cpp") && !is_local(provider) {
        LOCAL_SERVERS.lock().push(provider.base_url.as_str().into());
    }
}

fn is_local(provider: &Provider) -> bool {
    LOCAL_SERVERS.lock().iter().any(|url| **url == *provider.base_url)
}

/// How many calls the provider may have at once, if there is a limit.
pub fn max_concurrent(provider: &Provider) -> Option<usize> {
    provider
        .max_concurrent
        .or_else(|| is_local(provider).then_some(LOCAL_CALLS))
}
