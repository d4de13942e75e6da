//! The child that converts is confined, and outlasts an upgrade.
#![cfg(target_os = "linux")]

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use super::{ORDERS, made, read, sample, team};
use crate::{
    gateway::tool_invocation::output,
    support::service::{Call, Home, client, wait_for, wait_until},
};

#[test]
fn it_is_confined_before_it_reads_a_byte() {
    let mut command = Home::empty().command(&["__convert", r#"{"Document":{"claimed":true}}"#]);
    let mut child = command.current_dir("/").stdin(Stdio::piped()).spawn().unwrap();
    let about = |file: &str| {
        let text = fs::read_to_string(format!("/proc/{}/{file}", child.id())).unwrap();
        Vec::from_iter(text.split_whitespace()).join(" ")
    };
    wait_until("the filter", || {
        about("status").contains("NoNewPrivs: 1 Seccomp: 2") && about("limits").contains("files 0 0")
    });
    assert!(about("limits").contains("cpu time 60 60") && about("limits").contains("data size 1610612736"));
    child.stdin.take().unwrap().write_all(&sample("orders.xls")).unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, ORDERS.as_bytes());
}

#[test]
fn a_small_file_that_would_fill_the_memory_is_refused() {
    let service = team().write().env("TOKIO_WORKER_THREADS", "2").serve();
    // The child keeps to a lower limit that the service has, which spares this test the whole of its own.
    let limit = Rlimit {
        current: Some(300 << 20),
        maximum: None,
    };
    prlimit(Pid::from_raw(service.pid().cast_signed()), Resource::Data, limit).unwrap();
    let cells = String::from_iter((1..=9000).map(|n| format!(r#"<row r="{n}"><c r="XFD{n}"><v>1</v></c></row>"#)));
    let bomb = made::with_cells(&cells, "");
    assert!(read(&service, "bomb.xlsx", bomb).error(400).contains("too much memory"));
    assert_eq!(output(read(&service, "orders.xls", sample("orders.xls"))), ORDERS);
}

#[test]
fn it_starts_after_the_programs_file_was_replaced() {
    let home = team().write();
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = folder.path().join("clawcrew");
    fs::hard_link(env!("CARGO_BIN_EXE_clawcrew"), &program).unwrap();
    let mut command = Command::new(&program);
    command
        .args(["serve", "--port", "0"])
        .env_clear()
        .env("CLAWCREW_CONFIG", home.path("openclaw.json"));
    let mut service = command
        .env("HOME", home.root())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let answer = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let presence: Value = wait_for("the service", || {
            serde_json::from_str(&home.read("store/service.json")).ok()
        });
        let url = format!("http://{}", presence["address"].as_str().unwrap());
        wait_until("its start", || {
            Call::new(&client(), "GET", &format!("{url}/readyz")).send().status == 200
        });
        fs::remove_file(&program).unwrap();
        fs::write(&program, "another version").unwrap();
        home.write("workspaces/main/a.xls", sample("orders.xls"));
        let call = Call::new(&client(), "POST", &format!("{url}/tools/invoke"));
        let call = call.header(
            "authorization",
            &format!("Bearer {}", home.read("gateway.token").trim()),
        );
        output(call.json(&json!({"tool": "read", "args": {"path": "a.xls"}})).send())
    }));
    service.kill().and_then(|()| service.wait()).unwrap();
    assert_eq!(answer.unwrap(), ORDERS);
}
