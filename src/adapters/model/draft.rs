//! A reply while it is being streamed.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    Fault, Message, Prompt,
    error::Failure,
    history,
    markup::{MarkupFilter, find_written_call},
    reply_tokens,
    seal::Seal,
    think::ThinkFilter,
};
use crate::{
    config::Model,
    domain::{Flaw, Reply, ToolCall, Usage},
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
    markup: MarkupFilter<'a>,
    /// It stopped at the limit on a reply's length.
    cut: bool,
    pub calls: Vec<ToolCall>,
    pub usage: Usage,
    pub stage: Stage,
    /// Bytes that the model has written, seen or unseen. Only their growth shows that it is alive.
    pub written: usize,
    /// The model is at a part that the provider may hold back until it is whole, such as its reasoning.
    pub unseen: bool,
}

impl<'a> Draft<'a> {
    pub fn new(prompt: &'a Prompt, on_text: &'a mut (dyn FnMut(&str) + Send)) -> Self {
        let mut filter = ThinkFilter::default();
        filter.continues =
            matches!(&prompt.messages[..], [.., Message::Assistant(last), _] if last.flaw == Some(Flaw::CutText));
        Self {
            on_text,
            filter,
            markup: MarkupFilter::new(&prompt.tools),
            cut: false,
            calls: Vec::new(),
            usage: Usage::default(),
            stage: Stage::Writing,
            written: 0,
            unseen: false,
        }
    }

    pub fn text(&mut self, text: &str) {
        self.written += text.len();
        let shown = self.markup.push(&self.filter.push(text));
        if !shown.is_empty() {
            (self.on_text)(shown);
        }
    }

    pub fn reasoning(&mut self, text: &str) {
        self.written += text.len();
        // Servers put blank lines after reasoning.
        self.filter.continues &= text.is_empty();
    }

    pub fn stop_at_limit(&mut self) {
        self.cut = true;
        self.stage = Stage::Stopped;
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
        let (unsent, mut text) = self.filter.finish();
        let written_call = find_written_call(&text, &prompt.tools, self.cut);
        let unsent = [self.markup.held(), &unsent].concat();
        if written_call.is_none() && !unsent.is_empty() {
            (self.on_text)(&unsent);
        }
        mend_calls(&mut self.calls, prompt);
        let has_calls = !self.calls.is_empty();
        let flaw = match written_call {
            _ if self.cut && (has_calls || written_call.is_some() || text.trim().is_empty()) => Some(Flaw::CutCall),
            _ if self.cut => Some(Flaw::CutText),
            // The server has read the call, and left its text in as well.
            Some(start) if has_calls => {
                text.truncate(text[..start].trim_end().len());
                None
            }
            Some(_) => Some(Flaw::CallAsText),
            None => None,
        };
        // Reasoning that was cut has no signature, and providers want it back only with calls.
        let native = native.filter(|_| flaw.is_none() || has_calls);
        let mut reply = Reply {
            text,
            calls: self.calls,
            model: model.name.clone(),
            native: native.map(|native| Seal::stamp(native, model, prompt)),
            usage: self.usage,
            flaw,
            ..Reply::default()
        };
        if reply.usage.input == 0 {
            reply.usage.input = prompt.estimate_tokens();
        }
        if reply.usage.output == 0 {
            // Reasoning that is never streamed counts towards the limit too.
            let at_limit = model.max_tokens.filter(|_| self.cut).unwrap_or(0);
            reply.usage.output = reply_tokens(&reply).max(self.written.div_ceil(4) as u64).max(at_limit);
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
