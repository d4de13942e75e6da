//! What a chat sees when providers misbehave.

use serde_json::json;

use crate::support::{model::*, service::*};

fn with_fallback(model: &FakeModel) -> Team {
    Team::new(model, &["a", "spare"]).agent("a", "model", json!({"primary": "fake/a", "fallbacks": ["fake/spare"]}))
}

#[test]
fn a_rate_limit_is_tried_again_and_then_the_fallback_answers() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "a" => Answer::error(429, "slow down").header("retry-after", "0"),
        _ => Answer::text("from the spare").reasoning("a private thought"),
    });
    let service = with_fallback(&model).serve();
    assert_eq!(service.ask("lab", "Go"), "from the spare");
    assert_eq!(model.requests_to("a").len(), 3);
    assert!(!json!(service.messages("lab")).to_string().contains("private thought"));
}

#[test]
fn a_400_is_not_resent_and_its_text_reaches_the_chat_less_the_key() {
    let model = FakeModel::start(|_| Answer::error(400, "the key fake-model-key may not use this model"));
    let service = Team::new(&model, &["a"]).serve();
    let told = service.ask("lab", "Go");
    assert!(
        told.contains("HTTP 400") && told.contains("may not use this model"),
        "{told}"
    );
    assert!(!told.contains("fake-model-key") && !service.log().contains("fake-model-key"));
    assert_eq!(model.count(), 1);
}

#[test]
fn a_hung_call_is_noticed_told_and_made_elsewhere() {
    let model = FakeModel::start(|it| {
        if it.model == "a" {
            Answer::hang()
        } else {
            Answer::text("from the spare")
        }
    });
    let service = with_fallback(&model)
        .set("models.providers.fake.timeoutSeconds", json!(3))
        .serve();
    assert_eq!(service.ask("lab", "Go"), "from the spare");
    assert!(
        service
            .wait_for_notice("lab", "timed out")
            .contains("Trying fake/spare")
    );
}

#[test]
fn a_cut_stream_is_never_a_success() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "b" if request.is_task() => Answer::text("half an ans").cut(),
        "b" => Answer::text("OK"),
        _ if request.is_results() => Answer::text(request.last()),
        _ => Answer::spawn("b", "work"),
    });
    let answer = Team::new(&model, &["a", "b"]).serve().ask("lab", "Go");
    assert!(
        answer.contains("t1 b: failed") && answer.contains("cut off") && !answer.contains("half an"),
        "{answer}"
    );
}

#[test]
fn when_the_coordinators_own_model_is_down_the_runtime_delivers_the_results() {
    let model = FakeModel::answering([
        Answer::spawn("b", "Add"),
        Answer::text("the sum is 4"),
        Answer::error(401, "key revoked"),
    ]);
    let told = Team::new(&model, &["a", "b"])
        .set("agents.defaults.outageMinutes", json!(0))
        .serve()
        .ask("lab", "Go");
    assert!(
        told.contains("a could not answer") && told.contains("key revoked") && told.contains("the sum is 4"),
        "{told}"
    );
}
