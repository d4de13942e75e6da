//! Starting, sharing, reconfiguring and stopping the service.

use std::{net::TcpListener, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    gateway::rooms::{delegating, echoing},
    support::{model::*, service::*},
};

#[test]
fn with_no_model_serve_and_send_say_what_to_set_and_rehearse_only_if_asked() {
    let home = Home::empty();
    assert!(home.run(&["serve"]).failed(2).contains("openclaw.json"));
    assert!(home.run(&["init"]).ok().contains("example team"));
    assert_eq!(home.run(&["init", "--json"]).json()["written"], json!([]));
    for command in [&["serve", "--port", "0"][..], &["send", "hello"]] {
        let why = home.run(command).failed(1);
        assert!(why.contains("ANTHROPIC_API_KEY") && why.contains("--rehearse"), "{why}");
    }
    assert!(
        home.run(&["send", "hello", "--rehearse"])
            .ok()
            .starts_with("[rehearsal]")
    );
    assert!(
        Service::start(&home, &["--rehearse"])
            .ask("lab", "hello")
            .starts_with("[rehearsal]")
    );
}

#[test]
fn a_model_chosen_from_the_environment_is_named() {
    let model = echoing();
    let home = Home::empty().env("OLLAMA_HOST", &model.url());
    home.run(&["init"]).ok();
    let service = home.serve();
    service.wait_for_log("OLLAMA_HOST");
    assert!(service.run(&["status"]).ok().contains("OLLAMA_HOST"));
    assert_eq!(model.count(), 0);
}

#[test]
fn a_second_service_says_who_holds_the_home_and_a_taken_port_is_named() {
    let model = echoing();
    let mut service = Team::new(&model, &["boss"]).serve();
    let why = service.run(&["serve"]).failed(1);
    assert!(
        why.contains(&format!("pid {}", service.pid())) && why.contains(&service.url),
        "{why}"
    );
    service.kill();
    assert_eq!(service.run(&["status", "--json"]).json()["running"], false);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    assert!(service.run(&["serve", "--port", &port]).failed(1).contains(&port));
}

#[test]
fn commands_started_together_all_work_and_each_request_is_paid_for_once() {
    let model = echoing();
    let home = &Team::new(&model, &["boss"]).write();
    thread::scope(|scope| {
        for word in ["one", "two", "three", "four"] {
            scope.spawn(move || assert_eq!(home.run(&["send", word]).ok(), format!("boss heard {word}\n")));
            scope.spawn(|| assert_eq!(home.run(&["tasks", "list", "--json"]).json(), json!([])));
        }
    });
    assert_eq!(model.count(), 4);
}

#[test]
fn commands_work_while_send_runs_the_team_and_a_signal_stops_its_request() {
    let model = delegating(&Gate::new());
    let home = Team::new(&model, &["boss", "worker"]).write();
    let send = home.command(&["send", "Add"]).spawn().unwrap();
    model.wait_for(|request| request.model == "worker");
    assert_eq!(home.run(&["tasks", "list", "--json"]).json()[0]["state"], "running");
    kill_process(Pid::from_child(&send), Signal::INT).unwrap();
    assert!(
        Ran::from(send.wait_with_output().unwrap())
            .failed(1)
            .contains("interrupted")
    );
    assert_eq!(home.run(&["tasks", "list", "--json"]).json()[0]["state"], "cancelled");
}

#[test]
fn send_says_that_its_request_outlives_a_service_that_dies() {
    let gate = Gate::new();
    let model = delegating(&gate);
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    let send = service.home.command(&["send", "Add"]).spawn().unwrap();
    model.wait_for(|request| request.model == "worker");
    service.kill();
    assert!(
        Ran::from(send.wait_with_output().unwrap())
            .failed(1)
            .contains("it goes on at the next start")
    );
    gate.open();
    service.restart();
    wait_until("the task to end", || service.tasks()[0]["state"] == "completed");
}

#[test]
fn a_broken_save_is_reported_and_the_last_good_config_stays() {
    let model = echoing();
    let team = Team::new(&model, &["boss", "worker"]);
    let mut service = team.serve();
    let broken = "{\n  agents: [,\n}";
    service.home.write("openclaw.json", broken);
    service.wait_for_log("openclaw.json:2");
    assert!(service.run(&["status"]).ok().contains("openclaw.json:2"));
    assert_eq!(service.run(&["send", "hi"]).ok(), "boss heard hi\n");

    service.reconfigure(&team.agent("worker", "default", json!(true)));
    assert_eq!(service.get("/api/v1/status")["configError"], json!(null));
    assert_eq!(service.run(&["send", "hi"]).ok(), "worker heard hi\n");

    service.home.write("openclaw.json", broken);
    service.kill();
    assert!(service.run(&["serve"]).failed(2).contains("openclaw.json:2"));
    assert_eq!(service.home.read("openclaw.json"), broken);
}

#[test]
fn sigterm_lets_the_step_in_flight_finish_and_tells_a_waiting_caller() {
    let gate = Gate::new();
    let model = delegating(&gate);
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    let mut events = service.call("GET", "/api/v1/events").events();
    events.next();
    let waiting = service
        .call("POST", "/api/v1/requests")
        .json(&json!({"text": "Add"}))
        .start();
    model.wait_for(|request| request.model == "worker");
    service.signal(Signal::TERM);
    wait_until("the drain", || service.anonymous("GET", "/readyz").send().status == 503);
    gate.open();
    let told = waiting.wait().unwrap();
    assert!(told.error(503).contains("r1 is stored"));
    assert_eq!(told.header("x-should-retry"), "false");
    assert!(service.wait_for_exit().success());
    assert!(events.count() > 0);
    service.restart();
    assert_eq!(
        service.wait_for_request(&json!({"requestId": "r1"}))["answer"],
        "It is 4."
    );
    assert_eq!(model.count(), 3);
}

#[test]
fn the_log_has_the_level_that_is_asked_for() {
    let model = echoing();
    let home = Team::new(&model, &["boss"]).write();
    assert_eq!(home.run(&["send", "hi"]).stderr, "");
    let log = home.env("CLAWCREW_LOG", "debug").run(&["send", "hi"]).stderr;
    assert!(
        log.contains("r2") && log.contains("agent:boss:") && !log.contains("fake-model-key"),
        "{log}"
    );
    assert!(
        home.env("CLAWCREW_LOG", "loud")
            .run(&["status"])
            .failed(2)
            .contains("CLAWCREW_LOG")
    );
}
