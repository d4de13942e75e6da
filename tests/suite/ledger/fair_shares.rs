//! Chats take turns at the slots, however much work one of them has.

use clawcrew::domain::FairQueue;
use serde_json::json;

use crate::support::{model::*, service::*};

#[test]
fn a_chat_with_a_backlog_of_tasks_does_not_keep_another_waiting() {
    const BACKLOG: usize = 120;
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "b" => Answer::text("done").after(&held),
        _ if request.is_results() => Answer::text("All done."),
        _ if request.last().ends_with("one") => Answer::spawn("b", "the small job"),
        _ => (0..BACKLOG).fold(Answer::text(""), |answer, task| {
            answer.and_spawn("b", &format!("bulk {task}"))
        }),
    });
    let team = Team::new(&model, &["a", "b"]).set("agents.defaults.maxConcurrent", json!(4));
    let service = team
        .set("agents.defaults.subagents.maxChildrenPerAgent", json!(BACKLOG))
        .serve();
    service.say("busy", "ann", "many");
    model.wait_for_open(3);
    service.say("quiet", "bob", "one");
    // It is among the turns that run, and waits for a slot.
    let has_queued = |task: &serde_json::Value| task["timeline"].to_string().contains("queued");
    service.wait_for_task(|task| task["task"] == "the small job" && has_queued(task));
    gate.open();
    service.wait_until_idle();
    let place = model
        .requests_to("b")
        .iter()
        .position(|request| request.contains("the small job"))
        .unwrap();
    // Three had slots before it, and it is second in turn. Calls that start together may arrive in any order.
    assert!(place < 20, "{place} calls came before it");
}

#[test]
fn no_key_is_served_twice_while_another_waits_and_each_keeps_its_order() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut queue, mut waiting, mut passed) = (FairQueue::default(), [const { Vec::new() }; 4], [[0; 4]; 4]);
        for item in 0..200 {
            if rng.bool() {
                let key = rng.usize(..4).min(rng.usize(..4));
                queue.push(key, item);
                waiting[key].push(item);
            } else if let Some((key, item)) = queue.pop(|_| true) {
                assert_eq!(waiting[key].remove(0), item, "seed {seed}");
                passed[key] = [0; 4];
                for other in (0..4).filter(|other| *other != key && !waiting[*other].is_empty()) {
                    passed[other][key] += 1;
                    assert_eq!(passed[other][key], 1, "seed {seed}");
                }
            } else {
                assert!(waiting.iter().all(Vec::is_empty), "seed {seed}");
            }
        }
    }
}
