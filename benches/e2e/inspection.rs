//! Each command that only looks, from start to exit, on a small store and on a large one.

use crate::{
    Row, Size,
    history::seed,
    measure::{median_ms, settle},
    support::service::Home,
    team::{Crew, ask},
};

const COMMANDS: [&str; 16] = [
    "status",
    "agents list",
    "agents show writer",
    "tasks list",
    "tasks show t1",
    "sessions list",
    "sessions show agent:main:old-0",
    "approvals list",
    "usage",
    "workflow list",
    "cron list",
    "hub ls",
    "channels status",
    "pairing list",
    "routing debug",
    "check",
];
/// The tasks of each fan-out, and the journal entries of each conversation that [`seed`] makes.
const TASKS: usize = 20;
const ENTRIES: usize = 100;

pub fn run(size: Size) -> Vec<Row> {
    let (conversations, fan_outs) = (size.pick(1000, 3), size.pick(100, 2));
    let (small, large) = (times(1, size.pick(5, 1), size), times(conversations, fan_outs, size));
    let mut rows = vec![
        Row::new("The large store: tasks", (fan_outs * TASKS) as f64, ""),
        Row::new(
            "The large store: journal entries besides",
            (conversations * ENTRIES) as f64,
            "",
        ),
    ];
    for ((state, small), large) in ["up", "down"].into_iter().zip(small).zip(large) {
        for ((command, small), large) in COMMANDS.iter().zip(small).zip(large) {
            rows.push(Row::new(
                format!("`{command}`, service {state} (small store: {small:.1} ms)"),
                large,
                "ms",
            ));
        }
        let worst = small
            .iter()
            .zip(large)
            .map(|(small, large)| large / small)
            .fold(0.0, f64::max);
        rows.push(Row::new(format!("Service {state}: large against small, at worst"), worst, "×").at_most(3.0));
    }
    rows
}

/// With the service up, and down.
fn times(conversations: usize, fan_outs: usize, size: Size) -> [[f64; COMMANDS.len()]; 2] {
    let crew = Crew::new();
    seed(&crew.home, conversations);
    let mut service = crew.home.serve();
    (0..fan_outs).for_each(|number| ask(&service, &format!("work-{number}"), &format!("Delegate {TASKS}")));
    settle(&service);
    let up = run_each(&crew.home, size.pick(7, 1));
    service.terminate();
    [up, run_each(&crew.home, size.pick(3, 1))]
}

fn run_each(home: &Home, rounds: usize) -> [f64; COMMANDS.len()] {
    COMMANDS.map(|command| median_ms(rounds, |_| _ = home.run(&Vec::from_iter(command.split(' '))).ok()))
}
