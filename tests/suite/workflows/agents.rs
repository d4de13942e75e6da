//! Steps that agents and models do.

use serde_json::json;

use super::*;

const TEAM: [&str; 4] = ["main", "dev-1", "dev-review", "dev-test"];
const PIPELINE: &str = r#"
name: development-pipeline
steps:
  - id: assign
    command: >
      openclaw.invoke --tool sessions_spawn --args-json '{"agentId": "dev-1", "task": "实现用户登录功能"}'
  - id: review
    command: >
      openclaw.invoke --tool sessions_spawn --args-json '{"agentId": "dev-review", "task": "Review the change"}'
    condition: $assign.status == "completed"
  - id: test
    command: >
      openclaw.invoke --tool sessions_spawn --args-json '{"agentId": "dev-test", "task": "Test it"}'
    condition: $review.status == "approved"
  - id: document
    agent: dev-1
    task: Document it
    when: $test.status == "completed"
  - id: report
    command: >
      openclaw.invoke --tool sessions_send --args-json '{"sessionKey": "agent:main:main", "message": "任务完成汇总"}'
"#;

fn verdict(verdict: &str, summary: &str) -> Answer {
    Answer::call(
        "task_report",
        json!({"status": "completed", "summary": summary, "verdict": verdict}),
    )
}

fn pipeline_with(review: impl Fn() -> Answer + Send + 'static) -> (FakeModel, Home) {
    let model = FakeModel::start(move |request| match (request.model.as_str(), request.index) {
        ("dev-1", 0) => Answer::call(
            "task_report",
            json!({"status": "completed", "summary": "Wrote login", "artifacts": ["login.py"]}),
        ),
        ("dev-review", _) => review(),
        (agent, _) => Answer::text(format!("{agent} is done")),
    });
    let home = Team::new(&model, &TEAM).write();
    home.write("workspaces/dev-1/login.py", "print('hi')");
    (model, home)
}

#[test]
fn the_development_pipeline_makes_one_model_call_for_each_of_its_five_steps() {
    let (model, home) = pipeline_with(|| verdict("approved", "Looks right"));
    assert_eq!(output(&home, PIPELINE)[0]["summary"], "main is done");
    let asked = model.requests();
    assert_eq!(
        Vec::from_iter(asked.iter().map(|it| it.model.as_str())),
        ["dev-1", "dev-review", "dev-test", "dev-1", "main"]
    );
    assert_has(asked[1].last(), "give its verdict");
    assert_has(
        asked[2].last(),
        "## assign (dev-1): completed\nWrote login\n## review (dev-review): completed\nVerdict: approved. Looks right",
    );
    assert_eq!(home.read("workspaces/dev-review/inbox/t3/login.py"), "print('hi')");
}

#[test]
fn a_rejection_skips_the_test_and_says_why() {
    let (model, home) = pipeline_with(|| verdict("rejected", "No salt"));
    let remarks = run(&home, PIPELINE)["remarks"].take();
    let expected = "skipped test: `$review.status == \"approved\"` is false: $review.status is \"completed\" with the verdict \"rejected\"";
    assert_eq!(remarks[0], expected);
    assert!(model.requests_to("dev-test").is_empty());
}

#[test]
fn a_step_that_is_compared_with_a_verdict_fails_without_one() {
    let (model, home) = pipeline_with(|| Answer::text("Seems fine"));
    assert_has(
        failure(&home, PIPELINE),
        "step \"review\" failed: a later condition compares it with a verdict",
    );
    assert_eq!(model.count(), 2);
}

#[test]
fn a_failed_task_fails_the_run_unless_a_step_deals_with_it() {
    let model = FakeModel::start(|_| Answer::report("needs_input", "Which database?"));
    let home = Team::new(&model, &TEAM).write();
    let workflow = |wanted: &str| {
        format!(
            "steps:\n- {{id: a, agent: dev-1, task: Go}}\n- {{id: b, run: 'echo $a.summary', when: $a.status == {wanted}}}"
        )
    };
    assert_has(
        failure(
            &home,
            "steps: [{id: a, agent: dev-1, task: Go}, {id: b, run: touch ran}]",
        ),
        "ended as needs_input: Which database?",
    );
    assert_has(failure(&home, &workflow("completed")), "no later step dealt with that");
    assert_eq!(output(&home, &workflow("needs_input")), json!(["Which database?\n"]));
    assert!(!home.path("ran").exists());
}

