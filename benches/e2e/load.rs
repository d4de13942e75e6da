//! Many conversations at once: turns a second, CPU and memory. Also the cost of a turn for the scenarios that fill
//! the store first.

use std::thread;

use crate::{
    Row, Size,
    measure::{median, peak_mb, resident_mb, settle, timed},
    support::service::Service,
    team::{Crew, ask},
};

const CONVERSATIONS: usize = 16;

pub fn run(size: Size) -> Vec<Row> {
    let crew = Crew::new();
    let service = crew.home.serve();
    ask(&service, "first", "What is 2 and 2?");
    settle(&service);
    let idle = resident_mb(&service);
    let cost = Cost::of(&service, size);
    vec![
        Row::new(
            format!("Turns a second, {CONVERSATIONS} conversations"),
            cost.turns_a_second,
            "",
        )
        .at_least(830.0),
        Row::new("The service's CPU a turn", cost.cpu_ms, "ms").at_most(1.0),
        Row::new("A turn on its own", cost.alone_ms, "ms"),
        Row::new("Memory, idle after one turn", idle, "MB").at_most(34.0),
        Row::new(
            format!("Memory after {} turns", cost.turns),
            resident_mb(&service),
            "MB",
        )
        .at_most(61.0),
    ]
}

/// What turns without tools cost, in conversations that grow to 25 of them.
pub struct Cost {
    turns: usize,
    turns_a_second: f64,
    /// With what the service then does in the background.
    cpu_ms: f64,
    alone_ms: f64,
}

impl Cost {
    fn of(service: &Service, size: Size) -> Self {
        let (rounds, length) = (size.pick(9, 1), size.pick(25, 2));
        let talk = |name: &str| -> Vec<f64> {
            (0..length)
                .map(|turn| timed(|| ask(service, name, &format!("Question {turn}: what is 2 and 2?"))))
                .collect()
        };
        let before = settle(service);
        let round_ms = median((0..rounds).map(|round| {
            timed(|| {
                thread::scope(|scope| {
                    for at in 0..CONVERSATIONS {
                        scope.spawn(move || talk(&format!("load-{round}-{at}")));
                    }
                });
            })
        }));
        let turns = rounds * CONVERSATIONS * length;
        let cpu_ms = (settle(service) - before) / turns as f64;
        let alone_ms = median((0..rounds).flat_map(|round| talk(&format!("alone-{round}"))));
        Self {
            turns,
            turns_a_second: (CONVERSATIONS * length) as f64 / round_ms * 1e3,
            cpu_ms,
            alone_ms,
        }
    }

    /// The cost of a turn in `service` against one on an empty store, and the memory that it has taken at most.
    pub fn against_empty(service: &Service, size: Size) -> Vec<Row> {
        let (full, crew) = (Self::of(service, size), Crew::new());
        let empty = Self::of(&crew.home.serve(), size);
        vec![
            Row::new("The service's CPU a turn", full.cpu_ms, "ms"),
            Row::new(
                "The service's CPU a turn, against an empty store",
                full.cpu_ms / empty.cpu_ms,
                "×",
            )
            .at_most(1.5),
            Row::new(
                "A turn on its own, against an empty store",
                full.alone_ms / empty.alone_ms,
                "×",
            )
            .at_most(1.5),
            Row::new("Memory at its peak", peak_mb(service), "MB").at_most(150.0),
        ]
    }
}
