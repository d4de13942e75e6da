//! What retention and `prune` free, and what they leave.

use std::{collections::BTreeSet, fs, sync::Arc, time::Duration};

use clawcrew::{
    config::{Config, Env},
    domain::Timestamp,
    ledger::{self, Moment, Txn},
    store::{Batch, tables::*},
};
use serde_json::json;

use super::{crew, names, pinned, upload};
use crate::{
    store::files::when_free,
    support::{model::*, service::*, tree},
};

/// r1 and its t1 are over and nobody can come back to them. A room's session has seen r2 and t2. r3 and t3 are open.
fn with_files(team: &Team, model: &FakeModel) -> Service {
    let service = team.serve();
    service
        .home
        .write("same.txt", "unchanged")
        .write("edited.txt", "as it was sent");
    service
        .run(&["send", "Write", "--file", "same.txt", "--file", "edited.txt"])
        .ok();
    service
        .home
        .write("workspaces/boss/inbox/r1/edited.txt", "as it is now..");
    let say = |room, text: &str| {
        let asked = json!({"sender": "ann", "text": text, "files": [upload(&service, "a.txt", text)]});
        service
            .post(&format!("/api/v1/rooms/{room}/messages"), asked)
            .expect(202)
    };
    service.wait_for_request(&say("lab", "Write for the room"));
    say("other", "hang");
    model.wait_for(|request| request.model == "worker" && request.contains("hang"));
    wait_until("the transcripts", || {
        names(&service.home.path("agents/worker/agent/transcripts")).len() == 3
    });
    service
}

fn contents(home: &Home) -> Vec<String> {
    let mut all = Vec::from_iter(
        names(&home.path("store/files"))
            .iter()
            .map(|it| home.read(&format!("store/files/{it}"))),
    );
    all.sort();
    all
}

#[test]
fn retention_frees_copies_and_keeps_results_and_all_that_is_in_use() {
    let model = crew(&Gate::new());
    let team = Team::new(&model, &["boss", "worker"]);
    let mut service = with_files(&team, &model);
    let (home, abandoned) = (service.home.clone(), upload(&service, "b.txt", "never sent"));
    home.write("workspaces/worker/outbox/t1/scratch.txt", "its only copy")
        .write("elsewhere/same.txt", "unchanged");
    let file = |name: &str| fs::File::open(home.path("workspaces/worker/outbox/t1").join(name)).unwrap();
    file("scratch.txt")
        .set_modified(file("result.md").metadata().unwrap().modified().unwrap())
        .unwrap();
    std::os::unix::fs::symlink(home.path("elsewhere"), home.path("workspaces/boss/inbox/r1/link")).unwrap();
    home.save(&team.set("store.retentionDays", json!(0.00001)));
    service.restart();
    wait_until("the files to go", || {
        !home.path(&pinned(&abandoned)).exists()
            && names(&home.path("agents/worker/agent/transcripts")).len() == 1
            && contents(&home).len() == 4
    });
    assert_eq!(contents(&home), ["Write for the room", "hang", "成果 t1", "成果 t2"]);
    assert_eq!(names(&home.path("workspaces/boss/inbox")), ["r1", "r2", "r3", "t2"]);
    assert_eq!(names(&home.path("workspaces/boss/inbox/r1")), ["edited.txt", "link"]);
    assert_eq!(names(&home.path("workspaces/worker/outbox/t1")), ["scratch.txt"]);
    assert_eq!(home.read("elsewhere/same.txt"), "unchanged");
    assert!(!home.read("agents/worker/agent/tasks.jsonl").contains("\"t1\""));
    assert_eq!(service.get("/api/v1/status")["warnings"], json!([]));
}

