//! Messages for open tasks, and `/stop` for one of them.

use super::*;
use crate::support::model::{FakeModel, Gate};

/// The worker's first reply is `first`, and comes when the gate opens. Then it reports what it was last told.
fn held_worker(first: fn() -> Answer) -> (FakeModel, Gate) {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "boss" if request.last().contains("Wait, ") && !request.is_results() => {
            Answer::call("sessions_send", json!({"sessionKey": "t1", "message": "make it 60"}))
        }
        "boss" => boss(request),
        _ if request.is_task() => first().after(&held),
        _ => report_last(request),
    });
    (model, gate)
}

fn at_work(model: &FakeModel) -> (Service, Value) {
    let team = Team::new(model, &["boss", "worker"]);
    let service = team.set("tools.exec.security", json!("full")).serve();
    let asked = service.say("lab", "ann", "Do 30 days");
    model.wait_for(|request| request.is_task());
    (service, asked)
}

fn delete_30() -> Answer {
    Answer::call("exec", json!({"command": "touch deleted"}))
}

#[test]
fn every_way_to_steer_reaches_the_task_before_it_acts() {
    type Way = fn(&Service);
    let ways: [(Way, &str); 6] = [
        (
            |it| assert_has(command(it, "lab", "/steer make it 60"), "t1 gets this before"),
            "ann",
        ),
        (|it| drop(command(it, "other", "/steer t1 make it 60")), "ann"),
        (|it| drop(reply_to(it, "lab", "took t1", "make it 60")), "ann"),
        (
            |it| assert_has(it.run(&["tasks", "steer", "t1", "make", "it 60"]).ok(), "t1 gets"),
            "an operator",
        ),
        (
            |it| {
                drop(
                    it.post("/api/v1/tasks/t1/steer", json!({"text": "make it 60", "sender": "bo"}))
                        .expect(200),
                )
            },
            "bo",
        ),
        (
            |it| assert_has(it.ask("lab", "Wait, 60 days"), "t1 gets this before"),
            "boss",
        ),
    ];
    for (steer, from) in ways {
        let (model, gate) = held_worker(delete_30);
        let (service, asked) = at_work(&model);
        steer(&service);
        assert!(!service.texts("lab", "notice").concat().contains("Delivered"));
        gate.open();
        assert_has(
            answer_of(&service, &asked),
            &format!("from {from} about your task t1]\nmake it 60"),
        );
        service.wait_for_notice("lab", &format!("Delivered to t1, from {from}: make it 60"));
        assert!(!service.home.path("workspaces/worker/deleted").exists());
        assert_eq!((service.tasks().len(), model.requests_to("worker").len()), (1, 2));
    }
}

#[test]
fn a_task_that_was_about_to_end_reads_the_message_first() {
    let endings: [fn() -> Answer; 2] = [|| Answer::report("completed", "30 done"), || Answer::text("30 done")];
    for ending in endings {
        let (model, gate) = held_worker(ending);
        let (service, asked) = at_work(&model);
        command(&service, "lab", "/steer make it 60");
        gate.open();
        let answer = answer_of(&service, &asked);
        assert!(answer.contains("make it 60") && !answer.contains("30 done"), "{answer}");
    }
}

#[test]
fn a_message_survives_a_kill_and_is_read_once() {
    let (model, _gate) = held_worker(delete_30);
    let (mut service, asked) = at_work(&model);
    command(&service, "lab", "/steer make it 60");
    service.restart();
    assert_has(answer_of(&service, &asked), "make it 60");
    let last = model.requests_to("worker").pop().unwrap();
    assert_eq!(last.body.to_string().matches("make it 60").count(), 1);
}

#[test]
fn a_message_that_its_task_never_read_goes_to_the_requester() {
    let (model, _gate) = held_worker(delete_30);
    let (service, asked) = at_work(&model);
    command(&service, "lab", "/steer make it 60");
    service.post("/api/v1/tasks/t1/cancel", json!({})).expect(200);
    assert_has(answer_of(&service, &asked), "before it read this from ann: make it 60");
    service.wait_for_notice("lab", "t1 ended before it read this");

    assert_has(service.ask("lab", "/steer t1 then 90"), "then 90");
    service.wait_for_notice("lab", "t1 has already ended, so this chat's agent");
    assert_has(
        service.post("/api/v1/tasks/t1/steer", json!({"text": "x"})).error(409),
        "already ended",
    );
    assert_eq!(service.ask("lab", "/steer just this"), "Heard ann: just this");
}

#[test]
fn a_queued_task_reads_the_message_in_its_first_model_call() {
    let (model, gate) = held_worker(|| Answer::report("completed", "first"));
    let team = Team::new(&model, &["boss", "worker"]);
    let service = team.set("agents.defaults.maxConcurrent", json!(1)).serve();
    let invoke = |task: &str| {
        let call = json!({"tool": "sessions_spawn", "args": {"agentId": "worker", "task": task}});
        service.post("/tools/invoke", call).expect(200)
    };
    invoke("one");
    model.wait_for(|request| request.is_task());
    invoke("two");
    service.run(&["tasks", "steer", "t2", "make it 60"]).ok();
    gate.open();
    let task = service.wait_for_task(|task| task["id"] == "t2" && task["state"] == "completed");
    assert_has(task["report"]["summary"].as_str().unwrap(), "make it 60");
    assert_eq!(task["usage"]["calls"], 1);
}

