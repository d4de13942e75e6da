//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{
    Fault, Image, Prompt,
    draft::{Draft, Stage, append, count, list, string},
    effort,
    error::Failure,
    exchange::{Adapter, Request, encode, endpoint},
    history::{self, Call, Turn, call_slot},
};
use crate::{config::Model, domain::ToolSpec};

const NATIVE: &str = "anthropic";

#[derive(Default)]
pub(super) struct Messages {
    blocks: Vec<Block>,
    /// Input tokens that were neither read from the cache nor written to it.
    fresh_input: u64,
}

struct Block {
    index: Option<u64>,
    /// As it goes back to the model.
    content: Value,
    /// Its place among the draft's calls, and whether the arguments there came whole with its start.
    call: Option<(usize, bool)>,
}

impl Adapter for Messages {
    fn request(model: &Model, prompt: &Prompt) -> Request {
        let mut body = json!({"model": model.id, "max_tokens": reply_cap(model, prompt), "stream": true});
        if !prompt.tools.is_empty() {
            body["tools"] = prompt.tools.iter().map(|spec| tool(model, spec)).collect();
        }
        if !prompt.system.trim().is_empty() {
            body["system"] = json!([text(&prompt.system)]);
            mark_for_cache(&mut body["system"]);
        }
        effort::add_to(&mut body, model);
        body["messages"] = messages(model, prompt);
        let key = model
            .provider
            .api_key
            .iter()
            .map(|key| ("x-api-key", key.expose().trim().into()));
        let path = |base: &str| {
            format!(
                "{}/v1/messages",
                base.trim_end_matches("/messages").trim_end_matches("/v1")
            )
        };
        let headers = key.chain([("anthropic-version", "2023-06-01".into())]).collect();
        Request {
            url: endpoint(&model.provider, path),
            headers,
            body: encode(&body),
        }
    }

