//! From starting the process to its first reply.

use std::time::Instant;

use crate::{
    Row, Size,
    measure::{median, ms},
    team::{Crew, ask},
};

pub fn run(size: Size) -> Vec<Row> {
    let first_reply = |crew: &Crew| {
        let started = Instant::now();
        let mut service = crew.home.serve();
        ask(&service, "first", "What is 2 and 2?");
        let took = ms(started.elapsed());
        service.terminate();
        took
    };
    let twice = (0..size.pick(15, 1))
        .map(|_| Crew::new())
        .map(|crew| (first_reply(&crew), first_reply(&crew)));
    let (fresh, used): (Vec<f64>, Vec<f64>) = twice.unzip();
    vec![
        Row::new("Start until the first reply, no store yet", median(fresh), "ms").at_most(56.0),
        Row::new("Start until the first reply, second start", median(used), "ms").at_most(56.0),
    ]
}
