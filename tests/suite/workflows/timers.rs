//! Sleeps and timeouts run on the ledger's clocks, and commands take slots like any other.

use serde_json::json;

use super::*;

/// Fails the first time, and then needs no more attempts.
const FLAKY: &str = "echo x >> tries; test $(wc -l < tries) = 2";

fn start(service: &Service, workflow: &str) -> Value {
    service.home.write("workflows/flow.yaml", workflow);
    service.say("lab", "ann", "/run flow")
}

fn wait_until_parked(service: &Service) {
    service.wait_for_task(|task| task["id"] == "t1" && task["state"] == "waiting");
}

#[test]
fn a_long_delay_holds_no_turn_and_ends_after_a_kill() {
    let mut service = bare_home().serve();
    let retry = "retry: {max: 2, delay_ms: 3000}";
    let accepted = start(&service, &format!("steps: [{{id: a, run: '{FLAKY}', {retry}}}]"));
    wait_until_parked(&service);
    service.restart();
    assert_eq!(service.wait_for_request(&accepted)["ending"], "answered");
    assert_eq!(service.home.read("tries"), "x\nx\n");
}

/// Each sleep ends the turn, and is shorter than the timeout. So a limit that began anew with each turn, or at the
/// restart, would never be reached.
#[test]
fn a_timeout_counts_over_all_turns_and_a_kill() {
    let mut service = bare_home().serve();
    start(
        &service,
        "steps:\n- {id: list, run: 'seq -s, 100 | sed \"s/.*/[&]/\"'}\n\
         - {id: each, for_each: $list.json, pause_ms: 2100, timeout_ms: 3000, steps: [{id: a, pipeline: json}]}",
    );
    wait_until_parked(&service);
    service.restart();
    service.wait_for_notice("lab", "step \"each\" failed: it timed out after 3000ms");
}

#[test]
fn a_timeout_ends_a_sleep_of_an_hour() {
    let service = bare_home().serve();
    let branch = "{id: a, run: 'false', retry: {max: 2, delay_ms: 3600000}}";
    start(
        &service,
        &format!("steps: [{{id: all, parallel: {{timeout_ms: 1000, branches: [{branch}]}}}}]"),
    );
    service.wait_for_notice("lab", "it timed out after 1000ms");
}

#[test]
fn the_wait_for_a_person_costs_a_step_no_time() {
    let service = bare_home().serve();
    let workflow = "steps: [{id: a, pipeline: 'approve --prompt Ready', timeout_ms: 2000}]";
    let accepted = start(&service, workflow);
    service.wait_for_notice("lab", "Ready");
    std::thread::sleep(std::time::Duration::from_millis(3200));
    service.ask("lab", "/approve");
    assert_eq!(service.wait_for_request(&accepted)["ending"], "answered");
}

#[test]
fn a_branch_is_retried_while_another_runs_its_command() {
    let flaky = format!("{{id: a, run: '{FLAKY} && touch done', retry: {{max: 2, delay_ms: 2100}}}}");
    let waiting = "{id: b, run: 'until [ -e done ]; do sleep 0.05; done'}";
    let service = bare_home().serve();
    let accepted = start(
        &service,
        &format!("steps: [{{id: all, parallel: {{branches: [{flaky}, {waiting}]}}}}]"),
    );
    assert_eq!(service.wait_for_request(&accepted)["ending"], "answered");
}

#[test]
fn commands_take_turns_at_the_slots_and_one_that_delegates_gives_up_its_own() {
    let model = FakeModel::start(|request| match request.tool_results().len() {
        0 => Answer::call("exec", json!({"command": "echo inner"})),
        _ => Answer::text("Ran it."),
    });
    let home = Team::new(&model, &["main", "dev"])
        .set("agents.defaults.maxConcurrent", json!(1))
        .set("tools.exec.security", json!("full"))
        .write();
    let alone = |id| format!("{{id: {id}, run: 'mkdir busy && sleep 0.1 && rmdir busy'}}");
    let branches = ["a", "b", "c"].map(alone).join(", ");
    output(
        &home,
        &format!("steps: [{{id: all, parallel: {{branches: [{branches}]}}}}]"),
    );

    let spawn = r#"openclaw.invoke --tool sessions_spawn --args-json '{"agentId": "dev", "task": "Go"}' | cat"#;
    let workflow = json!({"steps": [{"id": "a", "run": spawn}]});
    assert_has(output(&home, &workflow.to_string()), "Ran it.");
}

#[test]
fn a_run_speaks_the_language_of_its_chat() {
    let service = bare_home().serve();
    service.home.write(
        "workflows/flow.yaml",
        "steps: [{id: a, run: sleep 600, timeout_ms: 50}]",
    );
    service.say("lab", "ann", "请用中文告诉我这次运行的结果");
    service.wait_until_idle();
    service.say("lab", "ann", "/run flow");
    service.wait_for_notice("lab", "步骤“a”失败：超过 50 毫秒仍未完成");
}
