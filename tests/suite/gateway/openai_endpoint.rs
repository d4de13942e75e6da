//! The team as one OpenAI-compatible model.

use serde_json::{Value, json};

use crate::{
    gateway::rooms::{delegating, echoing},
    support::{model::*, service::*},
};

const PATH: &str = "/v1/chat/completions";

fn asking(model: &str, text: &str) -> Value {
    json!({"model": model, "messages": [{"role": "user", "content": text}]})
}

fn with(mut body: Value, key: &str, value: Value) -> Value {
    body[key] = value;
    body
}

fn content(reply: Reply) -> String {
    reply.expect(200)["choices"][0]["message"]["content"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn the_answer_is_the_final_one_with_the_usage_of_all_the_work() {
    let gate = Gate::new();
    gate.open();
    let model = delegating(&gate);
    let service = Team::new(&model, &["boss", "worker"]).serve();
    let reply = service.post(PATH, asking("openclaw", "Add"));
    assert_eq!(reply.header("x-request-id"), "r1");
    let usage = json!({"prompt_tokens": 600, "completion_tokens": 60, "total_tokens": 660, "prompt_tokens_details": {"cached_tokens": 150}});
    assert_eq!(reply.expect(200)["usage"], usage);
    assert_eq!(content(reply), "It is 4.");
}

#[test]
fn a_stream_stays_alive_during_delegated_work_and_holds_only_the_final_answer() {
    let gate = Gate::new();
    let model = FakeModel::answering([
        Answer::text("Let me ask.").and_spawn("worker", "Add"),
        Answer::report("completed", "4").after(&gate),
        Answer::text("It is").cut(),
        Answer::text("It is 4."),
    ]);
    let service = Team::new(&model, &["boss", "worker"]).serve();
    let body = with(
        with(asking("openclaw", "Add"), "stream", json!(true)),
        "stream_options",
        json!({"include_usage": true}),
    );
    let mut stream = service.call("POST", PATH).json(&body).events().map(|event| event.data);
    assert_eq!(stream.next().unwrap()["choices"][0]["delta"]["role"], "assistant");
    assert_eq!(stream.next(), Some(Value::Null), "a keep-alive");
    gate.open();
    let rest: Vec<Value> = stream.filter(|data| !data.is_null()).collect();
    let [text, stop, usage, done] = rest.as_slice() else {
        panic!("{rest:?}")
    };
    assert_eq!(text["choices"][0]["delta"]["content"], "It is 4.");
    assert_eq!(stop["choices"][0]["finish_reason"], "stop");
    assert!(usage["usage"]["total_tokens"].as_u64() > Some(0));
    assert_eq!(done, "[DONE]");
}

#[test]
fn the_models_name_picks_the_agent() {
    let model = echoing();
    let service = Team::new(&model, &["boss", "worker"]).serve();
    for (name, agent) in [
        ("openclaw", "boss"),
        ("openclaw/default", "boss"),
        ("openclaw/worker", "worker"),
        ("openclaw:Worker", "worker"),
    ] {
        assert_eq!(
            content(service.post(PATH, asking(name, "hi"))),
            format!("{agent} heard hi")
        );
    }
    let asked = service.post("/api/v1/requests", json!({"agentId": "Worker", "text": "hi"}));
    assert_eq!(asked.expect(200)["text"], "worker heard hi");
    for name in ["gpt-4o", "openclaw/nobody", "openclaw/"] {
        assert_eq!(
            service.post(PATH, asking(name, "hi")).expect(404)["error"]["code"],
            "model_not_found"
        );
    }
    let listed: Value = service.get("/v1/models")["data"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["id"].clone())
        .collect();
    assert_eq!(
        listed,
        json!(["openclaw", "openclaw/default", "openclaw/boss", "openclaw/worker"])
    );
    assert_eq!(service.get("/v1/models/openclaw/worker")["id"], "openclaw/worker");
}

#[test]
fn the_session_is_the_header_else_the_user_else_new() {
    let model = FakeModel::start(|request| Answer::text(request.messages.len().to_string()));
    let service = Team::new(&model, &["boss", "worker"]).serve();
    let send = |key: &str, user: Value| {
        let body = with(asking("openclaw", "hi"), "user", user);
        service
            .call("POST", PATH)
            .header("x-openclaw-session-key", key)
            .json(&body)
            .send()
    };
    for (key, user, messages) in [
        ("", json!(null), "1"),
        ("", json!(null), "1"),
        ("", json!("ann"), "1"),
        ("", json!("bob"), "1"),
        ("", json!("ann"), "3"),
        ("desk", json!("ann"), "1"),
        ("desk", json!("bob"), "3"),
        ("agent:worker:main", json!("ann"), "1"),
        ("agent:worker:main", json!(null), "3"),
        ("main", json!(null), "1"),
        ("agent:boss:main", json!(null), "3"),
    ] {
        assert_eq!(content(send(key, user)), messages, "{key}");
    }
    assert_eq!(model.requests_to("worker").len(), 2);
    let main = service.call("POST", PATH).header("x-openclaw-session-key", "main");
    assert_eq!(content(main.json(&asking("openclaw/worker", "hi")).send()), "5");
    send("agent:worker:subagent:1", json!(null)).error(400);
}

#[test]
fn history_parts_and_images_reach_the_model() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    let image = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==";
    let messages = json!([
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": "My name is 小林."},
        {"role": "assistant", "content": [{"type": "text", "text": "Hello."}]},
        {"role": "user", "content": [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": image}}]},
    ]);
    content(service.post(
        PATH,
        json!({"model": "openclaw", "messages": messages, "temperature": 0}),
    ));
    let request = &model.requests()[0];
    assert!(
        ["Be brief.", "小林", "Hello.", "What is this?"]
            .iter()
            .all(|text| request.contains(text))
    );
    assert_eq!(request.messages.last().unwrap().images, [image]);
}

#[test]
fn a_bad_call_is_refused_with_its_cause() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    let part = |part: Value| json!([{"role": "user", "content": [part]}]);
    let image = |url: &str| part(json!({"type": "image_url", "image_url": {"url": url}}));
    for (messages, cause) in [
        (json!([]), "must end with"),
        (json!([{"role": "assistant", "content": "hi"}]), "must end with"),
        (json!([{"role": "wizard", "content": "hi"}]), "messages[0].role"),
        (json!([{"role": "user", "content": ""}]), "empty"),
        (part(json!({"type": "input_audio"})), "input_audio"),
        (image(&model.url()), "not fetched"),
        (image("data:image/png;base64,%%"), "base64"),
        (image("data:text/html;base64,AAAA"), "PNG"),
    ] {
        let why = service
            .post(PATH, json!({"model": "openclaw", "messages": messages}))
            .error(400);
        assert!(why.contains(cause), "{why}");
    }
    assert_eq!(model.count(), 0);
}

#[test]
fn a_failed_or_stopped_request_is_an_error_that_clients_do_not_repeat() {
    let model = FakeModel::start(|it| {
        if it.last() == "wait" {
            Answer::hang()
        } else {
            Answer::error(400, "no such dial")
        }
    });
    let service = Team::new(&model, &["boss"]).serve();
    let failed = service.post(PATH, asking("openclaw", "hi"));
    assert!(failed.error(424).contains("no such dial"));
    assert_eq!(failed.header("x-should-retry"), "false");
    let stream = service
        .call("POST", PATH)
        .json(&with(asking("openclaw", "hi"), "stream", json!(true)))
        .events();
    assert_eq!(
        stream
            .filter(|event| event.data["error"]["code"] == "request_failed")
            .count(),
        1
    );

    let waiting = service.call("POST", PATH).json(&asking("openclaw", "wait")).start();
    model.wait_for(|request| request.last() == "wait");
    service.post("/api/v1/requests/r3/cancel", json!({})).expect(200);
    assert_eq!(waiting.wait().unwrap().expect(424)["error"]["code"], "request_stopped");
}

#[test]
fn a_call_repeated_with_its_idempotency_key_after_a_crash_is_paid_for_once() {
    let gate = Gate::new();
    let model = delegating(&gate);
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    let call = |service: &Service| {
        service
            .call("POST", PATH)
            .header("idempotency-key", "k1")
            .json(&asking("openclaw", "Add"))
    };
    let cut = call(&service).start();
    model.wait_for(|request| request.model == "worker");
    service.restart();
    assert!(cut.wait().is_err());
    gate.open();
    assert_eq!(content(call(&service).send()), "It is 4.");
    assert_eq!(model.requests_to("boss").len(), 2);
}

#[test]
fn a_repeated_command_gets_the_same_answer() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    let call = || {
        service
            .call("POST", PATH)
            .header("idempotency-key", "k1")
            .json(&asking("openclaw", "/agents"))
    };
    let first = content(call().send());
    assert!(first.contains("@boss"));
    assert_eq!(content(call().send()), first);
}

#[test]
fn a_secret_in_the_callers_history_is_blanked_out_and_a_placeholder_key_is_not() {
    let model = echoing();
    let mut local = model.provider(&["small"]);
    local["apiKey"] = json!("ollama");
    let service = Team::new(&model, &["boss"])
        .set("models.providers.local", local)
        .serve();
    let said = |role: &str| json!({"role": role, "content": "ollama takes no fake-model-key"});
    content(service.post(
        PATH,
        json!({"messages": [said("user"), said("assistant"), said("user")]}),
    ));
    let request = &model.requests()[0];
    assert!(request.contains("ollama takes no [secret]") && !request.contains("fake-model-key"));
}

#[test]
fn new_resets_the_session_that_the_header_names_whoever_opened_it() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    service.ask("lab", "an old word");
    for text in ["/new", "Hello"] {
        let call = service
            .call("POST", PATH)
            .header("x-openclaw-session-key", "agent:boss:web:group:lab");
        content(call.json(&asking("openclaw", text)).send());
    }
    assert!(!model.requests()[1].contains("an old word"));
}
