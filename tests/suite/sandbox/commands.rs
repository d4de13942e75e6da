//! Commands that agents run: real work in the sandbox, approvals, and what stopping and crashing do to them.

use std::path::PathBuf;

use clawcrew::sandbox::can_confine;
use serde_json::json;

use crate::{
    policy::roles::ask_approving,
    support::{
        desk::all_end,
        model::{Answer, FakeModel, Request},
        service::*,
    },
};

/// Leaves the ids of itself, a child and a grandchild in `pids`, then runs for a minute and more.
const SLOW: &str = "echo run >> runs; sh -c 'sleep 100 & echo $$ $! >> ids; echo $TMPDIR > temp; mv ids pids; wait' & \
                    wait; touch finished";

fn exec(command: &str) -> Answer {
    Answer::call("exec", json!({"command": command}))
}

/// Runs what the person said, and answers with the result.
fn obey(request: &Request) -> Answer {
    request
        .tool_result()
        .map_or_else(|| exec(request.last_user().trim_start_matches("ann: ")), Answer::text)
}

/// Waits for an agent's [`SLOW`] command, and gives its file of ids.
fn slow_command(service: &Service, agent: &str) -> PathBuf {
    let pids = service.home.path(&format!("workspaces/{agent}/pids"));
    wait_until("the command to start", || {
        for approval in service.list("/api/v1/approvals") {
            service.say("lab", "ann", &format!("/approve {}", approval["id"].as_str().unwrap()));
        }
        pids.exists()
    });
    pids
}

#[test]
fn a_specialist_cleans_a_csv_in_the_sandbox_and_reaches_nothing_else() {
    const SCRIPT: &str = "tr -d '\\r ' < \"$1\" | awk -F, '$2 != \"\" && !seen[$0]++' > clean.csv; wc -l < clean.csv";
    let model = FakeModel::start(|request| match (request.model.as_str(), request.tool_result()) {
        ("boss", _) if request.is_results() => Answer::call("read", json!({"path": "inbox/t1/clean.csv"})),
        ("boss", Some(cleaned)) => Answer::text(cleaned),
        ("boss", None) => Answer::call(
            "sessions_spawn",
            json!({"agentId": "data", "task": "Clean it", "files": ["sales.csv"]}),
        ),
        (_, None) => Answer::call("write", json!({"path": "clean.sh", "content": SCRIPT}))
            .and_call("exec", json!({"command": "sh clean.sh inbox/t1/sales.csv"}))
            .and_call("exec", json!({"command": "cat ../boss/MEMORY.md"}))
            .and_call("exec", json!({"command": "cat ../../store/conf"}))
            .and_call(
                "exec",
                json!({"command": "cat ../../gateway.token ../../openclaw.json"}),
            )
            .and_call("exec", json!({"command": "env; cat /proc/$PPID/environ"})),
        _ => Answer::call(
            "task_report",
            json!({"status": "completed", "summary": "Done", "artifacts": ["clean.csv"]}),
        ),
    });
    let home = Team::new(&model, &["boss", "data"])
        .write()
        .env("SERVICE_SECRET", "only-for-the-service");
    home.write(
        "workspaces/boss/sales.csv",
        "city, total\r\n上海, 12\r\nOslo,\r\n上海,12\r\nLima ,7\r\n",
    );
    home.write("workspaces/boss/MEMORY.md", "the boss's diary");
    let service = home.serve();
    assert_eq!(
        ask_approving(&service, "Clean the sales figures").trim(),
        "city,total\n上海,12\nLima,7"
    );

    let last = model.requests_to("data").pop().unwrap();
    assert_eq!(last.tool_results()[1].trim(), "3");
    if can_confine() {
        for attempt in &last.tool_results()[2..] {
            assert!(attempt.contains("Permission denied"), "{attempt}");
        }
        for secret in ["diary", "only-for-the-service", &service.token] {
            assert!(!last.contains(secret), "{secret}");
        }
    }
}

#[test]
fn stop_ends_a_long_command_and_two_children_and_nothing_wakes_afterwards() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "boss" if request.last().contains("hello") => Answer::text("Hello."),
        "boss" => Answer::spawn("one", "Work")
            .and_spawn("two", "Work")
            .and_call("exec", json!({"command": SLOW})),
        _ => exec(SLOW),
    });
    let service = Team::new(&model, &["boss", "one", "two"]).serve();
    service.say("lab", "ann", "Go");
    let commands = ["boss", "one", "two"].map(|agent| slow_command(&service, agent));
    assert!(service.ask("lab", "/stop").to_lowercase().contains("stopped"));
    commands.iter().for_each(|pids| all_end(pids));
    assert!(service.tasks().iter().all(|task| task["state"] == "cancelled"));
    assert_eq!(service.ask("lab", "hello"), "Hello.");
    assert_eq!((model.count(), service.texts("lab", "reply").len()), (4, 1));
    assert!(!service.home.path("workspaces/boss/finished").exists());
}

