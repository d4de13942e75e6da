//! Every task ends and somebody hears: deadlines, orphans, stopping and repeated failure.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{model::*, service::*};

fn spawn_within(agent: &str, seconds: u64) -> Answer {
    Answer::call(
        "sessions_spawn",
        json!({"agentId": agent, "task": "work", "runTimeoutSeconds": seconds}),
    )
}

/// `a` asks `b`, which asks `c`, whose model hangs. `a` says whatever it hears.
fn chain(seconds: u64) -> (FakeModel, Team) {
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "a" if request.last() == "ann: Go" => spawn_within("b", seconds),
        "a" => Answer::text(request.last()),
        "b" if request.is_results() => Answer::report("failed", request.last()),
        "b" => Answer::spawn("c", "hang"),
        _ => Answer::hang(),
    });
    let team = Team::new(&model, &["a", "b", "c"]).allow("b", &["c"]);
    (model, team)
}

fn started_chain() -> (FakeModel, Team, Service) {
    let (model, team) = chain(600);
    let service = team.serve();
    service.say("lab", "ann", "Go");
    model.wait_for(|request| request.model == "c");
    (model, team, service)
}

fn states(service: &Service) -> Vec<Value> {
    service.tasks().iter().rev().map(|task| task["state"].clone()).collect()
}

#[test]
fn a_task_past_its_deadline_ends_with_all_below_it_and_its_requester_hears_once() {
    let (model, team) = chain(3);
    let service = team.serve();
    assert!(service.ask("lab", "Go").contains("t1 b: timed_out"));
    model.wait_for_open(0);
    assert_eq!(states(&service), ["timed_out", "cancelled"]);
    assert!(
        service.tasks()[0]["report"]["summary"]
            .as_str()
            .unwrap()
            .contains("t1 ended")
    );
    assert_eq!(model.requests_to("a").len(), 2);
}

#[test]
fn time_shut_down_or_asleep_does_not_count() {
    let gate = Gate::new();
    let model = FakeModel::answering([
        spawn_within("b", 6),
        Answer::hang(),
        Answer::text("4").after(&gate),
        Answer::text("ok"),
    ]);
    let mut service = Team::new(&model, &["a", "b"]).serve();
    service.say("lab", "ann", "Go");
    model.wait_for_count(2);
    service.kill();
    std::thread::sleep(Duration::from_millis(6100));
    service.restart();
    model.wait_for_count(3);
    service.signal(Signal::STOP);
    std::thread::sleep(Duration::from_millis(6100));
    service.signal(Signal::CONT);
    // Any command makes the ledger look at its clock.
    assert!(service.ask("lab", "/tasks").contains("t1 b running"));
    gate.open();
    service.wait_until_idle();
    assert_eq!(states(&service), ["completed"]);
}

#[test]
fn time_in_a_queue_does_not_count() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "a" if request.last() == "ann: slow" => Answer::spawn("slow", "work"),
        "a" if request.last() == "ann: quick" => spawn_within("quick", 2),
        "slow" => Answer::text("done").after(&held),
        _ => Answer::text("done"),
    });
    // Four slots leave three for tasks.
    let service = Team::new(&model, &["a", "slow", "quick"])
        .set("agents.defaults.maxConcurrent", json!(4))
        .serve();
    for room in ["x", "y", "z"] {
        service.say(room, "ann", "slow");
    }
    model.wait_for_count(6);
    service.say("lab", "ann", "quick");
    service.wait_for_task(|task| task["agentId"] == "quick");
    std::thread::sleep(Duration::from_millis(2500));
    assert_eq!(service.tasks()[0]["state"], "queued");
    gate.open();
    service.wait_until_idle();
    assert_eq!(states(&service), ["completed"; 4]);
}

#[test]
fn a_task_that_fails_takes_its_own_tasks_with_it() {
    let gate = Gate::new();
    let more = Answer::call("sessions_spawn", json!({"agentId": "c", "task": "hang", "more": true}));
    let (mut b, held) = (Some(more), gate.clone());
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "a" if request.is_results() => Answer::text(request.last()),
        "a" => Answer::spawn("b", "work"),
        "b" => b.take().unwrap_or_else(|| Answer::error(400, "b broke").after(&held)),
        _ => Answer::hang(),
    });
    let service = Team::new(&model, &["a", "b", "c"]).allow("b", &["c"]).serve();
    service.say("lab", "ann", "Go");
    model.wait_for(|request| request.model == "c");
    gate.open();
    let answer = service.wait_for_replies("lab", 1).remove(0);
    assert!(
        answer.contains("b broke") && answer.contains("without the results of its own tasks t2"),
        "{answer}"
    );
    model.wait_for_open(0);
    assert_eq!(states(&service), ["failed", "cancelled"]);
}

