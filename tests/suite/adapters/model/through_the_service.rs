//! What needs the journal and the turn loop too.

use std::time::{Duration, Instant};

use clawcrew::config::Api;
use serde_json::json;

use crate::support::{
    model::{Answer, FakeModel},
    model_apis::{KEY, THOUGHT, events, framed, signature, strict},
    service::Team,
};

#[test]
fn signatures_survive_restarts_and_a_change_of_model_and_reasoning_never_reaches_the_room() {
    let apis = [
        (Api::AnthropicMessages, "anthropic-messages"),
        (Api::GoogleGenerativeAi, "google-generative-ai"),
        (Api::OpenaiCompletions, "openai-completions"),
        (Api::OpenaiResponses, "openai-responses"),
    ];
    // Each reads two files at once, then answers.
    let servers = apis.map(|(api, _)| {
        strict(api, move |request| {
            framed(
                api,
                events(api, request, if request.index % 2 == 0 { &["a", "b"] } else { &[] }),
            )
        })
    });
    let team = |at: usize| {
        let provider = json!({"api": apis[at].1, "baseUrl": servers[at].url(), "apiKey": KEY});
        let team = Team::new(&servers[at], &["boss"]).set("models.providers.fake", provider);
        team.agent("boss", "model", json!(format!("fake/m{at}")))
    };
    let mut service = team(0).serve();
    for at in [0, 1, 2, 3, 0, 1, 2, 3] {
        service.kill();
        service.home.save(&team(at));
        service.restart();
        assert_eq!(service.ask("lab", "Read a and b."), "Let me look.");
    }
    for server in &servers {
        let last = server.requests().pop().unwrap();
        assert!(
            last.body.to_string().matches(&signature(&last)).count() >= 2,
            "{}",
            last.body
        );
    }
    assert!(!json!(service.messages("lab")).to_string().contains(THOUGHT));
}

#[test]
fn a_turn_waits_as_told_then_moves_down_its_fallbacks_and_runs_no_call_of_a_failed_reply() {
    let write = || Answer::call("write", json!({"path": "made.txt", "content": "x"}));
    let mut limited: Option<Instant> = None;
    let model = FakeModel::start(move |request| match (request.model.as_str(), limited) {
        ("boss", None) => {
            limited = Some(Instant::now());
            Answer::error(429, "Slow down").header("retry-after", "1.1")
        }
        ("boss", Some(at)) => {
            assert!(at.elapsed() >= Duration::from_millis(1100), "it came back too early");
            Answer::error(400, "No such parameter")
        }
        ("second", _) if request.index == 2 => write().cut(),
        ("second", _) => write().finish_reason("length"),
        _ => Answer::text("Done."),
    });
    let models = json!({"primary": "fake/boss", "fallbacks": ["fake/second", "fake/third"]});
    let service = Team::new(&model, &["boss"]).agent("boss", "model", models).serve();
    assert_eq!(service.ask("lab", "Write a file."), "Done.");
    let called: Vec<String> = model.requests().into_iter().map(|request| request.model).collect();
    assert_eq!(
        called,
        ["boss", "boss", "second", "second", "second", "second", "boss", "third"]
    );
    assert!(!service.home.path("workspaces/boss/made.txt").exists());
}

#[test]
fn a_hung_model_is_hung_up_on_and_tried_once_more() {
    let model = FakeModel::answering([Answer::hang(), Answer::text("Half").stall()]);
    let team = Team::new(&model, &["boss"]).set("agents.defaults.outageMinutes", json!(0));
    let service = team.set("models.providers.fake.timeoutSeconds", json!(1)).serve();
    service.say("lab", "ann", "Hello?");
    model.wait_for_count(2);
    service.wait_for_notice("lab", "timed out");
    model.wait_for_open(0);
    assert!(service.texts("lab", "reply").is_empty());
}
