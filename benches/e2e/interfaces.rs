//! The same question and the same delegation through each local interface.

use serde_json::json;

use crate::{
    Row, Size,
    measure::{median_ms, timed},
    support::service::Home,
    team::{ANSWER, Crew, QUESTION, ask},
};

/// Turns in each conversation, so that every interface sends the model as much.
const TURNS: usize = 25;

pub fn run(size: Size) -> Vec<Row> {
    [("A turn", QUESTION), ("A delegation", "Delegate 1")]
        .into_iter()
        .flat_map(|(work, text)| {
            times(text, size)
                .into_iter()
                .map(move |(way, time)| Row::new(format!("{work}: {way}"), time, "ms"))
        })
        .collect()
}

fn times(text: &str, size: Size) -> Vec<(&'static str, f64)> {
    let (crew, rounds) = (Crew::new(), size.pick(8 * TURNS, 2));
    let mut service = crew.home.serve();
    let name = |way: &str, round: usize| format!("{way}-{}", round / TURNS);
    let endpoint = median_ms(rounds, |round| ask(&service, &name("endpoint", round), text));
    let request = median_ms(rounds, |round| {
        let body = json!({"text": text, "conversation": name("request", round)});
        assert_eq!(service.post("/api/v1/requests", body).expect(200)["text"], ANSWER);
    });
    let mut events = service.call("GET", "/api/v1/events").events();
    events.find(|event| event.name == "ready").unwrap();
    let room = median_ms(rounds, |round| {
        service.say(&name("room", round), "ann", text);
        assert_eq!(
            events
                .find(|event| event.data["message"]["kind"] == "reply")
                .unwrap()
                .data["message"]["text"],
            ANSWER
        );
    });
    drop(events);
    let (send, chat) = commands(&crew.home, text, size);
    service.terminate();
    let fresh = Crew::new();
    let (send_alone, chat_alone) = commands(&fresh.home, text, size);
    vec![
        ("the OpenAI endpoint", endpoint),
        ("`POST /requests`", request),
        ("a room, until the reply's event", room),
        ("`send`, start to exit", send),
        ("`send` with no service", send_alone),
        ("a line piped to `chat`", chat),
        ("a line piped to `chat` with no service", chat_alone),
    ]
}

/// A run of `send`, and one line's share of a run of `chat`.
fn commands(home: &Home, text: &str, size: Size) -> (f64, f64) {
    let send = median_ms(size.pick(15, 1), |_| {
        assert_eq!(home.run(&["send", text]).ok().trim(), ANSWER)
    });
    let lines = size.pick(TURNS, 2);
    let chat = timed(|| {
        let printed = home
            .run_with_input(&["chat", "--name", "ann"], &format!("{text}\n").repeat(lines))
            .ok();
        assert_eq!(printed.matches(ANSWER).count(), lines, "{printed}");
    });
    (send, chat / lines as f64)
}
