//! A prompt's messages, made acceptable to the model that is about to read them, whoever wrote them.
//!
//! Each message depends only on those before it, so the same history always gives the same bytes.

use std::{
    borrow::Cow,
    collections::{HashSet, VecDeque},
};

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Image, Message, Prompt, draft::list, quirks, seal::Seal};
use crate::{
    config::{Api, Model},
    domain::ToolCall,
    prompts::page,
};

/// The limits of the strictest APIs.
const MAX_ID_BYTES: usize = 40;
const MAX_NAME_CHARS: usize = 64;
/// Mistral takes nine letters or digits and nothing else, which suits every other provider too.
const PLAIN_ID_CHARS: usize = 9;
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub(super) enum Turn<'a> {
    User {
        text: Cow<'a, str>,
        images: Vec<&'a Image>,
    },
    Assistant(AssistantTurn<'a>),
    Tool {
        id: Cow<'a, str>,
        name: Cow<'a, str>,
        text: Cow<'a, str>,
        images: Vec<&'a Image>,
        is_error: bool,
    },
}

pub(super) struct AssistantTurn<'a> {
    /// Empty if it was blank.
    pub text: &'a str,
    pub calls: Vec<Call<'a>>,
    /// The model that reads it is the one that wrote it.
    pub own: bool,
    /// Null unless it is the model's own.
    pub native: &'a Value,
}

pub(super) struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// A JSON object.
    pub arguments: &'a str,
}

impl AssistantTurn<'_> {
    /// The reply as a list of blocks: those that `native` keeps under `api`, in their order and with the calls put back
    /// in their [`call_slot`]s; or else just its text and calls.
    pub fn replay(&self, api: &str, text: fn(&str) -> Value, call: impl Fn(&Call, &Value) -> Value) -> Vec<Value> {
        let mut calls = self.calls.iter();
        let kept = list(&self.native[api])
            .iter()
            .filter_map(|block| match block.get("call") {
                Some(slot) => calls.next().map(|next| call(next, slot)),
                None => Some(block.clone()),
            });
        let mut blocks: Vec<Value> = kept.collect();
        if blocks.is_empty() && !self.text.is_empty() {
            blocks.push(text(self.text));
        }
        blocks.extend(calls.map(|rest| call(rest, &Value::Null)));
        blocks
    }
}

/// Stands for a tool call among kept blocks, so that its arguments are stored once. `kept` is what else it carried.
pub(super) fn call_slot(kept: Value) -> Value {
    json!({"call": kept})
}

impl Call<'_> {
    pub fn input(&self) -> Value {
        serde_json::from_str(self.arguments).unwrap_or_else(|_| json!({}))
    }
}

pub(super) fn turns<'a>(model: &Model, prompt: &'a Prompt) -> Vec<Turn<'a>> {
    let mut ids = Ids {
        taken: HashSet::new(),
        plain_only: is_mistral(model),
    };
    let mut seal = Seal::new(model, prompt);
    let mut unanswered = VecDeque::new();
    let mut turns = Vec::with_capacity(prompt.messages.len());
    // Images of results that cannot hold them. They follow the round, since nothing may come between its results.
    let mut waiting = Vec::new();
    let mut messages = prompt.messages.iter().peekable();
    while let Some(message) = messages.next() {
        match message {
            Message::User { text, images } => {
                let (text, images) = readable(model, text, images);
                turns.push(Turn::User { text, images });
            }
            Message::Assistant(reply) => {
                let own = reply.model == model.name;
                let calls: Vec<Call> = reply.calls.iter().map(|call| ids.call(call, own)).collect();
                unanswered = reply
                    .calls
                    .iter()
                    .zip(&calls)
                    .map(|(old, new)| (&old.id, new.id.clone()))
                    .collect();
                let text = if reply.text.trim().is_empty() { "" } else { &reply.text };
                let native = reply
                    .native
                    .as_ref()
                    .filter(|native| own && seal.holds(native))
                    .unwrap_or(&Value::Null);
                // Providers refuse an empty message, even their own.
                if !text.is_empty() || !calls.is_empty() {
                    turns.push(Turn::Assistant(AssistantTurn {
                        text,
                        calls,
                        own,
                        native,
                    }));
                }
            }
            Message::Tool(result, images) => {
                let at = unanswered.iter().position(|(old, _)| **old == result.call_id);
                let id = at
                    .and_then(|at| unanswered.remove(at))
                    .map_or(result.call_id.as_str().into(), |(_, id)| id);
                let (text, mut images) = readable(model, &result.text, images);
                if !images.is_empty() && !results_hold_images(model) {
                    waiting.append(&mut images);
                }
                turns.push(Turn::Tool {
                    id,
                    name: tool_name(&result.name),
                    text,
                    images,
                    is_error: result.is_error,
                });
                if !waiting.is_empty() && !matches!(messages.peek(), Some(Message::Tool(..))) {
                    let text = page!("pictures").part("of results").into();
                    turns.push(Turn::User {
                        text,
                        images: std::mem::take(&mut waiting),
                    });
                }
            }
        }
        seal.add(message);
    }
    turns
}

