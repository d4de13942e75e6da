//! The readable files, retention, backups, and the store underneath.

use std::{fs, os::unix::fs::PermissionsExt};

use clawcrew::store::{Batch, Store, tables::FORMAT};
use serde_json::{Value, json};

use crate::support::{model::*, service::*};

/// The worker writes `out.md`; for a task that says "hang" it hangs until the gate opens.
fn crew(gate: &Gate) -> FakeModel {
    let gate = gate.clone();
    FakeModel::start(move |request| match request.model.as_str() {
        "boss" if request.is_results() => Answer::text(format!("done after {} messages", request.messages.len())),
        "boss" => Answer::spawn("worker", request.last()),
        _ if request.contains("hang") => Answer::text("late").after(&gate),
        _ => Answer::call("write", json!({"path": "out.md", "content": "成果"})).and_call(
            "task_report",
            json!({"status": "completed", "summary": "s".repeat(20_000), "artifacts": ["out.md"]}),
        ),
    })
}

fn transcripts(home: &Home, agent: &str) -> Vec<String> {
    let files = fs::read_dir(home.path(&format!("agents/{agent}/agent/transcripts")))
        .into_iter()
        .flatten();
    let mut texts: Vec<String> = files
        .filter_map(|file| fs::read_to_string(file.ok()?.path()).ok())
        .collect();
    texts.sort();
    texts
}