#[test]
fn a_command_dies_with_the_service_and_is_repeated_only_with_approval() {
    let model = FakeModel::start(|request| match request.tool_result() {
        Some(result) if result.contains("denied") => Answer::text("I left it."),
        _ if request.last().contains("hello") => Answer::text("Hello."),
        _ => exec(SLOW),
    });
    let mut service = Team::new(&model, &["boss"]).serve();
    service.say("lab", "ann", "Go");
    let pids = slow_command(&service, "boss");
    service.kill();
    all_end(&pids);
    let temp = PathBuf::from(service.home.read("workspaces/boss/temp").trim());
    wait_until("its temp folder to go", || !temp.exists());

    service.restart();
    let question = service.wait_for_notice("lab", "interrupted");
    assert_eq!(service.ask("lab", "hello"), "Hello.");
    assert!(model.requests()[1].last().contains("outcome unknown"));
    service.say(
        "lab",
        "ann",
        question.rsplit_once(" or ").unwrap().1.trim_end_matches('.'),
    );
    assert_eq!(service.wait_for_replies("lab", 2), ["Hello.", "I left it."]);
    assert_eq!(service.home.read("workspaces/boss/runs"), "run\n");
    assert!(!service.home.path("workspaces/boss/finished").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_left_the_group_dies_with_the_service_too() {
    let model = FakeModel::start(|_| exec("setsid sh -c 'echo $$ > id; mv id pids; exec sleep 100' & wait"));
    let mut service = Team::new(&model, &["boss"]).serve();
    service.say("lab", "ann", "Go");
    let pids = slow_command(&service, "boss");
    service.kill();
    all_end(&pids);
}

#[test]
fn a_command_that_runs_too_long_or_says_too_much_is_cut_off() {
    let model = FakeModel::start(obey);
    let service = Team::new(&model, &["boss"]).serve();
    let flood = ask_approving(&service, "echo first; yes 中文 | head -n 300000; echo last; exit 7");
    assert!(flood.contains("first\n中文") && flood.contains("bytes left out") && flood.len() < 31_000);
    assert!(flood.ends_with("last\n[exited with code 7]") && !flood.contains('\u{fffd}'));
    service.reconfigure(&Team::new(&model, &["boss"]).set("tools.exec.timeoutSeconds", json!(1)));
    assert!(ask_approving(&service, "sleep 100").ends_with("[timed out after 1s, and was ended]"));
}

#[test]
fn a_second_command_appended_to_an_allowed_one_does_not_run() {
    let model = FakeModel::start(obey);
    let rules = json!({"security": "allowlist", "ask": "off", "allowlist": ["echo"]});
    let service = Team::new(&model, &["boss"]).set("tools.exec", rules).serve();
    assert_eq!(ask_approving(&service, "echo 'hi; touch marker'"), "hi; touch marker");
    assert!(
        service
            .ask("lab", "echo hi; touch marker")
            .contains("touch is not on it")
    );
    assert!(!service.home.path("workspaces/boss/marker").exists());
}

/// The service asks about the command, survives a restart, and runs it once however often it is approved.
fn approve_after_restart(mut service: Service, why: &str) {
    service.say("lab", "ann", "echo once >> runs; cat runs");
    assert!(service.wait_for_notice("lab", why).contains("echo once >> runs"));
    service.restart();
    assert_eq!(service.home.read("workspaces/boss/runs"), "");
    service.say("lab", "ann", "/approve a1");
    assert_eq!(service.wait_for_replies("lab", 1), ["once"]);
    assert!(service.ask("lab", "/approve a1").contains("already used"));
}

#[test]
fn a_miss_waits_for_an_operator_through_a_restart() {
    let model = FakeModel::start(obey);
    let service = Team::new(&model, &["boss"])
        .set("tools.exec", json!({"mode": "ask"}))
        .serve();
    approve_after_restart(service, "needs approval");
}

#[cfg(target_os = "linux")]
#[test]
fn without_landlock_every_command_waits_for_an_operator() {
    // The filter holds for this test's thread and the services that it starts, which then meet an older kernel.
    let step = |code: u32, skip, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip,
        k,
    };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(
            libc::BPF_JMP | libc::BPF_JEQ,
            1,
            libc::SYS_landlock_create_ruleset as u32,
        ),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let older_kernel = move || {
        let filter = libc::sock_fprog {
            len: steps.len() as u16,
            filter: steps.as_mut_ptr(),
        };
        // SAFETY: the filter outlives the calls, which copy it.
        unsafe {
            assert_eq!(
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize),
                0
            );
            assert_eq!(
                libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &filter),
                0
            );
        }
        let model = FakeModel::start(obey);
        approve_after_restart(Team::new(&model, &["boss"]).serve(), "cannot confine");
    };
    std::thread::spawn(older_kernel).join().unwrap();
}

#[test]
fn a_path_on_the_allowlist_admits_the_programs_there() {
    let model = FakeModel::start(obey);
    let rules = json!({"mode": "allowlist", "allowlist": ["~/bin/*"], "pathPrepend": ["~/bin"]});
    let home = Team::new(&model, &["boss"]).set("tools.exec", rules).write();
    home.write("bin/greet", "#!/bin/sh\necho hello");
    std::fs::set_permissions(
        home.path("bin/greet"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let service = home.serve();
    assert_eq!(ask_approving(&service, "greet"), "hello");
    assert!(service.ask("lab", "ls").contains("ls is not on it"));
}
