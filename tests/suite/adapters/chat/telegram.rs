//! What only Telegram does.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use super::crew::*;
use crate::support::{
    chat::{Chat, Platform, Said, telegram::Telegram},
    model::{Answer, Gate},
};

type Crew = super::crew::Crew<Telegram>;

/// Delivers a message by the owner in the group, with these fields changed.
fn push(crew: &Crew, fields: Value) {
    let id = crew.chat.say_to(&[], Said::new(GROUP, OWNER, ""));
    let said = crew.chat.log().message(id).cloned().unwrap();
    let mut message = crew.chat.platform.message(&said);
    message
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    crew.chat.platform.feeds[0].push(id, message);
}

fn entity(kind: &str, offset: usize, length: usize) -> Value {
    json!([{"type": kind, "offset": offset, "length": length}])
}

#[test]
fn general_and_chains_of_replies_are_answered_in_the_group_itself() {
    let crew = Crew::in_group(echo);
    let mention = entity("mention", 0, 7);
    push(
        &crew,
        json!({"text": "@Robot0 in General", "entities": mention, "message_thread_id": 1, "is_topic_message": true}),
    );
    crew.chat.wait_for_post(GROUP, "in General");
    push(
        &crew,
        json!({"text": "@Robot0 in a chain", "entities": mention, "message_thread_id": 77}),
    );
    assert_eq!(crew.settle(GROUP), ["main: in General", "main: in a chain"]);
    assert!(crew.chat.log().posts(DIRECT).is_empty());
}

#[test]
fn a_message_in_a_topic_that_the_bot_opened_is_no_reply_to_it() {
    let crew = Crew::in_group(echo);
    let topic = Chat::Thread(1, 11);
    crew.chat.say(Said::new(topic, OWNER, "to the others"));
    assert_eq!(crew.settle(topic), [""; 0]);
    let answer = crew.chat.log().posts(topic)[0].id;
    crew.chat.say(Said::new(topic, OWNER, "to the bot").replying(answer));
    crew.chat.wait_for_post(topic, "to the bot");
}

#[test]
fn mentions_are_found_by_utf16_offsets_and_commands_by_their_suffix() {
    let crew = Crew::in_group(echo);
    push(
        &crew,
        json!({"text": "/help@Robot1", "entities": entity("bot_command", 0, 12)}),
    );
    push(
        &crew,
        json!({"text": "@Robot0 as code", "entities": entity("code", 0, 7)}),
    );
    push(
        &crew,
        json!({"text": "@Robot00 somebody else", "entities": entity("mention", 0, 8)}),
    );
    push(
        &crew,
        json!({"text": "out of range", "entities": entity("mention", 5, usize::MAX)}),
    );
    push(
        &crew,
        json!({"text": "🦀🦀@robot0汉字", "entities": entity("mention", 4, 7)}),
    );
    assert_eq!(crew.settle(GROUP), ["main: 🦀🦀汉字"]);
    push(
        &crew,
        json!({"text": "/agents@Robot0", "entities": entity("bot_command", 0, 14)}),
    );
    crew.chat.wait_for_post(GROUP, "operations");
    assert_eq!(crew.model.count(), 2);
}

#[test]
fn a_reply_is_split_by_utf16_units_and_not_by_characters() {
    let crew = Crew::start(|request| {
        if request.index == 0 {
            Answer::text("🦀".repeat(4000))
        } else {
            echo(request)
        }
    });
    crew.write("crabs");
    let posts = crew.settle(DIRECT);
    assert_eq!((posts.len(), posts.concat()), (2, "🦀".repeat(4000)));
}

#[test]
fn html_that_is_refused_goes_as_plain_text() {
    let crew = Crew::start(echo);
    crew.write("**1 < 2**");
    assert_eq!(crew.settle(DIRECT), ["main: <b>1 &lt; 2</b>"]);
    crew.chat.platform.refuses_html.store(true, Relaxed);
    crew.write("**3 < 4**");
    assert_eq!(crew.settle(DIRECT)[1..], ["main: 3 < 4"]);
}

