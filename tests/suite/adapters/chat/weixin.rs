//! What only WeChat does.

use std::{os::unix::fs::PermissionsExt, sync::atomic::Ordering::Relaxed};

use serde_json::{Value, json};

use super::crew::*;
use crate::support::{
    chat::{
        FakeChat, Platform, Said,
        weixin::{NUMBER, Weixin},
    },
    model::{Answer, FakeModel, Gate},
    service::{Team, wait_until},
};

type Crew = super::crew::Crew<Weixin>;

/// A message by the owner that is not delivered yet.
fn draft(crew: &Crew, said: Said) -> (u64, Value) {
    let id = crew.chat.say_to(&[], said);
    let said = crew.chat.log().message(id).cloned().unwrap();
    (id, crew.chat.platform.message(0, &said))
}

#[test]
fn a_result_that_may_not_be_sent_waits_across_a_restart_until_the_person_writes() {
    let gate = Gate::new();
    let held = gate.clone();
    let mut crew = Crew::start(move |request| delegating(request, &held));
    let asked = crew.write("delegate this");
    crew.model.wait_for(|request| request.is_task());
    crew.chat.platform.contexts.lock().clear();
    crew.service.restart();
    gate.open();
    wait_until("a held message", || {
        crew.channels()["undelivered"][0]["state"] == "held"
    });
    // A wake-up that comes during an attempt leads to one more.
    let mut tried = crew.chat.platform.refused.lock().clone();
    tried.dedup();
    assert_eq!(tried, [format!("context{asked}")], "the stored token");
    crew.service.restart();
    assert_eq!(crew.channels()["undelivered"][0]["state"], "held");
    assert_eq!(crew.settle(DIRECT), [RESULT], "once, and with no notice of progress");
}

#[test]
fn a_message_with_nothing_to_read_frees_what_is_held() {
    let gate = Gate::new();
    let held = gate.clone();
    let crew = Crew::start(move |request| delegating(request, &held));
    crew.write("delegate this");
    crew.model.wait_for(|request| request.is_task());
    crew.chat.platform.contexts.lock().clear();
    gate.open();
    wait_until("a held message", || {
        crew.channels()["undelivered"][0]["state"] == "held"
    });
    let (id, mut sticker) = draft(&crew, Said::new(DIRECT, OWNER, "a sticker"));
    sticker["item_list"] = json!([{"type": 99}]);
    crew.chat.platform.feeds[0].push(id, sticker);
    crew.chat.wait_for_post(DIRECT, RESULT);
    assert_eq!(crew.settle(DIRECT), [RESULT]);
}

#[test]
fn a_repeat_without_an_id_is_known_by_its_time_and_content() {
    let crew = Crew::start(echo);
    let (id, mut message) = draft(&crew, Said::new(DIRECT, OWNER, "again"));
    message.as_object_mut().unwrap().remove("message_id");
    for time in [5, 5, 6] {
        message["create_time_ms"] = time.into();
        crew.chat.platform.feeds[0].push(id, message.clone());
    }
    assert_eq!(crew.settle(DIRECT), ["main: again"; 2]);
}

#[test]
fn groups_and_the_bots_own_messages_are_left_out() {
    let crew = Crew::start(echo);
    for (key, value) in [("group_id", json!("1@chatroom")), ("message_type", json!(2))] {
        let (id, mut message) = draft(&crew, Said::new(DIRECT, OWNER, "not for agents"));
        message[key] = value;
        crew.chat.platform.feeds[0].push(id, message);
    }
    assert_eq!(crew.settle(DIRECT), [""; 0]);
}

#[test]
fn a_voice_message_is_its_transcript_and_a_quote_is_found_by_its_id() {
    let crew = Crew::start(echo);
    let (first, mut voice) = draft(&crew, Said::new(DIRECT, OWNER, ""));
    voice["item_list"] =
        json!([{"type": 3, "voice_item": {"text": "价格是 42", "media": {"encrypt_query_param": "x"}}}]);
    crew.chat.platform.feeds[0].push(first, voice.clone());
    crew.chat.wait_for_post(DIRECT, "价格是 42");
    let (second, mut quoting) = draft(&crew, Said::new(DIRECT, OWNER, "对吗"));
    quoting["item_list"][0]["ref_msg"] = json!({"svr_id": voice["message_id"]});
    crew.chat.platform.feeds[0].push(second, quoting);
    assert!(
        crew.model
            .wait_for(|request| request.contains("对吗"))
            .last_user()
            .contains("价格是 42")
    );
}