#[test]
fn a_task_that_waits_for_its_own_is_woken_and_one_that_asks_takes_it_as_the_answer() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "boss" => boss(request),
        "worker" if request.is_task() => Answer::spawn("deep", "dig"),
        "worker" if request.last().starts_with("[Message") => {
            assert_has(&request.tail, "an answer to a1 (How many days?)");
            Answer::call("sessions_send", json!({"sessionKey": "t2", "message": "60"}))
        }
        "deep" if request.is_task() => ask("How many days?"),
        _ => report_last(request),
    });
    let team = Team::new(&model, &["boss", "worker", "deep"]);
    let service = team.allow("worker", &["deep"]).serve();
    let asked = service.say("lab", "ann", "Do it");
    service.wait_for_notice("lab", "/answer a1");
    command(&service, "lab", "/steer it is 60");
    assert_has(answer_of(&service, &asked), "worker answered: 60");
    service.wait_for_notice("lab", "Delivered to t2, from worker: 60");
    assert_eq!(service.tasks().len(), 2);
}

#[test]
fn a_program_gets_the_message_when_its_run_ends_and_a_workflow_refuses() {
    let model = FakeModel::start(boss);
    let script = "cat > input; touch started; while [ ! -e go ]; do sleep 0.05; done; cat input";
    let runtime = json!({"type": "command", "command": "sh", "args": ["${AGENT_FOLDER}/agent.sh"]});
    let folder = Home::empty();
    folder.write("agent.sh", script);
    let home = Team::new(&model, &["boss", "worker"])
        .agent("worker", "runtime", runtime)
        .write();
    let service = home.env("AGENT_FOLDER", folder.root().to_str().unwrap()).serve();
    let asked = service.say("lab", "ann", "Do 30 days");
    wait_until("the program", || {
        service.home.path("workspaces/worker/started").exists()
    });
    assert_has(
        command(&service, "lab", "/steer make it 60"),
        "takes no message while it runs",
    );
    service.home.write("workspaces/worker/go", "");
    assert_has(answer_of(&service, &asked), "make it 60");

    service
        .home
        .write("workflows/asks.yaml", "steps: [{id: a, approval: true}]");
    service.say("lab", "ann", "/run asks");
    assert_eq!(
        service.wait_for_task(|it| it["waitingOn"]["kind"] == "person")["id"],
        "t2"
    );
    assert_has(command(&service, "lab", "/steer t2 hurry"), "follows a workflow");
}

#[test]
fn a_result_that_is_being_checked_or_reviewed_is_redone() {
    let wait = "touch started; while [ ! -e go ]; do sleep 0.05; done";
    for demand in [json!({"check": wait}), json!({"review": "critic"})] {
        let reviewed = demand["check"].is_null();
        let model = FakeModel::start(move |request| match request.model.as_str() {
            "boss" if !request.is_results() => {
                let mut arguments = demand.clone();
                (arguments["agentId"], arguments["task"]) = (json!("worker"), json!("30 days"));
                Answer::call("sessions_spawn", arguments)
            }
            "boss" => boss(request),
            "critic" if !request.contains("make it 60") => Answer::hang(),
            "critic" => Answer::call(
                "task_report",
                json!({"status": "completed", "summary": "ok", "verdict": "approved"}),
            ),
            _ => report_last(request),
        });
        let team = Team::new(&model, &["boss", "worker", "critic"]);
        let service = team.set("tools.exec.security", json!("full")).serve();
        let asked = service.say("lab", "ann", "Go");
        wait_until("the check or the review", || match reviewed {
            true => !model.requests_to("critic").is_empty(),
            false => service.home.path("workspaces/worker/started").exists(),
        });
        command(&service, "lab", "/steer t1 make it 60");
        service.home.write("workspaces/worker/go", "");
        let answer = answer_of(&service, &asked);
        assert!(
            answer.contains("t1 worker: completed") && answer.contains("make it 60"),
            "{answer}"
        );
        assert_eq!(model.requests_to("worker").len(), 2);
    }
}

#[test]
fn a_step_that_waits_for_another_reads_the_message_when_it_starts() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "boss" if !request.is_results() => Answer::spawn("worker", "first").and_call(
            "sessions_spawn",
            json!({"agentId": "worker", "task": "second", "after": ["t1"]}),
        ),
        "boss" => boss(request),
        _ => report_last(request).after(&held),
    });
    let (service, asked) = at_work(&model);
    assert_has(command(&service, "lab", "/steer t2 make it 60"), "when it starts");
    gate.open();
    assert_has(answer_of(&service, &asked), "make it 60");
    assert_eq!(model.requests_to("worker").len(), 2);
}

#[test]
fn stop_with_an_id_stops_only_that_task() {
    let (model, gate) = held_worker(|| Answer::report("completed", "done"));
    let (service, first) = at_work(&model);
    let second = service.say("lab", "ann", "Do more");
    model.wait_for(|request| request.is_task() && request.contains("[Task t2"));
    assert_has(command(&service, "lab", "/steer faster"), "name one");
    assert_has(command(&service, "lab", "/stop t1x"), "Nothing was stopped");
    assert_has(command(&service, "lab", "/stop t7"), "no task t7");
    assert_eq!(command(&service, "lab", "/stop t1"), "Stopped t1.");
    assert_has(answer_of(&service, &first), "t1 worker: cancelled");
    gate.open();
    assert_has(answer_of(&service, &second), "t2 worker: completed");
}
