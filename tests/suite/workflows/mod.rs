//! Workflows, the hub and schedules.

mod agents;
mod checking;
mod confinement;
mod gates;
mod hub;
mod languages;
mod quoting;
mod recovery;
mod schedules;
mod steps;
mod timers;

use serde_json::Value;

use crate::support::{model::*, service::*};

/// A home whose only agent has no model.
fn bare_home() -> Home {
    let home = Team(serde_json::json!({"agents": {"entries": {"main": {"workspace": "workspaces/main"}}}})).write();
    home.write("workflows/hello.yaml", "steps: [{id: a, run: echo hello}]");
    home
}

/// Runs a command that prints an envelope, whatever its exit code.
#[track_caller]
fn envelope(home: &Home, args: &[&str]) -> Value {
    let ran = home.run(&[&["--json", "workflow"], args].concat());
    let envelope: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
    assert_eq!(envelope["ok"] == true, ran.code == Some(0), "{ran:#?}");
    envelope
}

#[track_caller]
fn run(home: &Home, workflow: &str) -> Value {
    home.write("flow.lobster", workflow);
    envelope(home, &["run", "flow.lobster"])
}

#[track_caller]
fn output(home: &Home, workflow: &str) -> Value {
    let mut envelope = run(home, workflow);
    assert_eq!(envelope["status"], "ok", "{envelope:#}");
    envelope["output"].take()
}

#[track_caller]
fn failure(home: &Home, workflow: &str) -> String {
    let envelope = run(home, workflow);
    envelope["error"]["message"]
        .as_str()
        .unwrap_or_else(|| panic!("{envelope:#}"))
        .into()
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Each agent answers with its name and how many calls there have been.
fn numbered() -> FakeModel {
    FakeModel::start(|request| Answer::text(format!("{} says {}", request.model, request.index + 1)))
}
