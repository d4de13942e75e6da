//! Inspecting and steering from the command line, with the service up or down.

use serde_json::json;

use crate::{
    gateway::rooms::{delegating, echoing},
    support::{model::*, service::*},
};

#[track_caller]
fn assert_shows(text: &str, parts: &[&str]) {
    let text = text
        .split(' ')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    parts
        .iter()
        .for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

#[test]
fn each_command_shows_the_same_with_the_service_up_or_down() {
    let model = FakeModel::start(|request| match (request.model.as_str(), request.is_results()) {
        ("boss", false) => Answer::spawn("writer", "写一份报告"),
        ("boss", true) => Answer::text("Here it is."),
        ("writer", true) => Answer::call(
            "task_report",
            json!({"status": "completed", "summary": "Done", "artifacts": ["a.md"]}),
        ),
        ("writer", _) if request.is_task() => Answer::call("write", json!({"path": "a.md", "content": "报告"})),
        ("writer", _) => Answer::spawn("critic", "Review it"),
        _ => Answer::report("completed", "Fine"),
    });
    let mut service = Team::new(&model, &["boss", "writer", "critic"])
        .allow("writer", &["critic"])
        .serve();
    service.ask("a b%2Fc", "Write");
    let artifact = service.home.path("workspaces/writer/a.md").display().to_string();
    let cases: [(&[&str], &[&str]); 7] = [
        (
            &["tasks", "list"],
            &["t1 r1 writer completed", "└ t2 r1 critic completed", "写一份报告"],
        ),
        (&["tasks", "show", "t1"], &["Report Done", &artifact, "└ t2"]),
        (
            &["sessions", "list", "--agent", "boss"],
            &["agent:boss:web:group:a b/c idle"],
        ),
        (
            &["sessions", "show", "agent:boss:web:group:a b/c"],
            &["ann: Write", "→ sessions_spawn", "Here it is."],
        ),
        (
            &["agents", "show", "writer"],
            &["Delegates to critic", "1 completed", "100% success", "3 model calls"],
        ),
        (&["agents", "list"], &["boss (coordinator) fake/boss writer, critic"]),
        (&["usage"], &["(all) 6", "r1 Write 6", "unknown"]),
    ];
    let run = |service: &Service| {
        cases.map(|(args, _)| {
            (
                service.run(args).ok(),
                service.run(&[args, &["--json"]].concat()).json(),
            )
        })
    };
    let up = run(&service);
    cases
        .iter()
        .zip(&up)
        .for_each(|((_, parts), (text, _))| assert_shows(text, parts));
    assert_eq!(up[0].1, service.get("/api/v1/tasks"));
    assert_eq!(up[2].1.as_array().unwrap().len(), 1);
    assert_shows(
        &service.run(&["status"]).ok(),
        &["running", &service.url, "3 agents, led by boss"],
    );
    service.kill();
    assert_eq!(run(&service), up);
    assert_shows(&service.run(&["status"]).ok(), &["stopped", "6 model calls"]);

    service.home.write("workspaces/writer/a.md", "改了");
    assert_shows(&service.run(&["tasks", "show", "t1"]).ok(), &["a.md (pinned as "]);
}

#[test]
fn a_task_is_cancelled_and_retried_while_the_service_is_down() {
    let gate = Gate::new();
    let model = delegating(&gate);
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    service.say("lab", "ann", "Add");
    model.wait_for(|request| request.model == "worker");
    service.kill();
    assert_eq!(
        service.run(&["tasks", "cancel", "t1", "--json"]).json()["state"],
        "cancelled"
    );
    assert!(
        service
            .run(&["tasks", "cancel", "t1"])
            .failed(1)
            .contains("already ended")
    );
    assert_shows(
        &service.run(&["tasks", "retry", "t1"]).ok(),
        &["as t2, once the service starts"],
    );
    assert_eq!(model.count(), 2);
    gate.open();
    service.restart();
    service.wait_for_task(|task| task["retryOf"] == "t1" && task["state"] == "completed");
}

#[test]
fn usage_adds_up_cost_cache_hits_and_coordination_and_owns_up_to_unknown_prices() {
    let gate = Gate::new();
    gate.open();
    let model = delegating(&gate);
    let price = json!({"input": 1000, "output": 2000, "cacheRead": 0});
    let home = Team::new(&model, &["boss", "worker"])
        .set("models.providers.fake.models.0.cost", price)
        .write();
    home.run(&["send", "Add"]).ok();
    home.run(&["send", "Add", "--rehearse"]).ok();
    let usage = home.run(&["usage", "--json"]).json();
    let (boss, worker) = (&usage["agents"][0]["usage"], &usage["agents"][1]["usage"]);
    assert_eq!(
        (&boss["usd"], &worker["usd"], &usage["total"]["usd"]),
        (&json!(0.38), &json!(null), &json!(null))
    );
    assert_eq!(usage["requests"].as_array().unwrap().len(), 1);
    assert_eq!(usage["requests"][0]["usage"], usage["total"]);
    assert_shows(
        &home.run(&["usage"]).ok(),
        &[
            "boss 2 400 40 25% 100% $0.3800",
            "(all) 3 600 60 25% 67% $0.3800 + unknown",
        ],
    );
}

#[test]
fn send_takes_an_agent_a_session_a_file_and_stdin() {
    let model = echoing();
    let home = Team::new(&model, &["boss", "worker"]).write();
    assert_eq!(home.run(&["send", "hi", "--agent", "worker"]).ok(), "worker heard hi\n");
    assert_eq!(
        home.run_with_input(&["send", "-", "--json"], "\u{feff}a\r\nb\r\n")
            .json()["text"],
        "boss heard a\nb"
    );
    home.write("notes.txt", "x")
        .run(&["send", "first", "--session", "s", "--file", "notes.txt"])
        .ok();
    home.run(&["send", "second", "--session", "s"]).ok();
    assert!(model.requests()[3].contains("notes.txt") && !model.requests()[2].contains("hi\n"));
    assert!(
        home.run(&["send", "hi", "--agent", "wroker"])
            .failed(1)
            .contains("did you mean \"worker\"")
    );
    assert!(
        home.run(&["send", "hi", "--file", "gone.txt"])
            .failed(2)
            .contains("gone.txt")
    );
}

#[test]
fn exit_codes_tell_failure_from_wrong_usage() {
    let model = FakeModel::start(|_| Answer::error(400, "no such dial"));
    let home = Team::new(&model, &["boss"]).write();
    for (args, code, cause) in [
        (&["send", "hi"][..], 1, "no such dial"),
        (&["tasks", "show", "t7"], 1, "no task t7"),
        (&["sessions", "show", "nothing"], 1, "no session"),
        (&["agents", "add", "boss"], 1, "already"),
        (&["agents", "add", "../x"], 2, "id"),
        (&["tasks", "show", "seven"], 2, "t12"),
        (&["send", " "], 2, "empty"),
        (&["sned"], 2, "send"),
        (&["status", "--config", "gone.json"], 2, "gone.json"),
    ] {
        let ran = home.run(args);
        assert_eq!(ran.stdout, "");
        assert_shows(&ran.failed(code), &[cause]);
    }
}

#[test]
fn the_config_may_be_named_anywhere_and_listing_agents_writes_nothing() {
    let home = Home::empty();
    home.write(
        "team/other.json",
        "{agents: {list: [{id: 'a'}, {id: 'b', default: true}]}}",
    );
    let listed = home
        .run(&["--config", "team/other.json", "agents", "list", "--json"])
        .json();
    assert_eq!(
        listed,
        home.run(&["agents", "list", "--json", "--config", "team/other.json"])
            .json()
    );
    assert_eq!(
        (&listed[1]["id"], &listed[1]["default"], &listed[0]["default"]),
        (&json!("b"), &json!(true), &json!(false))
    );
    assert_eq!(home.path("team").read_dir().unwrap().count(), 1);
    assert_shows(
        &home.run(&["agents", "add", "c", "--config", "team/other.json"]).ok(),
        &["agents/c.json5"],
    );
    assert!(home.path("team/workspaces/c/AGENTS.md").is_file());
}

#[test]
fn a_models_control_characters_never_reach_the_terminal() {
    let hostile = "a\u{1b}]0;title\u{7}b\u{9b}2Jc\rd\u{202e}e";
    let model = FakeModel::start(move |_| Answer::text(hostile));
    let home = Team::new(&model, &["boss"]).write();
    let outputs = [
        home.run(&["send", "hi", "--json"]),
        home.run(&["send", "hi"]),
        home.run_with_input(&["chat"], "hi"),
        home.run(&["sessions", "show", "agent:boss:web:group:general"]),
    ]
    .map(Ran::ok);
    for output in &outputs {
        assert!(
            output.contains("2Jc") && !output.contains(['\u{1b}', '\u{7}', '\u{9b}', '\r', '\u{202e}']),
            "{output:?}"
        );
    }
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&outputs[0]).unwrap()["text"],
        hostile
    );
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let model = echoing();
    let home = Team::new(&model, &["boss"]).write();
    assert!(home.run(&["completions", "bash"]).ok().contains("sessions"));
    for args in [
        &["completions", "zsh"][..],
        &["status"],
        &["agents", "list", "--json"],
        &["send", "hi"],
    ] {
        let writer = std::io::pipe().unwrap().1;
        let ran = Ran::from(home.command(args).stdout(writer).output().unwrap());
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""), "{args:?}");
    }
}

#[test]
fn send_says_what_waits_for_approval_and_goes_on_once_it_is_given() {
    let model = FakeModel::answering([
        Answer::call("exec", json!({"command": "echo ran"})),
        Answer::text("Done."),
    ]);
    let home = Team::new(&model, &["boss"])
        .set("tools.exec", json!({"security": "full", "ask": "always"}))
        .write();
    let remarks = std::fs::File::create(home.path("remarks")).unwrap();
    let send = home.command(&["send", "Run it"]).stderr(remarks).spawn().unwrap();
    wait_until("the remark", || {
        home.read("remarks").contains("clawcrew approvals approve a1")
    });
    assert_shows(&home.run(&["approvals", "list"]).ok(), &["a1 boss asks", "echo ran"]);
    assert_eq!(home.run(&["approvals", "approve", "a1"]).ok(), "Approved a1.\n");
    assert_eq!(Ran::from(send.wait_with_output().unwrap()).ok(), "Done.\n");
    assert!(home.run(&["approvals", "deny", "a1"]).failed(1).contains("already"));
}