#[test]
fn stop_ends_the_whole_tree_and_its_model_calls_and_wakes_nobody() {
    let (model, _, service) = started_chain();
    assert_eq!(service.ask("elsewhere", "/stop"), "Nothing is running.");
    assert_eq!(service.ask("lab", "/stop"), "Stopped 1 request and 2 tasks.");
    model.wait_for_open(0);
    assert_eq!(states(&service), ["cancelled"; 2]);
    assert_eq!(service.ask("lab", "Hello"), "ann: Hello");
    let requests = model.requests_to("a");
    assert!(requests.len() == 2 && requests[1].contains("was stopped") && requests[1].tail.is_empty());
}

#[test]
fn new_forgets_the_history_and_fences_what_was_running() {
    let (model, _, service) = started_chain();
    assert!(service.ask("lab", "/new").contains("Stopped 2 tasks"));
    model.wait_for_open(0);
    assert_eq!(service.ask("lab", "Hello"), "ann: Hello");
    assert_eq!(model.requests().pop().unwrap().messages.len(), 1);
    assert_eq!(service.tasks().len(), 2, "the history stays");
}

#[test]
fn cancelling_a_task_wakes_its_requester_and_a_retry_reports_to_the_chat() {
    let (model, _, service) = started_chain();
    service.run(&["tasks", "cancel", "t1"]).ok();
    assert!(service.wait_for_replies("lab", 1)[0].contains("t1 b: cancelled"));
    model.wait_for_open(0);
    assert!(
        service
            .run(&["tasks", "cancel", "t1"])
            .failed(1)
            .contains("already ended")
    );
    service.run(&["tasks", "retry", "t1"]).ok();
    model.wait_for_open(1);
    service.wait_for_task(|task| task["id"] == "t4");
    service.run(&["tasks", "cancel", "t4"]).ok();
    assert!(service.wait_for_replies("lab", 2)[1].contains("t3 b: failed (an operator's retry of t1"));
}

#[test]
fn the_tasks_of_an_agent_that_leaves_the_config_are_reaped() {
    let (model, mut team, mut service) = started_chain();
    service.kill();
    team.0["agents"]["entries"].as_object_mut().unwrap().shift_remove("c");
    service.home.save(&team.clone().allow("a", &["b"]).allow("b", &[]));
    service.restart();
    assert!(service.wait_for_replies("lab", 1)[0].contains("c has left the config"));
    assert_eq!(
        (states(&service), model.requests_to("c").len()),
        (vec![json!("failed"); 2], 1)
    );
}

#[test]
fn long_work_posts_progress_at_no_model_cost() {
    let (model, team) = chain(600);
    let service = team.set("agents.defaults.progressSeconds", json!(1)).serve();
    service.say("lab", "ann", "Go");
    wait_until("two notices", || {
        service
            .texts("lab", "notice")
            .iter()
            .filter(|it| it.contains("t2 c running"))
            .count()
            >= 2
    });
    assert_eq!(model.count(), 3);
}

/// Waits until a new room's work has had two progress notices, so that every older timer has been due.
fn let_timers_pass(service: &Service, room: &str) {
    service
        .home
        .write("workflows/slow.yaml", "steps: [{id: a, run: sleep 100}]");
    service.say(room, "ann", "/run slow");
    wait_until("two notices", || progress_notices(service, room) >= 2);
}

fn progress_notices(service: &Service, room: &str) -> usize {
    service
        .texts(room, "notice")
        .iter()
        .filter(|text| text.contains("is still working"))
        .count()
}

#[test]
fn work_that_waits_for_a_person_posts_no_progress_until_it_goes_on() {
    let model = FakeModel::start(|request| match request.last() {
        "ann: Delegate" => Answer::spawn("b", "work"),
        _ => Answer::call("exec", json!({"command": "sleep 100"})),
    });
    let team = Team::new(&model, &["a", "b"]).set("tools.exec", json!({"security": "full", "ask": "always"}));
    let service = team.set("agents.defaults.progressSeconds", json!(1)).serve();
    service.home.write(
        "workflows/asks.yaml",
        "steps: [{id: a, approval: true}, {id: b, run: sleep 100}]",
    );
    let rooms = [("own", "Go"), ("task", "Delegate"), ("run", "/run asks")].map(|(room, text)| {
        service.say(room, "ann", text);
        service.wait_for_notice(room, "/approve");
        room
    });
    let_timers_pass(&service, "first");
    let before = rooms.map(|room| progress_notices(&service, room));
    let_timers_pass(&service, "second");
    assert_eq!(rooms.map(|room| progress_notices(&service, room)), before);
    for (room, before) in rooms.into_iter().zip(before) {
        service.say(room, "ann", "/approve");
        wait_until("progress", || progress_notices(&service, room) > before);
    }
}

