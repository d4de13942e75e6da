//! What only Slack does.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use super::crew::*;
use crate::support::chat::{
    Chat, Platform, Said, Who,
    slack::{Slack, TEAM},
};

type Crew = super::crew::Crew<Slack>;

/// `#room-2` goes to the writer, and the rest of the team to operations.
fn in_team() -> Crew {
    Crew::with(echo, |config| {
        config["channels"]["slack"]["groupPolicy"] = "open".into();
        config["bindings"] = json!([
            {"agentId": "writer", "match": {"channel": "slack", "teamId": TEAM, "peer": {"kind": "channel", "id": "#room-2"}}},
            {"agentId": "operations", "match": {"channel": "slack", "teamId": TEAM}},
        ]);
    })
}

/// The fake sends every mention as both events.
#[test]
fn a_mention_that_comes_as_two_events_is_answered_once() {
    let crew = Crew::in_group(echo);
    let thread = Chat::Thread(1, 11);
    crew.ask(GROUP, "once");
    crew.ask(thread, "once");
    assert_eq!([crew.settle(GROUP), crew.settle(thread)], [["main: once"]; 2]);
    assert_eq!(crew.model.count(), 4);
}

#[test]
fn with_reply_to_mode_a_mention_starts_a_thread_that_goes_on_as_one_session() {
    for mode in ["first", "all", "batched"] {
        let crew = Crew::with(echo, |config| {
            config["bindings"] = json!([binding::<Slack>("main", 1)]);
            config["channels"]["slack"]["replyToMode"] = mode.into();
        });
        let thread = Chat::Thread(1, crew.ask(GROUP, "opening"));
        assert_eq!(crew.settle(thread), ["main: opening"]);
        assert!(crew.model.requests()[1].messages[0].text.ends_with("opening"));
        assert!(crew.chat.log().posts(GROUP).is_empty());
    }
}

/// The fake complains of a socket that is closed before its replacement is open.
#[test]
fn a_refresh_opens_the_new_socket_first_and_loses_nothing() {
    let crew = Crew::start(echo);
    for round in 2..=3 {
        crew.write("before");
        crew.chat.platform.ask_for_refresh(0);
        crew.write("during");
        crew.chat.wait("one new socket", |log| {
            (log.opened[0] == round && log.open[0] == 1).then_some(())
        });
    }
    assert_eq!(crew.settle(DIRECT), ["main: before", "main: during"].repeat(2));
    assert!(
        !crew.service.log().contains("connecting again"),
        "{}",
        crew.service.log()
    );
}

#[test]
fn bindings_match_the_team_and_a_name_even_when_its_look_up_fails_at_first() {
    let crew = in_team();
    crew.chat.platform.failing_look_ups.store(2, Relaxed);
    crew.ask(Chat::Group(2), "who");
    assert_eq!(crew.chat.wait_for_post(Chat::Group(2), "who").text, "writer: who");
    crew.ask(Chat::Group(3), "who");
    assert_eq!(crew.chat.wait_for_post(Chat::Group(3), "who").text, "operations: who");
}

#[test]
fn what_was_said_while_no_socket_was_open_is_answered_once() {
    let mut crew = in_team();
    let thread = Chat::Thread(2, 11);
    crew.ask(GROUP, "before");
    crew.settle(GROUP);
    crew.wait_for_empty_outbox();
    crew.chat.platform.drops_when_offline.store(true, Relaxed);
    crew.service.kill();
    crew.chat
        .wait("the socket to close", |log| (log.open[0] == 0).then_some(()));
    let missed = [GROUP, thread, DIRECT];
    missed.into_iter().for_each(|chat| _ = crew.ask(chat, "missed"));
    crew.service.restart();
    missed
        .into_iter()
        .for_each(|chat| _ = crew.chat.wait_for_post(chat, "missed"));
    assert_eq!(crew.settle(GROUP), ["operations: before", "operations: missed"]);
    assert_eq!(crew.settle(thread), ["writer: missed"]);
}

#[test]
fn an_agent_reads_names_links_and_the_first_message_of_the_thread() {
    let crew = Crew::in_group(echo);
    let thread = Chat::Thread(1, 11);
    let id = crew.chat.say_to(&[], Said::new(thread, OWNER, ""));
    let said = crew.chat.log().message(id).cloned().unwrap();
    let mut event = crew.chat.platform.message(&said);
    event["channel"] = Slack::group_match(1)["peer"]["id"].take();
    event["text"] = "<@UB0> ask <@UP2> in <#C2|sales>: <http://a.example|a.example>, <http://b.example/?x&amp;y|this> &amp;lt; <!here>".into();
    crew.chat.platform.push(0, id, event);
    let asked = crew.model.wait_for(|_| true).last_user().to_owned();
    assert!(
        asked.ends_with("ask @Person2 in #sales: a.example, [this](http://b.example/?x&y) &lt; @here"),
        "{asked}"
    );
    assert!(
        asked.contains("Person9: subject 11") && asked.contains("Person1"),
        "{asked}"
    );
}

#[test]
fn edits_joins_and_other_events_are_acked_and_cost_nothing() {
    let crew = Crew::start(echo);
    for (number, event) in [
        json!({"type": "message", "subtype": "message_changed", "channel": "D1", "ts": "1.000001", "message": {"text": "x"}}),
        json!({"type": "message", "subtype": "channel_join", "channel": "D1", "ts": "1.000002", "user": "UP1", "text": "x"}),
        json!({"type": "message", "subtype": "bot_message", "channel": "D1", "ts": "1.000003", "bot_id": "B0", "text": "x"}),
        json!({"type": "reaction_added", "user": "UP1"}),
        json!(null),
    ]
    .into_iter()
    .enumerate()
    {
        crew.chat.platform.push(0, number as u64, event);
        crew.wait_for_ack(number as u64);
    }
    assert_eq!(crew.settle(DIRECT), [""; 0]);
    assert_eq!(crew.model.count(), 1);
}

/// The fake complains of a text that would ping.
#[test]
fn a_model_cannot_ping_the_channel() {
    let crew = Crew::in_group(echo);
    crew.chat
        .say(Said::new(GROUP, Who::Person(2), "hi <!channel> <@UP1> [all](!everyone)").to(BOT));
    assert!(crew.chat.wait_for_post(GROUP, "hi").text.contains("&lt;!channel&gt;"));
}

#[test]
fn the_wrong_kind_of_token_stops_the_account_and_names_the_key() {
    let mut crew = Crew::start(echo);
    let account = &mut crew.config["channels"]["slack"]["accounts"]["bot0"];
    account["appToken"] = account["botToken"].clone();
    crew.save();
    crew.wait_for_state("stopped");
    crew.wait_for_remark("check appToken");
}
