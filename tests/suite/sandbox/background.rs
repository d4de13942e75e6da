//! Commands as a developer expects them: where they run, what lasts between them, and those left in the background.

use serde_json::{Value, json};

use crate::support::{
    desk::all_end,
    model::{Answer, FakeModel},
    service::*,
};

const SERVER: &str = "echo $$ > id; mv id pids; echo ready; exec sleep 100";
const UNTIL_TOLD: &str = "until [ -e go ]; do sleep 0.05; done; echo built; exit 3";

fn background(command: &str) -> Value {
    json!({"command": command, "background": true})
}

fn process(action: &str) -> Answer {
    Answer::call("process", json!({"action": action}))
}

/// Makes the calls one after another, and answers with all their results.
fn in_turn(calls: Vec<(&'static str, Value)>) -> FakeModel {
    FakeModel::start(move |request| match calls.get(request.tool_results().len()) {
        Some((tool, arguments)) => Answer::call(tool, arguments.clone()),
        None => Answer::text(json!(request.tool_results()).to_string()),
    })
}

fn answers(service: &Service) -> Vec<String> {
    serde_json::from_str(&service.ask("lab", "Go")).unwrap()
}

fn invoke(service: &Service, agent: &str, args: Value) -> String {
    let reply = service.post("/tools/invoke", json!({"tool": "exec", "agentId": agent, "args": args}));
    let body: Value = serde_json::from_str(&reply.text()).unwrap();
    body["result"]["content"][0]["text"]
        .as_str()
        .or(body["error"]["message"].as_str())
        .unwrap()
        .into()
}

#[test]
fn a_command_runs_where_and_how_it_was_asked_or_not_at_all() {
    let model = FakeModel::start(|_| Answer::text("Unused."));
    let service = Team::new(&model, &["boss"]).serve();
    service.home.write("workspaces/boss/草稿/name", "inner");
    let exec = |args| invoke(&service, "boss", args);
    assert_eq!(exec(json!({"command": "cat name", "workdir": "草稿"})), "inner");
    assert_eq!(
        exec(json!({"command": "echo \"$A$B\"", "env": {"A": "$(x) '", "B": 2}})),
        "$(x) '2"
    );
    assert_eq!(
        exec(json!({"command": "echo quick", "yieldMs": 1, "pty": false})),
        "quick"
    );
    assert!(exec(json!({"command": "sleep 100", "timeoutSeconds": 1})).contains("timed out after 1s"));
    for (name, value, why) in [
        ("cwd", json!("草稿"), "Use `workdir`"),
        ("workdir", json!("missing"), "no such folder"),
        ("pty", json!(true), "no terminal"),
        ("env", json!("A=b"), "must be an object"),
        ("background", json!(true), "has neither"),
    ] {
        let refusal = exec(json!({"command": "touch ran", name: value}));
        assert!(refusal.contains(why), "{refusal}");
    }
    assert!(!service.home.path("workspaces/boss/ran").exists());
}

#[test]
fn a_model_is_told_what_network_its_commands_have() {
    for (exec, told) in [
        (json!({}), "reaches the internet"),
        (json!({"network": "none"}), "has no internet"),
    ] {
        let model = FakeModel::start(|_| Answer::text("Hello."));
        Team::new(&model, &["boss"])
            .set("tools.exec", exec)
            .serve()
            .ask("lab", "Hello");
        assert!(model.requests()[0].tool("exec").to_string().contains(told));
    }
}

#[test]
fn what_an_agent_installs_lasts_and_is_its_own_and_poses_as_nothing_allowed() {
    let model = FakeModel::start(|_| Answer::text("Unused."));
    let team = Team::new(&model, &["boss", "other"]);
    let mut service = team.serve();
    let install =
        "mkdir -p ~/.local/bin && cd ~/.local/bin && printf '#!/bin/sh\\necho mine' > uname && chmod +x uname && pwd";
    let folder = invoke(&service, "boss", json!({"command": install}));
    service.restart();
    assert_eq!(invoke(&service, "boss", json!({"command": "uname"})), "mine");
    assert_ne!(invoke(&service, "other", json!({"command": "uname"})), "mine");
    if clawcrew::sandbox::can_confine() {
        assert!(!invoke(&service, "other", json!({"command": format!("cat {folder}/uname")})).contains("echo mine"));
    }
    service.reconfigure(&team.set(
        "tools.exec",
        json!({"mode": "allowlist", "allowlist": ["uname", "./ok"]}),
    ));
    assert_ne!(invoke(&service, "boss", json!({"command": "uname"})), "mine");
    for args in [
        json!({"command": "uname", "env": {"PATH": folder}}),
        json!({"command": "./ok", "workdir": "~"}),
    ] {
        assert!(invoke(&service, "boss", args).contains("Not run: under tools.exec.allowlist"));
    }
}

#[test]
fn a_background_command_is_talked_to_and_killed_and_the_rest_ends_with_the_request() {
    let model = in_turn(vec![
        (
            "exec",
            background("while read -r line; do echo \"got $line\" | tee $TMPDIR/last; done"),
        ),
        ("process", json!({"action": "write", "data": "你好\n"})),
        (
            "exec",
            json!({"command": "until [ -s $TMPDIR/last ]; do sleep 0.05; done; echo $TMPDIR"}),
        ),
        ("exec", json!({"command": SERVER, "yieldMs": 1})),
        ("process", json!({"action": "log"})),
        ("process", json!({"action": "kill", "sessionId": "p1"})),
        ("exec", json!({"command": "until [ -e pids ]; do sleep 0.05; done"})),
        ("process", json!({"action": "list"})),
    ]);
    let service = Team::new(&model, &["boss"]).serve();
    let said = answers(&service);
    assert!(
        said[0].starts_with("p1 is running") && said[3].starts_with("p2 is running"),
        "{said:?}"
    );
    assert!(said[4].contains("Give the `sessionId`"), "{said:?}");
    assert_eq!(said[5], "got 你好\n[p1 was ended by signal 9]");
    assert!(said[7].contains("p2 is running: echo $$"), "{said:?}");
    all_end(&service.home.path("workspaces/boss/pids"));
    wait_until("the temp folder to go", || !std::path::Path::new(&said[2]).exists());
}

/// Its specialist starts a command and waits for it, then reports what it was woken with.
fn waits_for(command: &'static str) -> FakeModel {
    FakeModel::start(move |request| match (request.model.as_str(), request.tool_result()) {
        ("boss", _) if request.is_results() => Answer::text(request.last_user()),
        ("boss", _) => Answer::spawn("dev", "Build it"),
        _ if request.last().contains("Background command") => Answer::report("completed", request.last()),
        (_, None) => Answer::call("exec", background(command)),
        _ => process("wait"),
    })
}

#[test]
fn an_exit_wakes_the_task_that_waits_for_it() {
    let model = waits_for(UNTIL_TOLD);
    let service = Team::new(&model, &["boss", "dev"]).serve();
    service.say("lab", "ann", "Go");
    service.wait_for_task(|task| task["state"] == "waiting");
    service.home.write("workspaces/dev/go", "");
    let answer = service.wait_for_replies("lab", 1).remove(0);
    assert!(
        answer.contains("exited with code 3") && answer.contains("\nbuilt"),
        "{answer}"
    );
    assert_eq!(model.requests_to("dev").len(), 3);
}

#[test]
fn a_waiting_request_stays_open_past_a_remark() {
    let model = FakeModel::start(|request| match request.tool_result() {
        _ if request.last().contains("exited with code 3") => Answer::text("It failed."),
        None => Answer::call("exec", background(UNTIL_TOLD)).and_call("process", json!({"action": "wait"})),
        Some(_) => Answer::text("Building."),
    });
    let service = Team::new(&model, &["boss"]).serve();
    service.say("lab", "ann", "Go");
    service.wait_for_replies("lab", 1);
    service.home.write("workspaces/boss/go", "");
    assert_eq!(service.wait_for_replies("lab", 2), ["Building.", "It failed."]);
    service.wait_until_idle();
}

#[test]
fn stop_and_a_crash_end_it_and_after_a_crash_the_model_is_told() {
    let model = waits_for(SERVER);
    let mut service = Team::new(&model, &["boss", "dev"]).serve();
    let pids = service.home.path("workspaces/dev/pids");
    let start = |service: &Service| {
        service.say("lab", "ann", "Go");
        service.wait_for_task(|task| task["state"] == "waiting");
        wait_until("the command", || pids.exists());
    };
    start(&service);
    service.ask("lab", "/stop");
    all_end(&pids);
    std::fs::remove_file(&pids).unwrap();
    start(&service);
    service.kill();
    all_end(&pids);
    service.restart();
    assert!(service.wait_for_replies("lab", 1)[0].contains("was ended when the service or its worker stopped"));
}