#[test]
fn a_rehearsing_service_posts_no_progress_for_real_work() {
    let (model, team) = chain(600);
    let mut service = team.set("agents.defaults.progressSeconds", json!(1)).serve();
    service.say("lab", "ann", "Go");
    model.wait_for(|request| request.model == "c");
    service.kill();
    let mut rehearsal = Service::start(&service.home, &["--rehearse"]);
    let before = progress_notices(&rehearsal, "lab");
    let_timers_pass(&rehearsal, "play");
    assert_eq!(progress_notices(&rehearsal, "lab"), before);
    rehearsal.kill();
    service.restart();
    wait_until("progress", || progress_notices(&service, "lab") > before);
}

#[test]
fn three_failures_in_a_row_stop_the_retries_and_tell_the_coordinator_and_the_person() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "a" if request.tool_result().is_some() => Answer::text(request.last()),
        "a" => Answer::spawn("b", &format!("try {}", request.index)),
        _ => Answer::text(""),
    });
    let service = Team::new(&model, &["a", "b"]).serve();
    let answer = service.ask("lab", "Go");
    assert_eq!(answer.matches("empty answer").count(), 3, "{answer}");
    assert!(
        service
            .wait_for_notice("lab", "b failed 3 times in a row")
            .contains("t3")
    );
    assert_eq!(states(&service), ["failed"; 3]);
    service.ask("lab", "Go again");
    assert_eq!(service.tasks().len(), 6, "a new request may try again");
}

#[test]
fn a_task_that_goes_wrong_wakes_the_coordinator_before_the_others_end() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "a" if request.is_results() => Answer::text(format!("{}|{}", request.last(), request.tail)),
        "a" => Answer::spawn("b", "x").and_spawn("c", "y"),
        "b" => Answer::report("needs_input", "which x?"),
        _ => Answer::text("y done").after(&held),
    });
    let service = Team::new(&model, &["a", "b", "c"]).serve();
    let asked = service.say("lab", "ann", "Go");
    let early = service.wait_for_replies("lab", 1).remove(0);
    assert!(early.contains("which x?|") && early.contains("t2 c"), "{early}");
    gate.open();
    let answer = service.wait_for_request(&asked)["answer"].to_string();
    assert!(answer.contains("y done") && !answer.contains("which x?"), "{answer}");
}

#[test]
fn new_in_a_rehearsal_leaves_real_work_alone() {
    let (_model, _, mut service) = started_chain();
    service.kill();
    let rehearsal = Service::start(&service.home, &["--rehearse"]);
    let told = rehearsal.say("lab", "ann", "/new and hello");
    assert_eq!(
        told["answer"],
        "A new conversation starts here. No agent has read the rest: send it by itself."
    );
    assert!(rehearsal.tasks().iter().all(|task| task["report"].is_null()));
}

#[test]
fn a_request_is_not_handed_to_an_agent_that_has_left_the_config() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |_| Answer::report("out_of_scope", "Not my job.").after(&held));
    let service = Team::new(&model, &["a", "b"]).serve();
    service.say("lab", "ann", "@b Go");
    model.wait_for_count(1);
    service.reconfigure(&Team::new(&model, &["b"]));
    gate.open();
    assert_eq!(service.wait_for_replies("lab", 1), ["Not my job."]);
}

#[test]
fn cancelling_a_task_also_ends_its_sends_that_want_no_answer() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "a" if request.is_results() => Answer::text("Heard."),
        "a" => Answer::spawn("b", "work"),
        "b" if request.tool_result().is_none() => Answer::call(
            "sessions_send",
            json!({"agentId": "c", "message": "FYI", "timeoutSeconds": 0}),
        ),
        _ => Answer::hang(),
    });
    let team = Team::new(&model, &["a", "b", "c"]);
    let service = team
        .set("tools.agentToAgent", json!({"enabled": true, "allow": ["*"]}))
        .serve();
    service.say("lab", "ann", "Go");
    model.wait_for(|request| request.model == "c");
    service.run(&["tasks", "cancel", "t1"]).ok();
    assert_eq!(states(&service), ["cancelled", "cancelled"]);
    assert_eq!(service.wait_for_replies("lab", 1), ["Heard."]);
}
