//! What the sandbox adds to starting a command.

use std::process::Command;

use serde_json::json;

use crate::{
    Row, Size,
    measure::{median, timed},
    team::Crew,
};

pub fn run(size: Size) -> Vec<Row> {
    if !clawcrew::sandbox::can_confine() {
        return Vec::new();
    }
    let crew = Crew::new();
    let service = crew.home.serve();
    let bare = || assert!(Command::new("bash").args(["-c", "true"]).env_clear().output().unwrap().status.success());
    let confined =
        || drop(service.post("/tools/invoke", json!({"tool": "exec", "args": {"command": "true"}})).expect(200));
    let (bare, confined): (Vec<f64>, Vec<f64>) = (0..size.pick(300, 3)).map(|_| (timed(bare), timed(confined))).unzip();
    let bare = median(bare);
    vec![
        Row::new("A bare spawn of bash", bare, "ms"),
        Row::new("What exec adds to it, the HTTP call included", median(confined) - bare, "ms").at_most(5.0),
    ]
}
