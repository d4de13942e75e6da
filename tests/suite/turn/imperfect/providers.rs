//! Servers that are strict, down or small, and what each vendor's API asks for.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use clawcrew::{
    adapters::model::{self, Fault, Health, Message, ModelError, Prompt},
    config::Model,
    domain::{Reply, ToolCall, ToolResult, ToolSpec},
};

use super::*;
use crate::support::{config::parse_with, model_apis::model_at};

/// A history with two users' messages in a row, a round of tools, and a tail.
fn prompt() -> Prompt {
    let call = ToolCall {
        id: "call_1".into(),
        name: "read".into(),
        arguments: "{}".into(),
    };
    let result = ToolResult {
        call_id: call.id.clone(),
        name: call.name.clone(),
        text: "41".into(),
        ..ToolResult::default()
    };
    let reply = Reply {
        calls: vec![call],
        ..Reply::default()
    };
    let read = ToolSpec {
        name: "read".into(),
        description: "Reads.".into(),
        parameters: json!({"type": "object", "properties": {}}),
    };
    Prompt {
        tools: [read].into(),
        messages: vec![
            Message::user("One."),
            Message::user("Two."),
            Message::Assistant(reply),
            Message::Tool(result, Vec::new()),
        ],
        tail: Some("[Runtime] t1 is running.".into()),
        ..Prompt::default()
    }
}

async fn call(model: &Model) -> Result<Reply, ModelError> {
    model::call(model, &prompt(), &mut |_| {}).await
}

/// The body that goes to `id`, at an address that holds `host`.
async fn body_for(api: Api, id: &str, host: &str) -> Arc<Value> {
    let server = FakeModel::with_rules(|_| Ok(()), move |request| says("Ok.").over(api, request));
    call(&model_at(&format!("{}?for={host}", server.url()), api, id))
        .await
        .unwrap();
    server.requests()[0].body.clone()
}

#[tokio::test]
async fn a_server_that_wants_alternating_roles_says_so_once() {
    for api in [Api::OpenaiCompletions, Api::OpenaiResponses, Api::Ollama] {
        let server = strict(api, move |request| {
            let messages = [items(&request.body["messages"]), items(&request.body["input"])].concat();
            if messages
                .windows(2)
                .any(|two| two[1]["role"] == "user" && two[0]["role"] != "assistant")
            {
                return Answer::error(
                    500,
                    "Jinja Exception: Conversation roles must alternate user/assistant/...",
                );
            }
            says("Ok.").over(api, request)
        });
        let model = model_at(&server.url(), api, "strict");
        for _ in 0..2 {
            assert_eq!(call(&model).await.unwrap().text, "Ok.");
        }
        assert_eq!(server.count(), 3, "{api:?}");
        assert!(sent(&server, 2).contains("One.\\n\\nTwo.") && sent(&server, 2).contains("t1 is running"));
    }
}

#[tokio::test]
async fn a_gateway_that_takes_tools_only_without_reasoning_gets_that() {
    let server = FakeModel::start(|request| match request.body["reasoning_effort"].as_str() {
        Some("none") => Answer::text("Ok."),
        _ => Answer::error(
            400,
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
        ),
    });
    let reply = call(&model_at(&server.url(), Api::OpenaiCompletions, "gpt-5.6")).await;
    assert_eq!(reply.unwrap().text, "Ok.");
}

#[tokio::test]
async fn openai_caches_up_to_the_tail_where_it_knows_breakpoints() {
    let body = body_for(Api::OpenaiResponses, "gpt-5.6-sol", "api.openai.com").await;
    let marked = items(&body["input"])
        .iter()
        .map(|item| item.to_string().contains("prompt_cache_breakpoint"));
    assert_eq!(Vec::from_iter(marked), [false, true, false, true, false]);
    assert_eq!(body["prompt_cache_options"]["mode"], "explicit");
    for (id, host) in [("gpt-5.5", "api.openai.com"), ("gpt-5.6", "a.gateway")] {
        assert!(
            !body_for(Api::OpenaiResponses, id, host)
                .await
                .to_string()
                .contains("prompt_cache")
        );
    }
}

#[tokio::test]
async fn claude_may_write_as_much_as_its_version_allows_and_streams_its_arguments() {
    let server = FakeModel::with_rules(|_| Ok(()), |request| says("Ok.").over(Api::AnthropicMessages, request));
    for id in [
        "claude-sonnet-5",
        "claude-haiku-4-5-20251001",
        "claude-3-5-haiku",
        "other",
    ] {
        let mut model = model_at(&server.url(), Api::AnthropicMessages, id);
        model.context_window = clawcrew::config::Window::Set(200_000);
        call(&model).await.unwrap();
    }
    let caps = Vec::from_iter(
        server
            .requests()
            .iter()
            .map(|it| it.body["max_tokens"].as_u64().unwrap()),
    );
    assert_eq!(caps, [128_000, 32_000, 8192, 8192]);
    assert!(!sent(&server, 0).contains("eager_input_streaming"));
    let body = body_for(Api::AnthropicMessages, "claude-sonnet-5", "api.anthropic.com").await;
    assert_eq!(body["tools"][0]["eager_input_streaming"], true);
}

