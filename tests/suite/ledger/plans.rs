//! One reply lays out a graph of steps, and the ledger runs it.

use serde_json::{Value, json};

use crate::support::{model::*, service::*};

/// A step whose task is its label.
fn step(label: &str, after: &[&str]) -> Value {
    json!({"agentId": "worker", "task": label, "label": label, "after": after})
}

fn plan(steps: impl IntoIterator<Item = Value>) -> Answer {
    let spawn = |answer: Answer, step| answer.and_call("sessions_spawn", step);
    steps.into_iter().fold(Answer::text(""), spawn)
}

fn chain() -> Answer {
    plan([step("a", &[]), step("b", &["a"]), step("c", &["b"])])
}

/// The first line of the task that a worker was last given.
fn task_of(request: &Request) -> &str {
    request.last_user().lines().nth(1).unwrap_or_default()
}

/// It reports its task's name, and after that in brackets the results that it was given.
fn work(request: &Request) -> Answer {
    let inputs = request
        .last_user()
        .lines()
        .filter(|line| line.ends_with(')') && !line.contains(' '));
    Answer::report(
        "completed",
        &format!("{}({})", task_of(request), Vec::from_iter(inputs).join(",")),
    )
}

fn given(model: &FakeModel, agent: &str) -> Vec<String> {
    model
        .requests_to(agent)
        .iter()
        .map(|request| task_of(request).into())
        .collect()
}

fn task(service: &Service, id: &str) -> Value {
    service.get(&format!("/api/v1/tasks/{id}"))
}

/// The coordinator lays out a chain whose step b fails. `boss` says what it does from then on.
fn broken_chain(mut boss: impl FnMut(&Request) -> Answer + Send + 'static) -> (FakeModel, Service) {
    let mut has_failed = false;
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "boss" if request.last() == "ann: Go" => chain(),
        "boss" => boss(request),
        _ if task_of(request) == "b" && !std::mem::replace(&mut has_failed, true) => Answer::report("failed", "no ink"),
        _ => work(request),
    });
    let service = Team::new(&model, &["boss", "worker", "spare"]).serve();
    (model, service)
}

#[test]
fn a_graph_in_any_order_costs_a_call_a_step_and_two_and_wakes_the_coordinator_once() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "worker" => work(request),
        _ if request.is_results() => Answer::call("tasks", json!({"action": "show", "id": "t1"})),
        _ if request.tool_result().is_some() => Answer::text(request.last()),
        _ => plan([
            step("d", &["b", "c"]),
            step("a", &[]),
            step("b", &["a"]),
            step("c", &["t1"]),
        ]),
    });
    let service = Team::new(&model, &["boss", "worker"]).serve();
    let shown = service.ask("lab", "Go");
    assert!(shown.starts_with("a()"), "an earlier step can be fetched: {shown}");
    let woken = model.wait_for(Request::is_results);
    assert_eq!(woken.index, 4 + 1);
    let results = woken.last();
    assert!(
        results.contains("## t4 worker: completed") && results.contains("d(b(a()),c(a()))"),
        "{results}"
    );
    assert_eq!(results.matches("## ").count(), 1, "only the last step comes in full");
    assert!(
        results.contains("t1 worker: a\nt2 worker: b\nt3 worker: c"),
        "{results}"
    );
    assert_eq!(task(&service, "t4")["after"], json!(["t2", "t3"]));
}

#[test]
fn a_step_gets_its_inputs_files_and_the_latest_version_goes_out() {
    let model = FakeModel::start(|request| {
        let report = json!({"status": "completed", "summary": "Wrote it", "artifacts": ["稿件.md"]});
        match (request.model.as_str(), &request.tool_results()[..]) {
            ("boss", _) if request.is_results() => Answer::text("Here."),
            ("boss", _) => plan([step("a", &[]), json!({"agentId": "editor", "task": "b", "after": "a"})]),
            ("worker", []) => Answer::call("write", json!({"path": "稿件.md", "content": "draft"})),
            ("editor", []) => Answer::call("read", json!({"path": "inbox/t2/稿件.md"})),
            ("editor", [read]) => Answer::call(
                "write",
                json!({"path": "稿件.md", "content": format!("{read}, edited")}),
            ),
            _ => Answer::call("task_report", report),
        }
    });
    let service = Team::new(&model, &["boss", "worker", "editor"]).serve();
    assert_eq!(service.ask("lab", "Go"), "Here.");
    assert_eq!(service.home.read("workspaces/boss/inbox/t1/稿件.md"), "draft");
    assert_eq!(service.home.read("workspaces/boss/inbox/t2/稿件.md"), "draft, edited");
    let answer = service.messages("lab").pop().unwrap();
    assert_eq!(answer["files"], task(&service, "t2")["report"]["artifacts"]);
}

