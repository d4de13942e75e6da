//! Ollama's own chat API.

use serde_json::{Value, json};

use super::{
    Prompt,
    draft::{Draft, Stage, count, list, string},
    effort,
    error::Failure,
    exchange::{Adapter, Request, bearer, encode, endpoint},
    history::{self, Turn},
    openai_completions::tools,
};
use crate::config::Model;

#[derive(Default)]
pub(super) struct Ollama {
    thinking: String,
    called: bool,
}

impl Adapter for Ollama {
    fn request(model: &Model, prompt: &Prompt) -> Request {
        // Left to its default window, Ollama drops the start of a longer prompt without a word.
        let mut body = json!({"model": model.id, "stream": true, "options": {"num_ctx": model.window()}});
        if let Some(max) = model.max_tokens {
            body["options"]["num_predict"] = max.into();
        }
        if !prompt.tools.is_empty() {
            body["tools"] = json!(tools(prompt));
        }
        effort::add_to(&mut body, model);
        let system = (!prompt.system.is_empty()).then(|| json!({"role": "system", "content": prompt.system}));
        let (turns, tail) = history::turns_and_tail(model, prompt);
        let tail = tail.map(|tail| json!({"role": "user", "content": tail}));
        body["messages"] = system
            .into_iter()
            .chain(turns.into_iter().map(message))
            .chain(tail)
            .collect();
        let path = |base: &str| {
            format!(
                "{}/api/chat",
                ["/api/chat", "/api", "/v1"]
                    .into_iter()
                    .fold(base, str::trim_end_matches)
            )
        };
        Request {
            url: endpoint(&model.provider, path),
            headers: bearer(&model.provider),
            body: encode(&body),
        }
    }

    fn read(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let message = &event["message"];
        self.thinking.push_str(string(&message["thinking"]));
        draft.reasoning(string(&message["thinking"]));
        draft.text(string(&message["content"]));
        for call in list(&message["tool_calls"]) {
            let at = draft.call(string(&call["id"]), string(&call["function"]["name"]))?;
            draft.arguments(at, &call["function"]["arguments"]);
            self.called = true;
        }
        if event["done"] == true {
            if event["done_reason"] == "length" {
                draft.stop_at_limit();
            }
            draft.usage.input = count(&event["prompt_eval_count"]);
            draft.usage.output = count(&event["eval_count"]);
            draft.stage = Stage::Ended;
        }
        Ok(())
    }

    fn native(self) -> Option<Value> {
        (self.called && !self.thinking.is_empty()).then(|| json!({"thinking": self.thinking}))
    }
}

fn message(turn: Turn) -> Value {
    match turn {
        Turn::User { text, images } => {
            let mut message = json!({"role": "user", "content": text});
            if !images.is_empty() {
                message["images"] = images.iter().map(|image| image.base64()).collect();
            }
            message
        }
        Turn::Assistant(said) => {
            let mut message = json!({"role": "assistant", "content": said.text});
            if let Some(thinking) = said.native.get("thinking") {
                message["thinking"] = thinking.clone();
            }
            if !said.calls.is_empty() {
                let calls = said.calls.iter();
                message["tool_calls"] = calls
                    .map(|call| json!({"id": call.id, "function": {"name": call.name, "arguments": call.input()}}))
                    .collect();
            }
            message
        }
        Turn::Tool { id, name, text, .. } => {
            json!({"role": "tool", "tool_name": name, "tool_call_id": id, "content": text})
        }
    }
}
