//! Random histories against the real ledger and store, with crashes at any commit.
//!
//! `SIM_HISTORIES=N` runs more of them, and `SIM_SEED=S` starts at the seed that a failure names. A single history that
//! fails also shows the store's rows.

/// Applies a public function of the ledger to the arguments after its `txn`, and notes it as reached.
macro_rules! apply {
    ($world:expr, $($name:ident)::+ ($($argument:expr),* $(,)?)) => {
        $world.apply(concat!($("::", stringify!($name)),+), |txn| {
            clawcrew::ledger::$($name)::+(txn, $($argument),*)
        })
    };
}

mod chores;
mod coverage;
mod history;
mod invariants;
mod people;
mod platform;
mod runners;
mod tools;
mod workflows;
mod world;

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::LazyLock,
    thread,
};

use world::World;

const HISTORIES: u64 = 200;
const THREADS: u64 = 2;

/// The histories run once, for all tests.
static RESULTS: LazyLock<Vec<Results>> = LazyLock::new(|| {
    let threads = Vec::from_iter((0..THREADS).map(|share| thread::spawn(move || run(share))));
    threads.into_iter().map(|thread| thread.join().unwrap()).collect()
});

struct Results {
    failures: Vec<Failure>,
    reached: BTreeSet<String>,
}

struct Failure {
    seed: u64,
    broken: String,
    log: Vec<String>,
}

fn run(share: u64) -> Results {
    let number = |name: &str, default: u64| env::var(name).map_or(default, |value| value.parse().unwrap());
    let first = number("SIM_SEED", 0);
    let count = number("SIM_HISTORIES", HISTORIES);
    let home = tempfile::tempdir().unwrap();
    let mut world = World::new(home.path());
    let mut failures = Vec::new();
    for seed in (first..first + count).filter(|seed| seed % THREADS == share) {
        let Err(panic) = catch_unwind(AssertUnwindSafe(|| world.history(seed))) else {
            continue;
        };
        let fixed = panic.downcast_ref::<&str>().map(|text| text.to_string());
        let broken = fixed.or(panic.downcast_ref::<String>().cloned()).unwrap_or_default();
        let mut log = std::mem::take(&mut world.log);
        if count == 1 {
            let rows = world.store.dump().map(|row| row.unwrap());
            log.extend(rows.map(|row| format!("{:?} = {}", row.key, row.value)));
        }
        failures.push(Failure { seed, broken, log });
    }
    Results {
        failures,
        reached: std::mem::take(&mut world.reached),
    }
}

#[test]
fn every_history_keeps_every_invariant() {
    let mut kinds = BTreeMap::<String, Vec<&Failure>>::new();
    for failure in RESULTS.iter().flat_map(|results| &results.failures) {
        let first_line = failure.broken.lines().next().unwrap_or_default();
        let kind = first_line.replace(char::is_numeric, "");
        kinds.entry(kind).or_default().push(failure);
    }
    for alike in kinds.values() {
        let Failure { seed, broken, log } = alike.iter().min_by_key(|it| it.log.len()).unwrap();
        let seeds = Vec::from_iter(alike.iter().map(|it| it.seed));
        println!(
            "{}\nhistory {seed} broke: {broken}\nso did: {seeds:?}\n",
            log.join("\n")
        );
    }
    assert!(kinds.is_empty(), "histories broke {} invariants", kinds.len());
}