#[test]
fn waiting_steps_say_what_for_use_no_clock_or_room_and_outlast_a_crash() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "worker" if task_of(request) == "a" => work(request).after(&held),
        "worker" => work(request),
        _ if request.is_results() => Answer::text(request.last().matches(": completed").count().to_string()),
        _ if request.last() == "bo: How far?" => Answer::text(&request.tail),
        _ => plan(
            [step("a", &[])]
                .into_iter()
                .chain(["b", "c", "d", "e"].map(|label| step(label, &["a"]))),
        ),
    });
    let team = Team::new(&model, &["boss", "worker"]).set("agents.defaults.subagents.maxChildrenPerAgent", json!(1));
    let mut service = team.serve();
    let asked = service.say("lab", "ann", "Go");
    model.wait_for(|request| request.model == "worker");
    service.restart();
    let waiting = task(&service, "t5");
    assert_eq!(
        (&waiting["state"], &waiting["startedAt"]),
        (&json!("waiting"), &Value::Null)
    );
    assert_eq!(waiting["waitingOn"]["tasks"], json!(["t1"]));
    service.say("lab", "bo", "How far?");
    let tail = service.wait_for_replies("lab", 1).remove(0);
    assert!(tail.contains("t5 worker waiting for t1: e"), "{tail}");
    gate.open();
    assert_eq!(service.wait_for_request(&asked)["answer"], "4");
    let mut tasks = service.tasks();
    tasks.reverse();
    let time = |value: &Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(
        tasks
            .windows(2)
            .all(|pair| time(&pair[0]["endedAt"]) <= time(&pair[1]["startedAt"])),
        "steps that are ready keep to the limit on open tasks"
    );
}

#[test]
fn after_rework_or_reassigning_the_plan_goes_on_and_repeats_nothing() {
    let ways = [
        ("sessions_send", json!({"sessionKey": "t2", "message": "b2"}), "c(b2())"),
        (
            "sessions_spawn",
            json!({"agentId": "spare", "task": "b2", "label": "b"}),
            "c(b2(a()))",
        ),
        (
            "sessions_spawn",
            json!({"agentId": "spare", "task": "b2", "label": "t2"}),
            "c(b2(a()))",
        ),
    ];
    for (tool, arguments, result) in ways {
        let (model, service) = broken_chain(move |request| match request.last().contains("held up by t2 (failed)") {
            true => Answer::call(tool, arguments.clone()),
            false => Answer::text(request.last()),
        });
        let answer = service.ask("lab", "Go");
        assert!(
            answer.contains("## t3 worker: completed") && answer.contains(result),
            "{answer}"
        );
        assert_eq!(model.count(), 4 + 3, "{:?}", given(&model, "worker"));
        assert_eq!(task(&service, "t2")["replacedBy"], "t4");
    }
}

#[test]
fn a_plan_that_is_left_stuck_ends_aloud_and_goes_on_when_the_step_is_done_again() {
    for by_operator in [false, true] {
        let (model, service) = broken_chain(|request| match request.last() {
            "ann: Try again" => Answer::call("sessions_send", json!({"sessionKey": "t2", "message": "b"})),
            results if results.contains("held up") => Answer::text("There is no ink."),
            results => Answer::text(results),
        });
        assert_eq!(service.ask("lab", "Go"), "There is no ink.");
        service.wait_for_notice("lab", "was not done (t3), because t2 did not complete");
        assert_eq!(task(&service, "t3")["state"], "cancelled");
        if by_operator {
            service.post("/api/v1/tasks/t2/retry", json!({})).expect(200);
        } else {
            service.say("lab", "ann", "Try again");
        }
        let answer = service.wait_for_replies("lab", 2).remove(1);
        assert!(
            answer.contains("## t5 worker: completed") && answer.contains("c(b("),
            "{answer}"
        );
        assert_eq!(given(&model, "worker"), ["a", "b", "b", "c"]);
        service.wait_until_idle();
    }
}

#[test]
fn a_step_added_behind_a_stuck_one_wakes_the_coordinator_again() {
    let mut wakes = 0;
    let (_model, service) = broken_chain(move |request| {
        wakes += 1;
        match wakes {
            1 => plan([step("d", &["c"])]),
            _ => Answer::text(request.last()),
        }
    });
    let answer = service.ask("lab", "Go");
    assert!(
        answer.contains("held up by t2 (failed). Not started: t3, t4."),
        "{answer}"
    );
    service.wait_until_idle();
}

