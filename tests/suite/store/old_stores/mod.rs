//! What earlier releases stored keeps opening.
//!
//! clawcrew 0.1.0 wrote the files in `format-1/`: an export of a service that was killed with work of every kind under
//! way, and sled's own files for the same rows. They are never written anew: a later format gets a folder of its own.
//!
//! 0.2.0 wrote those in `format-2/`: it imported that export, ran with a model that never answered, took one more
//! message and was killed. So its latest commits are only in its log.
//!
//! A build between 0.2.0 and 0.3.0 wrote those in `format-3/`. It was killed with tasks queued, running and waiting, and
//! with a run in the middle of each kind of step. Its steps' timeouts and sleeps were kept in memory only.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use clawcrew::store::{Store, tables::*};
use serde_json::{Value, json};

use crate::support::{model::*, service::*};

fn folder(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/suite/store/old_stores/format-{format}"))
}

fn export(format: u32) -> Vec<u8> {
    fs::read(folder(format).join("export.tar")).unwrap()
}

fn with_old_store(home: &Home, format: u32) -> &Home {
    for file in fs::read_dir(folder(format))
        .unwrap()
        .map(Result::unwrap)
        .filter(|it| it.file_name() != "export.tar")
    {
        home.write(
            &format!("store/{}", file.file_name().display()),
            fs::read(file.path()).unwrap(),
        );
    }
    home
}

/// The export's values by table, in the order of their keys.
fn exported(format: u32) -> BTreeMap<String, Vec<Value>> {
    let (mut rows, mut tables) = (String::new(), BTreeMap::<String, Vec<Value>>::new());
    tar::Archive::new(&export(format)[..])
        .entries()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .read_to_string(&mut rows)
        .unwrap();
    for mut row in rows.lines().map(|line| line.parse::<Value>().unwrap()) {
        let table = row["key"].as_str().unwrap().split('/').next().unwrap().to_owned();
        tables.entry(table).or_default().push(row["value"].take());
    }
    tables
}

/// A record may have gained fields since.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (_, Value::Object(old)) => old.iter().all(|(name, old)| holds(&new[name], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn every_table_of_formats_1_and_2_reads_back_whole() {
    (1..=2).for_each(reads_back_whole);
}

fn reads_back_whole(format: u32) {
    let home = Home::empty();
    let (store, mut old) = (
        Store::open(&with_old_store(&home, format).path("store")).unwrap(),
        exported(format),
    );
    macro_rules! check {
        ($($table:ident $name:literal),*) => {$(
            let (read, written) = (json!($table.scan(&()).read(&store).unwrap()), json!(old.remove($name).unwrap_or_default()));
            assert!(holds(&read, &written), "{}:\n{read}\n{written}", $name);
        )*};
    }
    check!(
        ACCOUNT_VALUES "account-value", QUESTIONS "approval", ARRIVALS "arrival", BOTS "bot", CHATS "chat",
        COUNTERS "counters", DAILY "daily", DAILY_TOTAL "daily-total", EVENTS "event", GATES "gate", GROUPS "group",
        INBOX "inbox", JOURNAL "journal", MEMOS "memo", MESSAGES "message", MIRRORED "mirrored", DELIVERY_FAILURES "mishaps",
        OPEN_QUESTIONS "open-approval", OPEN_REQUESTS "open-request", OPEN_TASKS "open-task", OUTBOX "outbox",
        CONTEXT_MESSAGES "overheard", OWNED_TASKS "owned-task", PAIRED "paired", PAIRINGS "pairings", PROMPTS "prompt",
        RECORDS "record", REMOTE_MEMOS "remote-memo", REQUESTS "request", REQUEST_TASKS "request-task",
        ROSTER "roster", RUNS "run", SCHEDULES "schedule", SEEN "seen", SESSIONS "session", SLOTS "slot", STEPS "step",
        TASKS "task", TICKETS "ticket", TIMERS "timer", VALUES "value"
    );
    assert_eq!(Vec::from_iter(old.keys()), ["format"]);
    assert_eq!(
        store.snapshot(|_, _| Ok(())).unwrap().sum.rows as usize,
        store.dump().count()
    );
}