fn configured(name: &str, provider: Value) -> Arc<Model> {
    let config =
        json!({"models": {"providers": {name: provider}}, "agents": {"defaults": {"model": format!("{name}/m")}}});
    let config = parse_with(&config.to_string(), &[("MOONSHOT_API_KEY", "a-test-key")]);
    config.agents.values().next().unwrap().models_for(false).unwrap()[0].clone()
}

#[test]
fn an_address_picks_the_api_and_the_platform() {
    let api = |url| configured("openai", json!({"baseUrl": url})).provider.api;
    assert_eq!(api("https://api.openai.com/v1"), Api::OpenaiResponses);
    assert_eq!(api("https://eu.api.openai.com/v1"), Api::OpenaiResponses);
    assert_eq!(api("https://gateway.example/v1"), Api::OpenaiCompletions);
    assert_eq!(
        configured("moonshot-cn", json!({})).provider.base_url,
        "https://api.moonshot.cn/v1"
    );
}

#[test]
fn a_local_server_is_known_by_its_program_and_not_by_its_host() {
    for (name, provider, limit) in [
        ("ollama", json!({}), Some(2)),
        ("llama-cpp", json!({"baseUrl": "http://10.0.0.5:8080/v1"}), Some(2)),
        ("desk", json!({"baseUrl": "http://localhost:1234/v1"}), Some(2)),
        ("ollama", json!({"maxConcurrent": 8}), Some(8)),
        ("ollama", json!({"baseUrl": "https://ollama.com"}), None),
        ("gateway", json!({"baseUrl": "http://127.0.0.1:4000/v1"}), None),
    ] {
        assert_eq!(configured(name, provider).provider.max_concurrent, limit, "{name}");
    }
}

#[test]
fn a_provider_gets_no_more_calls_at_once_than_it_can_serve() {
    for (server_name, configured, limit) in [("llama.cpp", Value::Null, 2), ("nginx", json!(1), 1)] {
        let model = FakeModel::start(move |request| {
            let answer = match request.model.as_str() {
                "a" if request.is_results() => Answer::text("Done."),
                "a" => (1..6).fold(Answer::spawn("b", "0"), |all, n| all.and_spawn("b", &n.to_string())),
                _ => Answer::text("A part.").delay(Duration::from_millis(100)),
            };
            answer.header("server", server_name)
        });
        let team = Team::new(&model, &["a", "b"]).set("models.providers.fake.maxConcurrent", configured);
        assert_eq!(team.serve().ask("lab", "Go"), "Done.");
        assert!(model.peak() <= limit, "{}", model.peak());
    }
}

#[test]
fn a_model_that_is_down_is_skipped_by_every_agent_until_its_config_changes() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "a" => Answer::error(401, "no such key"),
        _ => Answer::text("Ok."),
    });
    let models = json!({"primary": "fake/a", "fallbacks": ["fake/spare"]});
    let team = with_fallback(Team::new(&model, &["a", "b"])).agent("b", "model", models);
    let service = team.serve();
    for (room, text) in [("lab", "Go"), ("lab", "Again"), ("shop", "@b Go")] {
        assert_eq!(service.ask(room, text), "Ok.");
    }
    assert_eq!(model.requests_to("a").len(), 1);
    service.reconfigure(&team.set("models.providers.fake.apiKey", json!("another-key")));
    service.ask("lab", "Once more");
    assert_eq!(model.requests_to("a").len(), 2);
}

#[test]
fn after_a_pause_one_caller_tries_the_model_for_all() {
    let model = model_at("", Api::Ollama, "m");
    let error = |fault| ModelError {
        model: model.name.clone(),
        fault,
        detail: String::new(),
        retry_after: None,
        output: 0,
    };
    let health = Health::new();
    let start = Instant::now();
    let skips = |seconds| health.skips(&model, start + Duration::from_secs(seconds));
    health.failed(&model, &error(Fault::Status(400)), start);
    assert!(!skips(0), "that was the request's fault");
    health.failed(&model, &error(Fault::Unreachable), start);
    assert_eq!([59, 61, 62, 180, 182].map(skips), [true, false, true, true, false]);
    health.answered(&model);
    assert!(!skips(183));
}
