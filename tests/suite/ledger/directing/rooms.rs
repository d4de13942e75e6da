//! `@agent` in an agent's reply in a room.

use super::*;
use crate::support::model::FakeModel;

#[test]
fn a_reply_hands_over_to_an_allowed_agent_with_what_was_said() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "boss" => Answer::text("@writer please draft it, not @clerk or mail@writer"),
        _ => Answer::text("Drafted, @boss"),
    });
    let team = Team::new(&model, &["boss", "writer", "clerk"]);
    let service = team.allow("boss", &["writer"]).serve();
    service.ask("lab", "A poem on tea");
    service.wait_until_idle();
    assert_eq!(service.texts("lab", "reply")[1..], ["Drafted, @boss"]);
    let requests = model.requests();
    assert_eq!(requests.len(), 2);
    assert!(requests[0].system.contains("@writer") && !requests[0].system.contains("@clerk"));
    assert!(requests[1].contains("ann: A poem on tea") && requests[1].contains("boss: @writer please"));
}

#[test]
fn agents_that_always_answer_each_other_stop_at_the_hop_limit_until_a_person_writes() {
    let model = FakeModel::start(|request| Answer::text(if request.model == "a" { "@b go" } else { "@a go" }));
    let team = Team::new(&model, &["a", "b"]).allow("b", &["a"]);
    let service = team.set("budgets.request.hops", json!(3)).serve();
    for round in 1..=2 {
        service.ask("lab", "Begin");
        service.wait_until_idle();
        assert_eq!(model.count(), round * 4);
        assert_eq!(service.texts("lab", "notice").len(), round);
    }
}
