//! To a coordinator and to people, a remote task is like any other.

use serde_json::json;

use crate::{
    Crew, exec, hand_back,
    machines::{remote_agent, wait_for_workers},
    support::{
        model::{Answer, Gate},
        service::wait_until,
    },
    write,
};

#[test]
fn a_task_takes_files_delegates_and_hands_back_an_artifact() {
    let crew = Crew::scripted(|request| match (request.model.as_str(), request.tool_results().len()) {
        ("boss", _) if request.is_results() => Answer::call("read", json!({"path": "inbox/t1/结果.txt"})),
        ("boss", 1) => Answer::text(request.last()),
        ("boss", _) => write("in.txt", "abc").and_call(
            "sessions_spawn",
            json!({"agentId": "builder", "task": "Shout it", "files": ["in.txt"]}),
        ),
        ("helper", _) => Answer::report("completed", "Use tr."),
        ("one", 0) if request.is_task() => Answer::spawn("boss", "Do it yourself"),
        ("one", 1) if request.last_user().starts_with("[Task") => Answer::spawn("helper", "How?"),
        ("one", 0) => exec("tr a-z A-Z < inbox/t1/in.txt > 结果.txt"),
        _ => hand_back("结果.txt"),
    });
    crew.service
        .reconfigure(&crew.team.clone().agent("builder", "tools.deny", json!(["web_fetch"])));
    let worker = crew.worker("one");
    worker.home.write("work/SOUL.md", "I live on the build server.");
    crew.service.say("lab", "ann", "Go");
    let task = crew.ended("t1");
    assert_eq!(
        (&task["state"], crew.artifact(&task)),
        (&json!("completed"), b"ABC".to_vec())
    );
    assert_eq!(
        (&task["usage"]["calls"], &task["timeline"][0]["note"]),
        (&json!(4), &json!("on the worker one"))
    );
    assert_eq!(crew.ended("t2")["parentId"], "t1");

    let asked = crew.model.requests_to("one");
    assert!(asked[0].system.contains("I live on the build server."));
    let spawn = asked[0].tool("sessions_spawn");
    assert_eq!(spawn["parameters"]["properties"]["agentId"]["enum"], json!(["helper"]));
    assert!(
        spawn["description"]
            .as_str()
            .unwrap()
            .contains("helper: Looks things up")
    );
    assert!(asked[1].last().contains("allowAgents"), "{}", asked[1].last());
    assert!(asked[0].has_tool("exec") && !asked[0].has_tool("web_fetch"));
    let transcript = crew
        .service
        .run(&["sessions", "show", task["sessionKey"].as_str().unwrap()])
        .ok();
    assert!(transcript.contains("tr a-z A-Z"), "{transcript}");

    wait_until("its notes on its own machine", || {
        let days = std::fs::read_dir(worker.home.path("work/memory")).into_iter().flatten();
        days.flatten().any(|day| {
            std::fs::read_to_string(day.path())
                .unwrap()
                .contains("t1 from boss: Shout it")
        })
    });
    assert!(!crew.service.home.path("workspaces/builder").exists() && !worker.home.path("store").exists());
    assert_eq!(std::fs::read_dir(worker.home.path("transit")).unwrap().count(), 0);
    let status = crew.service.run(&["status"]).ok();
    assert!(
        status.contains("builder: one (") && !status.contains("unknown-here"),
        "{status}"
    );
}

#[test]
fn messages_and_files_above_the_limit_of_nats_arrive_whole() {
    let long = "0123456789".repeat(150_000);
    let content = long.clone();
    let crew = Crew::start(move |request| match request.tool_results().len() {
        0 => write("long.txt", &content),
        1 => exec("cat long.txt long.txt long.txt > longer.txt"),
        _ => hand_back("longer.txt"),
    });
    let _worker = crew.worker_with(
        "one",
        crew.config_of("one")
            .set("models.providers.fake.models.0.contextWindow", json!(9_000_000)),
    );
    crew.service.say("lab", "ann", "Go");
    assert!(crew.artifact(&crew.ended("t1")) == long.repeat(3).as_bytes());
}