#[test]
fn prune_frees_the_rest_and_a_dry_run_says_the_same_and_frees_nothing() {
    let gate = Gate::new();
    let model = crew(&gate);
    let mut service = with_files(&Team::new(&model, &["boss", "worker"]), &model);
    let (home, waiting) = (service.home.clone(), upload(&service, "b.txt", "about to be sent"));
    assert_eq!(
        service.run(&["prune", "--json"]).json()["archivedRows"],
        0,
        "nothing is a month old"
    );
    home.write("workspaces/worker/outbox/t1/later.txt", "written after the task");
    service.terminate();

    let files = || ["store/files", "workspaces", "agents"].map(|it| BTreeSet::from_iter(tree::files(&home.path(it))));
    let (before, mut planned) = (
        files(),
        service.run(&["prune", "--days", "0", "--dry-run", "--json"]).json(),
    );
    assert_eq!(files(), before);
    assert!(
        service
            .run(&["prune", "--days", "0", "--dry-run"])
            .ok()
            .contains("pinned files: 4")
    );
    let freed = service.run(&["prune", "--days", "0", "--json"]).json();
    (planned["dryRun"], planned["before"]) = (false.into(), freed["before"].clone());
    assert_eq!(planned, freed);
    assert_eq!(contents(&home), ["Write for the room", "hang", "成果 t2"]);
    assert_eq!(
        names(&home.path("workspaces/worker/outbox/t1")),
        ["later.txt", "result.md"]
    );
    let backup = names(&home.path("backups")).remove(0);
    assert!(
        home.path(&pinned(&waiting).replace("store", &format!("backups/{backup}")))
            .exists(),
        "it has its own copy"
    );

    gate.open();
    service.restart();
    assert_eq!(service.wait_for_replies("other", 1), ["Done."]);
    let fresh = upload(&service, "c.txt", "about to be sent");
    service.run(&["prune", "--days", "0"]).ok();
    assert!(home.path(&pinned(&fresh)).exists(), "its message may be on its way");
    assert!(service.run(&["prune", "--days=-1"]).failed(2).contains("0 or more"));
}

#[test]
fn prune_shrinks_the_store_of_a_running_service() {
    let model = crew(&Gate::new());
    let mut service = Team::new(&model, &["boss"]).serve();
    for _ in 0..12 {
        service
            .post(
                "/api/v1/requests",
                json!({"text": format!("Hello {}", "long ".repeat(20_000))}),
            )
            .expect(200);
    }
    service.ask("lab", "Hello");
    let size = |home: &Home| fs::metadata(home.path("store/db")).unwrap().len();
    let before = size(&service.home);
    assert!(
        service.run(&["prune", "--days", "0", "--json"]).json()["storeBytes"]
            .as_u64()
            .unwrap()
            > 0
    );
    assert!(size(&service.home) < before / 4, "{before} to {}", size(&service.home));
    assert_eq!(service.ask("lab", "Hello again"), "Hello.");
    service.restart();
    assert_eq!(service.texts("lab", "reply").len(), 2);
    assert_eq!(service.get("/api/v1/requests/r1")["answer"], "Hello.");
}

#[test]
fn later_transcripts_get_folders_and_those_of_an_earlier_release_move_there() {
    let model = crew(&Gate::new());
    let home = Team::new(&model, &["boss"]).write();
    let store = when_free(&home.path("store")).unwrap();
    let mut batch = Batch::new(&store);
    batch.put(
        &COUNTERS,
        &(),
        Counters {
            serial: 8100,
            ..Counters::default()
        },
    );
    batch.commit().unwrap();
    drop((batch, store));
    let (mut service, folder) = (home.serve(), home.path("agents/boss/agent/transcripts"));
    service.ask("lab", "Hello");
    service.terminate();
    assert_eq!(names(&folder), ["8000"]);
    let name = names(&folder.join("8000")).remove(0);
    fs::rename(folder.join("8000").join(&name), folder.join(&name)).unwrap();
    home.run(&["prune"]).ok();
    assert_eq!(
        (names(&folder), names(&folder.join("8000"))),
        (vec!["8000".to_owned()], vec![name])
    );
}

#[test]
fn a_clock_that_jumps_makes_nothing_old() {
    const DAY: Duration = Duration::from_secs(24 * 3600);
    let home = Team::new(&FakeModel::answering([]), &["boss"]).write();
    let config = Arc::new(Config::load(&home.path("openclaw.json"), &Env::default()).unwrap());
    let (store, start) = (
        when_free(&config.home.store()).unwrap(),
        "2030-01-01T00:00Z".parse::<Timestamp>().unwrap(),
    );
    let cutoff = |day: u32, at: Timestamp| {
        let mut txn = Txn::begin(
            &store,
            config.clone(),
            Moment {
                at,
                uptime: (DAY * day).as_millis() as u64,
            },
        )
        .unwrap();
        let cutoff = txn.apply(ledger::retention::retention_cutoff).unwrap();
        txn.commit().unwrap();
        cutoff
    };
    let year = DAY * 365;
    for day in 0..150 {
        let now = start + DAY * day;
        let (at, expected) = match day {
            ..30 => (if day == 5 { now + year } else { now }, Timestamp::UNIX_EPOCH),
            35 => (now, now - DAY * 30),
            40..50 => (now + year, now - DAY * 30),
            // What was stamped on this day must last its thirty days too.
            100 => (now - year, now - year - DAY * 30),
            101..=130 => (now, start + DAY * 100 - year),
            _ => (now, now - DAY * 30),
        };
        assert_eq!(cutoff(day, at), expected, "day {day}");
    }
}
