//! Random histories against the real ledger and store, with crashes at any commit.
//!
//! `SIM_HISTORIES=N` runs more of them, and `SIM_SEED=S` starts at the seed that a failure names.

mod invariants;
mod world;

use std::{env, panic::AssertUnwindSafe};

use world::World;

const HISTORIES: u64 = 2000;

fn run(share: u64) {
    let number = |name, default| env::var(name).map_or(default, |value| value.parse().unwrap());
    let first = number("SIM_SEED", 0);
    let home = tempfile::tempdir().unwrap();
    let mut world = World::new(home.path());
    for seed in (first..first + number("SIM_HISTORIES", HISTORIES)).filter(|seed| seed % 2 == share) {
        if std::panic::catch_unwind(AssertUnwindSafe(|| world.history(seed))).is_err() {
            panic!("history {seed} broke an invariant after:\n{}", world.log.join("\n"));
        }
    }
}

#[test]
fn even_histories_keep_every_invariant() {
    run(0);
}

#[test]
fn odd_histories_keep_every_invariant() {
    run(1);
}