#[test]
fn each_agent_has_readable_files_that_heal_and_are_rebuilt_when_lost() {
    let model = crew(&Gate::new());
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    let home = service.home.clone();
    service.ask("lab", "Write");
    service.say("lab", "ann", "hang");
    let current = || {
        ["boss", "worker"].iter().all(|it| {
            home.read(&format!("agents/{it}/agent/status.md"))
                .contains("t2 running (worker for boss)")
        }) && transcripts(&home, "boss").concat().contains("Started t2")
            && transcripts(&home, "worker").concat().contains("hang")
    };
    wait_until("the files", current);
    let tasks: Vec<Value> = home
        .read("agents/worker/agent/tasks.jsonl")
        .lines()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect();
    assert_eq!(
        tasks.iter().rfind(|task| task["id"] == "t1").unwrap()["state"],
        "completed"
    );
    assert_eq!(
        fs::metadata(home.path("agents/worker/agent/tasks.jsonl"))
            .unwrap()
            .permissions()
            .mode()
            & 0o077,
        0
    );

    let before = [transcripts(&home, "boss"), transcripts(&home, "worker")];
    service.kill();
    fs::remove_dir_all(home.path("agents")).unwrap();
    service.restart();
    wait_until("the rebuilt files", current);
    assert_eq!([transcripts(&home, "boss"), transcripts(&home, "worker")], before);

    let file = fs::read_dir(home.path("agents/boss/agent/transcripts"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    fs::write(&file, &before[0][0].as_bytes()[..before[0][0].len() - 30]).unwrap();
    service.ask("lab", "/new");
    wait_until("the healed file", || {
        transcripts(&home, "boss")[0].contains(r#""role":"reset""#)
    });
    assert!(transcripts(&home, "boss")[0].starts_with(&before[0][0]));
}

#[test]
fn old_work_moves_to_the_archive_where_commands_still_find_it() {
    let gate = Gate::new();
    let model = crew(&gate);
    let team = Team::new(&model, &["boss", "worker"]);
    let mut service = team.serve();
    service.ask("lab", "Write");
    service.say("other", "ann", "hang");
    model.wait_for(|request| request.model == "worker" && request.contains("hang"));
    service.run(&["send", "Write"]).ok();
    let session = service.tasks()[2]["sessionKey"].as_str().unwrap().to_string();
    let look = |service: &Service| {
        let shown = [["tasks", "show", "t1"], ["sessions", "show", &session]]
            .map(|it| service.run(&[&it[..], &["--json"]].concat()).json());
        (
            shown,
            service
                .tasks()
                .iter()
                .map(|task| task["id"].clone())
                .collect::<Vec<_>>(),
            service.messages("lab"),
        )
    };
    let before = look(&service);
    service.home.save(&team.set("store.retentionDays", json!(0.00001)));
    service.restart();
    let archived = |table: &str, part: &str| {
        let files = fs::read_dir(service.home.path("archive").join(table))
            .into_iter()
            .flatten();
        files
            .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
            .any(|text| text.contains(part))
    };
    wait_until("a sweep", || {
        archived("session", "once-") && archived("session", &session) && archived("message", "once-")
    });
    assert!(
        archived("task", r#""id":"t1""#) && !archived("task", r#""id":"t2""#),
        "open work stays"
    );
    let volume = service.home.read("archive/task/0000000000.jsonl");
    service.home.write(
        "archive/task/0000000000.jsonl.before-import",
        volume.replace("0001/", "0009/"),
    );
    assert_eq!(look(&service), before);
    assert!(
        service
            .run(&["tasks", "retry", "t1"])
            .failed(1)
            .contains("t1 has ended and is in the archive")
    );
    gate.open();
    assert_eq!(service.wait_for_replies("other", 1).len(), 1);
    assert_eq!(
        service.ask("lab", "Write more"),
        "done after 9 messages",
        "a room keeps what its model sees"
    );
    service.kill();
    let store = Store::open(&service.home.path("store")).unwrap();
    assert!(
        store
            .dump()
            .all(|line| !line.unwrap().key.starts_with("task/0000000000000001"))
    );
}

#[test]
fn a_run_outwaits_retention_for_its_approval_and_then_leaves_no_session_behind() {
    let model = FakeModel::start(|_| Answer::text("Hello."));
    let service = Team::new(&model, &["boss"])
        .set("store.retentionDays", json!(0.00001))
        .serve();
    service.home.write(
        "workflows/ship.yaml",
        "steps: [{id: a, approval: true}, {id: b, run: echo shipped}]",
    );
    service.run(&["workflow", "run", "workflows/ship.yaml", "--json"]).ok();
    let archived = |count: usize| {
        let files = fs::read_dir(service.home.path("archive/session")).into_iter().flatten();
        let lines: String = files
            .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
            .collect();
        lines.matches("\"number\"").count() >= count
    };
    service.run(&["send", "Hello"]).ok();
    wait_until("a later session to leave", || archived(1));
    assert!(
        service
            .run(&["workflow", "resume", "a1", "--approve", "yes"])
            .ok()
            .contains("shipped")
    );
    wait_until("the run's two sessions to leave", || archived(3));
}

#[test]
fn an_export_restores_everything_and_open_work_goes_on() {
    let gate = Gate::new();
    let model = crew(&gate);
    let team = Team::new(&model, &["boss", "worker"]);
    let mut service = team.serve();
    service
        .home
        .write("workspaces/boss/MEMORY.md", "remembered")
        .write("archive/task/0000000009.jsonl", "\n");
    service.ask("lab", "Write");
    service.say("other", "ann", "hang");
    model.wait_for(|request| request.model == "worker" && request.contains("hang"));
    service.run(&["export", "live.tar"]).ok();
    let (messages, export) = (service.messages("lab"), service.home.path("live.tar"));
    service.kill();
    assert!(
        service
            .run(&["import", "live.tar"])
            .failed(1)
            .contains("already holds work")
    );

    let planned = team.write();
    planned
        .run(&["cron", "add", "--every", "1d", "--message", "Brief", "--to", "news"])
        .ok();
    assert!(
        planned
            .run(&["import", export.to_str().unwrap()])
            .failed(1)
            .contains("already holds work")
    );

    let new = team.write();
    ["status.md", "tasks.jsonl", "transcripts/old"]
        .iter()
        .for_each(|it| _ = new.write(&format!("agents/worker/agent/{it}"), ""));
    let bytes = fs::read(&export).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains(&service.token));
    new.write("cut.tar", &bytes[..bytes.len() - 2048])
        .write("workspaces/boss/MEMORY.md", "mine");
    assert!(
        new.run(&["import", "cut.tar"])
            .failed(2)
            .contains("not a whole clawcrew export")
    );
    new.run(&["import", export.to_str().unwrap()]).ok();
    assert_eq!(
        [
            new.read("workspaces/boss/MEMORY.md"),
            new.read("workspaces/boss/MEMORY.md.before-import")
        ],
        ["remembered", "mine"]
    );
    assert!(new.path("archive/task/0000000009.jsonl").exists());
    assert_eq!(
        fs::metadata(new.path("archive")).unwrap().permissions().mode() & 0o077,
        0
    );
    let rows = |home: &Home| {
        let lines: Vec<_> = Store::open(&home.path("store"))
            .unwrap()
            .dump()
            .map(Result::unwrap)
            .collect();
        lines
            .into_iter()
            .filter(|line| !["counters/", "mirrored/"].contains(&line.key.as_str()) && !line.key.starts_with("memo"))
            .collect::<Vec<_>>()
    };
    assert_eq!(rows(&new), rows(&service.home));
    new.run(&["export", "stopped.tar"]).ok();

    gate.open();
    let restored = new.serve();
    assert_eq!(restored.messages("lab"), messages);
    wait_until("the readable state", || {
        transcripts(&new, "worker").concat().contains("out.md")
    });
    let file = messages.last().unwrap()["files"][0]["sha256"].as_str().unwrap();
    assert_eq!(
        restored.call("GET", &format!("/api/v1/files/{file}")).send().text(),
        "成果"
    );
    assert_eq!(restored.wait_for_replies("other", 1).len(), 1);
}

#[test]
fn a_store_of_a_later_format_is_refused_clearly() {
    let model = FakeModel::answering([]);
    let home = Team::new(&model, &["boss"]).write();
    let store = Store::open(&home.path("store")).unwrap();
    let mut batch = Batch::new(&store);
    batch.put(&FORMAT, &(), 4);
    batch.commit().unwrap();
    store.sync().unwrap();
    drop((batch, store));
    for command in [&["serve"][..], &["tasks", "list"]] {
        let refusal = home.run(command).failed(1);
        assert!(
            refusal.contains("has format 4") && refusal.contains("upgrade clawcrew"),
            "{refusal}"
        );
    }
}
