//! The body of a request. It borrows the prompt's text, because a long history is sent again with every call.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    adapters::model::{
        Image, Prompt,
        anthropic::mark_for_cache,
        effort,
        exchange::encode,
        gemini::UNSIGNED,
        history::{self, AssistantTurn, Turn, is_of},
        quirks,
    },
    config::Model,
    domain::ToolSpec,
};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    stream_options: Value,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(flatten)]
    effort: Value,
}

/// In the form that Ollama shares.
#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub struct Tool<'a> {
    function: &'a ToolSpec,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(super) fn body(model: &Model, prompt: &Prompt) -> Vec<u8> {
    // OpenAI's newer models refuse the old name, and many other servers ignore the new one.
    let new_name = || {
        is_of(model, &["api.openai.com", "openai.azure.com"])
            || ["gpt-5", "o1", "o3", "o4"]
                .iter()
                .any(|family| model.id.starts_with(family))
    };
    let (turns, tail) = history::turns_and_tail(model, prompt);
    let without_reasoning = !prompt.tools.is_empty() && quirks::of(model).tools_without_reasoning;
    encode(&Body {
        model: &model.id,
        stream: true,
        stream_options: json!({"include_usage": true}),
        messages: messages(&prompt.system, &turns, tail, &Wants::of(model)),
        effort: if without_reasoning {
            json!({"reasoning_effort": "none"})
        } else {
            effort::fields(model)
        },
        tools: tools(prompt),
        max_completion_tokens: model.max_tokens.filter(|_| new_name()),
        max_tokens: model.max_tokens.filter(|_| !new_name()),
    })
}

pub fn tools(prompt: &Prompt) -> Vec<Tool<'_>> {
    prompt.tools.iter().map(|function| Tool { function }).collect()
}

fn messages<'a>(system: &'a str, turns: &'a [Turn], tail: Option<&'a str>, wants: &Wants) -> Vec<Message<'a>> {
    let mut messages = Vec::with_capacity(turns.len() + 2);
    if !system.is_empty() {
        messages.push(Message::new("system", system));
    }
    for turn in turns {
        match turn {
            Turn::User { text, images } => messages.push(Message::user(text, images)),
            Turn::Assistant(said) => messages.push(Message::assistant(said, wants)),
            Turn::Tool { id, text, .. } => messages.push(Message {
                tool_call_id: Some(id),
                ..Message::new("tool", text)
            }),
        }
    }
    if wants.cache_markers {
        messages.first_mut().into_iter().for_each(Message::mark);
        messages
            .iter_mut()
            .skip(1)
            .rfind(|message| message.role != "assistant")
            .into_iter()
            .for_each(Message::mark);
    }
    messages.extend(tail.map(|tail| Message::user(tail, &[])));
    messages
}

/// What a server demands beyond OpenAI's own rules, and would not take well from everyone.
struct Wants {
    /// Anthropic caches only what is marked, also behind OpenRouter.
    cache_markers: bool,
    /// In thinking mode these refuse a tool call without `reasoning_content`, even another model's.
    reasoning_field: bool,
    /// Gemini 3 refuses a tool call without a signature.
    signatures: bool,
}

impl Wants {
    fn of(model: &Model) -> Self {
        // These host such models behind rules of their own.
        let routed = is_of(model, &["openrouter", "groq"]);
        Self {
            cache_markers: routed && model.id.contains("anthropic/"),
            reasoning_field: !routed && is_of(model, &["deepseek", "moonshot", "kimi"]),
            signatures: !routed && model.id.contains("gemini"),
        }
    }
}

impl<'a> Message<'a> {
    fn new(role: &'static str, text: &'a str) -> Self {
        let content = (!text.is_empty()).then_some(Content::Text(text));
        Self {
            role,
            tool_call_id: None,
            content,
            reasoning_content: None,
            reasoning_details: None,
            tool_calls: vec![],
        }
    }

    fn user(text: &'a str, images: &[&Image]) -> Self {
        let mut message = Self::new("user", text);
        if !images.is_empty() {
            let images = images
                .iter()
                .map(|it| json!({"type": "image_url", "image_url": {"url": it.data_url()}}));
            message.content = Some(Content::Parts(images.chain([text_part(text)]).collect()));
        }
        message
    }

    fn assistant(said: &'a AssistantTurn, wants: &Wants) -> Self {
        let calls = said.calls.iter().enumerate().map(|(at, call)| Call {
            id: &call.id,
            function: Function {
                name: &call.name,
                arguments: call.arguments,
            },
            extra_content: match &said.native["extra_content"][at] {
                Value::Null if at == 0 && wants.signatures && !said.own => {
                    Some(json!({"google": {"thought_signature": UNSIGNED}}))
                }
                Value::Null => None,
                extra => Some(extra.clone()),
            },
        });
        Self {
            // Moonshot takes an empty string for a missing one.
            reasoning_content: said.native["reasoning_content"]
                .as_str()
                .or(wants.reasoning_field.then_some(" ")),
            reasoning_details: said.native.get("reasoning_details"),
            tool_calls: calls.collect(),
            ..Self::new("assistant", said.text)
        }
    }

    fn mark(&mut self) {
        if let Some(Content::Text(text)) = self.content {
            self.content = Some(Content::Parts(json!([text_part(text)])));
        }
        if let Some(Content::Parts(parts)) = &mut self.content {
            mark_for_cache(parts);
        }
    }
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}
