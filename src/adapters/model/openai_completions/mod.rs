//! OpenAI's Chat Completions API, and the many servers that nearly follow it.

mod request;

pub(super) use request::tools;
use serde_json::{Map, Value};

use super::{
    Fault, Prompt,
    draft::{Draft, Stage, append, count, list, string},
    error::Failure,
    exchange::{Adapter, Request, bearer, endpoint},
    history::is_json,
};
use crate::{
    config::Model,
    domain::{ToolCall, Usage},
};

#[derive(Default)]
pub(super) struct Completions {
    /// For each call of the draft: the `index` that the server gave it, and the signature to send back on it.
    calls: Vec<(Option<u64>, Value)>,
    reasoning_content: String,
    /// OpenRouter's wrapping of other providers' signed reasoning.
    reasoning_details: Vec<Value>,
    refusal: String,
}

impl Adapter for Completions {
    fn request(model: &Model, prompt: &Prompt) -> Request {
        let body = request::body(model, prompt);
        let path = |base: &str| format!("{}/chat/completions", base.trim_end_matches("/chat/completions"));
        Request {
            url: endpoint(&model.provider, path),
            headers: bearer(&model.provider),
            body,
        }
    }

    fn read(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let choice = &event["choices"][0];
        // Moonshot and Groq each have a place of their own.
        let places = [&event["usage"], &choice["usage"], &event["x_groq"]["usage"]];
        if let Some(found) = places.into_iter().find(|place| count(&place["prompt_tokens"]) > 0) {
            draft.usage = usage(found);
        }
        if let Some(failure) = Failure::from_event(choice) {
            return Err(failure);
        }
        // A server that ignores `stream` sends one whole message; a few repeat it after the deltas.
        let whole = !choice["delta"].is_object() && choice["message"].is_object();
        if !whole {
            self.read_delta(&choice["delta"], false, draft)?;
        } else if draft.written == 0 {
            self.read_delta(&choice["message"], true, draft)?;
        }
        match string(&choice["finish_reason"]) {
            "" | "null" if !whole => {}
            "length" | "max_tokens" => draft.stop_at_limit(),
            reason @ ("content_filter" | "sensitive" | "refusal") => return Err(Failure::new(Fault::Refused, reason)),
            reason @ ("error"
            | "network_error"
            | "insufficient_system_resource"
            | "abort"
            | "model_length"
            | "model_context_window_exceeded") => return Err(Failure::stopped(reason)),
            _ if !self.refusal.is_empty() => return Err(Failure::new(Fault::Refused, &self.refusal)),
            _ => draft.stage = Stage::Stopped,
        }
        Ok(())
    }

    /// Proxies send this even after their upstream has broken off, so without a finish reason the calls must be whole.
    fn done(&self, draft: &mut Draft) -> Result<(), Failure> {
        let unfinished = |call: &ToolCall| !call.arguments.is_empty() && !is_json(&call.arguments);
        if !self.refusal.is_empty() {
            return Err(Failure::new(Fault::Refused, &self.refusal));
        } else if draft.stage == Stage::Writing && draft.calls.iter().any(unfinished) {
            return Err(Failure::new(Fault::Cut, ""));
        }
        draft.stage = Stage::Ended;
        Ok(())
    }

    fn native(self) -> Option<Value> {
        // Reasoning is only wanted back with the tool calls that it led to.
        if self.calls.is_empty() {
            return None;
        }
        let mut native = Map::new();
        if !self.reasoning_content.is_empty() {
            native.insert("reasoning_content".into(), self.reasoning_content.into());
        }
        if !self.reasoning_details.is_empty() {
            native.insert("reasoning_details".into(), self.reasoning_details.into());
        }
        if self.calls.iter().any(|(_, extra)| !extra.is_null()) {
            native.insert(
                "extra_content".into(),
                self.calls.into_iter().map(|(_, extra)| extra).collect(),
            );
        }
        (!native.is_empty()).then_some(native.into())
    }
}

