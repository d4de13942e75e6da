//! 1 MB of text against 100 kB, on each way that text travels.

use serde_json::json;

use crate::{
    Row, Size,
    measure::{mean_ms, peak_mb},
    support::model::{Answer, Request},
    team::{ANSWER, Crew, answer_in, completion},
};

const LINE: &str = "A line of a long result, with 中文 and \"quotes\" in it.\n";
const FILE: &str = "long.txt";
/// What the coordinator is told, and the row's name.
const WAYS: [(&str, &str); 5] = [
    ("message", "A person's message"),
    ("answer", "The coordinator's answer"),
    ("report", "A specialist's report"),
    ("artifact", "A specialist's artifact"),
    ("read", "A tool's output"),
];

pub fn run(size: Size) -> Vec<Row> {
    let (bytes, rounds) = (size.pick(1_000_000, 100_000), size.pick(9, 1));
    let ((usual, _), (large, memory)) = (times(bytes / 10, rounds * 10), times(bytes, rounds));
    let mut rows = Vec::new();
    for (((_, what), usual), large) in WAYS.into_iter().zip(usual).zip(large) {
        rows.push(Row::new(format!("{what} of {} kB", bytes / 1000), large, "ms"));
        rows.push(Row::tenfold(what, usual, large));
    }
    rows.push(Row::new("Memory at its peak", memory, "MB").at_most(150.0));
    rows
}

fn times(bytes: usize, rounds: usize) -> ([f64; 5], f64) {
    let text = LINE.repeat(bytes / LINE.len()) + "The end.";
    let said = text.clone();
    let crew = Crew::scripted(move |request| answer(request, &said));
    crew.home
        .write(&format!("workspaces/main/{FILE}"), &text)
        .write(&format!("workspaces/writer/{FILE}"), &text);
    let service = crew.home.serve();
    let times = WAYS.map(|(way, _)| {
        let (asked, expected) = match way {
            "message" => (text.as_str(), ANSWER),
            "answer" => (way, text.as_str()),
            _ => (way, ANSWER),
        };
        mean_ms(rounds, |_| {
            assert!(
                answer_in(completion(&service, None, &[asked]).send()).starts_with(expected),
                "{way}"
            );
        })
    });
    assert!(service.tasks().iter().all(|task| task["state"] == "completed"));
    (times, peak_mb(&service))
}

fn answer(request: &Request, text: &str) -> Option<Answer> {
    Some(match request.last() {
        task if request.is_task() && task.contains("Send a file") => Answer::call(
            "task_report",
            json!({"status": "completed", "summary": "Done.", "artifacts": [FILE]}),
        ),
        _ if request.is_task() => Answer::report("completed", text),
        "answer" => Answer::text(text),
        "report" => Answer::spawn("writer", "Report at length."),
        "artifact" => Answer::spawn("writer", "Send a file."),
        "read" => Answer::call("read", json!({"path": FILE})),
        _ => return None,
    })
}
