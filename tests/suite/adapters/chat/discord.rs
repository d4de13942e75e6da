//! What only Discord does.

use serde_json::json;

use super::crew::*;
use crate::support::{
    chat::{
        Chat, Fault, Platform, Said, Who,
        discord::{BOT_ROLE, Discord, GUILD, STAFF_ROLE},
    },
    service::wait_until,
};

type Crew = super::crew::Crew<Discord>;

/// `#room-2` goes to the writer, staff to operations, and the rest of the guild to main.
fn in_guild() -> Crew {
    Crew::with(echo, |config| {
        config["bindings"] = json!([
            {"agentId": "writer", "match": {"channel": "discord", "peer": {"kind": "channel", "id": "#room-2"}}},
            {"agentId": "operations", "match": {"channel": "discord", "guildId": GUILD, "roles": [STAFF_ROLE]}},
            {"agentId": "main", "match": {"channel": "discord", "guildId": GUILD}},
        ]);
    })
}

#[test]
fn bindings_match_names_roles_and_a_threads_channel_but_not_its_title() {
    let crew = in_guild();
    for (chat, person, agent) in [
        (Chat::Group(2), 1, "writer"),
        (Chat::Thread(2, 5), 1, "writer"),
        (Chat::Thread(3, 2), 1, "main"),
        (Chat::Group(4), 2, "operations"),
    ] {
        crew.chat.say(Said::new(chat, Who::Person(person), "who").to(BOT));
        assert_eq!(
            crew.chat.wait_for_post(chat, "who").text,
            format!("{agent}: who"),
            "{chat:?}"
        );
    }
}

#[test]
fn the_bots_own_role_is_a_mention_and_other_ids_become_names() {
    let crew = in_guild();
    let room = Discord::group_match(3)["peer"]["id"].as_str().unwrap().to_owned();
    crew.chat
        .say(Said::new(GROUP, OWNER, format!("<@&{STAFF_ROLE}> @everyone lunch")));
    crew.chat
        .say(Said::new(GROUP, OWNER, format!("<@&{BOT_ROLE}> see <#{room}> if a<b")).to(Who::Person(3)));
    assert_eq!(crew.settle(GROUP).len(), 1);
    let asked = crew.model.requests()[0].last_user().to_owned();
    assert!(
        asked.contains("@staff @everyone lunch") && asked.ends_with("@Person3  see #room-3 if a<b"),
        "{asked}"
    );
}

#[test]
fn a_dropped_connection_is_resumed_and_replayed() {
    let crew = Crew::start(echo);
    crew.wait_for_ack(crew.write("before"));
    crew.chat.hang_up();
    crew.write("meanwhile");
    crew.chat
        .wait("a new connection", |log| (log.opened[0] == 2).then_some(()));
    assert_eq!(crew.settle(DIRECT), ["main: before", "main: meanwhile"]);
    assert_eq!(crew.chat.platform.gateway.lock().identifies, 1);
}

#[test]
fn refused_resumes_back_off_and_end_in_a_new_session_that_catches_up() {
    let crew = Crew::in_group(echo);
    crew.settle(GROUP);
    crew.chat.platform.gateway.lock().closes_resumes = true;
    crew.chat.hang_up();
    crew.wait_for_state("degraded");
    crew.ask(GROUP, "meanwhile");
    assert_eq!(crew.settle(GROUP), ["main: meanwhile"]);
    crew.wait_for_state("ready");
    let gateway = crew.chat.platform.gateway.lock();
    assert_eq!((gateway.resumes.len(), gateway.identifies), (3, 2));
    assert!(
        (gateway.resumes[2] - gateway.resumes[0]).as_millis() >= 500,
        "it did not back off"
    );
}

#[test]
fn what_was_said_during_downtime_is_answered_once_in_order_and_by_the_right_agent() {
    let mut crew = in_guild();
    crew.settle(DIRECT);
    crew.settle(GROUP);
    crew.wait_for_empty_outbox();
    crew.service.kill();
    let thread = Chat::Thread(2, 5);
    crew.ask(GROUP, "first");
    (0..120).for_each(|_| _ = crew.chat.say(Said::new(GROUP, Who::Person(3), "chatter")));
    crew.ask(GROUP, "second");
    crew.ask(thread, "threaded");
    crew.write("private");
    crew.chat
        .say(Said::new(Chat::Group(4), Who::Person(2), "as staff").to(BOT));
    crew.service.restart();
    crew.chat.wait_for_post(Chat::Group(4), "operations: as staff");
    assert_eq!(crew.settle(GROUP), ["main: first", "main: second"]);
    assert_eq!(crew.settle(thread), ["writer: threaded"]);
    assert_eq!(crew.settle(DIRECT), ["main: private"]);
}

#[test]
fn a_post_whose_answer_is_lost_is_repeated_with_its_nonce() {
    let crew = Crew::in_group(echo);
    crew.chat.fail_next([Some(Fault::Cut)]);
    crew.ask(GROUP, "once");
    assert_eq!(crew.settle(GROUP), ["main: once"]);
    assert_eq!(crew.chat.log().attempts.len(), 3, "twice for it, and once to settle");
}

/// The fake complains of a post that comes too soon.
#[test]
fn a_bucket_that_is_used_up_is_left_alone_until_it_resets() {
    let crew = Crew::start(echo);
    crew.chat.platform.gateway.lock().tight_buckets = true;
    crew.write("first");
    assert_eq!(crew.settle(DIRECT), ["main: first"]);
}

#[test]
fn a_gateway_that_acks_no_heartbeat_is_left() {
    let crew = Crew::start(echo);
    crew.settle(DIRECT);
    crew.chat.platform.gateway.lock().deaf = true;
    crew.chat.hang_up();
    crew.wait_for_remark("stopped answering heartbeats");
    crew.chat.platform.gateway.lock().deaf = false;
    crew.settle(DIRECT);
}

#[test]
fn a_missing_intent_stops_the_account_and_says_what_to_turn_on() {
    let mut crew = Crew::start(echo);
    crew.chat.platform.gateway.lock().closes_identifies_with = Some(4014);
    crew.service.restart();
    crew.wait_for_state("stopped");
    crew.wait_for_remark("Message Content Intent");
    assert_eq!(crew.chat.platform.gateway.lock().identifies, 2);
}

#[test]
fn no_login_is_tried_when_discord_says_that_few_are_left() {
    let mut crew = Crew::start(echo);
    crew.chat.platform.gateway.lock().logins_used = 990;
    crew.service.restart();
    crew.wait_for_remark("1,000 logins");
    assert_eq!(crew.chat.platform.gateway.lock().identifies, 1);
}

#[test]
fn logins_are_rationed_across_restarts() {
    let mut crew = Crew::start(echo);
    let identifies = |crew: &Crew| crew.chat.platform.gateway.lock().identifies;
    let is_paused = |crew: &Crew| crew.channels().to_string().contains("too many recent logins");
    while !is_paused(&crew) {
        let before = identifies(&crew);
        assert!(before < 40, "a crashing service would cost the bot its token");
        crew.service.restart();
        wait_until("a login or a pause", || identifies(&crew) > before || is_paused(&crew));
    }
    assert!(identifies(&crew) >= 30);
}
