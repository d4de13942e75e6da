//! `POST /tools/invoke` has the agent's rights and no more.

use clawcrew::store::{
    Store,
    tables::{JOURNAL, SESSIONS},
};
use serde_json::{Value, json};

use crate::support::{
    model::{Answer, FakeModel},
    service::*,
};

pub fn invoke(service: &Service, agent: &str, tool: &str, args: Value) -> Reply {
    service.post("/tools/invoke", json!({"agentId": agent, "tool": tool, "args": args}))
}

#[track_caller]
pub fn output(reply: Reply) -> String {
    reply.expect(200)["result"]["content"][0]["text"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn a_tool_runs_in_the_agents_workspace_under_its_policy() {
    let model = FakeModel::answering([]);
    let team = Team::new(&model, &["boss", "worker"])
        .agent("boss", "tools.deny", json!(["write"]))
        .agent("worker", "tools.exec.ask", json!("always"))
        .set("gateway.tools.deny", json!(["web_fetch"]));
    let service = team.serve();
    let note = json!({"path": "MEMORY.md", "content": "暗号是海象"});
    assert!(
        invoke(&service, "boss", "write", note.clone())
            .error(404)
            .contains("worker may use it")
    );
    output(invoke(&service, "worker", "write", note));
    assert_eq!(
        output(invoke(&service, "worker", "memory_search", json!({"query": "暗号"}))),
        "MEMORY.md:1: 暗号是海象"
    );
    assert_eq!(
        output(invoke(&service, "boss", "memory_search", json!({"query": "暗号"}))),
        "No note matches."
    );
    assert!(
        invoke(&service, "boss", "read", json!({"path": "../worker/MEMORY.md"}))
            .error(400)
            .contains("outside")
    );
    let blocked = invoke(&service, "worker", "exec", json!({"command": "touch marker"})).expect(403);
    assert_eq!(
        (&blocked["ok"], &blocked["error"]["requiresApproval"]),
        (&json!(false), &json!(true))
    );
    assert!(!service.home.path("workspaces/worker/marker").exists());

    for (body, status, why) in [
        (json!({"tool": "web_fetch"}), 404, "gateway.tools"),
        (json!({"tool": "nothing"}), 404, "no tool"),
        (json!({"tool": "read", "agentId": "wroker"}), 404, "\"worker\""),
        (json!({"tool": "read"}), 400, "`path` is required"),
        (json!({"args": {}}), 400, "tool"),
        (
            json!({"tool": "read", "agentId": "boss", "sessionKey": "agent:worker:main"}),
            400,
            "belongs to worker",
        ),
    ] {
        let message = service.post("/tools/invoke", body.clone()).error(status);
        assert!(message.contains(why), "{body}: {message}");
    }
    assert_eq!(
        service
            .anonymous("POST", "/tools/invoke")
            .json(&json!({"tool": "tasks"}))
            .send()
            .status,
        401
    );
}

fn start_exec(service: &Service, command: &str) -> Pending {
    let call = json!({"tool": "exec", "args": {"command": command}});
    service.call("POST", "/tools/invoke").json(&call).start()
}

fn with_one_slot(model: &FakeModel) -> Service {
    Team::new(model, &["boss"])
        .set("agents.defaults.maxConcurrent", json!(1))
        .set("tools.exec.security", json!("full"))
        .serve()
}

#[test]
fn a_call_is_a_request_that_waits_for_a_slot_and_can_be_cancelled() {
    let model = FakeModel::answering([]);
    let service = with_one_slot(&model);
    let exists = |name: &str| service.home.path(&format!("workspaces/boss/{name}")).exists();
    let first = start_exec(&service, "touch first; sleep 600");
    wait_until("the first command", || exists("first"));
    let second = start_exec(&service, "touch second");
    wait_until("the second request", || service.list("/api/v1/requests").len() == 2);
    let request = service.get("/api/v1/requests/r1");
    assert_eq!(request["title"], "/tools/invoke exec");
    assert!(request["ending"].is_null());
    output(invoke(&service, "boss", "memory_search", json!({"query": "x"})));
    assert!(!exists("second"));

    service.post("/api/v1/requests/r1/cancel", json!({})).expect(200);
    assert!(first.wait().unwrap().error(409).contains("r1 was stopped"));
    output(second.wait().unwrap());
    assert!(exists("second"));
    invoke(&service, "boss", "exec", json!({"command": "false"})).error(400);
    let endings = ["r1", "r2", "r4"].map(|id| service.get(&format!("/api/v1/requests/{id}"))["ending"].take());
    assert_eq!(endings, ["stopped", "answered", "failed"]);
}

#[test]
fn a_restart_repeats_no_call_and_none_leaves_a_session_or_a_journal() {
    let model = FakeModel::answering([]);
    let mut service = with_one_slot(&model);
    output(invoke(&service, "boss", "exec", json!({"command": "seq 1000"})));
    let _running = start_exec(&service, "echo ran >> lines; sleep 600");
    wait_until("the command", || service.home.read("workspaces/boss/lines") == "ran\n");
    let _queued = start_exec(&service, "echo queued >> lines");
    wait_until("the third request", || service.list("/api/v1/requests").len() == 3);
    service.restart();
    for id in ["r2", "r3"] {
        wait_until("its end", || {
            service.get(&format!("/api/v1/requests/{id}"))["ending"] == "stopped"
        });
    }
    assert_eq!(service.home.read("workspaces/boss/lines"), "ran\n");
    assert_eq!(model.count(), 0);

    service.terminate();
    let store = Store::open(&service.home.path("store")).unwrap();
    assert!(SESSIONS.scan(&()).read(&store).unwrap().is_empty());
    assert!(JOURNAL.scan(&()).read(&store).unwrap().is_empty());
}

#[test]
fn a_spawn_goes_through_the_ledger_and_its_allowlist() {
    let model = FakeModel::start(|request| Answer::text(if request.is_task() { "It is 4." } else { "Noted." }));
    let service = Team::new(&model, &["boss", "worker"]).serve();
    let spawn = |from, to| {
        invoke(
            &service,
            from,
            "sessions_spawn",
            json!({"agentId": to, "task": "Add 2 and 2"}),
        )
    };
    assert!(spawn("worker", "boss").error(400).contains("allowAgents"));
    assert_eq!(spawn("boss", "worker").expect(200)["result"]["details"]["taskId"], "t1");
    let woken = model.wait_for(|request| request.model == "boss");
    assert!(woken.contains("Add 2 and 2") && woken.contains("It is 4."));
    let listed = output(service.post("/tools/invoke", json!({"tool": "tasks", "action": "list"})));
    assert!(listed.starts_with("t1 worker completed"), "{listed}");
    service.wait_until_idle();
}

#[test]
fn a_secret_in_the_words_of_a_spawn_is_not_kept_with_its_task() {
    let (model, key) = (FakeModel::start(|_| Answer::text("Done.")), "fake-model-key");
    let service = Team::new(&model, &["boss", "worker"]).serve();
    let spawn = json!({"agentId": "worker", "task": format!("Log in with {key}"), "label": key});
    output(invoke(&service, "boss", "sessions_spawn", spawn));
    let task = service.get("/api/v1/tasks/t1").to_string();
    assert!(task.contains("Log in with") && !task.contains(key), "{task}");
}
