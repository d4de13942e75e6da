//! A home that comes from OpenClaw runs no command that its `exec-approvals.json` would have stopped.

use serde_json::{Value, json};

use crate::{
    gateway::tool_invocation::invoke,
    support::{model::FakeModel, service::*},
};

const FILE: &str = "exec-approvals.json";

/// `runs`, `asks`, `refused`, or `off` where the agent has no such tool.
fn fate(service: &Service, agent: &str, command: &str) -> &'static str {
    let reply = invoke(service, agent, "exec", json!({"command": command}));
    match reply.status {
        200 => "runs",
        403 => "asks",
        404 => "off",
        _ if reply.text().contains("does not match") => "refused",
        _ => panic!("{}", reply.text()),
    }
}

fn runs() -> &'static str {
    if clawcrew::sandbox::can_confine() {
        "runs"
    } else {
        "asks"
    }
}

#[test]
fn the_stricter_of_the_file_and_the_config_holds_for_each_agent() {
    let model = FakeModel::answering([]);
    let team = Team::new(
        &model,
        &["main", "plain", "free", "quiet", "wary", "shut", "own", "odd"],
    )
    .agent("shut", "tools.exec.mode", json!("deny"))
    .agent("own", "tools.exec", json!({"mode": "allowlist", "allowlist": ["ls"]}));
    let listed: Value = json!([{"pattern": "echo"}, {"pattern": "ls", "argPattern": "^-l$"},
        {"pattern": "cat", "source": "allow-always"}, {"pattern": "bin/*"}]);
    let file = json!({"version": 1, "defaults": {"security": "deny"}, "agents": {
        "*": {"allowlist": [{"pattern": "/**/bin/uname"}]},
        "default": {"security": "allowlist", "ask": "on-miss", "allowlist": listed},
        "free": {"security": "full"}, "Quiet": {"security": "allowlist"}, "wary": {"security": "full", "ask": "always"},
        "shut": {"security": "full"}, "own": {"security": "allowlist", "allowlist": listed}, "odd": {"security": "new"},
    }});
    let service = team.write().write(FILE, file.to_string()).serve();
    for (agent, command, expected) in [
        ("main", "echo hi", runs()),
        ("main", "uname", runs()),
        ("main", "ls", "asks"),
        ("main", "cat x", "asks"),
        ("main", "bin/x", "asks"),
        ("plain", "echo hi", "off"),
        ("free", "ls", runs()),
        ("quiet", "echo hi", "refused"),
        ("wary", "echo hi", "asks"),
        ("shut", "echo hi", "off"),
        ("own", "echo hi", "refused"),
        ("own", "ls", runs()),
        ("odd", "echo hi", "off"),
    ] {
        assert_eq!(fate(&service, agent, command), expected, "{agent}: {command}");
    }
    assert!(
        invoke(&service, "quiet", "exec", json!({"command": "ls"}))
            .text()
            .contains(FILE)
    );
    assert!(
        service
            .run(&["check"])
            .ok()
            .contains("apply to main, plain, quiet, wary, odd,")
    );
}

#[test]
fn a_file_that_cannot_be_read_stops_commands_until_it_is_gone() {
    let model = FakeModel::answering([]);
    let service = Team::new(&model, &["main"]).serve();
    for broken in [r#"{"defaults": {"security": "full"}"#, r#"{"defaults": "deny"}"#] {
        service.home.write(FILE, broken);
        wait_until("commands to stop", || fate(&service, "main", "true") == "off");
        assert!(service.run(&["check"]).ok().contains("until you fix or remove it"));
        std::fs::remove_file(service.home.path(FILE)).unwrap();
        wait_until("commands to run", || fate(&service, "main", "true") == runs());
    }
}

#[test]
fn limits_that_may_lie_in_openclaws_database_make_every_command_ask_until_they_are_exported() {
    let model = FakeModel::answering([]);
    let service = Team::new(&model, &["main"])
        .write()
        .write("state/openclaw.sqlite", "")
        .serve();
    assert_eq!(fate(&service, "main", "true"), "asks");
    service.wait_for_log("every command needs approval");
    assert!(
        service
            .run(&["check"])
            .ok()
            .contains("every command needs approval. Export them")
    );
    service.home.write(FILE, "{}");
    wait_until("the file to count", || fate(&service, "main", "true") == runs());
    assert!(!service.run(&["check"]).ok().contains("Export them"));
}
