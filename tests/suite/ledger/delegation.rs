//! A coordinator delegates, specialists work, and the results come back.

use serde_json::json;

use crate::support::{model::*, service::*};

/// The `sessionKey` of the first result in a wake-up.
pub fn session_key(request: &Request) -> String {
    request
        .last_user()
        .lines()
        .find_map(|line| line.strip_prefix("sessionKey: "))
        .unwrap()
        .into()
}

#[test]
fn one_delegation_costs_three_calls_and_the_coordinator_wakes_by_itself() {
    let model = FakeModel::answering([
        Answer::spawn("worker", "Add 2 and 2"),
        Answer::text("4"),
        Answer::text("It is 4."),
    ]);
    let service = Team::new(&model, &["boss", "worker"]).serve();
    assert_eq!(service.ask("lab", "What is 2 + 2?"), "It is 4.");
    assert_eq!(service.texts("lab", "reply"), ["It is 4."]);
    let notices = service.texts("lab", "notice");
    assert!(
        notices[0].starts_with("worker took t1") && notices[1].starts_with("worker completed t1"),
        "{notices:?}"
    );
    assert_eq!(model.requests()[2].last().matches("t1 worker: completed").count(), 1);
    assert_eq!(model.count(), 3);
}

#[test]
fn a_fan_out_runs_side_by_side_and_wakes_the_coordinator_once() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "boss" if request.is_results() => {
            Answer::text(format!("{} parts", request.last().matches(": completed").count()))
        }
        "boss" => (1..6).fold(Answer::spawn("worker", "part 0"), |all, n| {
            all.and_spawn("worker", &format!("part {n}"))
        }),
        _ => Answer::report("completed", "done").after(&held),
    });
    let service = Team::new(&model, &["boss", "worker"]).serve();
    service.say("lab", "ann", "Do six things");
    model.wait_for_open(6);
    gate.open();
    assert_eq!(service.wait_for_replies("lab", 1), ["6 parts"]);
    assert_eq!(model.count(), 6 + 2);
}

#[test]
fn a_result_that_comes_before_the_coordinator_has_finished_is_heard_once() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "worker" => Answer::text("4"),
        _ if request.is_results() => Answer::text("It is 4."),
        _ if request.tool_result().is_some() => Answer::text("On it.").after(&held),
        _ => Answer::call(
            "sessions_spawn",
            json!({"agentId": "worker", "task": "Add", "more": true}),
        ),
    });
    let service = Team::new(&model, &["boss", "worker"]).serve();
    let asked = service.say("lab", "ann", "2 + 2?");
    service.wait_for_task(|task| task["state"] == "completed");
    gate.open();
    assert_eq!(service.wait_for_request(&asked)["answer"], "It is 4.");
    assert_eq!(service.texts("lab", "reply"), ["On it.", "It is 4."]);
    assert_eq!(
        model.requests().iter().filter(|request| request.is_results()).count(),
        1
    );
}

#[test]
fn people_keep_talking_while_a_task_runs_and_the_coordinator_sees_it_open() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match (request.model.as_str(), request.last()) {
        ("worker", _) => Answer::text("the survey").after(&held),
        (_, "ann: Start" | "cy: Start again") => Answer::spawn("worker", "Survey the field"),
        (_, last) if request.is_results() || last.starts_with("Already") => Answer::text(last),
        _ => Answer::text(&request.tail),
    });
    let service = Team::new(&model, &["boss", "worker"]).serve();
    service.say("lab", "ann", "Start");
    model.wait_for(|request| request.model == "worker");
    service.say("lab", "bo", "What is going on?");
    service.say("lab", "cy", "Start again");
    let replies = service.wait_for_replies("lab", 2);
    assert!(
        replies[0].contains("t1 worker running: Survey the field"),
        "{replies:?}"
    );
    assert!(replies[1].starts_with("Already started as t1"), "{replies:?}");
    gate.open();
    assert!(service.wait_for_replies("lab", 3)[2].contains("the survey"));
    assert_eq!(service.tasks().len(), 1);
}

