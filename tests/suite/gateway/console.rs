//! The routes behind the console. Its pages are tested in a browser, by tests/interop/console.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    gateway::rooms::delegating,
    support::{model::*, service::*},
};

fn code_in(text: &str) -> Value {
    let code: String = text
        .split_once("/#code=")
        .unwrap()
        .1
        .chars()
        .take_while(char::is_ascii_hexdigit)
        .collect();
    json!({"code": code})
}

#[test]
fn a_link_signs_in_once_and_no_log_holds_one_or_the_token() {
    let model = FakeModel::answering([]);
    let mut service = Team::new(&model, &["boss"]).serve();
    service.wait_for_log("signs you in");
    for log in [service.log(), service.home.run_with_input(&["chat"], "").stderr] {
        assert!(
            log.contains(&format!("Console: {}/ (`clawcrew console`", service.url)),
            "{log}"
        );
        assert!(!log.contains("#code") && !log.contains(&service.token), "{log}");
    }
    let sign_in = |service: &Service, code: &Value| service.anonymous("POST", "/api/v1/sign-in").json(code).send();
    for code in [(); 2].map(|()| code_in(&service.run(&["console"]).ok())) {
        assert_eq!(sign_in(&service, &code).expect(200)["token"], service.token);
        assert!(sign_in(&service, &code).error(401).contains("clawcrew console"));
    }
    sign_in(&service, &json!({"code": ""})).error(401);
    service.anonymous("POST", "/api/v1/sign-in/links").send().error(401);
    assert!(service.terminate().success());
    assert!(service.run(&["console"]).failed(1).contains("clawcrew serve"));
}

#[test]
fn every_file_of_the_console_is_served_without_a_token_under_a_strict_policy() {
    fn check(service: &Service, folder: &Path, url: &str) {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (path, url) = (entry.path(), format!("{url}/{}", entry.file_name().display()));
            if path.is_dir() {
                check(service, &path, &url);
            } else if path
                .extension()
                .is_some_and(|kind| ["mjs", "js", "css", "svg"].iter().any(|it| kind == *it))
            {
                assert!(
                    service.anonymous("GET", &url).send().body == fs::read(&path).unwrap(),
                    "{url} is not served"
                );
            }
        }
    }
    let model = FakeModel::answering([]);
    let service = Team::new(&model, &["boss"]).serve();
    let page = service.anonymous("GET", "/").send();
    let policy = page.header("content-security-policy");
    assert!(
        policy.contains("default-src 'none'") && !policy.contains("unsafe") && !policy.contains('*'),
        "{policy}"
    );
    let version = page
        .text()
        .split_once("/console/")
        .unwrap()
        .1
        .split('/')
        .next()
        .unwrap()
        .to_string();
    check(
        &service,
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("src/console"),
        &format!("/console/{version}"),
    );
    service
        .anonymous("GET", &format!("/console/{version}/mod.rs"))
        .send()
        .error(404);
    service.anonymous("GET", "/console/older/main.mjs").send().error(404);
}

#[test]
fn saving_an_agents_file_never_overwrites_a_change_made_meanwhile() {
    let model = FakeModel::answering([]);
    let service = Team::new(&model, &["boss"]).serve();
    let (route, file) = ("/api/v1/agents/boss/files/SOUL.md", "workspaces/boss/SOUL.md");
    let save = |text, version: &Value| {
        service
            .call("PUT", route)
            .json(&json!({"text": text, "version": version}))
            .send()
    };
    assert_eq!(service.get(route), json!({"text": "", "version": null}));
    let first = save("简洁\r\n", &Value::Null).expect(200);
    assert_eq!(
        (service.home.read(file), service.get(route)),
        ("简洁\r\n".into(), first.clone())
    );
    save("again", &Value::Null).error(409);
    service.home.write(file, "theirs");
    assert!(save("mine", &first["version"]).error(409).contains("has changed"));
    assert_eq!(service.home.read(file), "theirs");
    save("both", &service.get(route)["version"]).expect(200);
    assert_eq!(service.home.read(file), "both");
    assert!(
        service
            .call("GET", "/api/v1/agents/boss/files/notes.md")
            .send()
            .error(404)
            .contains("MEMORY.md")
    );
}

#[test]
fn the_prompt_shown_is_the_prompt_sent() {
    let gate = Gate::new();
    let model = delegating(&gate);
    let team = Team::new(&model, &["boss", "worker"]).agent("worker", "tools.deny", json!(["exec"]));
    let service = team.write().write("workspaces/boss/SOUL.md", "Be brief.").serve();
    // With no session named, the prompt is shown as for this room.
    service.say("general", "ann", "Add 2 and 2");
    let task = model.wait_for(|request| request.model == "worker");
    let parts = |prompt: &Value, kind: &str, field: &str| -> Vec<String> {
        let parts = prompt["parts"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|part| part["kind"] == kind);
        parts.map(|part| part[field].as_str().unwrap().into()).collect()
    };
    let session = service.tasks()[0]["sessionKey"].as_str().unwrap().to_string();
    for (path, sent) in [
        ("boss/prompt".into(), &model.requests_to("boss")[0]),
        ("worker/prompt?task=true".into(), &task),
        (format!("worker/prompt?session={session}"), &task),
    ] {
        let shown = service.get(&format!("/api/v1/agents/{path}"));
        assert_eq!(parts(&shown, "system", "text").join("\n\n"), sent.system, "{path}");
        assert_eq!(parts(&shown, "tool", "name"), sent.tools, "{path}");
    }
    let worker = service.get(&format!("/api/v1/agents/worker/prompt?session={session}"));
    assert_eq!(
        parts(&worker, "message", "text"),
        [format!("{}\n[{}]", task.last(), task.messages[0].footer)]
    );
    assert!(
        worker["withheld"]
            .as_array()
            .unwrap()
            .iter()
            .any(|tool| tool["name"] == "exec")
    );
    let boss = service.get("/api/v1/agents/boss/prompt?session=agent:boss:web:group:general");
    assert!(parts(&boss, "tail", "text")[0].contains("t1 worker"));
    service
        .call("GET", &format!("/api/v1/agents/boss/prompt?session={session}"))
        .send()
        .error(404);
    assert_eq!(model.count(), 2);
}

