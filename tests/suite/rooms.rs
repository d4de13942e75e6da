//! Rooms and their tasks, over HTTP.

use serde_json::json;

use crate::support::{model::*, service::*};

/// The boss delegates everything, and the worker answers once the gate is open.
pub fn delegating(gate: &Gate) -> FakeModel {
    let gate = gate.clone();
    FakeModel::start(move |request| match request.model.as_str() {
        "worker" => Answer::report("completed", "4").after(&gate).usage(200, 20, 50),
        _ if request.is_results() => Answer::text("It is 4.").usage(300, 30, 100),
        _ => Answer::spawn("worker", "Add 2 and 2").usage(100, 10, 0),
    })
}

#[test]
fn a_room_gets_one_answer_after_a_kill_during_delegated_work() {
    let gate = Gate::new();
    let model = delegating(&gate);
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    service.say("lab", "ann", "Add 2 and 2");
    model.wait_for(|request| request.model == "worker");
    service.restart();
    gate.open();
    assert_eq!(service.wait_for_replies("lab", 1), ["It is 4."]);
    let task = service.wait_for_task(|task| task["state"] == "completed");
    assert_eq!((&task["agentId"], &task["parentId"]), (&json!("worker"), &json!(null)));
    assert_eq!((&task["task"], &task["report"]["summary"]), (&json!("Add 2 and 2"), &json!("4")));
    assert_eq!(service.run(&["send", "Again"]).ok(), "It is 4.\n");
    assert!(service.terminate().success());
    assert_eq!(service.run(&["send", "Again"]).ok(), "It is 4.\n");
}
