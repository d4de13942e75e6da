//! Approvals and input: once each, from someone entitled.

use serde_json::json;

use super::*;

#[test]
fn an_approval_is_answered_from_the_command_line_with_no_service() {
    let home = bare_home();
    let workflow = "steps:\n- {id: plan, run: \"echo '[1, 2]'\", approval: Ship it?}\n- {id: ship, run: 'echo $plan.approvedBy', when: $plan.approved}";
    let paused = run(&home, workflow);
    let asked = &paused["requiresApproval"];
    assert_eq!(
        (&paused["status"], &asked["prompt"], &asked["items"]),
        (&json!("needs_approval"), &json!("Ship it?"), &json!([1, 2]))
    );
    assert_has(home.run(&["workflow", "list"]).ok(), "approval a1: Ship it?");
    let token = asked["resumeToken"].as_str().unwrap();
    assert_eq!(
        envelope(&home, &["resume", "--token", token, "--approve", "yes", "--by", "ann"])["output"],
        json!(["ann\n"])
    );
    assert_has(
        &envelope(&home, &["resume", token, "--approve"])["error"],
        "already used",
    );

    run(&home, workflow);
    assert_eq!(
        envelope(&home, &["resume", "t2", "--approve", "no"])["status"],
        "cancelled"
    );
}

#[test]
fn a_named_or_a_second_approver_is_enforced_by_id() {
    let service = bare_home().serve();
    service.home.write(
        "workflows/named.yaml",
        "steps: [{id: a, approval: {required_approver: bob}}]",
    );
    service.home.write(
        "workflows/second.yaml",
        "steps: [{id: a, approval: {require_different_approver: true}}]",
    );
    for (workflow, id, refusal) in [
        ("named", "a1", "only bob can approve"),
        ("second", "a2", "someone other than ann"),
    ] {
        let accepted = service.say("lab", "ann", &format!("/run {workflow}"));
        service.wait_for_notice("lab", &format!("/approve {id}"));
        assert_has(service.ask("lab", "/approve"), refusal);
        assert_eq!(
            service.say("lab", "bob", &format!("/approve {id}"))["answer"],
            format!("Approved {id}.")
        );
        assert_eq!(service.wait_for_request(&accepted)["ending"], "answered");
    }
}

#[test]
fn input_is_checked_against_its_schema_and_a_refused_answer_uses_nothing_up() {
    let service = bare_home().serve();
    let workflow = r#"
steps:
  - {id: draft, run: echo words}
  - {id: form, input: {prompt: How many?, responseSchema: {type: object, required: [n], properties: {n: {type: integer}}}}}
  - {id: name, pipeline: "ask --prompt 'Name?' --schema '{\"type\": \"string\"}'"}
  - {id: use, run: 'echo $form.response.n $name.stdout $form.subject'}
"#;
    let paused = run(&service.home, workflow);
    assert_eq!(
        (&paused["status"], &paused["requiresInput"]["subject"]),
        (&json!("needs_input"), &json!("words\n"))
    );
    assert_has(
        service.post("/api/v1/approvals/a1/approve", json!({})).error(400),
        "needs a response",
    );
    assert_has(
        &envelope(&service.home, &["resume", "a1", "--response-json", r#"{"n": "x"}"#])["error"],
        "/n does not meet",
    );
    assert_eq!(
        envelope(&service.home, &["resume", "a1", "--response-json", r#"{"n": 3}"#])["requiresInput"]["prompt"],
        "Name?"
    );
    assert_eq!(service.ask("lab", "/approve a2 Ann Lee"), "Approved a2.");
    assert_eq!(
        service.get("/api/v1/runs/t1/progress")["output"],
        json!(["3 Ann Lee words\n\n"])
    );
}

#[test]
fn approvals_work_inside_loops_and_cancelling_a_run_closes_them() {
    let service = bare_home().serve();
    let workflow = r#"
steps:
  - {id: list, run: "echo '[1, 2, 3]'"}
  - {id: each, for_each: $list.json, steps: [{id: ok, approval: "Do $item.json?"}, {id: do, run: 'echo $item.json >> done'}]}
"#;
    assert_eq!(run(&service.home, workflow)["requiresApproval"]["prompt"], "Do 1?");
    assert_eq!(
        envelope(&service.home, &["resume", "a1", "--approve"])["requiresApproval"]["prompt"],
        "Do 2?"
    );
    let shown = service.get("/api/v1/runs/t1");
    let last = shown["steps"].as_array().unwrap().last().unwrap();
    assert_eq!(
        (&last["key"], &last["state"], &last["approvalId"]),
        (&json!("each/1/ok"), &json!("waiting"), &json!("a2"))
    );
    service.post("/api/v1/tasks/t1/cancel", json!({})).expect(200);
    assert_eq!(service.get("/api/v1/approvals"), json!([]));
    service.post("/api/v1/approvals/a2/approve", json!({})).error(409);
    assert_eq!(service.home.read("done"), "1\n");
}

#[test]
fn data_neither_replaces_the_question_nor_hides_from_the_approver() {
    let home = bare_home();
    let paused = run(
        &home,
        "steps: [{id: a, approval: Mail everybody?, stdin: {prompt: A cat, to: all}}]",
    );
    assert_eq!(paused["requiresApproval"]["prompt"], "Mail everybody?");
    assert_eq!(
        paused["requiresApproval"]["items"],
        json!([{"prompt": "A cat", "to": "all"}])
    );
    let misspelt = "steps: [{id: plan, run: echo 1}, {id: b, approval: {preview: $plna.stdout}}]";
    assert_has(failure(&home, misspelt), "there is no step \"plna\"");
}
