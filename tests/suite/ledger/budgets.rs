//! Limits on calls, tokens and money, and guards against loops.

use serde_json::json;

use crate::support::{model::*, service::*};

#[test]
fn a_budget_of_three_calls_lets_three_out_and_a_restart_refills_nothing() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "a" => (1..5).fold(Answer::spawn("b", "0"), |all, n| all.and_spawn("b", &n.to_string())),
        _ => Answer::text("a part"),
    });
    // A zone in which it is about noon, so that the day does not end during the test.
    let offset = i32::from(jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).hour()) - 12;
    let team = Team::new(&model, &["a", "b"]).set("agents.defaults.userTimezone", json!(format!("Etc/GMT{offset:+}")));
    let mut service = team.set("budgets.daily.modelCalls", json!(3)).serve();
    let told = service.ask("lab", "Go");
    assert!(
        told.contains("3 model calls is used up") && told.contains("budgets.daily.modelCalls"),
        "{told}"
    );
    assert_eq!(
        service.texts("lab", "notice").concat().matches("\na part").count(),
        2,
        "paid results still arrive"
    );
    service.restart();
    assert!(service.ask("lab", "Again").contains("wait until tomorrow"));
    assert_eq!(model.count(), 3);
}

fn busy() -> FakeModel {
    FakeModel::start(|request| Answer::call("read", json!({"path": request.index.to_string()})).usage(10_000, 1000, 0))
}

#[test]
fn a_request_stops_at_its_token_limit_and_the_next_has_its_own() {
    let model = busy();
    let service = Team::new(&model, &["a"])
        .set("budgets.request.tokens", json!(22_500))
        .serve();
    assert!(service.ask("lab", "Go").contains("budgets.request.tokens"));
    assert_eq!(model.count(), 2);
    assert!(service.ask("lab", "Go on").contains("send a new message"));
    assert_eq!(model.count(), 4);
}

#[test]
fn an_agents_money_limit_is_kept_and_an_unknown_price_does_not_void_it() {
    let model = busy();
    let team = Team::new(&model, &["a"]).agent("a", "budgets.request.usd", json!(0.06));
    assert!(team.serve().ask("lab", "Go").contains("price of fake/a is unknown"));
    assert_eq!(model.count(), 0);
    let service = team
        .set("models.providers.fake.models.0.cost", json!({"input": 1, "output": 10}))
        .serve();
    let told = service.ask("lab", "Go");
    assert!(
        told.contains("spent: $0.0600") && told.contains("a's budgets.request.usd"),
        "{told}"
    );
    assert!(
        service
            .ask("lab", "/usage")
            .contains("3 model calls, 33000 tokens, cost $0.0600")
    );
}

#[test]
fn a_step_limit_is_a_failure() {
    let model = busy();
    let service = Team::new(&model, &["a"])
        .set("agents.defaults.maxSteps", json!(4))
        .serve();
    assert!(service.ask("lab", "Go").contains("all 4 steps"));
    assert_eq!(model.count(), 4);
}

#[test]
fn a_model_that_polls_an_unchanged_task_is_put_to_sleep_until_it_settles() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "b" => Answer::text("4").after(&held),
        _ if request.is_results() => Answer::text("It is 4."),
        _ if request.tool_result().is_some() => Answer::call("tasks", json!({"action": "list"})),
        _ => Answer::call("sessions_spawn", json!({"agentId": "b", "task": "Add", "more": true})),
    });
    let service = Team::new(&model, &["a", "b"]).serve();
    service.say("lab", "ann", "Go");
    let transcript = || {
        service
            .run(&["sessions", "show", "agent:a:web:group:lab", "--json"])
            .ok()
    };
    wait_until("three polls", || transcript().matches("t1 b running").count() >= 3);
    gate.open();
    assert_eq!(service.wait_for_replies("lab", 1), ["It is 4."]);
    // The spawn, the polls (the first may see it queued), and the answer.
    assert!((5..=7).contains(&model.requests_to("a").len()));
}

#[test]
fn a_model_that_repeats_itself_is_warned_and_then_stopped() {
    let model = FakeModel::start(|request| Answer::call("read", json!({"path": (request.index % 2).to_string()})));
    let service = Team::new(&model, &["a"]).serve();
    assert!(service.ask("lab", "Go").contains("repeated the same tool calls"));
    assert!(model.requests()[6].last().contains("You keep repeating"));
    assert_eq!(model.count(), 8);
}

#[test]
fn a_reply_that_fails_at_its_length_limit_counts_with_all_that_it_wrote() {
    let model = FakeModel::start(|_| Answer::text("word".repeat(30_000)).finish_reason("length"));
    let team = Team::new(&model, &["a"]).set("budgets.request.tokens", json!(25_000));
    let fallbacks = json!({"primary": "fake/a", "fallbacks": ["fake/spare"]});
    let team = team.set("models.providers.fake", model.provider(&["a", "spare"]));
    let told = team.agent("a", "model", fallbacks).serve().ask("lab", "Go");
    assert!(told.contains("budgets.request.tokens"), "{told}");
    assert_eq!(model.count(), 1);
}

#[test]
fn a_coordinator_that_hands_out_the_same_task_after_each_result_is_refused() {
    let model = FakeModel::start(|request| match (request.model.as_str(), request.tool_result()) {
        ("a", None) => Answer::spawn("b", "Check it"),
        (_, refusal) => Answer::text(refusal.unwrap_or("checked")),
    });
    let service = Team::new(&model, &["a", "b"]).serve();
    assert!(service.ask("lab", "Go").contains("done 3 times"));
    service.ask("lab", "Once more");
    assert_eq!(service.tasks().len(), 6, "each request counts for itself");
}
