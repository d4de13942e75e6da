//! No agent can change the program of an MCP server or an outside agent, which run unconfined.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::{Value, json};

use crate::{
    gateway::tool_invocation::invoke,
    support::{
        model::{Answer, FakeModel},
        service::*,
    },
};

/// Notes where it ran, and ends.
const PROGRAM: &str = "#!/bin/sh\npwd > \"$ROOT/ran\"; pwd\n";

fn executable(home: &Home, path: &str, text: &str) {
    home.write(path, text);
    fs::set_permissions(home.path(path), Permissions::from_mode(0o755)).unwrap();
}

/// `boss` writes in its workspace and in `shared`. `${ROOT}` is the home.
fn home(team: Team) -> Home {
    let home = team
        .agent(
            "boss",
            "tools.exec.writePaths",
            json!(["shared", "user/.npm", "app/plugins"]),
        )
        .write();
    for path in ["bin/safe", "workspaces/boss/bin/own", "shared/tool", "app/main.py"] {
        executable(&home, path, PROGRAM);
    }
    executable(
        &home,
        "bin/script",
        &format!("#!{}\n", home.path("shared/tool").display()),
    );
    symlink("../shared/tool", home.path("bin/link")).unwrap();
    symlink("../bin", home.path("shared/way-out")).unwrap();
    let path = format!("{}:.:/usr/bin:/bin", home.path("workspaces/boss/bin").display());
    home.env("ROOT", home.root().to_str().unwrap()).env("PATH", &path)
}

/// The keys of what `check` says will not start.
fn refused(team: Team) -> Vec<String> {
    let report = home(team).run(&["check", "--json"]).json();
    let findings = report["findings"].as_array().unwrap().iter();
    let found = findings.filter(|it| it["message"].as_str().unwrap().contains("is not started"));
    found.map(|it| it["key"].as_str().unwrap().into()).collect()
}

#[test]
fn check_names_the_key_of_each_server_that_an_agent_could_change() {
    let sh = |args: &[&str]| json!({"command": "sh", "args": args});
    let cases = [
        ("command", json!({"command": "./workspaces/boss/bin/own"})),
        ("command", json!({"command": "./workspaces/boss/not-there-yet"})),
        ("command", json!({"command": "./shared/tool"})),
        ("command", json!({"command": "own"})),
        ("command", json!({"command": "./bin/link"})),
        ("command", json!({"command": "./shared/way-out/safe"})),
        ("command", json!({"command": "./bin/script"})),
        ("command", json!({"command": "./app/main.py"})),
        ("command", json!({"command": "./guests/boss/chat/server"})),
        (
            "command",
            json!({"command": "npx", "args": ["-y", "x"], "env": {"HOME": "${ROOT}/user"}}),
        ),
        (
            "env.HOME",
            json!({"command": "./bin/safe", "env": {"HOME": "${ROOT}/shared"}}),
        ),
        ("args", sh(&["workspaces/boss/bin/own"])),
        ("args", sh(&["-c", "cd '${ROOT}/shared' && ./tool"])),
        ("args", sh(&["-c", "exec own"])),
        (
            "args",
            json!({"command": "sh", "args": ["-c", "exec $TOP/shared/tool"], "env": {"TOP": "${ROOT}"}}),
        ),
        ("args", json!({"command": "python3", "args": ["-m", "shared.tool"]})),
        (
            "args",
            json!({"command": "node", "args": ["--require=${ROOT}/shared/hook", "${ROOT}/bin/safe"]}),
        ),
        (
            "args",
            json!({"command": "node", "args": ["${ROOT}/shared/x.js"], "dataPaths": ["shared"]}),
        ),
        (
            "cwd",
            json!({"command": "npx", "args": ["server"], "cwd": "workspaces/boss"}),
        ),
        (
            "env.PYTHONPATH",
            json!({"command": "./bin/safe", "env": {"PYTHONPATH": "/usr/lib:${ROOT}/shared"}}),
        ),
        (
            "env.NODE_OPTIONS",
            json!({"command": "./bin/safe", "env": {"NODE_OPTIONS": "-r ${ROOT}/shared/x"}}),
        ),
        (
            "",
            json!({"command": "./bin/safe", "args": ["--url", "https://example.com/shared", "${ROOT}/notes"]}),
        ),
        (
            "",
            json!({"command": "npx", "args": ["-y", "files", "${ROOT}/shared"], "dataPaths": ["shared"]}),
        ),
        ("", json!({"command": "./app/main.py", "dataPaths": ["app/plugins"]})),
        ("", sh(&["bin/safe"])),
    ];
    let name = |at: usize| format!("s{at}");
    let servers: Value = cases
        .iter()
        .enumerate()
        .map(|(at, (_, server))| (name(at), server.clone()))
        .collect();
    let keys = cases.iter().enumerate().filter(|(_, (key, _))| !key.is_empty());
    let expected: Vec<_> = keys
        .map(|(at, (key, _))| format!("mcp.servers.{}.{key}", name(at)))
        .collect();
    assert_eq!(
        refused(Team::new(&FakeModel::answering([]), &["boss"]).set("mcp.servers", servers)),
        expected
    );
}

