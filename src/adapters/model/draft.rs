//! A reply while it is being streamed.

use std::collections::HashSet;

use serde_json::Value;

use super::{Fault, Message, Prompt, error::Failure, history, reply_tokens, seal::Seal, think::ThinkFilter};
use crate::{
    config::Model,
    domain::{Reply, ToolCall, Usage},
};

/// Far above what any model does, and low enough that looking a call up stays cheap.
const MAX_CALLS: usize = 1024;

/// How far the provider says that the reply has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Writing,
    /// The model has stopped of its own accord. Usage may still follow.
    Stopped,
    /// Nothing more will come.
    Ended,
}

pub(super) struct Draft<'a> {
    on_text: &'a mut (dyn FnMut(&str) + Send),
    filter: ThinkFilter,
    pub calls: Vec<ToolCall>,
    pub usage: Usage,
    pub stage: Stage,
    /// Bytes that the model has written, seen or unseen. Only their growth shows that it is alive.
    pub written: usize,
    /// The model is at a part that the provider may hold back until it is whole, such as its reasoning.
    pub unseen: bool,
}

impl<'a> Draft<'a> {
    pub fn new(on_text: &'a mut (dyn FnMut(&str) + Send)) -> Self {
        Self {
            on_text,
            filter: ThinkFilter::default(),
            calls: Vec::new(),
            usage: Usage::default(),
            stage: Stage::Writing,
            written: 0,
            unseen: false,
        }
    }

    pub fn text(&mut self, text: &str) {
        self.written += text.len();
        let shown = self.filter.push(text);
        if !shown.is_empty() {
            (self.on_text)(&shown);
        }
    }

    pub fn reasoning(&mut self, text: &str) {
        self.written += text.len();
    }

    /// Starts a tool call and returns its place in `calls`.
    pub fn call(&mut self, id: &str, name: &str) -> Result<usize, Failure> {
        if self.calls.len() == MAX_CALLS {
            return Err(Failure::new(
                Fault::Garbled,
                format!("more than {MAX_CALLS} tool calls in one reply"),
            ));
        }
        self.written += name.len();
        self.calls.push(ToolCall {
            id: id.into(),
            name: name.into(),
            arguments: String::new(),
        });
        Ok(self.calls.len() - 1)
    }

    /// Adds to a call's arguments: a piece of JSON text, or the whole value.
    pub fn arguments(&mut self, call: usize, piece: &Value) {
        let arguments = &mut self.calls[call].arguments;
        let before = arguments.len();
        match piece {
            Value::Null => {}
            Value::String(piece) => arguments.push_str(piece),
            whole => *arguments = whole.to_string(),
        }
        self.written += arguments.len().saturating_sub(before);
    }

    pub fn finish(mut self, model: &Model, prompt: &Prompt, native: Option<Value>) -> Reply {
        let (shown, text) = self.filter.finish();
        if !shown.is_empty() {
            (self.on_text)(&shown);
        }
        mend_calls(&mut self.calls, prompt);
        let native = native.map(|native| Seal::stamp(native, model, prompt));
        let mut reply = Reply {
            text,
            calls: self.calls,
            model: model.name.clone(),
            native,
            usage: self.usage,
            media: None,
        };
        if reply.usage.input == 0 {
            reply.usage.input = prompt.estimate_tokens();
        }
        if reply.usage.output == 0 {
            reply.usage.output = reply_tokens(&reply).max(self.written.div_ceil(4) as u64);
        }
        reply
    }
}

/// Some servers give no ids, or number each reply's calls from zero, or write nothing for "no arguments".
fn mend_calls(calls: &mut [ToolCall], prompt: &Prompt) {
    if calls.is_empty() {
        return;
    }
    let earlier = prompt.messages.iter().filter_map(|message| match message {
        Message::Tool(result, _) => Some(result.call_id.clone()),
        _ => None,
    });
    let mut taken: HashSet<String> = earlier.collect();
    for call in calls {
        while call.id.is_empty() || !taken.insert(call.id.clone()) {
            call.id = history::plain_id(fastrand::u64(..));
        }
        if call.arguments.trim().is_empty() {
            call.arguments = "{}".into();
        }
    }
}

/// Adds `piece` to a string field of `object`, which need not be there yet.
pub(super) fn append(object: &mut Value, field: &str, piece: &str) {
    let Some(fields) = object.as_object_mut().filter(|_| !piece.is_empty()) else {
        return;
    };
    match fields.get_mut(field) {
        Some(Value::String(text)) => text.push_str(piece),
        _ => drop(fields.insert(field.into(), piece.into())),
    }
}

/// A string field, or nothing: servers leave out, null and empty the same fields.
pub(super) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list field, as leniently.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A token count, as leniently, and small enough to be added to others.
pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default().min(u32::MAX.into())
}
