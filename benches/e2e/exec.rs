//! What the sandbox adds to starting a command, and to the calls that its supervisor answers.

use std::process::Command;

use serde_json::json;

use crate::{
    Row, Size,
    measure::{median, timed},
    team::Crew,
};

const FILES: usize = 1000;

pub fn run(size: Size) -> Vec<Row> {
    if !clawcrew::sandbox::can_confine() {
        return Vec::new();
    }
    let crew = Crew::new();
    let (service, folder) = (crew.home.serve(), tempfile::tempdir().unwrap());
    // The bare time of a script, and what confinement adds to it.
    let compare = |script: &str, times: usize| {
        let mut bash = Command::new("bash");
        bash.args(["-c", script]).env_clear().current_dir(&folder);
        let call = json!({"tool": "exec", "args": {"command": script}});
        let once = |_| {
            let bare = timed(|| assert!(bash.output().unwrap().status.success()));
            (
                bare,
                timed(|| drop(service.post("/tools/invoke", call.clone()).expect(200))),
            )
        };
        let (bare, confined): (Vec<f64>, Vec<f64>) = (0..times).map(once).unzip();
        let bare = median(bare);
        (bare, median(confined) - bare)
    };
    let (bare, added) = compare("true", size.pick(300, 3));
    let (_, to_usual) = compare("echo echo > s && chmod +x s && ./s | cat && rm s", size.pick(100, 3));
    let (_, to_many) = compare(
        &format!("touch s; chmod +x $(yes s | head -n {FILES})"),
        size.pick(20, 1),
    );
    vec![
        Row::new("A bare spawn of bash", bare, "ms"),
        Row::new("What exec adds to it, the HTTP call included", added, "ms").at_most(10.0),
        Row::new("What it adds to writing a script and running that", to_usual, "ms").at_most(10.0),
        Row::new("What it adds to changing the modes of 1,000 files", to_many, "ms"),
    ]
}
