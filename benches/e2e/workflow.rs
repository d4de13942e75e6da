//! `workflow run` from start to exit, with no service. With `LOBSTER_BIN` set to Lobster's `lobster`, that runs the
//! same files.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    Row, Size,
    measure::{median, timed},
    support::service::Ran,
    team::Crew,
};

pub fn run(size: Size) -> Vec<Row> {
    let (crew, mut rows) = (Crew::new(), Vec::new());
    let write = |steps: Vec<Value>| _ = crew.home.write("flow.lobster", json!({"steps": steps}).to_string());
    let ours = || crew.home.command(&["workflow", "run", "flow.lobster", "--json"]);
    let lobster = std::env::var_os("LOBSTER_BIN").map(|program| {
        let root = crew.home.root();
        move || {
            let mut command = Command::new(&program);
            command
                .args(["run", "--mode", "tool", "--file", "flow.lobster"])
                .current_dir(root)
                .env_clear();
            command
                .env("PATH", std::env::var_os("PATH").unwrap_or_default())
                .env("HOME", root);
            command
        }
    });
    for count in [1, size.pick(200, 3)] {
        write(
            (1..=count)
                .map(|step| json!({"id": format!("s{step}"), "run": format!("echo {step}")}))
                .collect(),
        );
        let time = |command: &dyn Fn() -> Command| {
            let once = || assert_eq!(Ran::from(command().output().unwrap()).json()["output"], json!([count]));
            median((0..size.pick(11, 1)).map(|_| timed(once)))
        };
        let own = time(&ours);
        rows.push(Row::new(format!("A {count}-step workflow"), own, "ms"));
        if let Some(theirs) = lobster.as_ref().map(|lobster| time(lobster)) {
            rows.push(Row::new(format!("A {count}-step workflow in Lobster"), theirs, "ms"));
            rows.push(
                Row::new(
                    format!("A {count}-step workflow, times as fast as Lobster"),
                    theirs / own,
                    "",
                )
                .at_least(2.0),
            );
        }
    }
    let agents = ["researcher", "writer", "reviewer", "writer", "reviewer"]
        .iter()
        .enumerate();
    write(
        agents
            .map(|(step, agent)| json!({"id": format!("s{step}"), "agent": agent, "task": "Add 2 and 2."}))
            .collect(),
    );
    assert_eq!(Ran::from(ours().output().unwrap()).json()["status"], "ok");
    rows.push(Row::new("Model calls, 3 agents in 5 steps", crew.model.count() as f64, "").at_most(5.0));
    rows
}
