//! Strict fakes of the five model APIs. Each thinks before it answers, signs its reasoning with the model's id, and
//! refuses a history whose signatures are missing, altered or another model's.

use std::{sync::Arc, time::Duration};

use clawcrew::config::{Api, Model, Provider, Secret};
use serde_json::{Value, json};

use super::model::{Answer, FakeModel, Pairs, Request, ensure, is_name, items, words};

pub const APIS: [Api; 5] = [
    Api::OpenaiCompletions,
    Api::OpenaiResponses,
    Api::AnthropicMessages,
    Api::GoogleGenerativeAi,
    Api::Ollama,
];
pub const KEY: &str = "sk-test-0123456789";
pub const THOUGHT: &str = "private reasoning";

/// A model at `url`, named `<api>/<id>`.
pub fn model_at(url: &str, api: Api, id: &str) -> Model {
    let provider = Provider {
        name: format!("{api:?}"),
        api,
        base_url: url.into(),
        api_key: Some(Secret::new(KEY)),
        headers: Vec::new(),
        idle_timeout: Duration::from_secs(60),
        max_concurrent: None,
    };
    Model {
        name: format!("{api:?}/{id}"),
        id: id.into(),
        provider: Arc::new(provider),
        context_window: clawcrew::config::Window::Set(100_000),
        max_tokens: None,
        takes_images: true,
        cost: None,
        reasons: true,
        thinking: None,
    }
}

/// A server that holds requests to the rules of `api`.
pub fn strict(api: Api, script: impl FnMut(&Request) -> Answer + Send + 'static) -> FakeModel {
    let rules = match api {
        Api::OpenaiCompletions => completions_rules,
        Api::OpenaiResponses => responses_rules,
        Api::AnthropicMessages => anthropic_rules,
        Api::GoogleGenerativeAi => gemini_rules,
        Api::Ollama => ollama_rules,
    };
    FakeModel::with_rules(rules, script)
}

/// The signature that the model of `request` gives.
pub fn signature(request: &Request) -> String {
    let in_path = request.path.split(['/', ':']).nth(3).unwrap_or_default();
    format!(
        "signed-by-{}",
        if request.model.is_empty() {
            in_path
        } else {
            &request.model
        }
    )
}

/// `events` in the framing of `api`, with no end marker added.
pub fn framed(api: Api, events: Vec<Value>) -> Answer {
    match api {
        Api::Ollama => Answer::raw(events.iter().map(|event| format!("{event}\n"))),
        _ => Answer::events(events),
    }
}

