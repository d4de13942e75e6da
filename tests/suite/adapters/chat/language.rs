//! A chat on a platform is told things in the language that its people write in.

use serde_json::json;

use super::crew::*;
use crate::{
    notices::assert_chinese,
    support::chat::{Chat, Fault, Platform, Said, Who, slack::Slack, telegram::Telegram},
};

#[test]
fn a_stranger_is_paired_and_slowed_down_in_chinese() {
    let crew = Crew::<Telegram>::with(echo, |config| {
        config["commands"]["ownerAllowFrom"] = json!([Telegram::person(1)]);
        config["budgets"]["guest"]["messagesPerMinute"] = json!(1);
    });
    let chat = Chat::Direct(7);
    let say = |text| crew.chat.say(Said::new(chat, Who::Person(7), text));
    say("你好");
    crew.chat.wait_for_post(chat, "你的 ID 是");
    let waiting = crew.json(&["pairing", "list"]);
    crew.json(&["pairing", "approve", waiting[0]["code"].as_str().unwrap()]);
    assert_chinese(&crew.chat.wait_for_post(chat, "你已获得批准").text);
    for text in ["ok", "ok?", "ok??"] {
        say(text);
    }
    assert_chinese(&crew.chat.wait_for_post(chat, "消息太多了").text);
}

#[test]
fn a_possible_repeat_and_a_refused_reply_are_told_in_chinese() {
    let crew = Crew::<Telegram>::start(echo);
    crew.chat.fail_next([Some(Fault::Cut)]);
    crew.write("已经付款了");
    crew.chat.wait_for_post(DIRECT, "（可能重复）\nmain: 已经付款了");
    crew.settle(DIRECT);
    crew.chat.fail_next([Some(Fault::Forbidden)]);
    crew.write("再说一遍");
    crew.chat.wait_for_post(DIRECT, "有一条消息未能发出");
}

#[test]
fn what_a_group_says_among_itself_counts_and_its_threads_follow() {
    let crew = Crew::<Slack>::in_group(echo);
    let said = crew.chat.say(Said::new(GROUP, OWNER, "大家下午三点开会"));
    crew.wait_for_ack(said);
    crew.ask(Chat::Thread(1, 2), "/tasks");
    crew.chat.wait_for_post(Chat::Thread(1, 2), "这个聊天还没有任务。");
}
