//! Backups, and `repair` as a user runs it.

use std::{fs, sync::Arc, time::Duration};

use clawcrew::{
    backup::Backup,
    config::{Config, Env},
    domain::Timestamp,
    store::{Batch, Table},
};
use serde_json::{Value, json};

use super::{crew, flip_at, names, pinned, upload};
use crate::{
    store::files::when_free,
    support::{model::*, service::*},
};

/// A service that has done t1 in the room `lab`, and has t2 under way in `other`.
fn busy(team: &Team, model: &FakeModel) -> Service {
    let service = team.serve();
    service.ask("lab", "Write");
    service
        .run(&["cron", "add", "--every", "1d", "--message", "Brief", "--to", "news"])
        .ok();
    service.say("other", "ann", "hang");
    model.wait_for(|request| request.model == "worker" && request.contains("hang"));
    service
}

fn take_backup(service: &Service) {
    service.run(&["prune"]).ok();
}

#[test]
fn a_damaged_db_is_named_and_repaired_with_nothing_lost() {
    for damage in ["a bit", "half", "missing"] {
        let gate = Gate::new();
        let model = crew(&gate);
        let mut service = busy(&Team::new(&model, &["boss", "worker"]), &model);
        take_backup(&service);
        service.ask("late", "Hello after the backup");
        service.run(&["export", "moves-the-log-to-sled.tar"]).ok();
        service.ask("late", "Hello in the log");
        assert!(service.run(&["repair"]).failed(1).contains("stop the service first"));
        let (messages, db) = (service.messages("late"), service.home.path("store/db"));
        service.kill();
        match damage {
            "a bit" => flip_at(&db, "Hello after the backup"),
            "half" => fs::write(&db, &fs::read(&db).unwrap()[..10_000]).unwrap(),
            _ => fs::remove_file(&db).unwrap(),
        }
        for command in [&["serve"][..], &["export", "hole.tar"], &["tasks", "list"]] {
            let refusal = service.run(command).failed(1);
            assert!(
                refusal.contains("store/db is damaged") && refusal.contains("clawcrew repair"),
                "{refusal}"
            );
            assert!(!refusal.contains("panicked") && !service.home.path("hole.tar").exists());
        }
        let said = service.run(&["repair"]).ok();
        assert!(
            said.contains("Nothing is lost") && said.contains("store/damaged-"),
            "{said}"
        );
        let aside = names(&service.home.path("store"))
            .into_iter()
            .find(|name| name.starts_with("damaged-"))
            .unwrap();
        assert!(service.home.path(&format!("store/{aside}/log")).exists());
        assert!(service.run(&["repair"]).ok().contains("Nothing was changed"));
        gate.open();
        service.restart();
        assert_eq!(
            (service.messages("late"), service.list("/api/v1/schedules").len()),
            (messages, 1)
        );
        assert_eq!(service.wait_for_replies("other", 1), ["Done."], "open work goes on");
        assert_eq!(service.say("lab", "ann", "Hello")["requestId"], "r5");
    }
}

#[test]
fn a_damaged_log_costs_one_commit_and_open_work_is_ended_with_a_notice() {
    let model = crew(&Gate::new());
    let mut service = busy(&Team::new(&model, &["boss", "worker"]), &model);
    service.ask("late", "Hello first");
    service.ask("late", "Hello, needle");
    service.ask("late", "Hello again");
    service.kill();
    flip_at(&service.home.path("store/log"), "needle");
    assert!(service.run(&["serve"]).failed(1).contains("store/log is damaged"));
    let mended = service.run(&["repair", "--json"]).json()["mended"].take();
    assert_eq!(
        (&mended["endedRequests"], &mended["endedTasks"]),
        (&json!(["r2"]), &json!(["t2"])),
        "{mended}"
    );
    service.restart();
    assert!(
        service
            .wait_for_notice("other", "the store was damaged")
            .contains("\"hang\" was stopped")
    );
    assert_eq!(
        service.texts("late", "user"),
        ["Hello first", "Hello again"],
        "what came after the damage is kept"
    );
    let next = service.list("/api/v1/rooms/late/messages?after=2&limit=1");
    assert!(
        next[0]["text"].as_str().unwrap().contains("was lost here"),
        "a reader gets past the gap"
    );
    assert_eq!(service.list("/api/v1/schedules").len(), 1);
    service.wait_until_idle();
    assert_eq!(service.get("/api/v1/tasks/t2")["state"], "failed");
    for room in ["lab", "other", "late"] {
        assert_eq!(service.ask(room, "Write more"), "Done.");
    }
    assert_eq!(service.tasks()[0]["id"], "t1005");
    service.run(&["tasks", "retry", "t2"]).ok();
    service.run(&["export", "whole.tar"]).ok();
}

