//! A result reaches the chat or another task without being typed again.

use serde_json::json;

use crate::support::{model::*, service::*};

const REPORT: &str = "销量上升。\n\n| a | b |";

/// `b` reports with a file. `a` gives it a task, and then says each of `then` in turn.
fn team(then: impl IntoIterator<Item = Answer>) -> (FakeModel, Service) {
    let mut then = Vec::from_iter([Answer::spawn("b", "Count")].into_iter().chain(then)).into_iter();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "a" => then.next().unwrap_or(Answer::text("No more.")),
        "b" => Answer::call(
            "task_report",
            json!({"status": "completed", "summary": REPORT, "artifacts": ["sales.csv"]}),
        ),
        _ => Answer::report("completed", "Checked."),
    });
    let service = Team::new(&model, &["a", "b", "c"]).serve();
    service.home.write("workspaces/b/sales.csv", "1,2");
    (model, service)
}

#[test]
fn an_answer_passes_on_text_and_files_and_the_history_keeps_only_the_line() {
    let (model, service) = team([
        Answer::text("Here:\nRESULT:t1\nRESULT: 42\n```\nRESULT:t1\n```"),
        Answer::text("RESULT： t1"),
    ]);
    let answer = service.ask("lab", "Go");
    assert_eq!(answer, format!("Here:\n{REPORT}\nRESULT: 42\n```\nRESULT:t1\n```"));
    assert_eq!(service.ask("lab", "Again, please"), REPORT);
    assert_eq!(service.messages("lab").pop().unwrap()["files"][0]["name"], "sales.csv");
    let last = model.requests_to("a").pop().unwrap();
    assert!(
        last.messages
            .iter()
            .all(|said| said.role != "assistant" || !said.text.contains("销量"))
    );
}

#[test]
fn a_task_gets_the_text_and_files_of_another() {
    let (model, service) = team([Answer::spawn("c", "Check this:\nRESULT:t1"), Answer::text("Fine.")]);
    assert_eq!(service.ask("lab", "Go"), "Fine.");
    let given = &model.requests_to("c")[0];
    assert!(given.last().contains(&format!("Check this:\n{REPORT}")));
    assert_eq!(service.home.read(&format!("workspaces/c/{}", given.file())), "1,2");
}

#[test]
fn a_result_of_another_chat_or_of_no_task_is_refused_with_the_reason() {
    let (model, service) = team([
        Answer::text("Done."),
        Answer::spawn("c", "RESULT:t1"),
        Answer::text("RESULT:t1\nRESULT:t9"),
        Answer::text("I do not have it."),
    ]);
    service.ask("lab", "Go");
    assert_eq!(service.ask("shop", "What did the lab get?"), "I do not have it.");
    let last = model.requests_to("a").pop().unwrap();
    assert!(last.contains("RESULT:t1 names no task") && last.contains("RESULT:t9 names no task"));
    assert!(!last.contains("销量") && model.requests_to("c").is_empty());
}