#[test]
fn an_allowed_a_misspelt_and_a_forbidden_agent_each_get_their_own_answer() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "boss" if request.is_results() => Answer::text("done"),
        "boss" if request.tool_result().is_some() => Answer::text("NO_REPLY"),
        "boss" => Answer::spawn("writer", "a")
            .and_spawn("writter", "b")
            .and_spawn("treasurer", "c"),
        _ => Answer::text("written"),
    });
    let service = Team::new(&model, &["boss", "writer", "treasurer"])
        .allow("boss", &["writer"])
        .serve();
    assert_eq!(service.ask("lab", "Go"), "done");
    let second = &model.requests_to("boss")[1];
    let [started, misspelt, forbidden] = second.tool_results()[..] else {
        panic!("{:?}", second.tool_results())
    };
    assert_eq!(started, "Started t1.");
    assert!(
        misspelt.contains("writter") && misspelt.contains("writer") && !misspelt.contains("treasurer"),
        "{misspelt}"
    );
    assert!(
        forbidden.contains("allowAgents") && forbidden.contains("writer"),
        "{forbidden}"
    );
    assert!(
        second
            .tool("sessions_spawn")
            .to_string()
            .contains(r#""enum":["writer"]"#)
    );
    assert_eq!((service.tasks().len(), service.texts("lab", "reply").len()), (1, 1));
}

#[test]
fn a_specialist_has_its_own_files_and_tools_and_none_of_its_callers() {
    let model = FakeModel::start(|request| match (request.model.as_str(), request.tool_results().len()) {
        ("boss", _) if request.is_results() => Answer::text("ok"),
        ("boss", 0) => Answer::call("write", json!({"path": "note.md", "content": "mine"})),
        ("boss", _) => Answer::spawn("worker", "Write a note"),
        (_, 0) => Answer::call("write", json!({"path": "note.md", "content": "hello"})),
        _ => Answer::report("completed", "noted"),
    });
    let home = Team::new(&model, &["boss", "worker"])
        .agent("boss", "tools.deny", json!(["write"]))
        .write();
    for file in ["AGENTS", "SOUL", "TOOLS", "MEMORY"] {
        home.write(&format!("workspaces/boss/{file}.md"), format!("heron-{file}"));
        home.write(&format!("workspaces/worker/{file}.md"), format!("otter-{file}"));
    }
    home.serve().ask("lab", "Go");
    let (boss, worker) = (&model.requests_to("boss")[1], &model.requests_to("worker")[0]);
    assert!(
        !boss.has_tool("write") && boss.last().contains("tools.deny"),
        "{}",
        boss.last()
    );
    assert_eq!(worker.system.matches("otter-").count(), 4);
    assert!(!worker.contains("heron") && !boss.contains("otter"));
    assert_eq!(
        (
            home.read("workspaces/worker/note.md"),
            home.read("workspaces/boss/note.md")
        ),
        ("hello".into(), String::new())
    );
}

#[test]
fn a_report_that_names_a_missing_file_goes_back_once_and_then_fails() {
    let report = || {
        Answer::call(
            "task_report",
            json!({"status": "completed", "summary": "s", "artifacts": ["out.csv"]}),
        )
    };
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "boss" if request.is_results() => Answer::text(request.last()),
        "boss" => Answer::spawn("worker", request.last()),
        _ if request.contains("honest") && request.last().starts_with("Report refused") => {
            Answer::call("write", json!({"path": "out.csv", "content": "a,b"}))
        }
        _ => report(),
    });
    let service = Team::new(&model, &["boss", "worker"]).serve();
    let answer = service.ask("a", "liar");
    assert!(
        answer.contains("worker: failed") && answer.contains("out.csv does not exist"),
        "{answer}"
    );
    assert_eq!(model.requests_to("worker").len(), 2);
    assert!(service.ask("b", "honest").contains("Artifacts: inbox/t2/out.csv"));
}