#[test]
fn rework_goes_round_until_approved_and_no_further_than_its_bound() {
    let workflow = |max: u32| {
        format!(
            "steps:\n- id: polish\n  loop: {{max: {max}, until: $review.status == approved}}\n  steps:\n\
             \x20 - {{id: write, agent: dev-1, task: Write}}\n  - {{id: review, agent: dev-review, task: Review}}\n\
             - {{id: done, run: 'echo $write.stdout'}}"
        )
    };
    let model = FakeModel::start(|request| match request.model.as_str() {
        "dev-1" if request.contains("Add salt") => Answer::text("salted"),
        "dev-1" => Answer::text("plain"),
        _ if request.contains("salted") => verdict("approved", "Good"),
        _ => verdict("rejected", "Add salt"),
    });
    let home = Team::new(&model, &TEAM).write();
    assert_eq!(output(&home, &workflow(5)), json!(["salted\n"]));
    assert_eq!(model.count(), 4);
    assert_has(
        failure(&home, &workflow(1)),
        "after 1 round, `$review.status == approved` is false",
    );
}

#[test]
fn an_agent_wins_a_race_against_a_command_and_a_slow_agent_times_out() {
    let model = FakeModel::start(|request| {
        if request.model == "dev-1" {
            Answer::text("{\"n\": 1}")
        } else {
            Answer::hang()
        }
    });
    let home = Team::new(&model, &TEAM).write();
    let branches =
        "[{id: shell, run: sleep 600}, {id: quick, agent: dev-1, task: Go}, {id: slow, agent: dev-test, task: Go}]";
    assert_eq!(
        output(
            &home,
            &format!("steps: [{{id: race, parallel: {{wait: any, branches: {branches}}}}}]")
        ),
        json!([{"quick": {"n": 1}}])
    );
    assert_has(
        failure(&home, "steps: [{id: a, agent: dev-test, task: Go, timeout_ms: 500}]"),
        "timed",
    );
    assert_eq!(
        home.run(&["workflow", "list", "--json"]).json()[1]["waitsFor"],
        json!([])
    );
}

#[test]
fn llm_invoke_is_a_bare_call_that_is_repaired_once_and_charged() {
    let model = FakeModel::answering([
        Answer::text("four"),
        Answer::text("```json\n{\"n\": 4}\n```").usage(100, 10, 0),
    ]);
    let home = Team::new(&model, &TEAM).write();
    home.write("workspaces/main/SOUL.md", "MARKER");
    let workflow = r#"
steps:
  - {id: a, run: echo 2 and 2}
  - id: b
    stdin: $a.stdout
    pipeline: >
      llm.invoke --model dev-test --prompt Add --output-schema '{"type": "object", "required": ["n"]}'
"#;
    let ran = run(&home, workflow);
    assert_eq!(ran["output"][0]["output"]["data"], json!({"n": 4}), "{ran:#}");
    assert_eq!(ran["_meta"]["cost"]["byStep"][1]["inputTokens"], 100);
    let asked = &model.requests_to("dev-test")[1];
    assert!(
        asked.tools.is_empty() && !asked.contains("MARKER") && asked.contains("2 and 2") && asked.contains("not JSON")
    );
}

#[test]
fn a_runs_agents_share_its_requests_budget() {
    let model = numbered();
    let home = Team::new(&model, &TEAM)
        .set("budgets.request.modelCalls", json!(2))
        .write();
    let workflow = "steps:\n- {id: list, run: \"echo '[1, 2, 3]'\"}\n- {id: each, for_each: $list.json, steps: [{id: a, pipeline: openclaw.agent --agent dev-1 Go}]}";
    assert_has(failure(&home, workflow), "modelCalls");
    assert_eq!(model.count(), 2);
}

#[test]
fn a_task_that_its_step_gave_up_on_still_counts_towards_the_cost() {
    let model = FakeModel::start(|_| Answer::hang());
    let home = Team::new(&model, &TEAM).write();
    let branches = "[{id: slow, agent: dev-1, task: Go}, {id: quit, run: 'until [ -e asked ]; do sleep 0.01; done'}]";
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| {
            model.wait_for_count(1);
            home.write("asked", "");
        });
        run(
            &home,
            &format!("steps: [{{id: race, parallel: {{wait: any, branches: {branches}}}}}]"),
        )
    });
    assert_eq!(ran["_meta"]["cost"]["byStep"][0]["stepId"], "slow", "{ran:#}");
}