#[test]
fn a_file_is_decrypted_on_its_way_in_and_encrypted_on_its_way_out() {
    let crew = Crew::start(|request| {
        let file = request.file();
        let (tool, arguments) = match request.is_task() {
            false if request.is_results() => return echo(request),
            false => (
                "sessions_spawn",
                json!({"agentId": "writer", "task": "return it", "files": [file]}),
            ),
            true => (
                "task_report",
                json!({"status": "completed", "summary": "done", "artifacts": [file]}),
            ),
        };
        Answer::call(tool, arguments)
    });
    // A whole number of blocks, which takes a whole block of padding.
    let bytes: Vec<u8> = (0..=255).collect();
    crew.chat
        .say(Said::new(DIRECT, OWNER, "").with_file("数据.bin", bytes.clone()));
    let file = crew.chat.wait("the file", |log| {
        log.posts(DIRECT).into_iter().find_map(|post| post.file)
    });
    assert_eq!((file.name.as_str(), file.bytes), ("数据.bin", bytes));
}

#[test]
fn a_file_on_a_host_that_the_config_does_not_name_is_not_fetched() {
    let crew = Crew::start(echo);
    let (id, mut message) = draft(&crew, Said::new(DIRECT, OWNER, "").with_file("a.csv", "1"));
    let same_fake = crew.chat.url.replace("127.0.0.1", "localhost");
    message["item_list"][0]["file_item"]["media"]["full_url"] = format!("{same_fake}/c2c/download").into();
    crew.chat.platform.feeds[0].push(id, message);
    assert!(crew.model.wait_for(|_| true).contains("neither the platform's own"));
}

#[test]
fn an_expired_login_says_what_to_run() {
    let crew = Crew::start(echo);
    crew.chat.platform.expired.store(true, Relaxed);
    crew.chat.hang_up();
    crew.wait_for_remark("channels login --channel weixin --account bot0");
}

#[test]
fn logging_in_by_qr_code_starts_a_running_account_and_keeps_the_token_private() {
    let (chat, model) = (FakeChat::<Weixin>::start(), FakeModel::start(echo));
    let channel = json!({"baseUrl": chat.url, "allowFrom": [Weixin::person(1)]});
    let service = Team::new(&model, &["main"])
        .set("channels.openclaw-weixin", channel)
        .serve();
    wait_until("the hint", || {
        service.get("/api/v1/channels").to_string().contains("not logged in")
    });

    chat.platform
        .login
        .lock()
        .extend(["expired", "scaned_but_redirect", "need_verifycode", "scaned"]);
    let login = ["channels", "login", "--channel", "openclaw-weixin"];
    let ran = service.home.run_with_input(&login, &format!("1111\n{NUMBER}\n"));
    assert!(ran.stderr.contains("▄") && ran.stderr.contains("Try again"), "{ran:?}");
    assert_eq!(ran.stderr.matches("https://liteapp.example/q/1").count(), 2);
    assert!(!format!("{ran:?}").contains("weixin-secret") && ran.ok().contains(&Weixin::person(1)));
    let saved = service.home.path("logins/weixin-default.json").metadata().unwrap();
    assert_eq!(saved.permissions().mode() & 0o077, 0);

    chat.say(Said::new(DIRECT, OWNER, "你好"));
    chat.wait_for_post(DIRECT, "main: 你好");
}

#[test]
fn a_login_that_cannot_succeed_says_why_and_saves_nothing() {
    let (chat, model) = (FakeChat::<Weixin>::start(), FakeModel::start(echo));
    let team = Team::new(&model, &["main"]);
    assert!(
        team.write()
            .run(&["channels", "login"])
            .failed(2)
            .contains("enabled: true")
    );
    let home = team.set("channels.weixin.baseUrl", json!(chat.url)).write();
    assert!(
        home.run(&["channels", "login", "--channel", "slack"])
            .failed(2)
            .contains("only weixin")
    );
    assert!(
        home.run(&["channels", "login", "--account", "other"])
            .failed(2)
            .contains("default")
    );
    for (states, why) in [
        (&["expired", "verify_code_blocked", "expired"][..], "none of 3 QR codes"),
        (&["binded_redirect"], "connected already"),
        (&["need_verifycode"], "no input"),
    ] {
        chat.platform.login.lock().extend(states);
        assert!(
            home.run_with_input(&["channels", "login"], "").failed(1).contains(why),
            "{why}"
        );
    }
    assert!(!home.path("logins").exists());
}
