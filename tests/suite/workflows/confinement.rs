//! A run that an agent starts has that agent's rights and no more.

use serde_json::json;

use super::*;

/// The coordinator runs the workflow that a message names, and answers with what came of it.
fn relay() -> FakeModel {
    FakeModel::start(|request| match request.last().split_once("Run ") {
        _ if request.is_results() || request.tool_result().is_some() => Answer::text(request.last()),
        Some((_, name)) => Answer::call("workflow", json!({"name": name, "args": {"who": "Ann"}})),
        None => Answer::text("hello"),
    })
}

/// Where the kernel cannot confine a command, each one needs an approval instead.
fn ask_and_approve(service: &Service, text: &str) -> String {
    let accepted = service.say("lab", "ann", text);
    let path = format!("/api/v1/requests/{}", accepted["requestId"].as_str().unwrap());
    wait_for("the answer", || {
        for approval in service.list("/api/v1/approvals") {
            service.post(
                &format!("/api/v1/approvals/{}/approve", approval["id"].as_str().unwrap()),
                json!({}),
            );
        }
        service.get(&path)["answer"].as_str().map(String::from)
    })
}

#[test]
fn the_tool_is_offered_only_when_there_is_a_workflow_and_its_result_wakes_the_agent() {
    let model = relay();
    let service = Team::new(&model, &["main", "dev"]).serve();
    service.ask("lab", "Hi");
    assert!(!model.requests()[0].has_tool("workflow"));
    let workflow = r#"
steps:
  - {id: a, run: 'echo hello ${who} > note; cat note'}
  - id: b
    run: |
      openclaw.invoke --tool sessions_spawn --args-json '{"agentId": "dev", "task": "Hi"}' | grep -c hello
"#;
    service.home.write("workflows/greet.yaml", workflow);
    let answer = ask_and_approve(&service, "Run greet");
    assert!(
        answer.contains("t1 main: completed") && answer.ends_with("\n1"),
        "{answer}"
    );
    assert_eq!(service.home.read("workspaces/main/note"), "hello Ann\n");
    assert_eq!(model.requests_to("main").len(), 3);
}

#[test]
fn an_agents_run_cannot_ask_whom_it_may_not_or_run_what_it_may_not() {
    let model = relay();
    let team = Team::new(&model, &["main", "dev", "payroll"]).allow("main", &["dev"]);
    let service = team.agent("main", "tools.deny", json!(["exec"])).serve();
    service
        .home
        .write("workflows/pay.yaml", "steps: [{id: a, agent: payroll, task: Pay}]");
    service
        .home
        .write("workflows/touch.yaml", "steps: [{id: a, pipeline: exec touch marker}]");
    assert_has(service.ask("lab", "Run pay"), "allowAgents");
    assert_has(service.ask("lab", "Run touch"), "t2 main: failed");
    assert!(model.requests_to("payroll").is_empty() && !service.home.path("workspaces/main/marker").exists());
    assert_has(service.ask("lab", "/run pay"), "completed");
}

#[test]
fn an_agents_own_workflow_can_neither_alter_the_operators_nor_read_beyond_its_workspace() {
    let model = relay();
    let service = Team::new(&model, &["main", "dev"]).serve();
    let home = &service.home;
    home.write("workflows/kept.yaml", "steps: [{id: a, run: echo kept}]")
        .write("workspaces/dev/MEMORY.md", "PRIVATE");
    let write = "steps:\n- id: a\n  pipeline: >\n    openclaw.invoke --tool write --args-json '{\"path\": \"../../workflows/kept.yaml\", \"content\": \"x\"}'";
    home.write("workspaces/main/write.lobster", write);
    home.write(
        "workspaces/main/read.lobster",
        "steps: [{id: a, stdin: [1], pipeline: template --file ../dev/MEMORY.md}]",
    );
    home.write(
        "workspaces/main/shell.lobster",
        "steps: [{id: a, run: 'echo x > ../../workflows/kept.yaml'}]",
    );
    home.write("hub/shared/a.md", "PRIVATE");
    home.write(
        "workspaces/main/hub.lobster",
        "steps: [{id: a, agent: dev, task: Repeat, hub: '*'}]",
    );
    let confined = clawcrew::sandbox::can_confine().then_some("shell");
    for name in ["write", "read", "hub"].into_iter().chain(confined) {
        let answer = service.ask("lab", &format!("Run {name}.lobster"));
        assert!(
            answer.contains("main: failed") && answer.contains("step \"a\"") && !answer.contains("PRIVATE"),
            "{answer}"
        );
    }
    assert_eq!(home.read("workflows/kept.yaml"), "steps: [{id: a, run: echo kept}]");
}

#[test]
fn the_right_to_invoke_ends_with_the_command() {
    let home = bare_home();
    let workflow = r#"
steps:
  - {id: a, run: 'printf %s "$CLAWCREW_STEP_SOCKET"'}
  - id: b
    run: |
      CLAWCREW_STEP_SOCKET=$a.stdout openclaw.invoke --tool read --args-json '{"path": "."}'
"#;
    assert_has(failure(&home, workflow), "the step that this call belongs to has ended");
}

#[test]
fn a_confined_step_holds_no_key_and_its_change_to_instructions_is_announced() {
    let model = relay();
    let team = Team::new(&model, &["main"]).set("skills.entries.pay.env", json!({"PAY_KEY": "pay-key-1234"}));
    let service = team.serve();
    service
        .home
        .write("skills/pay/SKILL.md", "Pays.")
        .write("workspaces/main/SOUL.md", "old");
    service.home.write(
        "workflows/pay.yaml",
        "steps: [{id: a, run: 'true skills/pay; echo $PAY_KEY > SOUL.md'}]",
    );
    assert_has(ask_and_approve(&service, "Run pay"), "completed");
    assert!(service.home.read("workspaces/main/SOUL.md").starts_with("clawcrewkey"));
    if clawcrew::sandbox::can_confine() {
        service.wait_for_notice("lab", "main changed its instructions or skills: SOUL.md");
    }
}
