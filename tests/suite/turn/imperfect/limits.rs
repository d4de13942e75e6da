//! Wrapping up near a limit.

use std::time::Duration;

use super::*;

/// Works on until it is told of a limit.
fn tireless(request: &Request) -> Answer {
    if request.tail.contains("close to your") {
        Answer::text("So far: 17 crates.")
    } else {
        another_read(request)
    }
}

#[test]
fn near_each_limit_a_task_is_told_and_its_requester_gets_what_it_has() {
    for (key, value, word, named) in [
        ("agents.defaults.maxSteps", 6, "step limit", "maxSteps"),
        ("budgets.request.modelCalls", 9, "budget limit", "budgets"),
        ("budgets.daily.tokens", 40_000, "budget limit", "budgets"),
    ] {
        let model = delegating(tireless);
        let service = Team::new(&model, &["a", "b"]).set(key, json!(value)).serve();
        service.ask("lab", "Go");
        let told = service.texts("lab", "reply").concat();
        assert!(
            told.contains("t1 b: failed") && told.contains("unfinished") && told.contains(named),
            "{key}: {told}"
        );
        assert!(told.contains("17 crates"), "{key}: {told}");
        assert!(model.requests_to("b").last().unwrap().tail.contains(word));
    }
}

#[test]
fn near_its_deadline_a_task_is_told() {
    let model = delegating(|request| tireless(request).delay(Duration::from_millis(150)));
    let team = Team::new(&model, &["a", "b"]).set("agents.defaults.subagents.runTimeoutSeconds", json!(12));
    let told = team.serve().ask("lab", "Go");
    assert!(
        told.contains("unfinished") && told.contains("time limit") && told.contains("17 crates"),
        "{told}"
    );
}

#[test]
fn a_command_that_would_outlast_the_deadline_is_stopped_in_time_for_a_report() {
    let model = delegating(|request| match request.tail.as_str() {
        "" => Answer::call("exec", json!({"command": "sleep 600"})),
        _ => Answer::text("So far: 17 crates."),
    });
    let team = Team::new(&model, &["a", "b"]).set("agents.defaults.subagents.runTimeoutSeconds", json!(15));
    let told = team.serve().ask("lab", "Go");
    assert!(told.contains("time limit") && told.contains("17 crates"), "{told}");
    assert!(model.requests_to("b")[1].contains("nearly out of time"));
}

#[test]
fn a_report_that_was_hurried_says_so_whatever_its_status() {
    let model = delegating(|request| match request.tail.as_str() {
        "" => another_read(request),
        _ => Answer::report("completed", "17 crates"),
    });
    let team = Team::new(&model, &["a", "b"]).set("agents.defaults.maxSteps", json!(4));
    let told = team.serve().ask("lab", "Go");
    assert!(
        told.contains("completed") && told.contains("may be unfinished"),
        "{told}"
    );
}

#[test]
fn a_chat_gets_the_answer_so_far_with_a_mark() {
    let model = FakeModel::start(tireless);
    let service = Team::new(&model, &["a"])
        .set("agents.defaults.maxSteps", json!(4))
        .serve();
    let answer = service.ask("lab", "Count");
    assert!(
        answer.starts_with("So far: 17 crates.") && answer.contains("may be unfinished"),
        "{answer}"
    );
    assert_eq!(model.count(), 4);
}

#[test]
fn by_default_a_task_may_take_well_over_two_hundred_steps() {
    let model = delegating(|request| match request.index {
        ..=220 => another_read(request),
        _ => Answer::report("completed", "All read."),
    });
    let told = Team::new(&model, &["a", "b"]).serve().ask("lab", "Go");
    assert!(told.contains("All read.") && !told.contains("unfinished"), "{told}");
}
