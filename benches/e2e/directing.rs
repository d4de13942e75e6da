//! What a question costs, and whether questions that wait slow other chats down.

use std::time::Instant;

use serde_json::json;

use crate::{
    Row, Size,
    measure::{median, ms},
    support::{model::Answer, service::wait_until},
    team::{COORDINATOR, Crew, QUESTION, ask},
};

pub fn run(size: Size) -> Vec<Row> {
    let crew = Crew::scripted(|request| {
        let asks = request.model != COORDINATOR && request.is_task();
        asks.then(|| Answer::call("ask", json!({"question": "In which base?"})))
    });
    let service = crew.home.serve();
    let (questions, rounds) = (size.pick(1000, 3), size.pick(101, 2));
    let turn = |name: &str| {
        median((0..rounds).map(|round| {
            let asked = Instant::now();
            ask(&service, &format!("{name}-{round}"), QUESTION);
            ms(asked.elapsed())
        }))
    };
    let alone = turn("alone");
    let calls = crew.model.count();
    for room in 0..questions {
        service.say(&format!("room{room}"), "ann", "Delegate 1");
    }
    wait_until("all to ask", || {
        service.get("/api/v1/status")["openApprovals"] == questions
    });
    let beside = turn("beside");
    let resumed = median((0..questions).map(|room| {
        let answered = Instant::now();
        service.say(&format!("room{room}"), "ann", "/answer ten");
        ms(crew.next_review() - answered)
    }));
    service.wait_until_idle();
    let calls = (crew.model.count() - calls - rounds) as f64 / questions as f64;
    vec![
        Row::new("Model calls, one delegation with a question", calls, "").at_most(4.0),
        Row::new("Answer until the coordinator has the result", resumed, "ms"),
        Row::new("A turn while no question waits", alone, "ms"),
        Row::new(format!("A turn while {questions} questions wait"), beside, "ms"),
    ]
}