#[test]
fn the_coordinator_reads_an_artifact_asks_for_rework_and_delivers_the_new_one() {
    let deliver = |content: &str| {
        Answer::call("write", json!({"path": "out/稿.md", "content": content})).and_call(
            "task_report",
            json!({"status": "completed", "summary": "s", "artifacts": ["out/稿.md"]}),
        )
    };
    let model = FakeModel::start(move |request| match (request.model.as_str(), request.last()) {
        ("worker", last) => deliver(if last.contains("Longer") {
            "second draft"
        } else {
            "first draft"
        }),
        (_, "ann: Write") => Answer::spawn("worker", "Draft it"),
        (_, "first draft") => Answer::call(
            "sessions_send",
            json!({"sessionKey": session_key(request), "message": "Longer"}),
        ),
        (_, "second draft") => Answer::text("Here it is."),
        (_, last) if last.contains("inbox/t1") => Answer::call("read", json!({"path": "inbox/t1/out/稿.md"})),
        // The specialist's own name for the file finds the latest copy.
        _ => Answer::call("read", json!({"path": "out/稿.md"})),
    });
    let service = Team::new(&model, &["boss", "worker"]).serve();
    assert_eq!(service.ask("lab", "Write"), "Here it is.");
    assert!(
        model.requests_to("worker")[1].contains("Draft it"),
        "rework goes on in the same session"
    );
    let files = service.messages("lab").pop().unwrap()["files"].clone();
    assert_eq!(
        (files.as_array().unwrap().len(), &files[0]["bytes"]),
        (1, &json!("second draft".len()))
    );
}

#[test]
fn with_one_slot_a_send_and_a_send_back_both_complete() {
    let send = |to: &str, text: &str| Answer::call("sessions_send", json!({"agentId": to, "message": text}));
    let model = FakeModel::start(move |request| match (request.model.as_str(), request.is_results()) {
        ("a", false) if request.is_task() => Answer::text("blue"),
        ("a", false) => send("b", "Paint the shed"),
        ("b", false) => send("a", "Which colour?"),
        (_, _) => Answer::text(request.last().lines().last().unwrap()),
    });
    let team = Team::new(&model, &["a", "b"]).set("agents.defaults.maxConcurrent", json!(1));
    let service = team
        .set("tools.agentToAgent", json!({"enabled": true, "allow": ["a", "b"]}))
        .serve();
    assert_eq!(service.ask("lab", "Go"), "blue");
    assert_eq!((model.peak(), service.texts("lab", "reply").len()), (1, 1));
}

#[test]
fn a_send_needs_both_ends_on_the_allowlist() {
    let model = FakeModel::start(|request| match request.tool_result() {
        Some(result) => Answer::text(result),
        None => Answer::call("sessions_send", json!({"agentId": "c", "message": "hi"})),
    });
    let team = Team::new(&model, &["a", "b", "c"]);
    assert!(team.serve().ask("lab", "Go").contains("tools.agentToAgent"));
    let refusal = team
        .set("tools.agentToAgent", json!({"enabled": true, "allow": ["a", "b"]}))
        .serve()
        .ask("lab", "Go");
    assert!(
        refusal.contains("tools.agentToAgent.allow") && refusal.contains('b'),
        "{refusal}"
    );
    assert!(model.requests_to("c").is_empty());
}

#[test]
fn a_send_that_wants_no_answer_outlives_its_sender_and_wakes_nobody() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "b" => Answer::text("filed").after(&held),
        _ if request.tool_result().is_some() => Answer::text("Told b."),
        _ => Answer::call(
            "sessions_send",
            json!({"agentId": "b", "message": "FYI", "timeoutSeconds": 0}),
        ),
    });
    let service = Team::new(&model, &["a", "b"])
        .set("tools.agentToAgent", json!({"enabled": true, "allow": ["*"]}))
        .serve();
    assert_eq!(service.ask("lab", "Go"), "Told b.");
    gate.open();
    assert_eq!(
        service.wait_for_task(|task| task["state"] == "completed")["report"]["summary"],
        "filed"
    );
    service.wait_until_idle();
    assert_eq!(model.count(), 3);
}