#[test]
fn a_long_task_is_compacted_and_keeps_its_opening() {
    let crew = Crew::start(|request| match request.system.starts_with("Summarise") {
        true => Answer::text("I counted a lot."),
        false if request.contains("I counted a lot.") => Answer::report("completed", "Counted."),
        false => exec(&format!("seq {0}000 {0}999", request.index)),
    });
    let narrow = crew
        .config_of("one")
        .set("models.providers.fake.models.0.contextWindow", json!(12_000));
    let _worker = crew.worker_with("one", narrow);
    assert!(crew.service.ask("lab", "Count sheep").contains("Counted."));
    assert!(crew.model.requests_to("one").pop().unwrap().contains("Count sheep"));
}

#[test]
fn cancelling_drops_the_model_call() {
    let crew = Crew::start(|request| match request.contains("hang") {
        true => Answer::hang(),
        false => write("again.txt", &request.index.to_string()),
    });
    let _worker = crew.worker("one");
    crew.service.say("lab", "ann", "Please hang");
    crew.model.wait_for(|request| request.model == "one");
    crew.service.run(&["tasks", "cancel", "t1"]).ok();
    crew.service.wait_until_idle();
    crew.model.wait_for_open(0);
    assert_eq!(remote_agent(&crew.service)["workers"][0]["turns"], 0);
}

#[test]
fn the_services_budgets_hold() {
    let crew = Crew::start(|request| write("again.txt", &request.index.to_string()));
    crew.service.reconfigure(
        &crew
            .team
            .clone()
            .agent("builder", "budgets.request.modelCalls", json!(3)),
    );
    let _worker = crew.worker("one");
    assert!(
        crew.service
            .ask("lab", "Go")
            .contains("the budget of 3 model calls is used up")
    );
    assert_eq!(crew.model.requests_to("one").len(), 3);
}

#[test]
fn a_command_waits_for_approval_and_people_can_address_the_agent() {
    let crew = Crew::start(|request| {
        request
            .tool_result()
            .map_or_else(|| exec("echo ran | tee -a runs"), Answer::text)
    });
    let worker = crew.worker_with("one", crew.config_of("one").set("tools.exec.ask", json!("always")));
    let accepted = crew.service.say("lab", "ann", "@builder Go");
    crew.service.wait_for_notice("lab", "/approve a1");
    assert_eq!(worker.home.read("work/runs"), "");
    crew.service.say("lab", "ann", "/approve a1");
    assert_eq!(
        crew.service.wait_for_request(&accepted)["answer"]
            .as_str()
            .unwrap()
            .trim(),
        "ran"
    );
    assert_eq!(worker.home.read("work/runs"), "ran\n");
}

#[test]
fn an_outside_program_runs_in_a_worker() {
    let crew = Crew::start(|_| unreachable!());
    let program = json!({"type": "command", "command": "sh", "args": ["-c", "read -r task; echo \"I did $task\""]});
    let _worker = crew.worker_with("one", crew.config_of("one").agent("builder", "runtime", program));
    assert!(crew.service.ask("lab", "the sums").contains("I did the sums"));
}

#[test]
fn workers_share_the_queue_each_within_its_own_slots() {
    let gate = Gate::new();
    let held = gate.clone();
    let crew = Crew::start(move |_| Answer::report("completed", "Done.").after(&held));
    let narrow = |name| {
        crew.worker_with(
            name,
            crew.config_of(name).set("agents.defaults.maxConcurrent", json!(2)),
        )
    };
    let _workers = ["one", "two"].map(narrow);
    (0..6).for_each(|room| drop(crew.service.say(&format!("room{room}"), "ann", "Go")));
    wait_until("two tasks each, and two in the queue", || {
        ["one", "two"].map(|name| crew.model.requests_to(name).len()) == [2, 2]
            && remote_agent(&crew.service)["waiting"] == 2
    });
    gate.open();
    crew.service.wait_until_idle();
    assert_eq!(
        crew.service
            .tasks()
            .iter()
            .filter(|task| task["state"] == "completed")
            .count(),
        6
    );
}

