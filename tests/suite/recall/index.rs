//! The index is derived: whatever happens to it or to the store, a search tells what the store and the archive hold.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use super::*;

fn copy(home: &Home, from: &str, to: &str) {
    assert!(
        Command::new("cp")
            .arg("-a")
            .args([home.path(from), home.path(to)])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn archived_work_is_found_also_by_an_index_that_is_made_anew_and_after_an_import() {
    let model = FakeModel::start(script);
    let brief = team(&model).set("store.retentionDays", json!(0.00001));
    let mut service = brief.serve();
    service.ask("lab", "TASK price the 瑜伽垫");
    assert!(
        !service.home.path("store/search").exists(),
        "a turn leaves the index alone"
    );
    let all = ["request r1", "task t1"];
    assert_eq!(found(&service, "瑜伽"), all);
    wait_until("the work to be archived", || {
        ["message", "task"]
            .iter()
            .all(|table| service.home.path("archive").join(table).exists())
    });
    service.reconfigure(&team(&model));
    assert_eq!(found(&service, "瑜伽"), all);
    assert_eq!(
        fs::metadata(service.home.path("store/search"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );

    fs::remove_dir_all(service.home.path("store/search")).unwrap();
    assert_eq!(found(&service, "瑜伽"), all);
    assert_has(
        &look(&service, "lab", json!({"query": "瑜伽垫"})),
        &["r1 from ann", "The worker is done.", "31%"],
    );
    assert_has(
        &look(&service, "other", json!({"query": "瑜伽垫"})),
        &["Nothing matches"],
    );

    service.run(&["export", "crew.tar"]).ok();
    service.terminate();
    assert!(!service.home.read("crew.tar").contains("meta.json"));
    let home = team(&model).write();
    assert_eq!(home.run(&["search", "31", "--json"]).json(), json!([]));
    home.run(&["import", service.home.path("crew.tar").to_str().unwrap()])
        .ok();
    assert_has(&home.run(&["search", "price"]).ok(), &["r1", "t1"]);
}

#[test]
fn damage_to_any_file_of_the_index_changes_no_answer() {
    let model = FakeModel::start(script);
    let mut service = team(&model).serve();
    service.ask("lab", "TASK price the walrus");
    let whole = search(&service, "walrus", "");
    assert_eq!(whole.len(), 2);
    service.terminate();
    let (home, mut random) = (&service.home, fastrand::Rng::with_seed(7));
    for kind in ["json", "term", "idx", "store", "fast"] {
        for cuts in [false, true] {
            let mut files = fs::read_dir(home.path("store/search"))
                .unwrap()
                .map(|entry| entry.unwrap().path());
            let file = files.find(|it| it.extension().is_some_and(|it| it == kind) && !it.ends_with(".managed.json"));
            let (mut bytes, file) = (fs::read(file.as_ref().unwrap()).unwrap(), file.unwrap());
            let at = random.usize(..bytes.len());
            if cuts {
                bytes.truncate(at)
            } else {
                bytes[at] ^= 4
            }
            fs::write(&file, bytes).unwrap();
            assert_eq!(
                home.run(&["search", "walrus", "--json"]).json(),
                json!(whole),
                "{file:?} at {at}"
            );
        }
    }
}

#[test]
fn an_older_copy_of_the_store_does_not_inherit_what_the_index_knows() {
    let model = FakeModel::start(script);
    let mut service = team(&model).serve();
    service.ask("lab", "first walrus");
    service.terminate();
    copy(&service.home, "store", "older");
    service.restart();
    service.ask("lab", "lost walrus");
    assert_eq!(found(&service, "walrus").len(), 2);
    service.terminate();
    copy(&service.home, "store/search", "older/search");
    fs::remove_dir_all(service.home.path("store")).unwrap();
    fs::remove_dir_all(service.home.path("backups")).unwrap();
    fs::rename(service.home.path("older"), service.home.path("store")).unwrap();
    service.restart();
    // The store overtakes the index before anybody searches.
    (0..2).for_each(|_| _ = service.ask("lab", "new walrus"));
    assert_eq!((found(&service, "lost").len(), found(&service, "walrus").len()), (0, 3));
}

#[test]
fn a_restart_keeps_a_sound_index_and_adds_to_it() {
    let model = FakeModel::start(script);
    let mut service = team(&model).serve();
    for round in 1..=3 {
        service.ask("lab", "a walrus");
        assert_eq!(found(&service, "walrus").len(), round);
        service.restart();
    }
    assert!(!service.log().contains("made anew"), "{}", service.log());
}
