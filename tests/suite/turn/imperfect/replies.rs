//! Replies that are cut or blank, and tasks that stop without a report.

use clawcrew::domain::Recovery;

use super::*;
use crate::support::model_apis::APIS;

#[test]
fn a_cut_answer_is_continued_and_posted_as_one() {
    for api in APIS {
        let server = saying(
            api,
            [says("第一段写到一").cut(), says("半。").cut(), says("\n\nThe end.")],
        );
        let service = team_on(api, &server, &["a"]).serve();
        service.ask("lab", "Write.");
        assert_eq!(
            service.texts("lab", "reply"),
            ["第一段写到一半。\n\nThe end."],
            "{api:?}"
        );
        assert!(sent(&server, 1).contains("写到一") && sent(&server, 1).contains("exactly where it stopped"));
        assert!(service.ask("lab", "/usage").contains("3 model calls"));
    }
}

#[test]
fn a_continuation_that_repeats_itself_is_joined_without_the_repeat() {
    let joined = |begun: &str, piece| {
        let begun = begun.into();
        Recovery {
            begun,
            ..Recovery::default()
        }
        .joined(piece)
    };
    assert_eq!(
        joined("Title\nThe tide comes in at s", "The tide comes in at six."),
        "Title\nThe tide comes in at six."
    );
    assert_eq!(joined("One, tw", "One, two."), "One, two.");
    assert_eq!(joined("1,0\n1,", "1,0"), "1,0\n1,1,0");
}

#[test]
fn a_file_named_across_the_cut_goes_out() {
    let model = FakeModel::answering([
        Answer::text("Here.\nMEDIA:rep").finish_reason("length"),
        Answer::text("ort.md"),
    ]);
    let home = Team::new(&model, &["a"]).write();
    let service = home.write("workspaces/a/report.md", "41").serve();
    assert_eq!(service.ask("lab", "Send it."), "Here.");
    assert_eq!(service.messages("lab").last().unwrap()["files"][0]["name"], "report.md");
}

#[test]
fn an_answer_without_end_arrives_as_far_as_it_got_and_says_so() {
    let model = delegating(|request| Answer::text(format!("part{} ", request.index)).finish_reason("length"));
    let told = Team::new(&model, &["a", "b"]).serve().ask("lab", "Go");
    assert!(
        told.contains("t1 b: failed") && told.contains("unfinished") && told.contains("maxTokens"),
        "{told}"
    );
    assert!(told.contains("part1 part2 part3"), "{told}");
}

#[test]
fn a_cut_call_never_runs_and_is_explained() {
    for api in APIS {
        let write = |path| calls("write", json!({"path": path, "content": "a long, long text"}));
        let server = saying(api, [write("big.md").cut(), write("part.md"), says("Written.")]);
        let service = team_on(api, &server, &["a"]).serve();
        assert_eq!(service.ask("lab", "Write."), "Written.", "{api:?}");
        assert!(sent(&server, 1).contains("length limit") && sent(&server, 1).contains("in parts"));
        assert!(!service.home.path("workspaces/a/big.md").exists());
        assert!(service.home.path("workspaces/a/part.md").exists());
    }
}

#[test]
fn a_blank_reply_is_asked_for_again_and_then_of_the_fallback() {
    for api in APIS {
        let server = saying(api, [says(""), says(" \n"), says("Hello.")]);
        let service = with_fallback(team_on(api, &server, &["a"])).serve();
        assert_eq!(service.ask("lab", "Hi"), "Hello.", "{api:?}");
        let signers = Vec::from_iter(server.requests().iter().map(signature));
        assert_eq!(signers, ["signed-by-a", "signed-by-a", "signed-by-spare"]);
    }
}

#[test]
fn a_restart_grants_no_further_corrections() {
    let cut = || Answer::call("write", json!("{\"path\": \"a")).finish_reason("length");
    let model = FakeModel::answering([cut(), cut(), Answer::hang(), cut()]);
    let mut service = Team::new(&model, &["a"]).serve();
    service.say("lab", "ann", "Write.");
    model.wait_for_count(3);
    service.restart();
    assert!(service.wait_for_notice("lab", "length limit").contains("fake/a"));
    assert_eq!(model.count(), 4);
}

#[test]
fn a_task_that_stops_on_a_remark_after_tools_is_asked_for_its_report() {
    for api in APIS {
        let spawn = calls("sessions_spawn", json!({"agentId": "b", "task": "Count"}));
        let report = calls("task_report", json!({"status": "completed", "summary": "41 crates"}));
        let read = calls("read", json!({"path": "notes.md"}));
        let server = saying(api, [spawn, read, says("The notes look fine."), report, says("41.")]);
        let service = team_on(api, &server, &["a", "b"]).serve();
        assert_eq!(service.ask("lab", "Go"), "41.", "{api:?}");
        assert!(sent(&server, 3).contains("without task_report") && sent(&server, 4).contains("41 crates"));
    }
}

#[test]
fn it_is_asked_once_and_neither_of_its_texts_is_lost() {
    let model = delegating(|request| match request.index {
        1 => another_read(request),
        2 => Answer::text("There are 41."),
        _ => Answer::text("See above."),
    });
    let told = Team::new(&model, &["a", "b"]).serve().ask("lab", "Go");
    assert!(
        told.contains("completed") && told.contains("There are 41.") && told.contains("See above."),
        "{told}"
    );
    assert_eq!(model.requests_to("b").len(), 3);
}

#[test]
fn a_task_that_used_no_tool_is_not_asked() {
    let model = delegating(|_| Answer::text("41"));
    Team::new(&model, &["a", "b"]).serve().ask("lab", "Go");
    assert_eq!(model.count(), 3);
}