#[test]
fn a_tried_route_and_a_recent_message_say_why_each_binding_won_or_lost() {
    let model = FakeModel::start(|_| Answer::text("ok"));
    let bindings = json!([
        {"agentId": "boss", "match": {"channel": "web"}},
        {"agentId": "worker", "match": {"channel": "web", "peer": {"kind": "group", "id": "lab"}}},
    ]);
    let service = Team::new(&model, &["boss", "worker"]).set("bindings", bindings).serve();
    let tried = service
        .post("/api/v1/routing/try", json!({"peerId": "lab"}))
        .expect(200);
    assert_eq!(
        tried,
        service.run(&["routing", "debug", "--peer-id", "lab", "--json"]).json()
    );
    assert_eq!(
        (&tried["agentId"], &tried["bindings"][1]["won"]),
        (&json!("worker"), &json!(true))
    );
    assert!(
        service
            .post("/api/v1/routing/try", json!({"peer": "lab"}))
            .error(400)
            .contains("peerId")
    );
    service.ask("lab", "first");
    service.ask("lab", "@boss second");
    let recent = service.list("/api/v1/routing/recent");
    assert_eq!(recent[0]["explanation"]["matchedBy"], "@boss in the text");
    assert_eq!(
        (&recent[1]["preview"], &recent[1]["explanation"]["bindings"]),
        (&json!("first"), &tried["bindings"])
    );
}

#[test]
fn a_room_lists_its_open_requests_and_a_message_names_the_one_that_it_opened() {
    let gate = Gate::new();
    let model = delegating(&gate);
    let service = Team::new(&model, &["boss", "worker"]).serve();
    let asked = service.say("lab", "ann", "Add 2 and 2");
    service.say("hall", "bob", "Add 2 and 2");
    let open = service.list("/api/v1/requests?room=lab");
    assert_eq!(
        open.iter().map(|request| &request["id"]).collect::<Vec<_>>(),
        [&asked["requestId"]]
    );
    assert_eq!(service.messages("lab")[0]["requestId"], asked["requestId"]);
    gate.open();
    service.wait_for_request(&asked);
    assert_eq!(service.get("/api/v1/requests?room=lab"), json!([]));
}

#[test]
fn a_run_is_still_listed_and_shown_from_the_archive() {
    let model = delegating(&Gate::new());
    let team = Team::new(&model, &["boss"]);
    let mut service = team.serve();
    service
        .home
        .write("workflows/greet.lobster", "steps: [{id: greet, run: echo hello}]");
    service.post("/api/v1/runs", json!({"workflow": "greet"})).expect(202);
    assert_eq!(service.get("/api/v1/runs/t1/progress")["run"]["state"], "completed");
    let (shown, listed) = (service.get("/api/v1/runs/t1"), service.get("/api/v1/runs"));
    service.home.save(&team.set("store.retentionDays", json!(0.00001)));
    service.restart();
    wait_until("a sweep", || {
        service.call("GET", "/api/v1/runs/t1/progress").send().status == 404
    });
    assert_eq!(service.get("/api/v1/runs"), listed);
    assert_eq!(service.get("/api/v1/runs?before=t1"), json!([]));
    assert_eq!(service.get("/api/v1/runs?open=true"), json!([]));
    assert_eq!(service.get("/api/v1/runs/t1"), shown);
}

#[test]
fn a_schedule_takes_any_spelling_of_its_channel() {
    let model = delegating(&Gate::new());
    let service = Team::new(&model, &["boss"]).serve();
    let new = json!({"cron": "0 9 1 1 *", "message": "Brief me", "channel": "WebChat", "to": "lab"});
    assert_eq!(
        service.post("/api/v1/schedules", new).expect(201)["chat"]["channel"],
        "web"
    );
}

#[test]
fn metrics_count_only_settled_calls_and_go_on_after_a_restart() {
    let gate = Gate::new();
    let model = delegating(&gate);
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    let expect = |service: &Service, lines: &[&str]| {
        let text = service.call("GET", "/metrics").send().text();
        lines
            .iter()
            .for_each(|line| assert!(text.contains(&format!("\nclawcrew_{line}\n")), "no {line} in {text}"));
        assert!(text.ends_with("# EOF\n"));
    };
    service.anonymous("GET", "/metrics").send().error(401);
    service.say("lab", "ann", "Add 2 and 2");
    model.wait_for(|request| request.model == "worker");
    let running = r#"tasks_open{agent="worker",state="running"} 1"#;
    expect(
        &service,
        &[running, "requests_open 1", r#"input_tokens_total{agent="worker"} 0"#],
    );
    gate.open();
    service.wait_for_replies("lab", 1);
    service.restart();
    let completed = r#"tasks_ended_total{agent="worker",state="completed"} 1"#;
    expect(
        &service,
        &[completed, "requests_open 0", r#"input_tokens_total{agent="boss"} 400"#],
    );
}
