//! A thinking level in each provider's own terms. A level that a model lacks becomes the nearest that it has.

use serde_json::{Value, json};

use super::{
    history::{is_of, version},
    quirks,
};
use crate::{
    config::{Api, Model},
    domain::Thinking::{self, *},
};

/// The least budget that Anthropic takes. As much is left for the reply.
const LEAST_BUDGET: u64 = 1024;

/// Adds the model's level to a request's body. With none set, the provider's default holds.
pub(super) fn add_to(body: &mut Value, model: &Model) {
    let Some(level) = model.thinking.filter(|_| model.reasons) else {
        return;
    };
    if quirks::of(model).refused_level == Some(level) {
        return;
    }
    let id = model.id.to_lowercase();
    match model.provider.api {
        Api::AnthropicMessages => anthropic(body, model, &id, level),
        // The others decide for themselves unless they are told.
        _ if level == Adaptive && !id.contains("gemini-2") => {}
        Api::OpenaiResponses => body["reasoning"]["effort"] = openai(model, level).into(),
        Api::OpenaiCompletions => compatible(body, model, &id, level),
        Api::GoogleGenerativeAi => body["generationConfig"]["thinkingConfig"] = gemini(model, &id, level),
        // Only gpt-oss has levels there, and it cannot stop thinking.
        Api::Ollama if id.contains("gpt-oss") => body["think"] = level.clamp(Low, High).name().into(),
        Api::Ollama => body["think"] = (level != Off).into(),
    }
}

/// The same, as a body's further fields.
pub(super) fn fields(model: &Model) -> Value {
    let mut fields = json!({});
    add_to(&mut fields, model);
    fields
}

fn anthropic(body: &mut Value, model: &Model, id: &str, level: Thinking) {
    let version = version(model, "claude");
    let always_thinks = version > (5, 0) || id.contains("fable") || id.contains("mythos");
    if level == Off && !always_thinks {
        body["thinking"] = json!({"type": "disabled"});
    } else if version >= (4, 6) || always_thinks {
        body["thinking"] = json!({"type": "adaptive"});
        if level != Adaptive {
            let most = if version == (4, 6) { High } else { Max };
            body["output_config"]["effort"] = level.clamp(Low, most).name().into();
        }
    } else {
        let budget = match level {
            Off | Minimal => LEAST_BUDGET,
            Low => 2048,
            Medium | Adaptive => 8192,
            High | Xhigh => 16_384,
            Max => 32_768,
        };
        // The cap on a reply includes its thinking.
        let cap = body["max_tokens"].as_u64().unwrap_or_default();
        if cap >= 2 * LEAST_BUDGET {
            let budget = budget.min((cap * 3 / 4).min(cap - LEAST_BUDGET));
            body["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
        }
    }
}

fn openai(model: &Model, level: Thinking) -> &'static str {
    let version = version(model, "gpt-");
    let most = match version {
        _ if version >= (5, 6) => Max,
        _ if version >= (5, 2) => Xhigh,
        _ => High,
    };
    match level {
        Off if version >= (5, 1) && !model.id.contains("astra") => "none",
        Off | Minimal if version == (5, 0) => "minimal",
        Adaptive => "medium",
        _ => level.clamp(Low, most).name(),
    }
}

fn gemini(model: &Model, id: &str, level: Thinking) -> Value {
    let is_pro = id.contains("-pro");
    let version = version(model, "gemini-");
    if version.0 != 2 {
        let least = if is_pro || version >= (3, 8) { Low } else { Minimal };
        let level = match level {
            Medium if is_pro && version == (3, 0) => High,
            _ => level.clamp(least, High),
        };
        return json!({"thinkingLevel": level.name().to_uppercase()});
    }
    let budget = match level {
        Off if !is_pro => 0,
        Minimal if id.contains("-lite") => 512,
        Off | Minimal => 128,
        Low => 2048,
        Medium => 8192,
        Adaptive => -1,
        _ if is_pro => 32_768,
        _ => 24_576,
    };
    json!({"thinkingBudget": budget})
}

/// Servers that share OpenAI's older API each have their own switch.
fn compatible(body: &mut Value, model: &Model, id: &str, level: Thinking) {
    let switch = json!({"type": if level == Off { "disabled" } else { "enabled" }});
    let high_or_max = if level >= Xhigh { "max" } else { "high" };
    let glm = version(model, "glm-");
    if is_of(model, &["openrouter"]) {
        let effort = match level {
            Off => "none",
            Adaptive => "medium",
            _ => level.min(Xhigh).name(),
        };
        body["reasoning"]["effort"] = effort.into();
    } else if is_of(model, &["dashscope"]) {
        body["enable_thinking"] = (level != Off).into();
    } else if id.contains("qwen") {
        // vLLM, SGLang and llama.cpp pass it to the chat template.
        body["chat_template_kwargs"]["enable_thinking"] = (level != Off).into();
    } else if id.contains("kimi-k3") || glm >= (5, 3) {
        // These cannot stop thinking.
        body["reasoning_effort"] = if level <= Low { "low" } else { high_or_max }.into();
    } else if id.contains("deepseek") || glm == (5, 2) {
        body["thinking"] = switch;
        if level != Off {
            body["reasoning_effort"] = high_or_max.into();
        }
    } else if id.contains("kimi") || id.contains("glm") {
        body["thinking"] = switch;
    } else {
        body["reasoning_effort"] = openai(model, level).into();
    }
}
