//! People direct work that is under way: they answer its questions, steer it, and stop a part of it.

mod questions;
mod queue;
mod rooms;
mod steering;

use serde_json::{Value, json};

use crate::support::{
    model::{Answer, Request},
    service::*,
};

fn ask(question: &str) -> Answer {
    Answer::call("ask", json!({"question": question}))
}

/// A coordinator that gives "Do X" to the worker, passes results on, and echoes all else.
fn boss(request: &Request) -> Answer {
    match request.last().split_once(": Do ") {
        Some((_, task)) if !request.is_results() => Answer::spawn("worker", task),
        _ => Answer::text(format!("Heard {}", without_advice(request))),
    }
}

/// The last message, less the bracketed lines that the runtime puts under a person's words.
fn without_advice(request: &Request) -> &str {
    match request.last().split_once("\n[") {
        Some((said, _)) if !request.is_results() && !said.starts_with('[') => said,
        _ => request.last(),
    }
}

/// Reports the last thing that it was told.
fn report_last(request: &Request) -> Answer {
    Answer::report("completed", request.last())
}

/// What the runtime answers to a message that starts no request.
#[track_caller]
fn command(service: &Service, room: &str, text: &str) -> String {
    let accepted = service.say(room, "ann", text);
    accepted["answer"].as_str().expect("it started a request").into()
}

#[track_caller]
fn answer_of(service: &Service, accepted: &Value) -> String {
    service.wait_for_request(accepted)["answer"].as_str().unwrap().into()
}

/// Replies to the room's first message that holds `part`.
#[track_caller]
fn reply_to(service: &Service, room: &str, part: &str, text: &str) -> Value {
    let messages = service.messages(room);
    let holds = |it: &&Value| it["text"].as_str().unwrap().contains(part);
    let seq = &messages.iter().find(holds).unwrap()["seq"];
    let body = json!({"sender": "ann", "text": text, "replyTo": seq});
    service
        .post(&format!("/api/v1/rooms/{room}/messages"), body)
        .expect(202)
}

#[track_caller]
fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "no {part:?} in {:?}", text.as_ref());
}
