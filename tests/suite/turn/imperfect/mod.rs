//! Replies as real models give them: cut, blank, malformed, unfinished or refused.

mod arguments;
mod claims;
mod limits;
mod providers;
mod refusals;
mod replies;
mod written_calls;

use clawcrew::config::Api;
use serde_json::{Value, json};

use crate::support::{
    model::*,
    model_apis::{KEY, framed, signature, strict},
    service::*,
};

/// A reply, for any API.
#[derive(Clone, Default)]
struct Says {
    text: &'static str,
    call: Option<(&'static str, Value)>,
    /// It stops at the length limit, halfway through its call if it has one.
    cut: bool,
}

fn says(text: &'static str) -> Says {
    Says {
        text,
        ..Says::default()
    }
}

fn calls(tool: &'static str, arguments: Value) -> Says {
    Says {
        call: Some((tool, arguments)),
        ..Says::default()
    }
}

impl Says {
    fn cut(self) -> Self {
        Self { cut: true, ..self }
    }

    /// Its text comes a character at a time.
    fn over(self, api: Api, request: &Request) -> Answer {
        let letters = self.text.chars();
        let id = format!("call_{}", request.index);
        let written = self.call.as_ref().map(|(name, arguments)| {
            let json = arguments.to_string();
            let kept = if self.cut { json.len() / 2 } else { json.len() };
            (*name, String::from_iter(json.chars().take(kept)))
        });
        // Gemini and Ollama send a call only when it is whole.
        let whole = self.call.clone().filter(|_| !self.cut);
        let reason = |usual, at_limit| if self.cut { at_limit } else { usual };
        let mut events = Vec::new();
        match api {
            Api::OpenaiCompletions => {
                let chunk = |delta: Value| json!({"choices": [{"delta": delta}]});
                events.extend(letters.map(|letter| chunk(json!({"content": letter}))));
                events.extend(written.map(|(name, arguments)| {
                    chunk(json!({"tool_calls": [{"id": id, "function": {"name": name, "arguments": arguments}}]}))
                }));
                events.push(json!({"choices": [{"delta": {}, "finish_reason": reason("stop", "length")}]}));
            }
            Api::OpenaiResponses => {
                events.extend(letters.map(|letter| json!({"type": "response.output_text.delta", "delta": letter})));
                events.extend(written.map(|(name, arguments)| {
                    let item = json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments});
                    json!({"type": "response.output_item.done", "item": item})
                }));
                let status = reason("completed", "incomplete");
                events.push(json!({"type": format!("response.{status}"), "response": {"status": status}}));
            }
            Api::AnthropicMessages => {
                let start =
                    |at, block: Value| json!({"type": "content_block_start", "index": at, "content_block": block});
                let delta = |at, delta: Value| json!({"type": "content_block_delta", "index": at, "delta": delta});
                events.push(start(0, json!({"type": "text", "text": ""})));
                events.extend(letters.map(|letter| delta(0, json!({"type": "text_delta", "text": letter}))));
                if let Some((name, arguments)) = written {
                    events.push(start(
                        1,
                        json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                    ));
                    events.push(delta(1, json!({"type": "input_json_delta", "partial_json": arguments})));
                }
                events
                    .push(json!({"type": "message_delta", "delta": {"stop_reason": reason("end_turn", "max_tokens")}}));
                events.push(json!({"type": "message_stop"}));
            }
            Api::GoogleGenerativeAi => {
                let chunk = |part: Value| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
                events.extend(letters.map(|letter| chunk(json!({"text": letter}))));
                events.extend(whole.map(|(name, args)| {
                    chunk(json!({"functionCall": {"name": name, "args": args}, "thoughtSignature": signature(request)}))
                }));
                events.push(json!({"candidates": [{"finishReason": reason("STOP", "MAX_TOKENS")}]}));
            }
            Api::Ollama => {
                events.extend(letters.map(|letter| json!({"message": {"content": letter}})));
                events.extend(whole.map(|(name, arguments)| {
                    json!({"message": {"tool_calls": [{"function": {"name": name, "arguments": arguments}}]}})
                }));
                events.push(json!({"done": true, "done_reason": reason("stop", "length")}));
            }
        }
        framed(api, events)
    }
}

/// A strict server of `api` that gives these replies in order. A request too many fails the test.
fn saying(api: Api, replies: impl IntoIterator<Item = Says>) -> FakeModel {
    let replies = Vec::from_iter(replies);
    strict(api, move |request| replies[request.index].clone().over(api, request)).scripting_reports()
}

fn team_on(api: Api, server: &FakeModel, agents: &[&str]) -> Team {
    let api = match api {
        Api::OpenaiCompletions => "openai-completions",
        Api::OpenaiResponses => "openai-responses",
        Api::AnthropicMessages => "anthropic-messages",
        Api::GoogleGenerativeAi => "google-generative-ai",
        Api::Ollama => "ollama",
    };
    let provider = json!({"api": api, "baseUrl": server.url(), "apiKey": KEY});
    Team::new(server, agents).set("models.providers.fake", provider)
}

fn with_fallback(team: Team) -> Team {
    team.agent("a", "model", json!({"primary": "fake/a", "fallbacks": ["fake/spare"]}))
}

/// The body of the request with this index.
fn sent(server: &FakeModel, index: usize) -> String {
    server.requests()[index].body.to_string()
}

/// A team whose `a` hands one task to `b`, and answers with its results as it got them.
fn delegating(mut specialist: impl FnMut(&Request) -> Answer + Send + 'static) -> FakeModel {
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "a" if request.is_results() => Answer::text(request.last()),
        "a" => Answer::spawn("b", "Count the crates"),
        _ => specialist(request),
    });
    model.scripting_reports()
}

/// A call that is another each time, so that it is no loop.
fn another_read(request: &Request) -> Answer {
    Answer::call("read", json!({"path": format!("file{}", request.index)}))
}
