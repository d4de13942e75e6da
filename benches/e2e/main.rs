//! End-to-end benchmarks of the real binary, against a scripted model that answers at once. Linux only: CPU time and
//! memory are read from `/proc`.
//!
//! `cargo bench --bench e2e -- [SCENARIO]...` measures. `cargo test --bench e2e -- --quick` only shows that the
//! scenarios run. A new scenario is one file and one line in [`SCENARIOS`].

mod agents;
mod cache;
mod channels;
mod conversation;
mod crash;
mod delegation;
mod directing;
mod documents;
mod exec;
mod fan_out;
mod groups;
mod guests;
mod history;
mod hub;
mod inspection;
mod interfaces;
mod large;
mod load;
mod measure;
mod open_tasks;
mod pictures;
mod plan;
mod recall;
mod report;
mod routing;
mod search;
mod soak;
mod start;
mod streams;
mod team;
mod upkeep;
mod workers;

#[path = "../../tests/interop/nats/machines.rs"]
pub mod machines;
mod workflow;

#[path = "../../tests/suite/support"]
pub mod support {
    pub mod chat;
    mod http;
    pub mod model;
    mod model_answer;
    mod model_request;
    mod process;
    pub mod service;
    mod team;
}

use std::process::ExitCode;

use report::Row;

type Scenario = fn(Size) -> Vec<Row>;

/// It takes 20 minutes, so it runs only when named.
const SOAK: &str = "soak";
const SCENARIOS: &[(&str, Scenario)] = &[
    ("delegation", delegation::run),
    ("directing", directing::run),
    ("load", load::run),
    ("start", start::run),
    ("crash", crash::run),
    ("open-tasks", open_tasks::run),
    ("history", history::run),
    ("upkeep", upkeep::run),
    ("exec", exec::run),
    ("search", search::run),
    ("documents", documents::run),
    ("pictures", pictures::run),
    ("recall", recall::run),
    ("routing", routing::run),
    ("groups", groups::run),
    ("workflow", workflow::run),
    ("agents", agents::run),
    ("conversation", conversation::run),
    ("fan-out", fan_out::run),
    ("plan", plan::run),
    ("large", large::run),
    ("streams", streams::run),
    ("interfaces", interfaces::run),
    ("inspection", inspection::run),
    ("hub", hub::run),
    ("channels", channels::run),
    ("guests", guests::run),
    ("cache", cache::run),
    ("workers", workers::run),
    (SOAK, soak::run),
];

#[derive(Clone, Copy, PartialEq)]
enum Size {
    Full,
    Quick,
}

impl Size {
    fn pick(self, full: usize, quick: usize) -> usize {
        if self == Self::Full { full } else { quick }
    }
}

fn main() -> ExitCode {
    let (flags, names): (Vec<String>, Vec<String>) = std::env::args().skip(1).partition(|arg| arg.starts_with('-'));
    let flagged = |flag: &str| flags.iter().any(|given| given == flag);
    // Cargo passes `--bench` only under `cargo bench`, so a plain `cargo test --all-targets` stays quick.
    let size = if flagged("--bench") && !flagged("--quick") {
        Size::Full
    } else {
        Size::Quick
    };
    let known: Vec<&str> = SCENARIOS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("there is no scenario \"{unknown}\": choose from {}", known.join(", "));
        return ExitCode::from(2);
    }
    report::print_heading();
    let wanted = |name: &str| {
        if names.is_empty() {
            name != SOAK
        } else {
            names.iter().any(|it| it == name)
        }
    };
    for (name, run) in SCENARIOS.iter().filter(|(name, _)| wanted(name)) {
        run(size).iter().for_each(|row| row.print(name, size));
    }
    ExitCode::SUCCESS
}