/// The turns, and the tail if it is not among them, for an API that leaves the order of roles to the server behind it.
pub(super) fn turns_and_tail<'a>(model: &Model, prompt: &'a Prompt) -> (Vec<Turn<'a>>, Option<&'a str>) {
    let turns = turns(model, prompt);
    if !quirks::of(model).alternates {
        return (turns, prompt.tail());
    }
    let user = |text: &'a str| Turn::User {
        text: text.into(),
        images: Vec::new(),
    };
    let mut alternating = Vec::with_capacity(turns.len() + 2);
    for turn in turns.into_iter().chain(prompt.tail().map(user)) {
        match (alternating.last_mut(), turn) {
            (
                Some(Turn::User { text, images }),
                Turn::User {
                    text: more,
                    images: others,
                },
            ) => {
                text.to_mut().extend(["\n\n", &more]);
                images.extend(others);
            }
            (Some(Turn::Tool { .. }), turn @ Turn::User { .. }) => {
                let filler = AssistantTurn {
                    text: page!("recovery").part("after tools"),
                    calls: Vec::new(),
                    own: false,
                    native: &Value::Null,
                };
                alternating.extend([Turn::Assistant(filler), turn]);
            }
            (Some(Turn::Assistant(_)), turn @ Turn::Assistant(_)) => {
                alternating.extend([user(or_placeholder("")), turn])
            }
            (_, turn) => alternating.push(turn),
        }
    }
    (alternating, None)
}

/// The numbers in a model's id after `family`, as in `claude-opus-4-6` or `gpt-5.6-sol`. `(0, 0)` for another family.
pub(super) fn version(model: &Model, family: &str) -> (u8, u8) {
    let name = model.id.split_once(family).map_or("", |(_, name)| name);
    let numbers = name.split(['-', '.']).filter_map(|part| part.parse::<u32>().ok());
    // A date ends them, as in `gpt-5-2025-08-07`.
    let mut numbers = numbers.map_while(|number| u8::try_from(number).ok()).fuse();
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// A message's text, and those of its images that the model takes.
fn readable<'a>(model: &Model, text: &'a str, images: &'a [Image]) -> (Cow<'a, str>, Vec<&'a Image>) {
    let takes = |image: &&Image| model.takes_images && IMAGE_TYPES.contains(&image.media_type.as_str());
    let shown: Vec<&Image> = images.iter().filter(takes).collect();
    let text = match images.len() - shown.len() {
        0 => or_placeholder(text).into(),
        hidden => format!("{text}\n[{hidden} attached image(s) cannot be shown to this model]").into(),
    };
    (text, shown)
}

/// Whether a tool's result can hold images. Chat Completions takes only text there, Ollama leaves it to each model's
/// template, and Gemini takes them from version 3 on.
fn results_hold_images(model: &Model) -> bool {
    match model.provider.api {
        Api::AnthropicMessages | Api::OpenaiResponses => true,
        Api::GoogleGenerativeAi => version(model, "gemini-") >= (3, 0),
        Api::OpenaiCompletions | Api::Ollama => false,
    }
}

fn or_placeholder(text: &str) -> &str {
    if text.trim().is_empty() { "(empty)" } else { text }
}

struct Ids<'a> {
    taken: HashSet<Cow<'a, str>>,
    plain_only: bool,
}

impl<'a> Ids<'a> {
    fn call(&mut self, call: &'a ToolCall, own: bool) -> Call<'a> {
        let fits = if self.plain_only {
            call.id.len() == PLAIN_ID_CHARS && call.id.chars().all(|letter| letter.is_ascii_alphanumeric())
        } else {
            (1..=MAX_ID_BYTES).contains(&call.id.len()) && call.id.chars().all(is_name_letter)
        };
        let mut id = Cow::from(&call.id);
        let mut seed = (self.taken.len() as u64) << 32;
        let mut acceptable = fits || own && !id.is_empty();
        while !acceptable || !self.taken.insert(id.clone()) {
            (id, acceptable) = (plain_id(seed).into(), true);
            seed += 1;
        }
        // Servers parse old arguments too, so one malformed call would otherwise spoil every later request.
        let is_object = call.arguments.trim_start().starts_with('{') && is_json(&call.arguments);
        Call {
            id,
            name: tool_name(&call.name),
            arguments: if is_object { &call.arguments } else { "{}" },
        }
    }
}

pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// A call id that every provider takes.
pub(super) fn plain_id(seed: u64) -> String {
    let mut letters = fastrand::Rng::with_seed(seed);
    (0..PLAIN_ID_CHARS).map(|_| letters.alphanumeric()).collect()
}

/// A model may call a tool by a name that no API would take back.
fn tool_name(name: &str) -> Cow<'_, str> {
    match name {
        "" => "unnamed".into(),
        _ if name.len() <= MAX_NAME_CHARS && name.chars().all(is_name_letter) => name.into(),
        _ => name
            .chars()
            .take(MAX_NAME_CHARS)
            .map(|letter| if is_name_letter(letter) { letter } else { '_' })
            .collect(),
    }
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

/// Whether the model's id, its provider's name or its address holds one of `words`, which are in lower case.
pub(super) fn is_of(model: &Model, words: &[&str]) -> bool {
    let names = [&model.id, &model.provider.name, &model.provider.base_url].map(|name| name.to_lowercase());
    words.iter().any(|word| names.iter().any(|name| name.contains(word)))
}

pub(super) fn is_mistral(model: &Model) -> bool {
    is_of(
        model,
        &[
            "mistral",
            "mixtral",
            "codestral",
            "devstral",
            "magistral",
            "ministral",
            "pixtral",
        ],
    )
}
