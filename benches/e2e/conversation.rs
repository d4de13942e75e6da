//! One conversation of 5,000 turns. Its window is small, so that early and late turns send the model as much, and
//! only the history behind them differs. Then what a large window costs.

use serde_json::json;

use crate::{
    Row, Size,
    measure::{median_ms, resident_mb, settle},
    support::service::Service,
    team::{ANSWER, Crew, QUESTION, answer_in, ask, completion},
};

pub fn run(size: Size) -> Vec<Row> {
    let fifth = size.pick(1000, 3);
    let crew = Crew::new().configured(|team| team.set("agents.defaults.contextTokens", json!(8000)));
    let service = crew.home.serve();
    let [early, .., late] = [(); 5].map(|()| Turns::taken(&service, fifth));
    let turns = 5 * fifth;
    let mut rows = vec![
        Row::new(format!("A turn, among the first {fifth}"), early.ms, "ms"),
        Row::new(format!("A turn, among the last {fifth} of {turns}"), late.ms, "ms"),
        Row::new("A late turn against an early one", late.ms / early.ms, "×").at_most(1.5),
        Row::new("The same, in the service's CPU", late.cpu_ms / early.cpu_ms, "×").at_most(1.5),
        Row::new("Compactions", (crew.model.count() - turns) as f64, ""),
        Row::new(format!("Memory after {fifth} turns"), early.memory, "MB"),
        Row::new(format!("Memory after {turns} turns"), late.memory, "MB").at_most(61.0),
    ];
    let [usual, large] = [fifth / 5, fifth * 2].map(|seen| {
        let crew = Crew::new();
        let service = crew.home.serve();
        let said: Vec<&str> = [QUESTION, ANSWER].into_iter().cycle().take(2 * seen + 1).collect();
        assert_eq!(answer_in(completion(&service, Some("long"), &said).send()), ANSWER);
        let cpu_ms = Turns::taken(&service, size.pick(100, 3)).cpu_ms;
        rows.push(Row::new(
            format!("The service's CPU a turn, {seen} turns in the window"),
            cpu_ms,
            "ms",
        ));
        cpu_ms
    });
    rows.push(Row::tenfold("The same", usual, large));
    rows
}

struct Turns {
    ms: f64,
    cpu_ms: f64,
    memory: f64,
}

impl Turns {
    fn taken(service: &Service, count: usize) -> Self {
        let before = settle(service);
        let ms = median_ms(count, |turn| {
            ask(service, "long", &format!("Question {turn}: what is 2 and 2?"))
        });
        Self {
            ms,
            cpu_ms: (settle(service) - before) / count as f64,
            memory: resident_mb(service),
        }
    }
}