#[test]
fn a_picture_that_is_refused_as_a_photo_goes_as_a_document() {
    let crew = Crew::start(|request| match request.tool_results().len() {
        _ if request.is_results() => Answer::text(RESULT),
        _ if request.model == "main" => Answer::spawn("writer", "draw"),
        0 => Answer::call("write", json!({"path": "wide.png", "content": "pixels"})),
        _ => Answer::call(
            "task_report",
            json!({"status": "completed", "summary": "done", "artifacts": ["wide.png"]}),
        ),
    });
    crew.chat.platform.refuses_photos.store(true, Relaxed);
    crew.write("draw");
    let file = crew.chat.wait("the picture", |log| {
        log.posts(DIRECT).into_iter().find_map(|post| post.file)
    });
    assert_eq!(
        (file.name.as_str(), file.bytes.as_slice()),
        ("wide.png", &b"pixels"[..])
    );
}

/// The fake complains of two open polls.
#[test]
fn reloads_never_overlap_polls_and_a_conflict_shows_until_it_passes() {
    let mut crew = Crew::start(echo);
    for round in 1..=5 {
        let opened = crew.chat.log().opened[0];
        let root = format!("{}{}", crew.chat.url, if round % 2 == 1 { "/." } else { "" });
        crew.config["channels"]["telegram"]["accounts"]["bot0"]["apiRoot"] = root.into();
        crew.save();
        crew.chat.wait("a new long poll", |log| {
            (log.opened[0] >= opened + 2 && log.open[0] == 1).then_some(())
        });
    }
    crew.chat.platform.conflicts.store(3, Relaxed);
    crew.write("before");
    crew.wait_for_remark("conflict (409)");
    assert_eq!(crew.channels()["accounts"][0]["state"], "degraded");
    assert_eq!(crew.settle(DIRECT), ["main: before"]);
    assert_eq!(crew.chat.platform.conflicts.load(Relaxed), 0);
    crew.wait_for_state("ready");
}

#[test]
fn update_ids_may_start_again_lower() {
    let crew = Crew::start(echo);
    crew.wait_for_ack(crew.write("before the quiet week"));
    // The poll that confirmed it ends empty, as thousands do in a week.
    let opened = crew.chat.log().opened[0];
    crew.chat.platform.feeds[0].end_poll();
    crew.chat
        .wait("the next poll", |log| (log.opened[0] > opened).then_some(()));
    crew.chat.platform.feeds[0].renumber_from(3);
    assert_eq!(crew.settle(DIRECT), ["main: before the quiet week"]);
}

#[test]
fn a_webhook_is_removed_and_its_waiting_messages_are_kept() {
    let mut crew = Crew::start(echo);
    crew.service.kill();
    crew.chat.platform.has_webhook.store(true, Relaxed);
    crew.write("waiting");
    crew.service.restart();
    crew.chat.wait_for_post(DIRECT, "waiting");
    crew.wait_for_remark("webhook");
}

#[test]
fn a_reply_follows_a_group_that_became_a_supergroup() {
    let gate = Gate::new();
    let held = gate.clone();
    let crew = Crew::in_group(move |request| echo(request).after(&held));
    crew.wait_for_ack(crew.ask(GROUP, "before the move"));
    crew.chat.platform.moved.lock().insert(1, 2);
    gate.open();
    assert_eq!(
        crew.chat.wait_for_post(Chat::Group(2), "before the move").reply_to,
        None
    );
    crew.wait_for_remark(Telegram::group_match(2)["peer"]["id"].as_str().unwrap());
}

#[test]
fn an_anonymous_admin_is_not_taken_for_a_bot() {
    let crew = Crew::in_group(echo);
    let stand_in = json!({"id": 1_087_968_824, "is_bot": true, "first_name": "Group"});
    let as_group = json!({"id": -1_001_000_000_001_i64, "title": "Admins"});
    push(
        &crew,
        json!({"text": "@Robot0 hello", "entities": entity("mention", 0, 7), "from": stand_in, "sender_chat": as_group}),
    );
    assert!(crew.model.wait_for(|_| true).last_user().contains("Admins"));
}

#[test]
fn a_refused_token_stops_the_account_and_is_shown_nowhere() {
    let mut crew = Crew::start(echo);
    crew.config["channels"]["telegram"]["accounts"]["bot0"]["botToken"] = "1:quoted-by-the-server".into();
    crew.save();
    crew.wait_for_state("stopped");
    crew.wait_for_remark("check botToken");
    assert!(!format!("{}{}", crew.channels(), crew.service.log()).contains("quoted-by"));
}
