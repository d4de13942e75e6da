//! A backup and a `prune` of a large store while its service answers, and a repair of it.

use std::{fs, thread};

use crate::{
    Row, Size, history,
    measure::{settle, timed},
    support::service::Service,
    team::{Crew, ask},
};

pub fn run(size: Size) -> Vec<Row> {
    let crew = Crew::new();
    let entries = history::seed(&crew.home, size.pick(2_000, 5));
    let mut service = crew.home.serve();
    settle(&service);
    let db = crew.home.path("store/db");
    let db_mb = || fs::metadata(&db).unwrap().len() as f64 / 1e6;

    // With nothing old enough to free, `prune` reads every row and takes the first backup.
    let (backup, slowest_in_backup) = meanwhile(&service, &["prune"]);
    service.terminate();
    let whole = db_mb();
    fs::remove_file(&db).unwrap();
    let repair = timed(|| assert!(crew.home.run(&["repair"]).ok().contains("Nothing is lost")));
    service.restart();
    let (prune, slowest_in_prune) = meanwhile(&service, &["prune", "--days", "0"]);
    vec![
        Row::new("Journal entries in the store", entries as f64, ""),
        Row::new("A check of every row, and a backup", backup, "ms"),
        Row::new("The slowest request meanwhile", slowest_in_backup, "ms"),
        Row::new("A repair after the loss of `db`", repair, "ms"),
        Row::new("A `prune` of all finished work", prune, "ms"),
        Row::new("The slowest request during that", slowest_in_prune, "ms"),
        Row::new("`db` before", whole, "MB"),
        Row::new("`db` after", db_mb(), "MB"),
    ]
}

/// The time of a command, and that of the slowest request while it ran.
fn meanwhile(service: &Service, command: &[&str]) -> (f64, f64) {
    thread::scope(|scope| {
        let running = scope.spawn(|| timed(|| drop(service.run(command).ok())));
        let (mut slowest, mut round) = (0.0, 0);
        while !running.is_finished() {
            round += 1;
            slowest = timed(|| ask(service, &format!("meanwhile-{round}"), "What is 2 and 2?")).max(slowest);
        }
        (running.join().unwrap(), slowest)
    })
}