#[test]
fn a_lost_store_comes_back_from_a_backup_and_the_readable_state() {
    let model = crew(&Gate::new());
    let mut service = busy(&Team::new(&model, &["boss", "worker"]), &model);
    take_backup(&service);
    service.ask("lab", "Write again");
    service.ask("new", "Write once more");
    let home = service.home.clone();
    let transcripts = home.path("agents/boss/agent/transcripts");
    wait_until("the readable state", || {
        let text: String = names(&transcripts)
            .iter()
            .map(|it| fs::read_to_string(transcripts.join(it)).unwrap())
            .collect();
        text.matches("Done.").count() == 3 && home.read("agents/worker/agent/status.md").contains("3 completed")
    });
    let result = service.get("/api/v1/tasks/t1")["report"]["artifacts"][0].clone();
    service.kill();
    fs::remove_dir_all(home.path("store")).unwrap();
    assert!(
        service
            .run(&["serve"])
            .failed(1)
            .contains("missing or older than its backups")
    );
    let repaired = service.run(&["repair", "--json"]).json();
    assert_eq!(repaired["mended"]["recoveredTasks"], json!(["t3", "t4"]), "{repaired}");
    assert_eq!(repaired["mended"]["recoveredRequests"], json!(["r3", "r4"]));
    assert_eq!(
        repaired["goneFiles"].as_array().unwrap().len(),
        2,
        "the results that no backup had"
    );
    service.restart();
    assert_eq!(home.read(&pinned(&result)), "成果 t1");
    assert_eq!(service.get("/api/v1/tasks/t4")["report"]["summary"], "Written.");
    assert_eq!(service.get("/api/v1/requests/r4")["ending"], "answered");
    assert_eq!(service.ask("lab", "Hello, what did I ask?"), "Hello.");
    model.wait_for(|request| request.contains("what did I ask?") && request.contains("Write again"));
    service.run(&["export", "whole.tar"]).ok();
}

#[test]
fn what_left_no_trace_is_listed_once_and_its_ids_are_not_used_again() {
    let model = crew(&Gate::new());
    let mut service = Team::new(&model, &["boss", "worker"])
        .set("store.backups", json!(0))
        .serve();
    let mut lose = |text: &str| {
        service.ask("lab", text);
        service.kill();
        _ = fs::remove_dir_all(service.home.path("agents"));
        fs::remove_file(service.home.path("store/log")).unwrap();
        let mended = service.run(&["repair", "--json"]).json()["mended"].take();
        service.restart();
        (mended["goneRequests"].clone(), mended["goneTasks"].clone())
    };
    assert_eq!(lose("Write"), (json!(["r1"]), json!(["t1"])));
    assert_eq!(lose("Hello"), (json!(["r1002"]), json!([])));
    assert!(!service.home.path("backups").exists());
}