#[test]
fn the_open_work_of_format_1_goes_on_from_a_store_and_from_an_export() {
    open_work_goes_on(1);
}

#[test]
fn the_open_work_of_format_2_goes_on_from_a_store_and_from_an_export() {
    open_work_goes_on(2);
}

#[test]
fn tasks_at_each_stage_and_runs_in_mid_step_of_format_3_go_on_from_a_store_and_from_an_export() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "worker" => Answer::text("There are 42."),
        _ => Answer::text(format!("Now: {}", request.last())),
    });
    let team = Team::new(&model, &["boss", "lead", "worker"]);
    let (stored, imported) = (team.write(), team.write());
    imported.write("old.tar", export(3)).run(&["import", "old.tar"]).ok();
    for home in [with_old_store(&stored, 3), &imported] {
        let service = home.write("restarted", "").serve();
        assert!(service.wait_for_replies("nested", 1)[0].contains("There are 42."));
        service.wait_for_notice("command", "was interrupted");
        service.ask("command", "/approve");
        service.ask("input", "/approve a1 7");
        for (room, ending) in [
            ("command", "(t3) completed\nshipped"),
            ("agent", "(t4) completed\nThere are 42."),
            ("queued", "(t6) completed"),
            ("input", "(t9) completed\n7"),
            ("overdue", "it timed out after 2500ms"),
            ("delay", "(t11) completed\nretried"),
            ("pause", "(t12) completed"),
        ] {
            service.wait_for_notice(room, ending);
        }
        assert_eq!(service.get("/api/v1/tasks/t8")["state"], "completed");
        // Each run's first step had finished, and so had the first of two items.
        assert!(!home.path("repeated").exists());
        assert_eq!(home.read("items"), "2\n");
    }
}

fn open_work_goes_on(format: u32) {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "boss" => Answer::text(format!("Now: {}", request.last())),
        _ => Answer::text(format!("Went on after {} call.", request.tool_results().len())),
    });
    let team = Team::new(&model, &["boss", "worker", "far"]).set("tools.exec.security", json!("full"));
    let (stored, imported) = (team.write(), team.write());
    imported
        .write("old.tar", export(format))
        .run(&["import", "old.tar"])
        .ok();
    for home in [with_old_store(&stored, format), &imported] {
        let service = home.serve();
        if format == 2 {
            assert!(service.wait_for_replies("logged", 1)[0].contains("Only in the log"));
        }
        assert_eq!(
            service.get("/api/v1/tasks/t1")["report"]["summary"],
            "A long report. ".repeat(300)
        );
        for room in ["midturn", "far"] {
            assert!(service.wait_for_replies(room, 1)[0].contains("Went on after 1 call."));
        }
        assert!(service.wait_for_replies("dropped", 1)[0].contains("t7 far: cancelled"));
        assert_eq!(
            service.wait_for_replies("queue", 2),
            ["Now: ann: Hang", "Now: ann: Second"]
        );
        assert_eq!(
            ["command", "flow"].map(|room| service.ask(room, "/approve")),
            ["Approved a1.", "Approved a2."]
        );
        assert!(service.wait_for_replies("command", 1)[0].starts_with("Now: approved"));
        service.wait_for_notice("flow", "shipped 7 approved");
        assert_eq!(service.list("/api/v1/schedules").len(), 3);
        service.post("/api/v1/schedules/s1/run", json!({})).expect(202);
        assert!(service.wait_for_replies("news", 1)[0].contains("Brief"));
        assert!(
            service.get("/api/v1/channels")["undelivered"][0]["preview"]
                .as_str()
                .unwrap()
                .contains("wait")
        );
    }
}
