//! A result counts as completed only once its check has passed and its reviewer has approved.

use serde_json::{Value, json};

use crate::support::{model::*, service::*};

const TEST: &str = "echo run >> runs; test -f fixed && echo '3 passed' || { echo '测试 failed'; exit 1; }";

/// The coordinator gives `dev` one task with these arguments, and answers with whatever it is told next.
fn team_with(demands: Value, mut others: impl FnMut(&Request) -> Answer + Send + 'static) -> (FakeModel, Team) {
    let mut spawn = json!({"agentId": "dev", "task": "Fix the parser"});
    spawn
        .as_object_mut()
        .unwrap()
        .extend(demands.as_object().unwrap().clone());
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "boss" if request.last() == "ann: Go" => Answer::call("sessions_spawn", spawn.clone()),
        "boss" => Answer::text(request.last()),
        _ => others(request),
    });
    let team = Team::new(&model, &["boss", "dev", "critic"]);
    (model, team)
}

fn verdict(verdict: &str, summary: &str) -> Answer {
    Answer::call(
        "task_report",
        json!({"status": "completed", "summary": summary, "verdict": verdict}),
    )
}

/// It claims to be done at once, and does the work only when that comes back.
fn hasty(request: &Request) -> Answer {
    match request.tool_result() {
        Some(_) => Answer::report("completed", "Fixed it"),
        None if request.is_task() => Answer::text("All done"),
        None => Answer::call("write", json!({"path": "fixed", "content": "yes"})),
    }
}

fn first_task(service: &Service) -> Value {
    service.get("/api/v1/tasks/t1")
}