#[test]
fn a_name_that_can_never_complete_is_refused() {
    let (model, service) = broken_chain(|request| match request.tool_result() {
        Some(_) => Answer::text(request.tool_results().join("\n")),
        None => plan([
            step("unknown", &["nobody"]),
            step("late", &["t2"]),
            step("egg", &["hen"]),
            step("hen", &["egg"]),
            step("itself", &["itself"]),
            step("b", &["t3"]),
            json!({"agentId": "nobody", "task": "a", "label": "a"}),
            step("stale", &["a"]),
        ]),
    });
    let answer = service.ask("lab", "Go");
    for why in [
        "names \"nobody\", and you have no task",
        "t2 ended as failed",
        "after \"hen\", which was refused",
        "\"egg\" itself waits for this work",
        "names \"itself\"",
        "\"t3\" itself waits for this work",
        "after \"a\", which was refused",
    ] {
        assert!(answer.contains(why), "{why}:\n{answer}");
    }
    assert_eq!(service.tasks().len(), 3);
    assert_eq!(given(&model, "worker"), ["a", "b"]);
}

#[test]
fn a_later_message_can_add_a_step_behind_a_running_task() {
    for (status, outcome) in [("completed", "b(a())"), ("failed", "held up by t1 (failed)")] {
        let gate = Gate::new();
        let held = gate.clone();
        let model = FakeModel::start(move |request| match (request.model.as_str(), request.last()) {
            ("worker", _) if task_of(request) == "a" => Answer::report(status, "a()").after(&held),
            ("worker", _) => work(request),
            (_, "ann: Go") => plan([step("a", &[])]),
            (_, "ann: Then b") => plan([step("b", &["a"])]),
            (_, results) => Answer::text(results),
        });
        let service = Team::new(&model, &["boss", "worker"]).serve();
        let first = service.say("lab", "ann", "Go");
        model.wait_for(|request| request.model == "worker");
        let second = service.say("lab", "ann", "Then b");
        service.wait_for_task(|task| task["id"] == "t2");
        gate.open();
        let answer = |asked| service.wait_for_request(asked)["answer"].to_string();
        assert!(answer(&first).contains(&format!("t1 worker: {status}")));
        assert!(answer(&second).contains(outcome), "{}", answer(&second));
    }
}

#[test]
fn cancelling_a_waiting_step_wakes_the_coordinator_and_stop_ends_the_whole_plan() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "worker" => Answer::hang(),
        _ if request.is_results() => Answer::text(request.last()),
        _ => chain(),
    });
    let service = Team::new(&model, &["boss", "worker"]).serve();
    service.say("lab", "ann", "Go");
    model.wait_for(|request| request.model == "worker");
    service.post("/api/v1/tasks/t2/cancel", json!({})).expect(200);
    let told = service.wait_for_replies("lab", 1).remove(0);
    assert!(told.contains("held up by t2 (cancelled). Not started: t3."), "{told}");
    assert!(
        told.contains("Redo it only if they ask") && !told.contains("Rework"),
        "{told}"
    );
    service.say("lab", "ann", "/stop");
    service.wait_until_idle();
    assert!(service.tasks().iter().all(|task| task["state"] == "cancelled"));
    assert_eq!(given(&model, "worker"), ["a"]);
}

#[test]
fn random_graphs_with_failing_steps_run_each_step_after_its_inputs() {
    const STEPS: usize = 12;
    for seed in 0..4 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let inputs = Vec::from_iter((0..STEPS).map(|n| Vec::from_iter((0..n).filter(|_| rng.usize(..4) == 0))));
        let mut failing = rng.choose_multiple(0..STEPS, 2);
        let mut order = Vec::from_iter(0..STEPS);
        rng.shuffle(&mut order);
        let mut done = Vec::new();
        let model = FakeModel::start(move |request| {
            if request.model == "worker" {
                let n: usize = task_of(request).parse().unwrap();
                assert!(
                    !done.contains(&n) && inputs[n].iter().all(|input| done.contains(input)),
                    "seed {seed}"
                );
                if failing.extract_if(.., |it| *it == n).count() > 0 {
                    return Answer::report("failed", &format!("redo {n}"));
                }
                done.push(n);
                return Answer::report("completed", "done");
            }
            let spawn = |n: usize, after: &[usize]| json!({"agentId": "worker", "task": n.to_string(), "label": n.to_string(), "after": after});
            let failed = Vec::from_iter(request.last().lines().filter_map(|line| line.strip_prefix("redo ")));
            match request.is_results() {
                false => plan(order.iter().map(|n| spawn(*n, &inputs[*n]))),
                true if failed.is_empty() => Answer::text(done.len().to_string()),
                true => plan(failed.iter().map(|n| spawn(n.parse().unwrap(), &[]))),
            }
        });
        let service = Team::new(&model, &["boss", "worker"]).serve();
        assert_eq!(service.ask("lab", "Go"), STEPS.to_string(), "seed {seed}");
        assert_eq!(service.tasks().len(), STEPS + 2);
    }
}