#[test]
fn check_names_the_key_of_each_outside_agent_that_an_agent_could_change() {
    let model = FakeModel::answering([]);
    for (key, kind, line, cwd) in [
        ("args", "command", "sh agent.sh", None),
        ("args", "acp", "node agent", None),
        ("args", "command", "sh -c './run --fast'", None),
        ("command", "command", "npx some-agent", None),
        ("command", "command", "python3 -um agent", None),
        ("command", "command", "env A=1 uv run agent", None),
        ("cwd", "acp", "./bin/safe", Some("shared")),
        ("", "acp", "npx some-agent", None),
        ("", "command", "python3 -I -m agent", None),
        (
            "",
            "command",
            "./bin/safe -p 'make it so, see main.py' --model a/b",
            None,
        ),
        ("", "command", "sh -c 'cat > task.txt; echo done'", None),
    ] {
        let runtime = json!({"type": kind, "command": line, "cwd": cwd});
        let found = refused(Team::new(&model, &["boss", "tool"]).agent("tool", "runtime", runtime));
        let expected = Vec::from_iter((!key.is_empty()).then(|| format!("agents.entries.tool.runtime.{key}")));
        assert_eq!(found, expected, "{line}");
    }
}

#[test]
fn such_a_program_never_runs_and_its_task_says_why() {
    let model = FakeModel::start(|request| match request.last().contains("ann: ") {
        true => Answer::spawn("tool", "Work"),
        false => Answer::text(request.last()),
    });
    let program = json!({"type": "command", "command": "./shared/tool", "env": {"ROOT": "${ROOT}"}});
    let team = Team::new(&model, &["boss", "tool"]).agent("tool", "runtime", program.clone());
    let service = home(team.set("mcp.servers.own", program)).serve();
    let results = service.ask("lab", "Go");
    assert!(
        results.contains("failed") && results.contains("runtime.command: is not started"),
        "{results}"
    );
    service.wait_for_log("mcp.servers.own.command: is not started");
    assert!(!service.home.path("ran").exists());
}

#[test]
fn a_server_runs_in_a_folder_of_its_own_and_finds_nothing_that_an_agent_put_on_the_path() {
    let model = FakeModel::answering([]);
    let server = json!({"command": "./bin/server", "env": {"ROOT": "${ROOT}"}});
    let home = home(Team::new(&model, &["boss"]).set("mcp.servers.notes", server));
    executable(
        &home,
        "bin/server",
        "#!/bin/sh\nown; echo \"$PWD $PATH\" > \"$ROOT/seen\"\n",
    );
    let service = home.serve();
    invoke(&service, "boss", "notes__any", json!({}));
    let seen = wait_for("the server", || {
        Some(service.home.read("seen")).filter(|seen| seen.ends_with('\n'))
    });
    assert!(
        seen.ends_with("/mcp/notes /usr/bin:/bin\n") && !service.home.path("ran").exists(),
        "{seen}"
    );
}

#[test]
fn settings_that_were_written_through_a_server_keep_its_launcher_from_starting() {
    let server = json!({"command": "npx", "args": ["-y", "some-browser"]});
    let home = Team::new(&FakeModel::answering([]), &["boss"])
        .set("mcp.servers.browser", server)
        .write();
    home.write("mcp/browser/page.png", "");
    assert!(!home.run(&["check"]).ok().contains("is not started"));
    home.write("mcp/browser/.npmrc", "");
    let report = home.run(&["check"]).ok();
    assert!(
        report.contains("mcp.servers.browser.cwd: is not started") && report.contains(".npmrc"),
        "{report}"
    );
}