#[test]
fn a_word_that_stands_for_nothing_asks_for_no_check_and_no_review() {
    let (model, team) = team_with(json!({"check": "never", "review": "None"}), |_| {
        Answer::text("All done")
    });
    let service = team.serve();
    assert!(service.ask("lab", "Go").contains("All done"));
    assert_eq!(first_task(&service)["state"], "completed");
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_failed_check_goes_back_with_its_output_and_a_passed_one_shows_everywhere() {
    let (model, team) = team_with(json!({"check": TEST}), hasty);
    let service = team.serve();
    let results = service.ask("lab", "Go");
    assert!(
        results.contains("t1 dev: completed, check passed") && results.contains("3 passed"),
        "{results}"
    );
    assert!(!results.contains("All done"));
    assert!(model.requests_to("dev")[1].last().contains("测试 failed\n[exit"));
    assert_eq!(model.requests_to("boss").len(), 2);
    let check = &first_task(&service)["check"];
    assert_eq!((&check["command"], &check["passed"]), (&json!(TEST), &json!(true)));
    assert_eq!(
        (&check["runs"][0]["passed"], &check["runs"][1]["output"]),
        (&json!(false), &json!("3 passed"))
    );
    service.wait_for_notice("lab", "The check of t1 failed, so it goes back to dev (1 of 3)");
    service.wait_for_notice("lab", "; check passed: echo run");
    assert!(service.run(&["tasks", "list"]).ok().contains("completed, checked"));
}

#[test]
fn when_the_rounds_run_out_the_task_fails_and_keeps_its_result_whatever_it_claims() {
    let claim = json!({"status": "completed", "summary": "It works", "evidence": ["check passed"]});
    let (model, team) = team_with(json!({"check": TEST}), move |_| {
        Answer::call("task_report", claim.clone())
    });
    let service = team.serve();
    let results = service.ask("lab", "Go");
    for part in [
        "t1 dev: failed\n",
        "still failed after 3 tries",
        "It works",
        "测试 failed",
    ] {
        assert!(results.contains(part), "{part}:\n{results}");
    }
    assert_eq!(model.requests_to("dev").len(), 1 + 3);
    assert_eq!(first_task(&service)["check"]["passed"], false);
    service.post("/api/v1/tasks/t1/retry", json!({})).expect(200);
    let retry = service.wait_for_task(|task| task["id"] == "t2" && task["state"] == "failed");
    assert_eq!(retry["check"]["command"], TEST, "a retry is checked too");
}

#[test]
fn a_report_of_anything_but_completed_is_neither_checked_nor_reviewed() {
    let (model, team) = team_with(json!({"check": TEST, "review": "critic"}), |_| {
        Answer::report("needs_input", "Which parser?")
    });
    let service = team.serve();
    assert!(service.ask("lab", "Go").contains("t1 dev: needs_input\n"));
    assert_eq!(
        (model.count(), service.home.read("workspaces/dev/runs")),
        (3, String::new())
    );
}

#[test]
fn a_check_or_review_that_is_not_allowed_is_refused_before_any_work() {
    for (demands, key, value, why) in [
        (
            json!({"check": TEST}),
            "agents.entries.dev.tools.deny",
            json!(["exec"]),
            "runs as dev's exec",
        ),
        (
            json!({"check": TEST}),
            "tools.exec.security",
            json!("deny"),
            "tools.exec.security",
        ),
        (
            json!({"review": "critic"}),
            "agents.entries.boss.subagents.allowAgents",
            json!(["dev"]),
            "allowAgents",
        ),
    ] {
        let (_model, team) = team_with(demands, hasty);
        let service = team.set(key, value).serve();
        let refusal = service.ask("lab", "Go");
        assert!(refusal.contains(why) && service.tasks().is_empty(), "{refusal}");
    }
}

#[test]
fn a_check_needs_the_approval_that_any_command_does_and_a_denied_one_ends_the_task() {
    for (decision, outcome) in [
        ("approve", "completed, check passed"),
        ("deny", "its check could not run"),
    ] {
        let (model, team) = team_with(json!({"check": "echo fine"}), hasty);
        let mut service = team.set("tools.exec.ask", json!("always")).serve();
        let asked = service.say("lab", "ann", "Go");
        service.wait_for_notice("lab", "echo fine");
        service.restart();
        service.say("lab", "ann", &format!("/{decision} a1"));
        let results = service.wait_for_request(&asked)["answer"].to_string();
        assert!(results.contains(outcome), "{results}");
        assert_eq!(model.count(), 3);
    }
}

#[test]
fn a_check_that_a_crash_cut_short_runs_again_and_a_cancel_ends_it() {
    for cancels in [false, true] {
        let check = "echo run >> runs; until test -f go; do sleep 0.05; done";
        let (model, team) = team_with(json!({"check": check}), hasty);
        let mut service = team.serve();
        let asked = service.say("lab", "ann", "Go");
        wait_until("the check to run", || {
            service.home.read("workspaces/dev/runs") == "run\n"
        });
        service.restart();
        wait_until("it to run again", || {
            service.home.read("workspaces/dev/runs") == "run\nrun\n"
        });
        if cancels {
            service.post("/api/v1/tasks/t1/cancel", json!({})).expect(200);
        }
        service.home.write("workspaces/dev/go", "");
        let results = service.wait_for_request(&asked)["answer"].to_string();
        let state = if cancels {
            "t1 dev: cancelled"
        } else {
            "t1 dev: completed, check passed"
        };
        assert!(results.contains(state) && results.contains("All done"), "{results}");
        assert_eq!(model.count(), 3);
    }
}

#[test]
fn author_and_reviewer_go_round_without_the_coordinator_and_each_version_is_checked() {
    let (model, team) = team_with(json!({"check": "echo run >> runs", "review": "critic"}), |request| {
        let version = if request.contains("Name the error") {
            "second"
        } else {
            "first"
        };
        match (request.model.as_str(), request.tool_result()) {
            ("dev", None) => Answer::call("write", json!({"path": "fix.txt", "content": version})),
            ("dev", _) => Answer::call(
                "task_report",
                json!({"status": "completed", "summary": format!("The {version} fix"), "artifacts": ["fix.txt"]}),
            ),
            (_, None) => Answer::call("read", json!({"path": request.file()})),
            (_, Some("first")) => verdict("rejected", "Name the error"),
            _ => verdict("approved", "Good now"),
        }
    });
    let service = team.serve();
    let results = service.ask("lab", "Go");
    for part in [
        "t1 dev: completed, check passed, approved by critic",
        "The second fix",
        "Good now",
    ] {
        assert!(results.contains(part), "{part}:\n{results}");
    }
    assert_eq!(model.requests_to("boss").len(), 2);
    assert_eq!(service.home.read("workspaces/dev/runs"), "run\nrun\n");
    let review = model.requests_to("critic").remove(0);
    assert!(review.contains("Fix the parser") && review.contains("The first fix"));
    let rounds = &first_task(&service)["review"]["rounds"];
    assert_eq!(
        (&rounds[0]["verdict"], &rounds[1]["taskId"]),
        (&json!("rejected"), &json!("t3"))
    );
    service.wait_for_notice(
        "lab",
        "critic rejected t1, so it goes back to dev (1 of 3): Name the error",
    );
    assert!(
        service
            .run(&["tasks", "show", "t1"])
            .ok()
            .contains("t3  approved: Good now")
    );
}

#[test]
fn a_result_that_is_never_approved_does_not_complete() {
    type Reviewer = fn() -> Answer;
    let reviews: [(Reviewer, &str, usize); 3] = [
        (
            || verdict("rejected", "Too slow"),
            "critic still rejected it after 3 tries to fix it: Too slow",
            4,
        ),
        (|| Answer::text("Approved, I think"), "no verdict from critic", 2),
        (
            || Answer::report("failed", "Cannot read it"),
            "no verdict from critic: Cannot read it",
            1,
        ),
    ];
    for (review, why, calls) in reviews {
        let (model, team) = team_with(json!({"review": "critic"}), move |request| {
            match request.model.as_str() {
                "dev" => Answer::report("completed", "My fix"),
                _ => review(),
            }
        });
        let results = team.serve().ask("lab", "Go");
        assert!(
            results.contains("t1 dev: failed") && results.contains(why) && results.contains("My fix"),
            "{results}"
        );
        assert_eq!(model.requests_to("critic").len(), calls);
    }
}

#[test]
fn a_review_outlasts_a_crash_and_a_cancel_of_either_task_ends_both() {
    for (cancelled, state) in [(None, "completed"), (Some("t1"), "cancelled"), (Some("t2"), "failed")] {
        let gate = Gate::new();
        let held = gate.clone();
        let (model, team) = team_with(json!({"review": "critic"}), move |request| {
            match request.model.as_str() {
                "dev" => Answer::report("completed", "My fix"),
                _ => verdict("approved", "Good").after(&held),
            }
        });
        let mut service = team.serve();
        let asked = service.say("lab", "ann", "Go");
        model.wait_for(|request| request.model == "critic");
        service.restart();
        assert_eq!(first_task(&service)["waitingOn"]["tasks"], json!(["t2"]));
        if let Some(id) = cancelled {
            service
                .post(&format!("/api/v1/tasks/{id}/cancel"), json!({}))
                .expect(200);
        }
        gate.open();
        let results = service.wait_for_request(&asked)["answer"].to_string();
        assert!(
            results.contains(&format!("t1 dev: {state}")) && results.contains("My fix"),
            "{results}"
        );
        service.wait_until_idle();
        assert_eq!(model.requests_to("dev").len(), 1);
    }
}

#[test]
fn a_workflow_may_have_a_task_checked_and_orders_its_own_steps() {
    let (_model, team) = team_with(json!({}), hasty);
    let service = team.serve();
    for (name, demand) in [
        ("checked", r#""check": "test -f fixed""#),
        ("ordered", r#""after": ["t1"]"#),
    ] {
        let arguments = format!(r#"{{"agentId": "dev", "task": "Fix it", {demand}}}"#);
        let step =
            json!({"id": "fix", "run": format!("openclaw.invoke --tool sessions_spawn --args-json '{arguments}'")});
        service.home.write(
            &format!("workflows/{name}.lobster"),
            json!({"steps": [step]}).to_string(),
        );
    }
    service.ask("lab", "/run checked");
    assert_eq!(service.get("/api/v1/tasks/t2")["check"]["passed"], true);
    let refusal = service.ask("lab", "/run ordered");
    assert!(refusal.contains("leave out `after`"), "{refusal}");
}

#[test]
fn agents_that_are_programs_are_checked_and_can_review() {
    let (_model, team) = team_with(json!({"check": TEST, "review": "critic"}), |_| unreachable!());
    let program = |script: &str| json!({"type": "command", "command": "sh", "args": ["-c", script]});
    let author = program("if grep -q 'check failed'; then touch fixed; echo Fixed it; else echo All done; fi");
    let reviewer =
        program(r#"grep -q 'Fixed it' && echo '{"status":"completed","verdict":"approved","summary":"Good"}'"#);
    let service = team
        .agent("dev", "runtime", author)
        .agent("critic", "runtime", reviewer)
        .serve();
    let results = service.ask("lab", "Go");
    assert!(
        results.contains("t1 dev: completed, check passed, approved by critic"),
        "{results}"
    );
    assert_eq!(service.home.read("workspaces/dev/runs"), "run\nrun\n");
}
