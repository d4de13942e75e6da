//! `thinkingDefault`, `/think`, `/model` and `/compact`.

use serde_json::{Value, json};

use crate::support::{model::*, service::*};

/// Its answer is its own id and the level that it was sent.
fn mirror() -> FakeModel {
    FakeModel::start(|request| match request.body["reasoning_effort"].as_str() {
        _ if request.system.starts_with("Summarise") => Answer::text("They talked."),
        level => Answer::text(format!("{} {}", request.model, level.unwrap_or("unset"))),
    })
}

fn team(model: &FakeModel) -> Team {
    let thinker = |id| json!({"id": id, "reasoning": true});
    let listed = json!([thinker("a"), thinker("b"), thinker("big"), thinker("secret"), {"id": "plain"}]);
    let named = json!({"fake/big": {"alias": "Large", "params": {"thinking": "high"}}, "fake/plain": {}});
    let team = Team::new(model, &["a", "b"]).set("models.providers.fake.models", listed);
    team.set("agents.defaults.models", named)
}

fn command(service: &Service, text: &str) -> String {
    service.say("lab", "ann", text);
    service.texts("lab", "notice").pop().unwrap()
}

#[test]
fn a_level_comes_from_the_message_the_chat_the_agent_the_model_or_the_defaults() {
    let model = mirror();
    let mut service = team(&model).serve();
    assert_eq!(service.ask("lab", "hi"), "a unset");
    let team = team(&model).set("agents.defaults.thinkingDefault", json!("low"));
    service.reconfigure(&team.agent("b", "thinkingDefault", json!("medium")));
    assert_eq!(service.ask("lab", "hi"), "a low");
    assert_eq!(service.ask("lab", "@b hi"), "b medium");
    command(&service, "/model large");
    assert_eq!(service.ask("lab", "hi"), "big high");
    assert!(command(&service, "/think medium").contains("medium"));
    service.restart();
    assert_eq!(service.ask("lab", "hi"), "big medium");
    assert_eq!(service.ask("lab", "/t low what is 2 + 2?"), "big low");
    assert_eq!(model.requests().pop().unwrap().last(), "ann: what is 2 + 2?");
    assert_eq!(service.ask("lab", "hi"), "big medium");
    assert_eq!(service.ask("shop", "hi"), "a low");
    command(&service, "/think default");
    command(&service, "/model default");
    assert_eq!(service.ask("lab", "hi"), "a low");
}

#[test]
fn choices_stay_within_the_operators_limits_also_when_those_tighten() {
    let model = mirror();
    let service = team(&model).serve();
    assert!(command(&service, "/model").contains("fake/a, fake/big (large), fake/plain"));
    assert!(command(&service, "/model fake/secret").contains("modelPolicy.allow"));
    assert!(command(&service, "/think max").contains("thinkingMax"));
    command(&service, "/model plain");
    assert!(command(&service, "/think high").contains("reasoning: true"));
    assert_eq!(service.ask("lab", "/think high hi"), "plain unset");
    command(&service, "/model big");
    command(&service, "/think high");
    assert_eq!(service.ask("lab", "hi"), "big high");
    assert_eq!(service.ask("lab", "/think:low hi"), "big low");

    let tighter = team(&model).set("agents.defaults.modelPolicy.allow", json!(["fake/s*"]));
    service.reconfigure(&tighter.agent("a", "thinkingMax", Value::from("low")));
    assert_eq!(service.ask("lab", "hi"), "a low");
    command(&service, "/model secret");
    assert_eq!(service.ask("lab", "/think max hi"), "secret low");
}

#[test]
fn compact_summarises_once_before_the_next_answer_with_the_persons_focus() {
    let model = mirror();
    let service = team(&model).serve();
    assert!(command(&service, "/compact").contains("nothing to summarise"));
    service.ask("lab", "the budget is 40");
    command(&service, "/compact keep the figures");
    assert_eq!(model.count(), 1);
    service.ask("lab", "next");
    service.ask("lab", "and then");
    let requests = model.requests();
    assert!(requests[1].system.contains("keep the figures") && requests[1].contains("the budget is 40"));
    assert!(requests[2].contains("They talked.") && !requests[2].contains("the budget is 40"));
    assert!(requests.len() == 4 && requests[3].contains("ann: next"));
}