    fn read(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        match string(&event["type"]) {
            "message_start" => self.read_usage(&event["message"]["usage"], draft),
            "content_block_start" => self.start(event["index"].as_u64(), &event["content_block"], draft)?,
            "content_block_delta" => self.extend(event["index"].as_u64(), &event["delta"], draft),
            "content_block_stop" => draft.unseen = false,
            "message_delta" => {
                self.read_usage(&event["usage"], draft);
                stop(&event["delta"], draft)?;
            }
            "message_stop" => draft.stage = Stage::Ended,
            // A server that ignores `stream`.
            "message" => {
                self.read_usage(&event["usage"], draft);
                list(&event["content"])
                    .iter()
                    .try_for_each(|block| self.start(None, block, draft))?;
                stop(event, draft)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn native(self) -> Option<Value> {
        let thinks = self
            .blocks
            .iter()
            .any(|block| string(&block.content["type"]).ends_with("thinking"));
        let blocks = self.blocks.into_iter().map(|block| block.content);
        let blocks = blocks.filter(|block| block["type"] != "text" || !string(&block["text"]).trim().is_empty());
        thinks.then(|| json!({NATIVE: blocks.collect::<Value>()}))
    }
}

impl Messages {
    fn start(&mut self, index: Option<u64>, block: &Value, draft: &mut Draft) -> Result<(), Failure> {
        // Thinking may come with no text, and each of a tool's arguments comes only when it is whole.
        draft.unseen = block["type"] != "text";
        let (content, call) = match string(&block["type"]) {
            "tool_use" => {
                let at = draft.call(string(&block["id"]), string(&block["name"]))?;
                draft.arguments(at, &block["input"]);
                (call_slot(Value::Null), Some((at, true)))
            }
            "text" => {
                draft.text(string(&block["text"]));
                (text(string(&block["text"])), None)
            }
            kind => {
                draft.reasoning(kind);
                (block.clone(), None)
            }
        };
        self.blocks.push(Block { index, content, call });
        Ok(())
    }

    fn extend(&mut self, index: Option<u64>, delta: &Value, draft: &mut Draft) {
        draft.text(string(&delta["text"]));
        draft.reasoning(string(&delta["thinking"]));
        let Some(block) = self.blocks.iter_mut().rfind(|block| block.index == index) else {
            return;
        };
        match &mut block.call {
            Some((at, whole)) if !string(&delta["partial_json"]).is_empty() => {
                if std::mem::take(whole) {
                    draft.calls[*at].arguments.clear();
                }
                draft.arguments(*at, &delta["partial_json"]);
            }
            Some(_) => {}
            None => ["text", "thinking", "signature"].into_iter().for_each(|field| {
                append(&mut block.content, field, string(&delta[field]));
            }),
        }
    }

    /// Counts are running totals, and an event leaves out those that it does not know.
    fn read_usage(&mut self, usage: &Value, draft: &mut Draft) {
        let total = &mut draft.usage;
        for (field, known) in [
            ("input_tokens", &mut self.fresh_input),
            ("output_tokens", &mut total.output),
            ("cache_read_input_tokens", &mut total.cache_read),
            ("cache_creation_input_tokens", &mut total.cache_write),
        ] {
            if count(&usage[field]) > 0 {
                *known = count(&usage[field]);
            }
        }
        total.input = self.fresh_input + total.cache_read + total.cache_write;
    }
}

/// The API demands a cap, which counts thinking too. It refuses one above the model's own or beyond the room left in
/// the window.
fn reply_cap(model: &Model, prompt: &Prompt) -> u64 {
    let window = model.window();
    model
        .max_tokens
        .unwrap_or_else(|| match history::version(model, "claude") {
            (5.., _) => window
                .saturating_sub(prompt.estimate_tokens() * 3 / 2)
                .max(window / 5)
                .clamp(1, 128_000),
            (4, _) => (window / 4).clamp(1, 32_000),
            _ => (window / 4).clamp(1, 8192),
        })
}

fn tool(model: &Model, spec: &ToolSpec) -> Value {
    let mut tool = json!({"name": spec.name, "description": spec.description, "input_schema": spec.parameters});
    // Otherwise a long argument is minutes of silence. Servers that imitate the API may refuse the field.
    if model.provider.base_url.contains("api.anthropic.com") {
        tool["eager_input_streaming"] = true.into();
    }
    tool
}

fn stop(message: &Value, draft: &mut Draft) -> Result<(), Failure> {
    match string(&message["stop_reason"]) {
        "" => {}
        "end_turn" | "tool_use" | "stop_sequence" => draft.stage = Stage::Stopped,
        "max_tokens" => draft.stop_at_limit(),
        "refusal" => {
            return Err(Failure::new(
                Fault::Refused,
                string(&message["stop_details"]["explanation"]),
            ));
        }
        reason => return Err(Failure::stopped(reason)),
    }
    Ok(())
}

fn messages(model: &Model, prompt: &Prompt) -> Value {
    let mut messages: Vec<Value> = Vec::new();
    for turn in history::turns(model, prompt) {
        match turn {
            Turn::User { text: said, images } => {
                push(
                    &mut messages,
                    "user",
                    images.into_iter().map(image).chain([text(&said)]),
                );
            }
            Turn::Assistant(said) => push(&mut messages, "assistant", said.replay(NATIVE, text, tool_use)),
            Turn::Tool {
                id,
                text: said,
                images,
                is_error,
                ..
            } => {
                let mut result =
                    json!({"type": "tool_result", "tool_use_id": id, "content": said, "is_error": is_error});
                if !images.is_empty() {
                    result["content"] = [text(&said)].into_iter().chain(images.into_iter().map(image)).collect();
                }
                push(&mut messages, "user", [result]);
            }
        }
    }
    // The last marker writes the cache. The one before stands where the previous call wrote it, which may lie further
    // back than the 20 blocks that Anthropic searches by itself.
    let of_users = messages.iter_mut().rev().filter(|message| message["role"] == "user");
    of_users
        .take(2)
        .for_each(|message| mark_for_cache(&mut message["content"]));
    if let Some(tail) = prompt.tail() {
        push(&mut messages, "user", [text(tail)]);
    }
    messages.into()
}

/// Roles must alternate, so a message joins the one before if it has the same role.
fn push(messages: &mut Vec<Value>, role: &str, blocks: impl IntoIterator<Item = Value>) {
    if messages.last().is_none_or(|last| last["role"] != role) {
        messages.push(json!({"role": role, "content": []}));
    }
    if let Some(content) = messages.last_mut().and_then(|last| last["content"].as_array_mut()) {
        content.extend(blocks);
    }
}

/// Asks for all up to the last of `blocks` to be cached.
pub(super) fn mark_for_cache(blocks: &mut Value) {
    if let Some(last) = blocks.as_array_mut().and_then(|blocks| blocks.last_mut()) {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn image(image: &Image) -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64()}})
}

fn tool_use(call: &Call, _: &Value) -> Value {
    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input()})
}
