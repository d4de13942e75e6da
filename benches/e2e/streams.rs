//! 1,000 conversations whose model writes its answers slowly, all at once.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    Row, Size,
    measure::{median_ms, ms, peak_mb, settle},
    support::model::Answer,
    team::{Crew, QUESTION, answer_in, ask, completion},
};

const PACE: Duration = Duration::from_millis(100);
const WORD: &str = "word,";
/// Connections that are opened together. More would overflow a listening socket's queue.
const BURST: usize = 50;

pub fn run(size: Size) -> Vec<Row> {
    let (streams, words) = (size.pick(1000, 10), size.pick(60, 10));
    let crew = Crew::scripted(move |request| {
        let word = |at| {
            let finish = (at == words).then_some("stop");
            json!({"choices": [{"index": 0, "delta": {"content": WORD}, "finish_reason": finish}]})
        };
        (request.last() == "Slowly").then(|| Answer::events((1..=words).map(word)).pace(PACE))
    });
    let crew = crew.configured(|team| team.set("agents.defaults.maxConcurrent", json!(2 * streams)));
    let service = crew.home.serve();
    let cpu_ms = settle(&service);
    let open = |number: usize| {
        crew.model.wait_for_count(number - number % BURST);
        (
            Instant::now(),
            completion(&service, Some(&format!("slow-{number}")), &["Slowly"]).start(),
        )
    };
    let pending: Vec<_> = (0..streams).map(open).collect();
    crew.model.wait_for_count(streams);
    let at_once = crew.model.peak();
    let meanwhile = median_ms(size.pick(51, 1), |round| {
        ask(&service, &format!("quick-{round}"), QUESTION)
    });
    let slowest = pending.into_iter().fold(0.0, |slowest: f64, (asked, pending)| {
        assert_eq!(answer_in(pending.wait().unwrap()), WORD.repeat(words));
        slowest.max(ms(asked.elapsed()))
    });
    let cpu_ms = settle(&service) - cpu_ms;
    vec![
        Row::new("Streams at once, of 10 words a second each", at_once as f64, "").at_least(streams as f64),
        Row::new(
            "The slowest answer, against the model's own time",
            slowest / ms(PACE) / words as f64,
            "×",
        )
        .at_most(1.2),
        Row::new("Another turn meanwhile", meanwhile, "ms"),
        Row::new(
            "The service's CPU a word",
            cpu_ms * 1e3 / (streams * words) as f64,
            "µs",
        ),
        Row::new("Memory at its peak", peak_mb(&service), "MB").at_most(150.0),
    ]
}