impl Completions {
    fn read_delta(&mut self, delta: &Value, whole: bool, draft: &mut Draft) -> Result<(), Failure> {
        self.reasoning_content.push_str(string(&delta["reasoning_content"]));
        for field in ["reasoning_content", "reasoning", "reasoning_text", "refusal"] {
            draft.reasoning(string(&delta[field]));
        }
        self.refusal.push_str(string(&delta["refusal"]));
        list(&delta["reasoning_details"])
            .iter()
            .for_each(|detail| self.read_detail(detail, draft));
        draft.text(string(&delta["content"]));
        // Mistral's reasoning models send a list of typed parts.
        for part in list(&delta["content"]) {
            match string(&part["type"]) {
                "text" => draft.text(string(&part["text"])),
                _ => draft.reasoning(&part.to_string()),
            }
        }
        for piece in list(&delta["tool_calls"]) {
            self.read_call(piece, whole, draft)?;
        }
        Ok(())
    }

    /// Text comes in pieces and its signature last; together they are one detail.
    fn read_detail(&mut self, detail: &Value, draft: &mut Draft) {
        draft.reasoning(string(&detail["text"]));
        let field = if detail["type"] == "reasoning.summary" {
            "summary"
        } else {
            "text"
        };
        let continued = self.reasoning_details.last_mut().filter(|last| {
            last["type"] == detail["type"]
                && last["index"] == detail["index"]
                && last[field].is_string()
                && string(&last["signature"]).is_empty()
        });
        let Some(last) = continued else {
            return self.reasoning_details.push(detail.clone());
        };
        [field, "signature"]
            .into_iter()
            .for_each(|field| append(last, field, string(&detail[field])));
    }

    fn read_call(&mut self, piece: &Value, whole: bool, draft: &mut Draft) -> Result<(), Failure> {
        let (index, id) = (piece["index"].as_u64(), string(&piece["id"]));
        let (name, arguments) = (string(&piece["function"]["name"]), &piece["function"]["arguments"]);
        let opens = arguments.is_object() || string(arguments).trim_start().starts_with('{');
        let at_index = |at: &usize| index.is_none() || self.calls[*at].0 == index;
        let places = || (0..self.calls.len()).rev();
        let by_id = places()
            .filter(at_index)
            .find(|&at| !id.is_empty() && draft.calls[at].id == id);
        let known = by_id.or_else(|| places().find(at_index)).filter(|&at| {
            let call = &draft.calls[at];
            let other_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
            let complete = || call.arguments.trim_end().ends_with('}') && is_json(&call.arguments);
            // Some servers give every call the same index or none, and others repeat the name or change the id in
            // each piece. So a new call is one that is named while the last could be over.
            let is_new = !name.is_empty()
                && !call.name.is_empty()
                && match (other_id, call.name == name) {
                    (true, false) => true,
                    (true, true) => call.arguments.is_empty() && index.is_none() || complete(),
                    (false, false) => index.is_none() || complete(),
                    (false, true) => (id.is_empty() || *arguments != call.arguments) && opens && complete(),
                };
            !whole && !is_new
        });
        let at = match known {
            Some(at) => at,
            None if id.is_empty() && name.is_empty() && !opens && string(arguments).is_empty() => return Ok(()),
            None => {
                self.calls.push((index, Value::Null));
                draft.call(id, name)?
            }
        };
        let call = &mut draft.calls[at];
        if call.id.is_empty() {
            call.id = id.into();
        }
        if call.name != name {
            call.name.push_str(name);
        }
        // A few servers open with `{}` and then stream the real arguments.
        if opens && call.arguments == "{}" {
            call.arguments.clear();
        }
        // The last piece may be the whole call over again.
        if !(opens && *arguments == call.arguments && is_json(&call.arguments)) {
            draft.arguments(at, arguments);
        }
        if piece["extra_content"].is_object() {
            self.calls[at].1 = piece["extra_content"].clone();
        }
        Ok(())
    }
}

fn usage(usage: &Value) -> Usage {
    let details = &usage["prompt_tokens_details"];
    let input = count(&usage["prompt_tokens"]);
    // DeepSeek and Moonshot count cache hits under names of their own.
    let hits = [
        &details["cached_tokens"],
        &usage["prompt_cache_hit_tokens"],
        &usage["cached_tokens"],
    ];
    Usage {
        input,
        // Gemini and xAI count reasoning in the total only.
        output: count(&usage["completion_tokens"]).max(count(&usage["total_tokens"]).saturating_sub(input)),
        cache_read: hits.into_iter().map(count).max().unwrap_or_default(),
        cache_write: count(&details["cache_write_tokens"]),
    }
}
