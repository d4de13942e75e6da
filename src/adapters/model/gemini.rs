//! Google's Generative Language API.

use serde_json::{Value, json};

use super::{
    Fault, Image, Prompt,
    draft::{Draft, Stage, append, count, list, string},
    effort,
    error::Failure,
    exchange::{Adapter, Request, encode, endpoint},
    history::{self, AssistantTurn, Call, Turn, call_slot},
};
use crate::{config::Model, domain::Usage};

const NATIVE: &str = "gemini";
const SIGNATURE: &str = "thoughtSignature";
/// What Google documents for a call that Gemini did not sign itself. Gemini 3 refuses one with no signature at all.
pub(super) const UNSIGNED: &str = "skip_thought_signature_validator";

#[derive(Default)]
pub(super) struct Gemini {
    parts: Vec<Value>,
    /// Some part holds a signature or an id, which a plain reply would lose.
    worth_keeping: bool,
}

impl Adapter for Gemini {
    fn request(model: &Model, prompt: &Prompt) -> Request {
        let mut body = json!({});
        if !prompt.system.is_empty() {
            body["systemInstruction"] = json!({"parts": [{"text": prompt.system}]});
        }
        if !prompt.tools.is_empty() {
            // `parameters` takes only a subset of OpenAPI, and refuses much of what MCP servers write.
            let declarations = prompt.tools.iter().map(|tool| {
                json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters})
            });
            body["tools"] = json!([{}]);
            body["tools"][0]["functionDeclarations"] = declarations.collect();
        }
        if let Some(max) = model.max_tokens {
            body["generationConfig"] = json!({"maxOutputTokens": max});
        }
        effort::add_to(&mut body, model);
        body["contents"] = contents(model, prompt);
        let path = |base: &str| {
            let versioned = base.split('/').skip(3).any(|segment| segment.starts_with("v1"));
            let (version, id) = (
                if versioned { "" } else { "/v1beta" },
                model.id.trim_start_matches("models/"),
            );
            format!("{base}{version}/models/{id}:streamGenerateContent?alt=sse")
        };
        let key = model
            .provider
            .api_key
            .iter()
            .map(|key| ("x-goog-api-key", key.expose().trim().into()));
        Request {
            url: endpoint(&model.provider, path),
            headers: key.collect(),
            body: encode(&body),
        }
    }

    fn read(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            return Err(Failure::new(Fault::Refused, reason));
        }
        let usage = &event["usageMetadata"];
        if count(&usage["promptTokenCount"]) > 0 {
            draft.usage = Usage {
                input: count(&usage["promptTokenCount"]),
                output: count(&usage["candidatesTokenCount"]) + count(&usage["thoughtsTokenCount"]),
                cache_read: count(&usage["cachedContentTokenCount"]),
                cache_write: 0,
            };
        }
        let candidate = &event["candidates"][0];
        list(&candidate["content"]["parts"])
            .iter()
            .try_for_each(|part| self.read_part(part, draft))?;
        match string(&candidate["finishReason"]) {
            "" | "FINISH_REASON_UNSPECIFIED" => {}
            // The second is not Google's, but servers that imitate it send it.
            "STOP" | "FUNCTION_CALL" => draft.stage = Stage::Stopped,
            "MAX_TOKENS" => draft.stop_at_limit(),
            reason @ ("SAFETY" | "RECITATION" | "LANGUAGE" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII") => {
                return Err(Failure::new(Fault::Refused, reason));
            }
            reason => return Err(Failure::stopped(reason)),
        }
        Ok(())
    }

    fn native(self) -> Option<Value> {
        self.worth_keeping.then(|| json!({NATIVE: self.parts}))
    }
}

impl Gemini {
    fn read_part(&mut self, part: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let (text, signed) = (string(&part["text"]), part[SIGNATURE].is_string());
        self.worth_keeping |= signed;
        if let Some(call) = part.get("functionCall").filter(|call| call.is_object()) {
            let at = draft.call(string(&call["id"]), string(&call["name"]))?;
            draft.arguments(at, &call["args"]);
            self.worth_keeping |= call["id"].is_string();
            self.parts
                .push(call_slot(json!({"id": call["id"], SIGNATURE: part[SIGNATURE]})));
            return Ok(());
        }
        let thought = part["thought"] == true;
        if thought {
            draft.reasoning(text)
        } else {
            draft.text(text)
        }
        // A signed part goes back as it came, never merged with another.
        match self
            .parts
            .last_mut()
            .filter(|last| last["text"].is_string() && last[SIGNATURE].is_null())
        {
            _ if signed => self.parts.push(part.clone()),
            _ if thought || text.is_empty() => {}
            Some(last) => append(last, "text", text),
            None => self.parts.push(json!({"text": text})),
        }
        Ok(())
    }
}

fn contents(model: &Model, prompt: &Prompt) -> Value {
    // Each holds a role, whether its parts are tool results, and the parts.
    let mut contents: Vec<(&str, bool, Vec<Value>)> = Vec::new();
    let mut push = |role, results, parts: Vec<Value>| match contents.last_mut() {
        Some(last) if (last.0, last.1) == (role, results) => last.2.extend(parts),
        _ => contents.push((role, results, parts)),
    };
    // Vertex refuses ids, so they go back only to a model that gave some.
    let mut with_ids = false;
    for turn in history::turns(model, prompt) {
        match turn {
            Turn::User { text, images } => {
                push(
                    "user",
                    false,
                    images.into_iter().map(inline).chain([json!({"text": text})]).collect(),
                );
            }
            Turn::Assistant(said) => {
                let parts = model_parts(&said);
                with_ids = parts.iter().any(|part| part["functionCall"]["id"].is_string());
                push("model", false, parts);
            }
            Turn::Tool {
                id,
                name,
                text,
                images,
                is_error,
            } => {
                let field = if is_error { "error" } else { "output" };
                let mut result = json!({"name": name, "response": {field: text}});
                if !images.is_empty() {
                    result["parts"] = images.into_iter().map(inline).collect();
                }
                if with_ids {
                    result["id"] = id.into();
                }
                push("user", true, vec![Value::from_iter([("functionResponse", result)])]);
            }
        }
    }
    if let Some(tail) = prompt.tail() {
        push("user", false, vec![json!({"text": tail})]);
    }
    let content = |(role, _, parts): (&str, bool, Vec<Value>)| {
        Value::from_iter([("role", Value::from(role)), ("parts", parts.into())])
    };
    contents.into_iter().map(content).collect()
}

fn inline(image: &Image) -> Value {
    json!({"inlineData": {"mimeType": image.media_type, "data": image.base64()}})
}

fn model_parts(said: &AssistantTurn) -> Vec<Value> {
    let call_part = |call: &Call, kept: &Value| {
        let mut part = json!({"functionCall": {"name": call.name, "args": call.input()}});
        if kept["id"].is_string() {
            part["functionCall"]["id"] = call.id.as_ref().into();
        }
        if kept[SIGNATURE].is_string() {
            part[SIGNATURE] = kept[SIGNATURE].clone();
        }
        part
    };
    let mut parts = said.replay(NATIVE, |text| json!({"text": text}), call_part);
    if !said.own
        && let Some(first) = parts.iter_mut().find(|part| part["functionCall"].is_object())
    {
        first[SIGNATURE] = UNSIGNED.into();
    }
    parts
}