#[test]
fn depth_hops_and_open_tasks_are_limited_and_the_refusal_names_the_key() {
    let model = FakeModel::start(|request| match request.tool_result() {
        Some(refusal) => Answer::text(refusal),
        None if request.is_results() => Answer::text(request.last().lines().last().unwrap()),
        None => Answer::spawn("a", "deeper"),
    });
    let team = Team::new(&model, &["a"]).allow("a", &["a"]);
    let service = team.serve();
    assert!(service.ask("lab", "Go").contains("maxSpawnDepth allows 5"));
    assert_eq!(service.tasks().len(), 5);
    let service = team.set("agents.defaults.subagents.maxSpawnDepth", json!(20)).serve();
    assert!(service.ask("lab", "Go").contains("budgets.request.hops"));
    assert_eq!(service.tasks().len(), 8);

    let model = FakeModel::start(|request| match request.model.as_str() {
        "a" if request.tool_result().is_some() => Answer::text(request.last()),
        "a" => Answer::spawn("b", "1").and_spawn("b", "2"),
        _ => Answer::hang(),
    });
    let service = Team::new(&model, &["a", "b"])
        .set("agents.defaults.subagents.maxChildrenPerAgent", json!(1))
        .serve();
    service.say("lab", "ann", "Go");
    assert!(service.wait_for_replies("lab", 1)[0].contains("maxChildrenPerAgent allows 1"));
}

#[test]
fn people_are_answered_while_tasks_fill_every_slot_that_they_may() {
    let model = FakeModel::start(|request| match request.last() {
        "ann: Go" => (1..10).fold(Answer::spawn("b", "0"), |all, n| all.and_spawn("b", &n.to_string())),
        "ann: Hello" => Answer::text("Hi."),
        _ => Answer::hang(),
    });
    let service = Team::new(&model, &["a", "b"])
        .set("agents.defaults.maxConcurrent", json!(4))
        .serve();
    service.say("lab", "ann", "Go");
    model.wait_for_count(1 + 3);
    assert_eq!(service.ask("other", "Hello"), "Hi.");
    assert_eq!(model.requests_to("b").len(), 3);
}

#[test]
fn malformed_arguments_and_unknown_tools_never_run() {
    let chunk = |name: &str, arguments: &str| {
        let call = json!({"index": 0, "id": name, "function": {"name": name, "arguments": arguments}});
        Answer::events([json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]})])
    };
    let cut = chunk("write", r#"{"path": "a.md", "content": "hal"#);
    let model = FakeModel::answering([cut, chunk("rm", "{}"), Answer::text("Sorry.")]);
    let service = Team::new(&model, &["a"]).serve();
    assert_eq!(service.ask("lab", "Go"), "Sorry.");
    let requests = model.requests();
    assert!(requests[1].last().contains("not a JSON object") && requests[2].last().contains("no tool \"rm\""));
    assert!(!service.home.path("workspaces/a/a.md").exists());
}

#[test]
fn long_chinese_and_emoji_text_passes_through_whole() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "boss" if request.is_results() => Answer::text(request.last()),
        "boss" => Answer::spawn("worker", request.last()),
        _ => Answer::report("needs_input", request.last()),
    });
    let service = Team::new(&model, &["boss", "worker"]).serve();
    for lead in ["", "a", "ab", "abc"] {
        let text = format!("{lead}{}", "数据👩‍👩‍👧清洗".repeat(1500));
        let answer = service.ask(&format!("room{lead}"), &text);
        assert!(answer.contains("[Preview.") && !answer.contains('\u{fffd}'));
        assert!(service.tasks()[0]["task"].as_str().unwrap().ends_with(&text));
    }
}

#[test]
fn plain_words_in_place_of_a_repaired_report_come_with_a_warning() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "a" if request.is_results() => Answer::text(request.last()),
        "a" => Answer::spawn("b", "Write"),
        _ if request.tool_result().is_some() => Answer::text("It is saved as out.md."),
        _ => Answer::call(
            "task_report",
            json!({"status": "completed", "summary": "done", "artifacts": ["out.md"]}),
        ),
    });
    let heard = Team::new(&model, &["a", "b"]).serve().ask("lab", "Go");
    assert!(heard.contains("Anomalies: Its report was refused"), "{heard}");
}
