//! What earlier releases stored keeps opening.
//!
//! clawcrew 0.1.0 wrote the files in `format-1/`: an export of a service that was killed with work of every kind under
//! way, and sled's own files for the same rows. They are never written anew: a later format gets a folder of its own.

use std::{collections::BTreeMap, io::Read};

use clawcrew::store::{Store, tables::*};
use serde_json::{Value, json};

use crate::support::{model::*, service::*};

const EXPORT: &[u8] = include_bytes!("format-1/export.tar");

fn with_old_store(home: &Home) -> &Home {
    home.write("store/conf", include_bytes!("format-1/conf")).write("store/db", include_bytes!("format-1/db"))
}

/// The export's values by table, in the order of their keys.
fn exported() -> BTreeMap<String, Vec<Value>> {
    let (mut rows, mut tables) = (String::new(), BTreeMap::<String, Vec<Value>>::new());
    tar::Archive::new(EXPORT).entries().unwrap().next().unwrap().unwrap().read_to_string(&mut rows).unwrap();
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
fn every_table_of_format_1_reads_back_whole() {
    let home = Home::empty();
    let (store, mut old) = (Store::open(&with_old_store(&home).path("store")).unwrap(), exported());
    macro_rules! check {
        ($($table:ident $name:literal),*) => {$(
            let (read, written) = (json!($table.scan(&()).read(&store).unwrap()), json!(old.remove($name).unwrap()));
            assert!(holds(&read, &written), "{}:\n{read}\n{written}", $name);
        )*};
    }
    check!(
        ACCOUNT_VALUES "account-value", APPROVALS "approval", ARRIVALS "arrival", BOTS "bot", CHATS "chat",
        COUNTERS "counters", DAILY "daily", DAILY_TOTAL "daily-total", EVENTS "event", GATES "gate", GROUPS "group",
        INBOX "inbox", JOURNAL "journal", MEMOS "memo", MESSAGES "message", MIRRORED "mirrored", MISHAPS "mishaps",
        OPEN_APPROVALS "open-approval", OPEN_REQUESTS "open-request", OPEN_TASKS "open-task", OUTBOX "outbox",
        OVERHEARD "overheard", OWNED_TASKS "owned-task", PAIRED "paired", PAIRINGS "pairings", PROMPTS "prompt",
        RECORDS "record", REMOTE_MEMOS "remote-memo", REQUESTS "request", REQUEST_TASKS "request-task",
        ROSTER "roster", RUNS "run", SCHEDULES "schedule", SEEN "seen", SESSIONS "session", SLOTS "slot", STEPS "step",
        TASKS "task", TICKETS "ticket", TIMERS "timer", VALUES "value"
    );
    assert_eq!(Vec::from_iter(old.keys()), ["format"]);
}

#[test]
fn the_open_work_of_format_1_goes_on_from_a_store_and_from_an_export() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "boss" => Answer::text(format!("Now: {}", request.last())),
        _ => Answer::text(format!("Went on after {} call.", request.tool_results().len())),
    });
    let team = Team::new(&model, &["boss", "worker", "far"]).set("tools.exec.security", json!("full"));
    let (stored, imported) = (team.write(), team.write());
    imported.write("old.tar", EXPORT).run(&["import", "old.tar"]).ok();
    for home in [with_old_store(&stored), &imported] {
        let service = home.serve();
        assert_eq!(service.get("/api/v1/tasks/t1")["report"]["summary"], "A long report. ".repeat(300));
        for room in ["midturn", "far"] {
            assert!(service.wait_for_replies(room, 1)[0].contains("Went on after 1 call."));
        }
        assert!(service.wait_for_replies("dropped", 1)[0].contains("t7 far: cancelled"));
        assert_eq!(service.wait_for_replies("queue", 2), ["Now: ann: Hang", "Now: ann: Second"]);
        assert_eq!(["command", "flow"].map(|room| service.ask(room, "/approve")), ["Approved a1.", "Approved a2."]);
        assert!(service.wait_for_replies("command", 1)[0].starts_with("Now: approved"));
        service.wait_for_notice("flow", "shipped 7 approved");
        assert_eq!(service.list("/api/v1/schedules").len(), 3);
        assert!(service.get("/api/v1/channels")["undelivered"][0]["preview"].as_str().unwrap().contains("wait"));
    }
}
