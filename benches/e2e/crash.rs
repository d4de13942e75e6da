//! `kill -9` during a specialist's model call: how soon after a restart the room has its answer, with no further input.

use crate::{
    Row, Size,
    measure::{median, timed},
    support::service::Service,
    team::{ANSWER, Crew},
};

pub fn run(size: Size) -> Vec<Row> {
    let crew = Crew::new();
    recover(&crew, &mut crew.home.serve(), size.pick(15, 1))
}

/// Kills and restarts the service `kills` times.
pub fn recover(crew: &Crew, service: &mut Service, kills: usize) -> Vec<Row> {
    let once = |kill| {
        let (room, calls) = (format!("crash-{kill}"), crew.model.count());
        crew.hang_specialists(true);
        service.say(&room, "ann", "Delegate 1");
        crew.model.wait_for_count(calls + 2);
        service.kill();
        crew.hang_specialists(false);
        timed(|| {
            service.restart();
            assert_eq!(service.wait_for_replies(&room, 1), [ANSWER]);
        })
    };
    let times: Vec<f64> = (0..kills).map(once).collect();
    let slowest = times.iter().copied().fold(0.0, f64::max);
    vec![
        Row::new("Restart after kill -9 until the answer", median(times), "ms"),
        Row::new(
            format!("Restart after kill -9 until the answer, slowest of {kills}"),
            slowest,
            "ms",
        )
        .at_most(1000.0),
    ]
}
