//! Nothing that a model says is lost, and its "let me look" is not posted.

use clawcrew::domain::{Speech, without_narration};
use serde_json::json;

use super::*;
use crate::support::{
    model::{FakeModel, Gate},
    service::Team,
};

fn beside(text: &str) -> Answer {
    Answer::text(text).and_call("write", json!({"path": "notes.md", "content": text, "append": true}))
}

#[test]
fn only_a_closing_announcement_is_narration() {
    for narration in [
        "Let me look.",
        "Sure, I'll check the file inbox/r1/a.xlsx first.",
        "OK. Now let me run it:",
        "Checking the calendar…",
        "好的，我先看一下文件。",
        "收到！正在处理~",
        "让我查查库存表",
    ] {
        assert_eq!(without_narration(narration), "", "{narration}");
    }
    for words in [
        "The ferry leaves at 09:40. Shall I book it?",
        "I'll remind you at 3 pm.",
        "Let me know if that suits you.",
        "Let me check, but the ferry leaves at 09:40.",
        "我查了一下，船九点四十开。",
        "我先说结论：库存足够。",
        "Let's use supplier B, and I'll send the 400 units on Friday.",
        "I'll check again at 15:00.",
        "我会安排周五下午三点发货400件。",
        "Der Zug fährt um neun.",
    ] {
        assert_eq!(without_narration(words), words);
        assert_eq!(without_narration(&format!("{words} Let me save that.")), words);
    }
}

#[test]
fn words_beside_calls_go_out_once_with_the_answer_even_after_a_crash() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| {
        let said = ["Let me look.", "The ferry leaves at 09:40.", "It costs 12."].map(beside);
        step(
            request,
            said.into_iter()
                .chain([Answer::text("It costs 12. Noted.").after(&held)]),
        )
    });
    let mut service = Team::new(&model, &["boss"]).serve();
    service.say("lab", "ann", "When is the ferry?");
    model.wait_for(|request| request.tool_results().len() == 3);
    service.restart();
    gate.open();
    service.wait_until_idle();
    assert_eq!(
        service.texts("lab", "reply"),
        ["The ferry leaves at 09:40.\n\nIt costs 12. Noted."]
    );
}

#[test]
fn only_whole_paragraphs_count_as_repeated() {
    let joined = |first: &str, last: &str| Speech::from(last.to_string()).after(first.to_string().into()).text;
    assert_eq!(joined("12", "See notes-2026-12.md"), "12\n\nSee notes-2026-12.md");
    assert_eq!(
        joined("```\nx = 1\n\nreturn x\n\n```", "return x"),
        "```\nx = 1\n\nreturn x\n\n```\n\nreturn x"
    );
    assert_eq!(joined("One\n\nTwo", "Two\n\nThree"), "One\n\nTwo\n\nThree");
}

#[test]
fn words_beside_and_in_a_message_are_posted_once() {
    let both = Answer::text("It is 09:40.").and_call("message", json!({"message": "It is 09:40."}));
    let model = FakeModel::answering([both, Answer::text("NO_REPLY")]);
    let service = Team::new(&model, &["boss"]).serve();
    service.ask("lab", "When?");
    assert_eq!(service.texts("lab", "reply"), ["It is 09:40."]);
}

#[test]
fn they_are_the_answer_when_the_model_adds_nothing_or_fails() {
    let endings = [
        Answer::text(""),
        Answer::text("NO_REPLY"),
        Answer::error(400, "refused"),
    ];
    for ending in endings {
        let model = FakeModel::start(move |request| step(request, [beside("It is 09:40."), ending.clone()]));
        let service = Team::new(&model, &["boss"]).serve();
        service.ask("lab", "When?");
        assert_eq!(service.texts("lab", "reply"), ["It is 09:40."]);
    }
}

#[test]
fn words_beside_a_spawn_go_out_at_once_and_findings_beside_a_report_reach_the_requester() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "scout" => {
            let report = json!({"status": "completed", "summary": "See above"});
            step(
                request,
                [
                    beside("North has 4."),
                    Answer::text("South has 7.")
                        .and_call("task_report", report)
                        .after(&held),
                ],
            )
        }
        _ if request.is_results() => Answer::text("Eleven."),
        _ => Answer::text("It opens at nine. I'll ask the scout to count.").and_spawn("scout", "Count"),
    });
    let service = Team::new(&model, &["boss", "scout"]).serve();
    service.say("lab", "ann", "When, and how many?");
    assert_eq!(service.wait_for_replies("lab", 1), ["It opens at nine."]);
    gate.open();
    assert_eq!(service.wait_for_replies("lab", 2)[1], "Eleven.");
    assert!(
        model
            .requests()
            .pop()
            .unwrap()
            .last()
            .ends_with("See above\nIt also wrote:\nNorth has 4.\n\nSouth has 7.")
    );
    assert_eq!(service.tasks()[0]["report"]["summary"], "See above");
}
