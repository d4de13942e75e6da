//! OpenAI's Responses API, used without state on the server: the journal is the only history.

use serde_json::{Value, json};

use super::{
    Fault, Image, Prompt,
    draft::{Draft, Stage, count, list, string},
    effort,
    error::Failure,
    exchange::{Adapter, Request, bearer, encode, endpoint},
    history::{self, Call, Turn, call_slot},
};
use crate::{config::Model, domain::Usage};

const NATIVE: &str = "responses";
const MIN_OUTPUT_TOKENS: u64 = 16;

#[derive(Default)]
pub(super) struct Responses {
    /// The finished output items, as they go back to the model.
    items: Vec<Value>,
    /// The text of the message being written has come as deltas.
    streamed: bool,
    /// It holds encrypted reasoning or a phase, which a plain reply would lose.
    worth_keeping: bool,
    /// It holds reasoning that cannot go back, and the API refuses the ids of the items that followed from it.
    lost_reasoning: bool,
}

impl Adapter for Responses {
    fn request(model: &Model, prompt: &Prompt) -> Request {
        let mut body = json!({"model": model.id, "stream": true, "store": false});
        // Models from before reasoning refuse to be asked for it.
        if !["gpt-3", "gpt-4"].iter().any(|family| model.id.starts_with(family)) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(max) = model.max_tokens {
            body["max_output_tokens"] = max.max(MIN_OUTPUT_TOKENS).into();
        }
        if !prompt.system.is_empty() {
            body["instructions"] = prompt.system.as_str().into();
        }
        if !prompt.tools.is_empty() {
            // Strict mode, the default here, would make every optional argument a required one.
            let tools = prompt.tools.iter().map(|tool| {
                json!({
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                    "strict": false,
                })
            });
            body["tools"] = tools.collect();
        }
        let (turns, tail) = history::turns_and_tail(model, prompt);
        let mut items = input(turns);
        // Gateways and earlier models refuse these fields.
        if history::version(model, "gpt-") >= (5, 6) && model.provider.base_url.contains("api.openai.com") {
            mark_for_cache(&mut items);
            body["prompt_cache_options"] = json!({"mode": "explicit"});
        }
        items.extend(tail.map(|tail| user(tail, &[])));
        effort::add_to(&mut body, model);
        body["input"] = items.into();
        let path = |base: &str| format!("{}/responses", base.trim_end_matches("/responses"));
        Request {
            url: endpoint(&model.provider, path),
            headers: bearer(&model.provider),
            body: encode(&body),
        }
    }

    fn read(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        match string(&event["type"]) {
            "response.output_text.delta" => {
                self.streamed = true;
                draft.text(string(&event["delta"]));
            }
            "response.output_item.added" => {
                draft.unseen = event["item"]["type"] == "reasoning";
                draft.reasoning(string(&event["item"]["type"]));
            }
            "response.output_item.done" => {
                draft.unseen = false;
                self.read_item(&event["item"], draft)?;
            }
            "response.completed" | "response.incomplete" | "response.failed" => self.end(&event["response"], draft)?,
            // A server that ignores `stream`.
            _ if event["object"] == "response" => self.end(event, draft)?,
            // Reasoning, refusals and arguments all come again whole with their item.
            _ => draft.reasoning(string(&event["delta"])),
        }
        Ok(())
    }

    fn native(self) -> Option<Value> {
        (self.worth_keeping && !self.lost_reasoning).then(|| json!({NATIVE: self.items}))
    }
}

