//! What only Feishu does.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use super::crew::*;
use crate::support::{
    chat::{Chat, Fault, Said, Who, feishu::Feishu},
    model::{Answer, Gate},
    service::wait_until,
};

/// Sends the event of `said` with another type and content.
fn send(crew: &Crew<Feishu>, mut said: Said, kind: &str, content: &Value) {
    said.id = crew.chat.say_to(&[], said.clone());
    let mut event = Feishu::event(0, &said);
    event["event"]["message"]["message_type"] = kind.into();
    event["event"]["message"]["content"] = content.to_string().into();
    crew.chat.platform.push(0, said.id, event);
}

#[test]
fn a_post_that_mentions_the_bot_only_in_its_body_is_read_whole() {
    let crew = Crew::<Feishu>::in_group(|_| Answer::text("read"));
    let flat = json!({"title": "补货", "content": [
        [{"tag": "at", "user_id": "ou_bot0_for0", "user_name": "Robot0"}, {"tag": "text", "text": "请看"}],
        [{"tag": "text", "text": "- "}, {"tag": "a", "text": "表格", "href": "https://a.example/t"}],
        [{"tag": "text", "text": "- 问 "}, {"tag": "at", "user_id": "ou_person2", "user_name": "小李"}],
        [{"tag": "code_block", "language": "SQL", "text": "select 1\n"}],
    ]});
    for post in [json!({"zh_cn": flat}), json!({"post": {"en_us": flat}}), flat] {
        send(&crew, Said::new(GROUP, OWNER, ""), "post", &post);
    }
    crew.chat
        .wait("three answers", |log| (log.posts(GROUP).len() == 3).then_some(()));
    for request in crew.model.requests() {
        assert_eq!(
            request.last(),
            "Person1: 补货\n请看\n- [表格](https://a.example/t)\n- 问 @小李\n```sql\nselect 1\n```"
        );
    }
}

#[test]
fn the_tenth_mention_is_not_taken_for_the_first_and_everyone_is_not_the_bot() {
    let crew = Crew::<Feishu>::in_group(echo);
    crew.chat.say(Said::new(GROUP, OWNER, "@_all lunch"));
    crew.chat
        .say((2..=10).fold(Said::new(GROUP, OWNER, "hello").to(BOT), |said, person| {
            said.to(Who::Person(person))
        }));
    let asked = crew.model.wait_for(|_| true);
    assert!(
        asked.contains("@all lunch") && asked.last().ends_with("@Person9 @Person10 hello"),
        "{}",
        asked.last()
    );
}

#[test]
fn a_plain_reply_stays_in_the_group_and_a_reply_to_the_bot_needs_no_mention() {
    let crew = Crew::<Feishu>::in_group(echo);
    let asked = crew.ask(GROUP, "first");
    let answer = crew.chat.wait_for_post(GROUP, "main: first");
    assert_eq!(answer.reply_to, Some(asked));
    crew.wait_for_empty_outbox();
    crew.chat.say(Said::new(GROUP, OWNER, "second").replying(answer.id));
    crew.chat.wait_for_post(GROUP, "main: second");
    assert_eq!(crew.model.requests()[1].messages.len(), 3, "the same session");
}

#[test]
fn eight_tables_that_are_refused_arrive_once_as_plain_text() {
    let tables: String = (0..8)
        .map(|n| format!("|name|count|\n|-|-|\n|table{n}|{n}|\n\n"))
        .collect();
    let crew = Crew::<Feishu>::start(move |it| if it.index == 0 { Answer::text(&tables) } else { echo(it) });
    crew.write("tables please");
    let posts = crew.settle(DIRECT).concat();
    assert!(
        (0..8).all(|n| posts.matches(&format!("table{n}")).count() == 1),
        "{posts}"
    );
}

#[test]
fn a_stale_token_is_renewed_and_the_reaction_is_taken_back_even_after_a_kill() {
    let gate = Gate::new();
    let held = gate.clone();
    let mut crew = Crew::<Feishu>::start(move |request| echo(request).after(&held));
    crew.chat.platform.token_generation.fetch_add(1, Relaxed);
    crew.write("hello");
    crew.chat
        .wait("the reaction", |log| (log.typing == [(DIRECT, true)]).then_some(()));
    crew.service.restart();
    crew.chat
        .wait("the new connection", |log| (log.opened[0] == 2).then_some(()));
    gate.open();
    crew.chat.wait("no reaction", |log| {
        (log.typing.last() == Some(&(DIRECT, false))).then_some(())
    });
    assert_eq!(crew.settle(DIRECT), ["main: hello"]);
}

