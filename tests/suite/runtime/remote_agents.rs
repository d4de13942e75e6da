//! What holds for remote agents with no NATS at all. The rest is in `tests/interop/nats`.

use std::net::TcpListener;

use serde_json::json;

use crate::support::{
    config::{assert_finding, parse},
    model::{Answer, FakeModel},
    service::*,
};

#[test]
fn nats_is_encrypted_beyond_loopback_unless_the_config_says_otherwise() {
    for (section, encrypted) in [
        ("url: 'nats://127.0.0.1:4222'", false),
        ("url: ['nats://localhost', 'nats://[::1]']", false),
        ("url: 'tls://localhost'", true),
        ("url: 'nats://localhost', tls: {}", true),
        ("url: ['nats://localhost', 'nats://nats.example']", true),
        ("url: 'nats://nats.example', tls: false", false),
    ] {
        assert_eq!(
            parse(&format!("{{nats: {{{section}}}}}")).nats.unwrap().tls.is_some(),
            encrypted,
            "{section}"
        );
    }
}

#[test]
fn a_faulty_nats_section_is_named_without_its_secrets() {
    for (section, words) in [
        ("url: 'http://nats.example'", "nats.url is not an address"),
        (
            "url: 'nats://ann:hunter22@nats.example'",
            "Move them to nats.credentials",
        ),
        (
            "url: 'tls://nats.example', credentials: {user: 'ann'}",
            "needs user and password",
        ),
        (
            "url: 'tls://nats.example', credentials: {token: '${UNSET}'}",
            "needs the variable UNSET",
        ),
        ("url: 'tls://nats.example', credentials: 'none.creds'", "none.creds"),
        ("url: 'tls://nats.example', tls: {ca: 'none.pem'}", "nats.tls.ca"),
    ] {
        let config = parse(&format!("{{nats: {{{section}}}}}"));
        assert_finding(&config, "nats", words);
        assert!(!format!("{:?}", config.findings).contains("hunter22"));
    }
    assert_finding(
        &parse("{agents: {list: [{id: 'a', remote: true}]}}"),
        "agents.list[0].remote",
        "nats.url is not set",
    );
}

#[test]
fn a_nats_that_never_answers_holds_up_nothing_and_the_task_meets_its_deadline() {
    let model = FakeModel::start(|request| match request.last().strip_prefix("ann: Build") {
        Some(_) => Answer::spawn("builder", "Build it"),
        None => Answer::text(request.last()),
    });
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let team = Team::new(&model, &["boss", "builder"])
        .set("nats.url", json!(format!("nats://{}", mute.local_addr().unwrap())))
        .set("agents.defaults.subagents.runTimeoutSeconds", json!(1))
        .set(
            "agents.entries.builder",
            json!({"remote": true, "model": "unknown-here/model"}),
        );
    let service = team.serve();
    assert_eq!(service.get("/api/v1/status")["warnings"], json!([]));
    assert_eq!(service.ask("lab", "Hello"), "ann: Hello");
    assert!(service.ask("lab", "Build").contains("timed_out"));
    service.wait_for_notice("lab", "t1 waits for a worker of builder");
    assert!(service.run(&["status"]).ok().contains("builder: no worker is online"));

    // Its waiting work runs here once it is local.
    service.reconfigure(
        &team
            .clone()
            .set("agents.defaults.subagents.runTimeoutSeconds", json!(0)),
    );
    let accepted = service.say("lab", "ann", "Build");
    service.wait_for_task(|task| task["id"] == "t2");
    service.reconfigure(&Team::new(&model, &["boss", "builder"]));
    assert!(
        service.wait_for_request(&accepted)["answer"]
            .as_str()
            .unwrap()
            .contains("t2 builder: completed")
    );
}

#[test]
fn a_rehearsal_needs_no_worker() {
    let model = FakeModel::answering([]);
    let home = Team::new(&model, &["boss", "builder"])
        .agent("builder", "remote", json!(true))
        .write();
    let answer = Service::start(&home, &["--rehearse"]).ask("lab", "@builder Hello");
    assert!(answer.contains("[rehearsal]"), "{answer}");
}

#[test]
fn a_worker_that_could_do_nothing_does_not_start() {
    let model = FakeModel::answering([]);
    let team = Team::new(&model, &["builder"]);
    let run = |team: &Team, agent| team.write().run(&["worker", "--agent", agent]);
    assert!(run(&team, "bulder").failed(2).contains("did you mean \"builder\""));
    assert!(run(&team, "builder").failed(2).contains("nats.url is not set"));
    assert!(
        run(&team.agent("builder", "model", json!("none/such")), "builder")
            .failed(1)
            .contains("cannot answer")
    );
}
