//! `messages.queue`: a message that comes while the chat's agent is at work.

use super::*;
use crate::support::model::{FakeModel, Gate};

/// "30 days" takes two steps, of which the first waits for the gate.
fn working(mode: Option<&str>) -> (FakeModel, Gate, Service) {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.last() {
        said if said.ends_with("30 days") => Answer::call("read", json!({"path": "."})).after(&held),
        _ if request.tool_result().is_some() => Answer::text("30 done"),
        _ => boss(request),
    });
    let mut team = Team::new(&model, &["boss"]);
    if let Some(mode) = mode {
        team = team.set("messages.queue", json!({"mode": "steer", "byChannel": {"web": mode}}));
    }
    let service = team.serve();
    (model, gate, service)
}

fn replies_with(mode: Option<&str>, later: &[(&str, &str)]) -> Vec<String> {
    let (model, gate, service) = working(mode);
    service.say("lab", "ann", "30 days");
    model.wait_for_count(1);
    for (sender, text) in later {
        service.say("lab", sender, text);
    }
    gate.open();
    service.wait_until_idle();
    service.texts("lab", "reply")
}

#[test]
fn a_second_message_joins_the_work_and_both_requests_end_with_one_answer() {
    let (model, gate, mut service) = working(None);
    let first = service.say("lab", "ann", "30 days");
    model.wait_for_count(1);
    let second = service.say("lab", "ann", "Wait, make it 60");
    service.restart();
    model.wait_for_count(2);
    gate.open();
    for request in [first, second] {
        assert_eq!(answer_of(&service, &request), "Heard ann: Wait, make it 60");
    }
    assert_eq!(service.texts("lab", "reply").len(), 1);
    service.wait_for_notice("lab", "boss has read this");
}

#[test]
fn another_persons_message_has_its_own_turn() {
    assert_eq!(replies_with(None, &[("bob", "60")]), ["30 done", "Heard bob: 60"]);
}

#[test]
fn the_other_modes_queue_collect_and_interrupt() {
    let later = [("ann", "a"), ("ann", "b")];
    assert_eq!(
        replies_with(Some("followup"), &later),
        ["30 done", "Heard ann: a", "Heard ann: b"]
    );
    assert_eq!(replies_with(Some("collect"), &later), ["30 done", "Heard ann: b"]);
    assert_eq!(replies_with(Some("interrupt"), &later[..1]), ["Heard ann: a"]);
    assert_eq!(replies_with(Some("followup"), &[("ann", "/steer a")]), ["Heard ann: a"]);
}

#[test]
fn one_callers_message_never_joins_anothers_request() {
    let (model, gate, service) = working(None);
    let call = |text: &str| {
        let body = json!({"text": text, "conversation": "shared"});
        service.post("/api/v1/requests", body).expect(200)["text"].clone()
    };
    std::thread::scope(|scope| {
        let first = scope.spawn(|| call("30 days"));
        model.wait_for_count(1);
        let second = scope.spawn(|| call("60"));
        wait_until("both", || service.get("/api/v1/status")["openRequests"] == 2);
        gate.open();
        assert_eq!([first.join().unwrap(), second.join().unwrap()], ["30 done", "Heard 60"]);
    });
}