#[test]
fn a_socket_that_answers_no_ping_is_replaced() {
    let crew = Crew::<Feishu>::start(echo);
    crew.wait_for_state("ready");
    crew.chat.platform.deaf.store(true, Relaxed);
    crew.chat.wait("a new socket", |log| (log.opened[0] > 1).then_some(()));
    assert_eq!(crew.channels()["accounts"][0]["problem"], "the platform went silent");
    crew.chat.platform.deaf.store(false, Relaxed);
    crew.wait_for_state("ready");
}

#[test]
fn a_wrong_secret_stops_only_its_account_until_it_is_fixed() {
    let mut crew = Crew::<Feishu>::with_bots(2, echo, |_| {});
    let secret = crew.config["channels"]["feishu"]["accounts"]["bot0"]["appSecret"].take();
    crew.config["channels"]["feishu"]["accounts"]["bot0"]["appSecret"] = "a-wrong-secret".into();
    crew.save();
    crew.wait_for_state("stopped");
    let status = crew.text(&["channels", "status"]);
    assert!(
        status.contains("check appId, appSecret") && !status.contains("a-wrong-secret"),
        "{status}"
    );
    crew.config["channels"]["feishu"]["accounts"]["bot0"]["appSecret"] = secret;
    crew.save();
    crew.settle(DIRECT);
    assert_eq!(crew.chat.log().opened[..2], [2, 1]);
    crew.json(&["channels", "restart", "feishu", "--account", "bot1"]);
    crew.chat
        .wait("the restart", |log| (log.opened[..2] == [2, 2]).then_some(()));
}

#[test]
fn a_binding_without_an_account_reaches_the_only_account_whatever_its_name() {
    let crew = Crew::<Feishu>::with(echo, |config| {
        config["bindings"] = json!([binding::<Feishu>("writer", 1)])
    });
    crew.ask(GROUP, "hello");
    crew.chat.wait_for_post(GROUP, "writer: hello");
}

#[test]
fn another_agent_that_answers_through_the_bot_says_its_name() {
    let crew = Crew::<Feishu>::in_group(echo);
    crew.ask(GROUP, "@writer hello");
    assert_eq!(
        crew.chat.wait_for_post(GROUP, "hello").text,
        "**writer**\n\nwriter: hello"
    );
}

#[test]
fn only_three_strangers_wait_at_once() {
    let crew = Crew::<Feishu>::start(echo);
    (2..=6).for_each(|person| {
        _ = crew
            .chat
            .say(Said::new(Chat::Direct(person), Who::Person(person), "hi"))
    });
    crew.settle(DIRECT);
    crew.wait_for_empty_outbox();
    assert_eq!(
        (
            crew.json(&["pairing", "list"]).as_array().unwrap().len(),
            crew.chat.log().attempts.len()
        ),
        (3, 4)
    );
}

#[test]
fn raw_mode_sends_plain_text_and_the_extra_calls_can_be_saved() {
    let crew = Crew::<Feishu>::with(
        |_| Answer::text("**bold** <at user_id=\"all\"></at>"),
        |config| {
            let feishu = &mut config["channels"]["feishu"];
            (
                feishu["renderMode"],
                feishu["typingIndicator"],
                feishu["resolveSenderNames"],
            ) = ("raw".into(), false.into(), false.into());
            config["bindings"] = json!([binding::<Feishu>("main", 1)]);
        },
    );
    crew.ask(GROUP, "hello");
    assert!(
        crew.chat
            .wait_for_post(GROUP, "bold")
            .text
            .starts_with("bold <\u{200b}at ")
    );
    assert_eq!(crew.model.requests()[0].last(), "ou_person1: hello");
    assert!(crew.chat.log().typing.is_empty());
}

#[test]
fn a_single_request_from_the_terminal_connects_to_no_platform() {
    let mut crew = Crew::<Feishu>::start(echo);
    crew.service.kill();
    crew.write("for the service");
    assert!(crew.text(&["send", "hello"]).contains("main: hello"));
    assert_eq!(crew.json(&["channels", "status"])["accounts"][0]["state"], "off");
    assert_eq!((crew.chat.log().opened[0], crew.model.count()), (1, 1));
}