#[test]
fn rework_returns_to_the_worker_with_the_files_and_takes_them_along_once_that_has_left() {
    let mut key = String::new();
    let crew = Crew::scripted(move |request| match (request.model.as_str(), request.tool_result()) {
        ("boss", _) if request.is_results() => {
            key = request
                .last()
                .split_once("sessionKey: ")
                .unwrap()
                .1
                .lines()
                .next()
                .unwrap()
                .into();
            Answer::text("Done.")
        }
        ("boss", _) if key.is_empty() => Answer::spawn("builder", "Draft"),
        ("boss", _) => Answer::call("sessions_send", json!({"sessionKey": key, "message": request.last()})),
        (name, None) => exec(&format!("echo {name} >> draft.txt")),
        _ => hand_back("draft.txt"),
    });
    let mut first = crew.worker("one");
    crew.service.ask("lab", "Go");
    let _others = ["two", "three"].map(|name| crew.worker(name));
    (0..3).for_each(|round| drop(crew.service.ask("lab", &format!("Again {round}"))));
    assert_eq!(crew.artifact(&crew.ended("t4")), b"one\n".repeat(4));

    first.signal(rustix::process::Signal::TERM);
    assert!(first.wait_for_exit().success());
    wait_for_workers(&crew.service, 2);
    crew.service.ask("lab", "Once more");
    let draft = String::from_utf8(crew.artifact(&crew.ended("t5"))).unwrap();
    assert!(draft.starts_with("one\none\none\none\nt"), "{draft}");
}

#[test]
fn a_file_that_outgrew_its_copy_does_not_follow_the_session_and_the_model_is_told() {
    let crew = Crew::start(|request| match request.tool_results().len() {
        0 => exec("echo small | tee data.bin notes.txt"),
        1 => exec("head -c 9000000 /dev/zero >> data.bin"),
        _ if request.model == "one" => Answer::hang(),
        _ => Answer::report("completed", &request.tail),
    });
    let mut one = crew.worker("one");
    crew.service.say("lab", "ann", "Go");
    assert_eq!(
        crew.model
            .wait_for(|request| request.model == "one" && request.tool_results().len() == 2)
            .tail,
        ""
    );
    let two = crew.worker("two");
    one.kill();
    let told = crew.ended("t1")["report"]["summary"].to_string();
    assert!(told.contains("did not come along: data.bin."), "{told}");
    assert_eq!(
        ["notes.txt", "data.bin"].map(|name| two.home.read(&format!("work/{name}"))),
        ["small\n", ""]
    );
}

#[test]
fn a_background_command_wakes_its_task_and_the_rest_end_with_it() {
    let background = |command: &str| Answer::call("exec", json!({"command": command, "background": true}));
    let crew = Crew::start(move |request| match request.tool_results().len() {
        _ if request.last().contains("[Background command") => Answer::report("completed", request.last()),
        0 => background("until [ -e go ]; do sleep 0.05; done; echo built"),
        1 => background("while :; do date +%N > beat; sleep 0.05; done"),
        _ => Answer::call("process", json!({"action": "wait", "sessionId": "p1"})),
    });
    let worker = crew.worker("one");
    crew.service.say("lab", "ann", "Go");
    crew.service.wait_for_task(|task| task["state"] == "waiting");
    worker.home.write("work/go", "");
    let task = crew.ended("t1");
    assert!(
        task["report"]["summary"]
            .as_str()
            .unwrap()
            .ends_with("exited with code 0.]\nbuilt"),
        "{task:#}"
    );
    wait_until("the other command to end", || {
        let before = worker.home.read("work/beat");
        std::thread::sleep(std::time::Duration::from_millis(500));
        worker.home.read("work/beat") == before
    });
}
