//! A thinking level reaches each API in that API's own terms.

use clawcrew::{
    config::{Api::*, Model},
    domain::Thinking::*,
};
use serde_json::{Value, json};

use super::{call, prompt};
use crate::support::{
    model::{Answer, FakeModel},
    model_apis::model_at,
};

/// The fields of a request to `model` that say how to think.
async fn sent(mut model: Model) -> Value {
    let server = FakeModel::with_rules(|_| Ok(()), |_| Answer::error(400, "Seen."));
    model.provider = model_at(&server.url(), model.provider.api, "").provider;
    call(&model, &prompt()).await.unwrap_err();
    let mut body = (*server.requests()[0].body).clone();
    let about_it = [
        "think",
        "reasoning",
        "output_config",
        "generationConfig",
        "chat_template",
    ];
    let fields = body.as_object_mut().unwrap();
    fields.retain(|key, _| about_it.iter().any(|it| key.contains(it)));
    body
}

#[tokio::test]
async fn each_family_gets_the_nearest_level_that_it_has() {
    let adaptive = |effort| json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}});
    let budget = |tokens| json!({"thinking": {"type": "enabled", "budget_tokens": tokens}});
    let effort = |effort| json!({"reasoning": {"effort": effort}});
    let gemini = |config| json!({"generationConfig": {"thinkingConfig": config}});
    let disabled = json!({"thinking": {"type": "disabled"}});
    let deepseek = json!({"thinking": {"type": "enabled"}, "reasoning_effort": "max"});
    let qwen = json!({"chat_template_kwargs": {"enable_thinking": false}});
    for (api, id, level, expected) in [
        (AnthropicMessages, "claude-sonnet-5", Xhigh, adaptive("xhigh")),
        (AnthropicMessages, "claude-sonnet-5", Off, disabled.clone()),
        (AnthropicMessages, "claude-opus-5-5", Off, adaptive("low")),
        (AnthropicMessages, "claude-opus-4-6", Max, adaptive("high")),
        (AnthropicMessages, "claude-sonnet-4-20250514", Medium, budget(8192)),
        (OpenaiResponses, "gpt-5.5", Off, effort("none")),
        (OpenaiResponses, "gpt-5.5", Max, effort("xhigh")),
        (OpenaiResponses, "gpt-5-2025-08-07", Off, effort("minimal")),
        (OpenaiResponses, "o3", Minimal, effort("low")),
        (OpenaiResponses, "gpt-5.5", Adaptive, json!({})),
        (
            GoogleGenerativeAi,
            "gemini-2.5-pro",
            Off,
            gemini(json!({"thinkingBudget": 128})),
        ),
        (
            GoogleGenerativeAi,
            "gemini-2.5-flash",
            Adaptive,
            gemini(json!({"thinkingBudget": -1})),
        ),
        (
            GoogleGenerativeAi,
            "gemini-3.5-flash",
            Off,
            gemini(json!({"thinkingLevel": "MINIMAL"})),
        ),
        (
            OpenaiCompletions,
            "gpt-oss-120b",
            High,
            json!({"reasoning_effort": "high"}),
        ),
        (OpenaiCompletions, "deepseek-v4-pro", Xhigh, deepseek),
        (OpenaiCompletions, "kimi-k2.6", Off, disabled),
        (OpenaiCompletions, "kimi-k3", Off, json!({"reasoning_effort": "low"})),
        (OpenaiCompletions, "glm-5.3", Off, json!({"reasoning_effort": "low"})),
        (
            OpenaiCompletions,
            "glm-5.2",
            Max,
            json!({"thinking": {"type": "enabled"}, "reasoning_effort": "max"}),
        ),
        (OpenaiResponses, "gpt-6-astra", Off, effort("low")),
        (
            GoogleGenerativeAi,
            "gemini-3.8-flash",
            Off,
            gemini(json!({"thinkingLevel": "LOW"})),
        ),
        (OpenaiCompletions, "Qwen3-32B", Off, qwen),
        (Ollama, "qwen3:8b", Low, json!({"think": true})),
        (Ollama, "gpt-oss:20b", Max, json!({"think": "high"})),
    ] {
        let mut model = model_at("", api, id);
        assert_eq!(sent(model.clone()).await, json!({}), "{id} with no level");
        model.thinking = Some(level);
        assert_eq!(sent(model.clone()).await, expected, "{id} at {level:?}");
        model.reasons = false;
        assert_eq!(sent(model).await, json!({}), "{id} that takes no level");
    }
}

#[tokio::test]
async fn a_level_that_is_refused_is_left_to_the_provider_and_other_levels_are_still_sent() {
    let server = FakeModel::start(|request| match request.body["reasoning_effort"].as_str() {
        Some("none") => Answer::error(
            400,
            "Unsupported value: 'none' is not supported with the 'gpt-5.5-pro' model.",
        ),
        _ => Answer::text("Ok."),
    });
    let mut model = model_at(&server.url(), OpenaiCompletions, "gpt-5.5-pro");
    for level in [Off, Off, High] {
        model.thinking = Some(level);
        assert_eq!(call(&model, &prompt()).await.unwrap().text, "Ok.");
    }
    let sent = Vec::from_iter(server.requests().iter().map(|it| it.body["reasoning_effort"].clone()));
    assert_eq!(json!(sent), json!(["none", null, null, "high"]));
}

#[tokio::test]
async fn a_thinking_budget_leaves_room_for_the_reply() {
    for (cap, budget) in [(8000, json!(6000)), (2048, json!(1024)), (1000, Value::Null)] {
        let mut model = model_at("", AnthropicMessages, "claude-haiku-4-5");
        (model.thinking, model.max_tokens) = (Some(Max), Some(cap));
        assert_eq!(sent(model).await["thinking"]["budget_tokens"], budget);
    }
}