impl Responses {
    fn read_item(&mut self, item: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let kept = match string(&item["type"]) {
            "function_call" => {
                let at = draft.call(string(&item["call_id"]), string(&item["name"]))?;
                draft.arguments(at, &item["arguments"]);
                call_slot(json!({"id": item["id"]}))
            }
            "message" => {
                let streamed = std::mem::take(&mut self.streamed);
                for part in list(&item["content"]) {
                    match string(&part["type"]) {
                        "refusal" => return Err(Failure::new(Fault::Refused, string(&part["refusal"]))),
                        "output_text" if !streamed => draft.text(string(&part["text"])),
                        _ => {}
                    }
                }
                self.worth_keeping |= item["phase"].is_string();
                item.clone()
            }
            "reasoning" => {
                let whole = item["encrypted_content"].is_string() || !list(&item["content"]).is_empty();
                self.worth_keeping |= whole;
                self.lost_reasoning |= !whole;
                item.clone()
            }
            _ => item.clone(),
        };
        self.items.push(kept);
        Ok(())
    }

    fn end(&mut self, response: &Value, draft: &mut Draft) -> Result<(), Failure> {
        if let Some(failure) = Failure::from_event(response) {
            return Err(failure);
        }
        match (
            string(&response["status"]),
            string(&response["incomplete_details"]["reason"]),
        ) {
            (_, "content_filter") => return Err(Failure::new(Fault::Refused, "content_filter")),
            ("incomplete", _) | (_, "max_output_tokens") => draft.stop_at_limit(),
            ("" | "completed", _) => {}
            (status, _) => return Err(Failure::stopped(status)),
        }
        let mut unannounced = list(&response["output"]).iter().skip(self.items.len());
        unannounced.try_for_each(|item| self.read_item(item, draft))?;
        let (usage, details) = (&response["usage"], &response["usage"]["input_tokens_details"]);
        draft.usage = Usage {
            input: count(&usage["input_tokens"]),
            output: count(&usage["output_tokens"]),
            cache_read: count(&details["cached_tokens"]),
            cache_write: count(&details["cache_write_tokens"]),
        };
        draft.stage = Stage::Ended;
        Ok(())
    }
}

fn input(turns: Vec<Turn>) -> Vec<Value> {
    let mut items = Vec::new();
    for turn in turns {
        match turn {
            Turn::User { text, images } => items.push(user(&text, &images)),
            Turn::Assistant(said) => {
                items.extend(said.replay(
                    NATIVE,
                    |text| json!({"role": "assistant", "content": text}),
                    function_call,
                ));
            }
            Turn::Tool { id, text, images, .. } => {
                let mut item = json!({"type": "function_call_output", "call_id": id, "output": text});
                if !images.is_empty() {
                    item["output"] = content(&text, &images);
                }
                items.push(item);
            }
        }
    }
    items
}

/// Left to itself, OpenAI caches up to the tail, which no later request repeats. The last breakpoint here writes the
/// cache. The one before stands where the previous call wrote it, since only breakpoints are looked up.
fn mark_for_cache(items: &mut [Value]) {
    let is_input = |item: &Value| item["role"] == "user" || item["type"] == "function_call_output";
    let inputs = items.chunk_by_mut(|a, b| is_input(a) == is_input(b)).rev();
    for item in inputs.filter_map(<[_]>::last_mut).filter(|item| is_input(item)).take(2) {
        let field = if item["role"] == "user" { "content" } else { "output" };
        if let Some(text) = item[field].as_str() {
            item[field] = content(text, &[]);
        }
        if let Some(last) = item[field].as_array_mut().and_then(|parts| parts.last_mut()) {
            last["prompt_cache_breakpoint"] = json!({"mode": "explicit"});
        }
    }
}

fn user(text: &str, images: &[&Image]) -> Value {
    Value::from_iter([("role", Value::from("user")), ("content", content(text, images))])
}

fn content(text: &str, images: &[&Image]) -> Value {
    let images = images
        .iter()
        .map(|image| json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"}));
    images.chain([json!({"type": "input_text", "text": text})]).collect()
}

fn function_call(call: &Call, kept: &Value) -> Value {
    let mut item = json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments});
    if kept["id"].is_string() {
        item["id"] = kept["id"].clone();
    }
    item
}
