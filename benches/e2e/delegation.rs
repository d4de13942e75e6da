//! What handing out work costs, in model calls and in time.

use std::time::Instant;

use crate::{
    Row, Size,
    measure::{median, ms},
    team::{Crew, ask},
};

pub fn run(size: Size) -> Vec<Row> {
    let crew = Crew::new();
    let service = crew.home.serve();
    let rounds = size.pick(101, 2);
    let delegate = |tasks: usize| {
        let calls = crew.model.count();
        let times: Vec<(f64, f64)> = (0..rounds)
            .map(|round| {
                let asked = Instant::now();
                ask(&service, &format!("{tasks}-{round}"), &format!("Delegate {tasks}"));
                (ms(crew.next_review() - asked), ms(asked.elapsed()))
            })
            .collect();
        let calls = (crew.model.count() - calls) as f64 / rounds as f64;
        (
            calls,
            median(times.iter().map(|time| time.0)),
            median(times.iter().map(|time| time.1)),
        )
    };
    let ((calls, result, answer), (fan_out_calls, _, fan_out_answer)) = (delegate(1), delegate(3));
    vec![
        Row::new("Model calls, one delegation", calls, "").at_most(3.0),
        Row::new("Model calls, fan-out of 3", fan_out_calls, "").at_most(5.0),
        Row::new("Request until the coordinator has the result", result, "ms").at_most(6.2),
        Row::new("Request until the final answer", answer, "ms"),
        Row::new("Request until the final answer, fan-out of 3", fan_out_answer, "ms"),
    ]
}
