//! `POST /tools/invoke` has the agent's rights and no more.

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
