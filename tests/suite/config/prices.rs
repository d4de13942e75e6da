//! Known models have a price and a context window, and the config has the last word.

use std::sync::Arc;

use clawcrew::{config::Model, domain::Usage, turn::prompt::room};
use serde_json::{Value, json};

use crate::support::config::parse_with;

fn model(name: &str, providers: Value, defaults: Value) -> Arc<Model> {
    let mut config = json!({"models": {"providers": providers}, "agents": {"defaults": defaults}});
    config["agents"]["defaults"]["model"] = name.into();
    let keys = [
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "GEMINI_API_KEY",
        "DEEPSEEK_API_KEY",
        "OPENROUTER_API_KEY",
    ];
    let config = parse_with(&config.to_string(), &keys.map(|key| (key, "a-made-up-key")));
    config.agents[0].models.as_ref().unwrap()[0].clone()
}

fn known(name: &str) -> Arc<Model> {
    model(name, json!({}), json!({}))
}

fn usd(model: &Model, input: u64, cache_read: u64, cache_write: u64, output: u64) -> Option<f64> {
    let usage = Usage {
        input,
        output,
        cache_read,
        cache_write,
    };
    model.spend(usage).usd()
}

#[test]
fn a_hosted_model_costs_what_its_provider_lists_also_under_a_dated_name_and_in_a_higher_tier() {
    let sonnet = known("anthropic/claude-sonnet-4-5-20250929");
    // 3, 0.30, 3.75 and 15 dollars a million, and twice that for input above 200,000 tokens.
    assert_eq!(usd(&sonnet, 100_000, 50_000, 40_000, 1000), Some(0.21));
    assert_eq!(usd(&sonnet, 300_000, 0, 0, 0), Some(1.8));
    assert_eq!(known("openai/gpt-5.5").window(), 1_000_000);
    for name in [
        "openai/gpt-5.5",
        "google/gemini-3.5-flash",
        "deepseek/deepseek-v4-pro",
        "openrouter/openai/gpt-4o",
    ] {
        assert!(
            usd(&known(name), 1000, 500, 0, 10).is_some_and(|usd| usd > 0.0),
            "{name}"
        );
    }
}

#[test]
fn the_config_overrides_the_catalogue() {
    let listed = json!({"id": "gpt-5.5", "contextWindow": 50_000, "cost": {"input": 1, "output": 2}});
    let own = model("openai/gpt-5.5", json!({"openai": {"models": [listed]}}), json!({}));
    assert_eq!(
        (own.window(), usd(&own, 1_000_000, 0, 0, 1_000_000)),
        (50_000, Some(3.0))
    );
    assert_eq!(
        model("openai/gpt-5.5", json!({}), json!({"contextTokens": 300_000})).window(),
        300_000
    );
}

#[test]
fn a_huge_window_is_filled_only_where_the_config_asks_for_that() {
    let room = |model: Arc<Model>| room(&parse_with("{}", &[]), &model);
    for name in ["openai/gpt-5.5", "anthropic/claude-sonnet-5", "google/gemini-3.5-flash"] {
        assert_eq!(room(known(name)), 200_000, "{name}");
    }
    assert_eq!(room(known("anthropic/claude-haiku-4-5")), 160_000);
    let capped = model("openai/gpt-5.5", json!({}), json!({"contextTokens": 500_000}));
    assert_eq!(room(capped), 400_000);
    let listed = json!({"openai": {"models": [{"id": "gpt-5.5", "contextWindow": 1_000_000}]}});
    assert_eq!(room(model("openai/gpt-5.5", listed, json!({}))), 800_000);
}

#[test]
fn a_local_or_resold_model_is_never_priced_as_its_namesake() {
    let at = |url: &str| model("openai/gpt-5.5", json!({"openai": {"baseUrl": url}}), json!({}));
    let others = [
        at("http://127.0.0.1:8080/v1"),
        at("https://models.example.com/v1"),
        known("ollama/deepseek-v4-pro"),
        known("vllm/gpt-oss-120b"),
        known("openai/no-such-model"),
        known("openrouter/auto"),
    ];
    for other in others {
        assert_eq!(usd(&other, 1000, 0, 0, 10), None, "{}", other.name);
    }
    assert_eq!(known("ollama/deepseek-v4-pro").window(), 32_768);
}
