//! From an agent to the platform, whatever the platform does.

use std::time::Duration;

use super::crew::*;
use crate::support::{
    chat::{Fault, Platform},
    model::{Answer, Request},
    service::wait_until,
};

const REPEAT: &str = "(possible repeat)\n";

/// Prose, emoji and code, too long for one message anywhere. Each line has its number between two snowmen.
fn at_length(request: &Request) -> Answer {
    if request.last_user() != "at length" {
        return echo(request);
    }
    let lines = |numbers: std::ops::Range<u32>, filler: &str| -> String {
        numbers
            .map(|number| format!("☃{number}☃ {}\n", filler.repeat(8)))
            .collect()
    };
    let (prose, code) = (lines(0..120, "汉字🦀，标点！汉"), lines(120..160, "a<b&&c>d;"));
    Answer::text(format!("{prose}\n```rust\n{code}```\n\n**The end**"))
}

fn numbers(posts: &[String]) -> Vec<u32> {
    posts
        .concat()
        .split('☃')
        .skip(1)
        .step_by(2)
        .map(|number| number.parse().unwrap())
        .collect()
}

pub fn a_long_reply_arrives_whole_and_in_order<P: Platform>() {
    let crew = Crew::<P>::start(at_length);
    crew.write("at length");
    let posts = crew.settle(DIRECT);
    assert!(posts.len() > 1 && posts.last().unwrap().contains("The end"));
    assert_eq!(numbers(&posts), Vec::from_iter(0..160));
    assert_eq!(posts.concat().matches('🦀').count(), 120 * 8);
    assert!(posts.iter().all(|post| post.matches("```").count() % 2 == 0));
}

pub fn limits_and_outages_delay_replies_but_keep_their_order<P: Platform>() {
    let crew = Crew::<P>::start(echo);
    crew.chat.fail_next([Some(Fault::Throttled), Some(Fault::Down)]);
    crew.write("first");
    crew.write("second");
    assert_eq!(crew.settle(DIRECT), ["main: first", "main: second"]);
    let attempts = crew.chat.log().attempts.clone();
    assert!(
        attempts[1] - attempts[0] >= Duration::from_secs(1),
        "it did not wait as it was told"
    );
    crew.wait_for_empty_outbox();
}

pub fn a_send_without_an_answer_is_never_silently_doubled<P: Platform>() {
    let crew = Crew::<P>::start(echo);
    crew.chat.fail_next([Some(Fault::Cut), Some(Fault::Cut)]);
    crew.write("paid");
    let posts = crew.settle(DIRECT);
    assert_eq!(crew.model.count(), 2, "one call for the message and one to settle");
    if P::CAN.keys {
        assert_eq!(posts, ["main: paid"]);
        crew.wait_for_empty_outbox();
    } else {
        assert_eq!(posts, ["main: paid".into(), format!("{REPEAT}main: paid")]);
        wait_until("an uncertain message", || {
            crew.channels()["undelivered"][0]["state"] == "uncertain"
        });
        assert!(crew.text(&["status"]).contains("uncertain"));
    }
}

pub fn a_kill_during_a_send_goes_on_from_that_part<P: Platform>() {
    let mut crew = Crew::<P>::start(at_length);
    crew.chat.fail_next([None, Some(Fault::Stall)]);
    crew.write("at length");
    crew.chat
        .wait("two parts", |log| (log.posts(DIRECT).len() == 2).then_some(()));
    crew.service.restart();
    let mut posts = crew.settle(DIRECT);
    if !P::CAN.keys {
        assert_eq!(posts.remove(2), format!("{REPEAT}{}", posts[1]));
    }
    assert_eq!(numbers(&posts), Vec::from_iter(0..160));
    assert_eq!(crew.model.count(), 2);
}

pub fn a_refused_reply_shows_in_status_and_blocks_nothing<P: Platform>() {
    let crew = Crew::<P>::start(echo);
    crew.chat.fail_next([Some(Fault::Forbidden)]);
    crew.write("forbidden words");
    let posts = crew.settle(DIRECT);
    assert!(
        posts.len() == 1 && posts[0].starts_with("A message could not be sent"),
        "{posts:?}"
    );
    let status = crew.text(&["status"]);
    assert!(
        status.contains("refused") && status.contains("forbidden words"),
        "{status}"
    );
}