/// A whole reply: reasoning, the text "Let me look.", and a `read` of each path. It uses 100 tokens, 60 of them cached
/// where the API tells, and writes 20. The last event, and for Anthropic the one before it, says that it is over.
pub fn events(api: Api, request: &Request, paths: &[&str]) -> Vec<Value> {
    let signature = signature(request);
    let id = |at: usize| format!("call_{}_{at}", request.index);
    let calls = paths.iter().map(|path| json!({"path": path})).enumerate();
    let pieces = ["Let me ", "look."];
    let mut events = Vec::new();
    match api {
        Api::OpenaiCompletions => {
            let chunk = |delta: Value| json!({"choices": [{"index": 0, "delta": delta}]});
            events.push(chunk(json!({"reasoning_content": THOUGHT})));
            events.extend(pieces.map(|piece| chunk(json!({"content": piece}))));
            events.extend(calls.map(|(at, input)| {
                let mut call = json!({"id": id(at), "function": {"name": "read", "arguments": input.to_string()}});
                if at == 0 {
                    call["extra_content"] = json!({"google": {"thought_signature": signature}});
                }
                chunk(json!({"tool_calls": [call]}))
            }));
            let usage = json!({"prompt_tokens": 100, "completion_tokens": 20, "prompt_cache_hit_tokens": 60});
            events.push(json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}));
        }
        Api::OpenaiResponses => {
            let done = |item: Value| json!({"type": "response.output_item.done", "item": item});
            events.push(json!({"type": "response.reasoning_summary_text.delta", "delta": THOUGHT}));
            events.push(done(
                json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature}),
            ));
            events.extend(pieces.map(|piece| json!({"type": "response.output_text.delta", "delta": piece})));
            let content = json!([{"type": "output_text", "text": pieces.concat(), "annotations": []}]);
            events.push(done(
                json!({"type": "message", "id": "msg_1", "role": "assistant", "content": content}),
            ));
            events.extend(calls.map(|(at, input)| {
                let (item, input) = (format!("fc_{at}"), input.to_string());
                done(
                    json!({"type": "function_call", "id": item, "call_id": id(at), "name": "read", "arguments": input}),
                )
            }));
            let usage =
                json!({"input_tokens": 100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 60}});
            events.push(json!({"type": "response.completed", "response": {"status": "completed", "usage": usage}}));
        }
        Api::AnthropicMessages => {
            let start = |at, block: Value| json!({"type": "content_block_start", "index": at, "content_block": block});
            let delta = |at, delta: Value| json!({"type": "content_block_delta", "index": at, "delta": delta});
            let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30});
            events.push(json!({"type": "message_start", "message": {"usage": usage}}));
            events.push(start(0, json!({"type": "thinking", "thinking": ""})));
            events.push(delta(0, json!({"type": "thinking_delta", "thinking": THOUGHT})));
            events.push(delta(0, json!({"type": "signature_delta", "signature": signature})));
            events.extend([json!({"type": "ping"}), start(1, json!({"type": "text", "text": ""}))]);
            events.extend(pieces.map(|piece| delta(1, json!({"type": "text_delta", "text": piece}))));
            for (at, input) in calls {
                events.push(start(
                    at + 2,
                    json!({"type": "tool_use", "id": id(at), "name": "read", "input": {}}),
                ));
                let json = ["".into(), input.to_string()];
                events
                    .extend(json.map(|json| delta(at + 2, json!({"type": "input_json_delta", "partial_json": json}))));
            }
            let (stop, usage) = (json!({"stop_reason": "end_turn"}), json!({"output_tokens": 20}));
            events.push(json!({"type": "message_delta", "delta": stop, "usage": usage}));
            events.push(json!({"type": "message_stop"}));
        }
        Api::GoogleGenerativeAi => {
            let chunk = |part: Value| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
            events.push(chunk(json!({"text": THOUGHT, "thought": true})));
            events.extend(pieces.map(|piece| chunk(json!({"text": piece}))));
            events.extend(calls.map(|(at, input)| {
                let mut part = json!({"functionCall": {"name": "read", "args": input}});
                if at == 0 {
                    part["thoughtSignature"] = signature.as_str().into();
                }
                chunk(part)
            }));
            let usage = json!({
                "promptTokenCount": 100, "cachedContentTokenCount": 60,
                "candidatesTokenCount": 5, "thoughtsTokenCount": 15,
            });
            events.push(json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}));
        }
        Api::Ollama => {
            let chunk = |message: Value| json!({"message": message, "done": false});
            events.push(chunk(json!({"thinking": signature})));
            events.extend(pieces.map(|piece| chunk(json!({"content": piece}))));
            let call = |input| chunk(json!({"tool_calls": [{"function": {"name": "read", "arguments": input}}]}));
            events.extend(paths.iter().map(|path| call(json!({"path": path}))));
            events.push(json!({"done": true, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 20}));
        }
    }
    events
}

fn common(request: &Request, path: &str, header: &str, key: &str) -> Result<(), String> {
    ensure(request.path.ends_with(path), &format!("unknown path {}", request.path))?;
    ensure(request.header(header) == key, "wrong key")?;
    let body = request.body.to_string();
    let own = format!("\"{}\"", signature(request));
    ensure(
        body.matches("signed-by-").count() == body.matches(&own).count(),
        "a foreign or altered signature",
    )
}

fn completions_rules(request: &Request) -> Result<(), String> {
    common(
        request,
        "/v1/chat/completions",
        "authorization",
        &format!("Bearer {KEY}"),
    )?;
    request.check()
}

