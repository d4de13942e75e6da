//! What reviewers, steps and requesters are told of a task: all that they need, and no noise.

use serde_json::{Value, json};

use crate::support::{model::*, service::*};

/// The coordinator makes these spawns, reworks t1 on "More", and answers with whatever else it is told.
fn team(spawns: Vec<Value>, mut dev: impl FnMut(&Request) -> Answer + Send + 'static) -> (FakeModel, Team) {
    let model = FakeModel::start(move |request| match (request.model.as_str(), request.last()) {
        ("boss", "ann: Go") => {
            let first = Answer::call("sessions_spawn", spawns[0].clone());
            let rest = spawns[1..].iter().cloned();
            rest.fold(first, |answer, spawn| answer.and_call("sessions_spawn", spawn))
        }
        ("boss", "ann: More") => Answer::call("sessions_send", json!({"sessionKey": "t1", "message": "Use JSON"})),
        ("boss", said) if said.ends_with("Which year?") => Answer::report("completed", "2031"),
        ("boss", said) => Answer::text(said),
        ("critic", _) => Answer::call(
            "task_report",
            json!({"status": "completed", "summary": "Good", "verdict": "approved"}),
        ),
        _ => dev(request),
    });
    let team = Team::new(&model, &["boss", "dev", "critic"]);
    (model, team)
}

fn reviewed() -> Vec<Value> {
    vec![json!({"agentId": "dev", "task": "Fix the parser", "review": "critic"})]
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        let found = rest.split_once(part);
        rest = found
            .unwrap_or_else(|| panic!("no {part:?} at its place in:\n{text}"))
            .1;
    }
}

#[test]
fn a_reviewer_is_told_the_messages_and_answers_that_the_author_got() {
    let gate = Gate::new();
    let held = gate.clone();
    let mut calls = 0;
    let (model, team) = team(reviewed(), move |_| {
        calls += 1;
        match calls {
            1 => Answer::report("completed", "Too soon").after(&held),
            2 => Answer::call("ask", json!({"question": "Which colour?", "options": ["red", "蓝色"]})),
            3 => Answer::call("sessions_send", json!({"agentId": "boss", "message": "Which year?"})),
            _ => Answer::report("completed", "Fixed"),
        }
    });
    let service = team.serve();
    let asked = service.say("lab", "ann", "Go");
    model.wait_for(|request| request.model == "dev");
    service.say("lab", "ann", "/steer t1 At most 50%");
    gate.open();
    service.wait_for_notice("lab", "Which colour?");
    service.say("lab", "ann", "/answer a1 2");
    service.wait_for_request(&asked);
    assert_in_order(
        model.requests_to("critic")[0].last(),
        &[
            "[The task]\nFix the parser\n",
            "from ann]\nAt most 50%\n",
            "ann was asked: Which colour?]\n蓝色\n",
            "boss was asked: Which year?]\n2031\n",
            "[The result]\nFixed",
        ],
    );
}

#[test]
fn the_reviewer_of_a_rework_is_told_the_first_task_too() {
    let (model, team) = team(reviewed(), |request| match request.contains("Use JSON") {
        true => Answer::report("completed", "Fixed"),
        false => Answer::report("needs_input", "Which format?"),
    });
    let service = team.serve();
    assert!(service.ask("lab", "Go").contains("\nsessionKey: t1\n"));
    service.ask("lab", "More");
    assert_in_order(
        model.requests_to("critic")[0].last(),
        &["[The task]\nFix the parser\n", "from boss]\nUse JSON\n", "[The result]"],
    );
}

#[test]
fn a_retry_from_the_beginning_keeps_what_the_task_was_told() {
    let spawn = json!({"agentId": "dev", "task": "Fix the parser"});
    let (model, team) = team(vec![spawn], |request| match request.contains("Which format?") {
        true => Answer::report("failed", "No luck"),
        false => Answer::call("ask", json!({"question": "Which format?"})),
    });
    let service = team.serve();
    let asked = service.say("lab", "ann", "Go");
    service.wait_for_notice("lab", "Which format?");
    service.say("lab", "ann", "/answer a1 YAML");
    service.wait_for_request(&asked);
    service.run(&["tasks", "retry", "t1", "--fresh"]).ok();
    let retry = model.wait_for(|request| request.model == "dev" && request.contains("[Task t2"));
    assert_in_order(retry.last(), &["Fix the parser\n", "Which format?]\nYAML"]);
}

#[test]
fn a_passed_check_is_named_without_its_long_output() {
    let (model, team) = team(
        vec![
            json!({"agentId": "dev", "task": "One", "label": "one", "check": "seq 7000 7200"}),
            json!({"agentId": "dev", "task": "Two", "after": ["one"], "check": "seq 7000 7200", "review": "critic"}),
        ],
        |_| Answer::report("completed", "Fixed"),
    );
    let service = team.serve();
    let results = service.ask("lab", "Go");
    let evidence = "Evidence: The runtime ran `seq 7000 7200`, which passed; critic approved it in t3: Good";
    assert!(results.contains(evidence), "{results}");
    assert!(model.requests().iter().all(|request| !request.contains("7199\n")));
    let output = &service.get("/api/v1/tasks/t1")["check"]["runs"][0]["output"];
    assert!(output.as_str().unwrap().contains("7199\n"));
    assert!(model.requests_to("boss")[1].contains("t2 will start by itself after t1."));
}

#[test]
fn a_failed_check_is_quoted_in_whole_lines() {
    let spawn = json!({"agentId": "dev", "task": "One", "check": "seq -f 'case %g went wrong' 900; exit 1"});
    let (model, team) = team(vec![spawn], |_| Answer::report("completed", "Fixed"));
    let results = team.serve().ask("lab", "Go");
    for told in [results.as_str(), model.requests_to("dev")[1].last()] {
        let (_, output) = told.rsplit_once("exit 1").unwrap();
        let cases = output.lines().skip(1).take_while(|line| !line.starts_with("[exit"));
        let cases = Vec::from_iter(cases.filter(|line| *line != "[…]"));
        let is_whole = |line: &&str| line.starts_with("case ") && line.ends_with(" went wrong");
        assert!(cases.len() > 10 && cases.iter().all(is_whole), "{told}");
    }
}

#[test]
fn an_agent_is_offered_only_what_it_can_do_and_one_way_to_ask() {
    let (model, team) = team(reviewed(), |_| Answer::report("completed", "Fixed"));
    let team = team.set("agents.entries.critic.subagents.allowAgents", json!([]));
    team.serve().ask("lab", "Go");
    let send = model.requests_to("critic")[0].tool("sessions_send").to_string();
    assert!(send.contains("your requester") && !send.contains("that you gave") && !send.contains("sessionKey"));
    assert!(
        !model.requests_to("boss")[0]
            .system
            .contains("make the question your answer")
    );

    let model = FakeModel::answering([Answer::text("Hello.")]);
    let team = Team::new(&model, &["boss"]).set("tools.deny", json!(["ask"]));
    team.serve().ask("lab", "Hello");
    assert!(model.requests()[0].system.contains("make the question your answer"));
}