#[test]
fn damage_to_pinned_files_and_the_archive_is_named_and_repaired() {
    let model = crew(&Gate::new());
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    service.run(&["send", "Write"]).ok();
    service.run(&["prune", "--days", "0"]).ok();
    let [kept, new]: [Value; 2] = ["in a backup", "in none"].map(|content| {
        let file = upload(&service, "a.txt", content);
        let asked = json!({"sender": "ann", "text": "Hello", "files": [file]});
        service.wait_for_request(&service.post("/api/v1/rooms/lab/messages", asked).expect(202));
        if content == "in a backup" {
            fs::remove_dir_all(service.home.path("backups")).unwrap();
            take_backup(&service);
        }
        file
    });
    let (home, task) = (service.home.clone(), service.get("/api/v1/tasks/t1"));
    let volume = home.path("archive/task/0000000000.jsonl");
    let whole = fs::read(&volume).unwrap();
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        let (mut bytes, at) = (whole.clone(), rng.usize(..whole.len()));
        if rng.bool() {
            bytes.truncate(at)
        } else {
            bytes[at] ^= 1 << rng.u8(..8)
        }
        fs::write(&volume, bytes).unwrap();
        assert!(
            service
                .call("GET", "/api/v1/tasks/t1")
                .send()
                .text()
                .contains("0000000000.jsonl is damaged")
        );
    }
    fs::remove_file(home.path("archive/request/0000000000.jsonl")).unwrap();
    assert!(service.run(&["export", "hole.tar"]).failed(1).contains("is damaged"));
    flip_at(&home.path(&pinned(&kept)), "backup");
    fs::remove_file(home.path(&pinned(&new))).unwrap();
    let fetched = service
        .call("GET", &format!("/api/v1/files/{}", kept["sha256"].as_str().unwrap()))
        .send();
    assert!(fetched.text().contains("is damaged"));
    service.kill();

    let repaired = service.run(&["repair", "--json"]).json();
    assert_eq!(
        (&repaired["goneFiles"], &repaired["rows"]),
        (&json!([new["sha256"]]), &Value::Null),
        "{repaired}"
    );
    assert_eq!(
        (
            repaired["restored"].as_array().unwrap().len(),
            home.read(&pinned(&kept))
        ),
        (3, "in a backup".into())
    );
    service.restart();
    assert_eq!(service.get("/api/v1/tasks/t1"), task);
    service.run(&["export", "whole.tar"]).ok();

    // An export that was damaged afterwards is not taken either.
    flip_at(&home.path("whole.tar"), "Hello");
    let refusal = Team::new(&model, &["boss"])
        .write()
        .run(&["import", home.path("whole.tar").to_str().unwrap()]);
    assert!(refusal.failed(2).contains("not those that were written"));
}

#[test]
fn a_service_takes_a_backup_by_itself() {
    let model = crew(&Gate::new());
    let service = Team::new(&model, &["boss", "worker"])
        .set("store.retentionDays", json!(0.00001))
        .serve();
    let has_rows =
        |name: &String| name != "draft" && service.home.path(&format!("backups/{name}/rows.jsonl.gz")).exists();
    wait_until("a backup", || names(&service.home.path("backups")).iter().any(has_rows));
}

#[test]
fn backups_come_daily_and_the_latest_stay_whatever_the_clock_says() {
    const DAY: Duration = Duration::from_secs(24 * 3600);
    let home = Team::new(&FakeModel::answering([]), &["boss"])
        .set("store.backups", json!(3))
        .write();
    let config = Arc::new(Config::load(&home.path("openclaw.json"), &Env::default()).unwrap());
    let (store, start) = (
        when_free(&config.home.store()).unwrap(),
        "2030-01-01T00:00Z".parse::<Timestamp>().unwrap(),
    );
    for day in [0, 1, 400, 2, 3] {
        let (now, mut batch) = (start + DAY * day, Batch::new(&store));
        batch.put(&Table::new("day"), &(), day);
        batch.commit().unwrap();
        assert!(Backup::is_due(&store, &config, now));
        assert_eq!(Backup::take(&store, &config, now).unwrap(), [""; 0]);
        assert!(!Backup::is_due(&store, &config, now + DAY / 2));
    }
    let kept = Vec::from_iter(Backup::all(&config.home).iter().map(|backup| backup.at));
    assert_eq!(kept, [3, 2, 400].map(|day| start + DAY * day));
}
