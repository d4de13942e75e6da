//! A new command of the ledger must get its place in the simulation.

use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;

use super::RESULTS;
use crate::support::tree;

/// These run with the service stopped, on a store whose rows cannot be trusted. `upkeep::damage` tests them.
const LEFT_OUT: [&str; 3] = ["::repair::give_up_files", "::repair::repair_rows", "::repair::skip_ids"];

/// Functions that a runner reaches through the variant of `Command` that stands for them.
const BY_VARIANT: [(&str, &str); 12] = [
    ("::budget::reserve", "Reserve"),
    ("::calls::answer", "Answer"),
    ("::calls::begin_call", "BeginCall"),
    ("::commands::announce_change", "AnnounceChange"),
    ("::direct::open_call", "OpenCall"),
    ("::direct::say", "Say"),
    ("::outages::await_provider", "AwaitProvider"),
    ("::questions::approvals::ask_approval", "AskApproval"),
    ("::turns::compact", "Compact"),
    ("::turns::fail", "Fail"),
    ("::turns::pause", "Pause"),
    ("::turns::record", "Record"),
];

fn names(pattern: &str, source: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(source).map(|found| found[1].into()).collect()
}

/// The public functions over a `&mut Txn` in a module, and in its public modules.
fn commands(module: &Path, prefix: &str) -> Vec<String> {
    let file = match module.is_dir() {
        true => module.join("mod.rs"),
        false => module.with_extension("rs"),
    };
    let source = fs::read_to_string(file).unwrap();
    let own = names(r"(?m)^pub fn ([a-z_0-9]+)[^(]*\(\s*[a-z_]+: &mut Txn", &source);
    let mut found = Vec::from_iter(own.iter().map(|name| format!("{prefix}::{name}")));
    for name in names(r"(?m)^pub mod ([a-z_]+);", &source) {
        found.extend(commands(&module.join(&name), &format!("{prefix}::{name}")));
    }
    found
}

fn variants(ledger: &Path) -> Vec<String> {
    let files = tree::files_of_kind(ledger, "rs");
    let sources = String::from_iter(files.iter().map(|file| fs::read_to_string(file).unwrap()));
    let (_, rest) = sources.split_once("pub enum Command {").unwrap();
    let (body, _) = rest.split_once("\n}").unwrap();
    names(r"(?m)^    ([A-Z][A-Za-z]*)", body)
}

#[test]
fn the_histories_reach_every_command() {
    let ledger = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/ledger");
    let mut reached = BTreeSet::from_iter(RESULTS.iter().flat_map(|it| it.reached.iter().map(String::as_str)));
    for (function, variant) in BY_VARIANT {
        if reached.contains(variant) {
            reached.insert(function);
        }
    }
    let all = [commands(&ledger, ""), variants(&ledger)].concat();
    let all = BTreeSet::from_iter(all.iter().map(String::as_str));
    let missed = Vec::from_iter(all.difference(&reached).copied());
    assert_eq!(missed, LEFT_OUT, "no history applies these with success");
    let unlisted = Vec::from_iter(reached.difference(&all));
    assert!(unlisted.is_empty(), "{unlisted:?} were not found in the sources");
}
