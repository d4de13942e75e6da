//! How much of a conversation's input a provider could take from its cache: the start that a request shares with an
//! earlier one to the same model. Each agent has a model of its own, and every second turn delegates.

use std::sync::mpsc;

use clawcrew::domain::text::estimate_tokens;

use crate::{
    Row, Size,
    support::model::{Request, items},
    team::{COORDINATOR, Crew, ask},
};

const TURNS: usize = 20;

pub fn run(_: Size) -> Vec<Row> {
    let (sender, sent) = mpsc::channel();
    let crew = Crew::scripted(move |request| {
        sender.send((request.model.clone(), prompt(request))).unwrap();
        None
    });
    let service = crew.home.serve();
    for turn in 0..TURNS / 2 {
        ask(&service, "cached", &format!("Question {turn}: what is 2 and 2?"));
        ask(&service, "cached", &format!("Delegate {}", 1 + turn % 3));
    }
    let sent: Vec<(String, String)> = sent.try_iter().collect();
    let share = |counts: fn(&str) -> bool| {
        let (mut repeated, mut all) = (0, 0);
        for (at, (model, prompt)) in sent.iter().enumerate().filter(|(_, (model, _))| counts(model)) {
            let earlier = sent[..at].iter().filter(|earlier| earlier.0 == *model);
            repeated += earlier
                .map(|earlier| shared_tokens(&earlier.1, prompt))
                .max()
                .unwrap_or(0);
            all += estimate_tokens(prompt);
        }
        100.0 * repeated as f64 / all as f64
    };
    vec![
        Row::new(
            format!("Input that is a repeated prefix, {TURNS} turns"),
            share(|_| true),
            "%",
        )
        .at_least(90.0),
        Row::new(
            "The same, for the coordinator alone",
            share(|model| model == COORDINATOR),
            "%",
        ),
    ]
}

/// In the order that providers cache it: tools, then messages.
fn prompt(request: &Request) -> String {
    items(&request.body["tools"])
        .iter()
        .chain(items(&request.body["messages"]))
        .map(ToString::to_string)
        .collect()
}

fn shared_tokens(earlier: &str, later: &str) -> u64 {
    let same = earlier
        .chars()
        .zip(later.chars())
        .map_while(|(one, other)| (one == other).then_some(one));
    estimate_tokens(&same.collect::<String>())
}