fn responses_rules(request: &Request) -> Result<(), String> {
    common(request, "/v1/responses", "authorization", &format!("Bearer {KEY}"))?;
    ensure(
        items(&request.body["tools"])
            .iter()
            .all(|tool| is_name(words(&tool["name"]))),
        "a tool has no name",
    )?;
    let (mut pairs, mut reasoned) = (Pairs::default(), false);
    for item in items(&request.body["input"]) {
        match words(&item["type"]) {
            "function_call" => {
                ensure(
                    item["id"].is_null() || reasoned,
                    "a call was provided without its reasoning item",
                )?;
                ensure(words(&item["call_id"]).len() <= 64, "a call's id is too long")?;
                pairs.call(words(&item["call_id"]))?;
            }
            "function_call_output" => {
                reasoned = false;
                let is_input = |part: &Value| match words(&part["type"]) {
                    "input_image" => words(&part["image_url"]).starts_with("data:image/"),
                    kind => kind == "input_text",
                };
                ensure(
                    items(&item["output"]).iter().all(is_input),
                    "an invalid part in a call's output",
                )?;
                pairs.result(words(&item["call_id"]))?;
            }
            "reasoning" => {
                reasoned = true;
                ensure(
                    item["encrypted_content"].is_string(),
                    "items are not stored when `store` is false",
                )?;
            }
            _ => pairs.settled()?,
        }
    }
    pairs.settled()
}

fn anthropic_rules(request: &Request) -> Result<(), String> {
    common(request, "/v1/messages", "x-api-key", KEY)?;
    ensure(request.header("anthropic-version") == "2023-06-01", "no version")?;
    ensure(request.body["max_tokens"].is_u64(), "max_tokens is required")?;
    ensure(
        request.body.to_string().matches("cache_control").count() <= 4,
        "too many cache markers",
    )?;
    let mut pairs = Pairs::default();
    for (at, message) in items(&request.body["messages"]).iter().enumerate() {
        ensure(message["role"] == ["user", "assistant"][at % 2], "roles must alternate")?;
        for block in items(&message["content"]) {
            match words(&block["type"]) {
                "tool_use" => {
                    ensure(
                        is_name(words(&block["id"])) && block["input"].is_object(),
                        "an invalid tool_use",
                    )?;
                    pairs.call(words(&block["id"]))?;
                }
                "tool_result" => {
                    let is_block = |inner: &Value| match words(&inner["type"]) {
                        "image" => inner["source"]["type"] == "base64" && inner["source"]["media_type"].is_string(),
                        kind => kind == "text" && !words(&inner["text"]).trim().is_empty(),
                    };
                    ensure(
                        items(&block["content"]).iter().all(is_block),
                        "an invalid block in a tool_result",
                    )?;
                    pairs.result(words(&block["tool_use_id"]))?;
                }
                "thinking" => ensure(
                    block["thinking"] == THOUGHT && block["signature"].is_string(),
                    "modified",
                )?,
                "text" if words(&block["text"]).trim().is_empty() => return Err("a blank text block".into()),
                _ => pairs.settled()?,
            }
        }
    }
    pairs.settled()
}

fn gemini_rules(request: &Request) -> Result<(), String> {
    common(request, ":streamGenerateContent?alt=sse", "x-goog-api-key", KEY)?;
    let mut called: Vec<&Value> = Vec::new();
    for content in items(&request.body["contents"]) {
        let parts = items(&content["parts"]);
        let named = |field| {
            parts
                .iter()
                .filter_map(move |part| part.get(field))
                .map(|inner: &Value| &inner["name"])
        };
        ensure(!parts.is_empty(), "a content has no parts")?;
        ensure(
            named("functionResponse").eq(called),
            "responses must match the calls of the turn before",
        )?;
        let mut media = parts.iter().flat_map(|part| items(&part["functionResponse"]["parts"]));
        let takes = |part: &Value| request.path.contains("gemini-3") && part["inlineData"]["mimeType"].is_string();
        ensure(
            media.all(takes),
            "multimodal function responses are not supported for this model",
        )?;
        called = named("functionCall").collect();
        let first_call = parts.iter().find(|part| part["functionCall"].is_object());
        ensure(
            first_call.is_none_or(|part| part["thoughtSignature"].is_string()),
            "a missing thought_signature",
        )?;
    }
    ensure(called.is_empty(), "calls have no responses")
}

fn ollama_rules(request: &Request) -> Result<(), String> {
    common(request, "/api/chat", "authorization", &format!("Bearer {KEY}"))?;
    items(&request.body["messages"]).iter().try_for_each(|message| {
        ensure(message["content"].is_string(), "content must be a string")?;
        ensure(
            message["role"] != "tool" || message["tool_name"].is_string(),
            "a result names no tool",
        )?;
        let mut calls = items(&message["tool_calls"]).iter();
        ensure(
            calls.all(|call| call["function"]["arguments"].is_object()),
            "arguments must be an object",
        )
    })
}