#[test]
fn odd_events_are_acked_and_a_card_is_read() {
    let crew = Crew::<Feishu>::start(echo);
    crew.chat.platform.push(
        0,
        1,
        json!({"header": {"event_type": "im.chat.updated_v1"}, "event": 7}),
    );
    crew.chat.platform.push(
        0,
        2,
        json!({"header": {"event_type": "im.message.receive_v1"}, "event": {"message": []}}),
    );
    let card = json!({"title": "Alert", "elements": [[{"tag": "text", "text": "disk 91%"}]]});
    send(&crew, Said::new(DIRECT, OWNER, ""), "interactive", &card);
    assert_eq!(crew.model.wait_for(|_| true).last(), "Alert\ndisk 91%");
    [1, 2].into_iter().for_each(|id| crew.wait_for_ack(id));
}

#[test]
fn a_reply_that_waits_through_an_outage_and_a_kill_goes_out_once() {
    let mut crew = Crew::<Feishu>::start(echo);
    crew.chat.fail_next([Some(Fault::Down); 100]);
    crew.write("patience");
    wait_until("the reply to wait", || {
        crew.channels()["undelivered"][0]["state"] == "retrying"
    });
    crew.service.kill();
    assert!(crew.text(&["channels", "status"]).contains("main: patience"));
    crew.chat.log().faults.clear();
    crew.service.restart();
    assert_eq!(
        (crew.settle(DIRECT), crew.model.count()),
        (vec!["main: patience".into()], 2)
    );
}

#[test]
fn forwarded_messages_are_read_with_their_authors() {
    let crew = Crew::<Feishu>::start(echo);
    let item = |kind: &str, person: u64, content: Value| {
        let sender = json!({"id": format!("ou_person{person}"), "sender_type": "user"});
        json!({"msg_type": kind, "sender": sender, "body": {"content": content.to_string()}})
    };
    let items = [
        item("merge_forward", 1, json!("Merged")),
        item("text", 2, json!({"text": "缺货了"})),
    ];
    crew.chat.platform.items.lock().insert("om_1000".into(), json!(items));
    send(&crew, Said::new(DIRECT, OWNER, ""), "merge_forward", &json!("Merged"));
    assert_eq!(
        crew.model.wait_for(|_| true).last(),
        "[forwarded messages]\nPerson2: 缺货了"
    );
}

#[test]
fn a_status_message_is_edited_as_a_card_and_replaced_once_it_is_deleted() {
    for (mode, posts) in [("card", 2), ("auto", 3)] {
        let gate = Gate::new();
        let held = gate.clone();
        let render = |config: &mut Value| config["channels"]["feishu"]["renderMode"] = mode.into();
        let crew = Crew::<Feishu>::with(move |request| delegating(request, &held), render);
        crew.write("delegate this");
        let status = crew.chat.wait_for_post(DIRECT, "draft");
        crew.chat.log().deleted.extend((mode == "auto").then_some(status.id));
        gate.open();
        crew.chat.wait_for_post(DIRECT, RESULT);
        let texts = crew.settle(DIRECT);
        assert!(
            texts.len() == posts && texts[posts - 2].contains("completed"),
            "{texts:?}"
        );
    }
}

#[test]
fn missing_scopes_for_edits_and_uploads_hold_up_no_answer() {
    let gate = Gate::new();
    let held = gate.clone();
    let crew = Crew::<Feishu>::in_group(move |request| match request.model.as_str() {
        "writer" if request.tool_results().is_empty() => {
            Answer::call("write", json!({"path": "draft.md", "content": "words"})).after(&held)
        }
        "writer" => Answer::call(
            "task_report",
            json!({"status": "completed", "summary": "done", "artifacts": ["draft.md"]}),
        ),
        _ => delegating(request, &held),
    });
    crew.chat.platform.few_scopes.store(true, Relaxed);
    crew.ask(GROUP, "delegate this");
    crew.chat.wait("the status message", |log| log.posts(GROUP).pop());
    gate.open();
    crew.chat.wait_for_post(GROUP, RESULT);
    assert!(
        crew.chat
            .wait_for_post(GROUP, "could not be sent")
            .text
            .contains("grant the scope")
    );
    crew.wait_for_remark("grant the scope");
    crew.settle(GROUP);
}

#[test]
fn an_app_that_is_configured_for_webhooks_uses_the_socket_and_check_says_so() {
    let crew = Crew::<Feishu>::with(echo, |config| {
        config["channels"]["feishu"]["connectionMode"] = "webhook".into()
    });
    crew.write("hello");
    crew.chat.wait_for_post(DIRECT, "main: hello");
    assert!(crew.text(&["check"]).contains("connectionMode: is not supported"));
}
