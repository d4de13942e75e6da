//! Which files reach a chat, and under which names.

use std::io::Cursor;

use clawcrew::domain::{name_on_disk, split_media};
use serde_json::json;

use super::*;
use crate::support::{model::FakeModel, service::Team};

fn wake_ups(request: &Request) -> usize {
    request
        .messages
        .iter()
        .filter(|said| said.text.starts_with("[Results]"))
        .count()
}

/// A specialist that writes its task's text to `name` in its own folder, and hands that back.
fn maker(request: &Request, name: &str) -> Answer {
    let (path, text) = (
        format!("{}/{name}", own_folder(request)),
        request.last_user().lines().nth(1).unwrap(),
    );
    step(request, [write(&path, text), hand_back(&[&path])])
}

#[test]
fn a_media_line_attaches_its_file_and_is_not_shown() {
    let answer = "Here it is.\nMEDIA: \"./list.csv\"\n```\nMEDIA:code\n```\nMEDIA:https://example.com/a.png";
    let model = FakeModel::answering([write("list.csv", "a,1\n"), Answer::text(answer)]);
    let service = Team::new(&model, &["boss"]).serve();
    assert_eq!(
        service.ask("lab", "The list"),
        "Here it is.\n```\nMEDIA:code\n```\nhttps://example.com/a.png"
    );
    assert_eq!(delivered(&service, "lab"), pairs(&[("list.csv", "a,1\n")]));
}

#[test]
fn an_answer_that_names_a_missing_file_goes_back_once_and_then_says_so() {
    let wrong = || Answer::text("Here.\nMEDIA:lost.csv");
    let model = FakeModel::answering([
        wrong(),
        write("a.csv", "a"),
        Answer::text("Here.\nMEDIA:a.csv"),
        wrong(),
        wrong(),
    ]);
    let service = Team::new(&model, &["boss"]).serve();
    assert_eq!(service.ask("lab", "One"), "Here.");
    assert!(model.requests()[1].contains("lost.csv does not exist"));
    assert!(
        service
            .ask("lab", "Two")
            .starts_with("Here.\n\n(A file was not sent: lost.csv does not exist")
    );
    assert_eq!(
        (service.texts("lab", "reply").len(), delivered(&service, "lab")),
        (2, pairs(&[("a.csv", "a")]))
    );
}

#[test]
fn a_reply_cannot_attach_what_its_agent_cannot_read() {
    let model = FakeModel::start(|_| Answer::text("Here.\nMEDIA:../../openclaw.json\nMEDIA:/etc/hostname"));
    let service = Team::new(&model, &["boss"]).serve();
    assert!(service.ask("lab", "Go").contains("was not sent"));
    assert_eq!(delivered(&service, "lab"), []);
}

#[test]
fn message_sends_before_the_answer_and_nothing_goes_out_twice() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "writer" => {
            let early = Answer::call(
                "message",
                json!({"action": "send", "message": "A first look", "media": "a.md"}),
            );
            step(request, [write("a.md", "draft"), early, hand_back(&["a.md"])])
        }
        _ if request.is_results() => Answer::text("That is all."),
        _ => Answer::spawn("writer", "Draft"),
    });
    let service = Team::new(&model, &["boss", "writer"]).serve();
    service.ask("lab", "Go");
    let replies = service
        .messages("lab")
        .into_iter()
        .filter(|message| message["kind"] == "reply");
    let replies = Vec::from_iter(replies.map(|reply| format!("{} {}", reply["sender"], reply["text"])));
    assert_eq!(replies, [r#""writer" "A first look""#, r#""boss" "That is all.""#]);
    assert_eq!(delivered(&service, "lab"), pairs(&[("a.md", "draft")]));
}

#[test]
fn a_caller_of_the_api_gets_a_message_with_the_answer() {
    let send = Answer::call("message", json!({"message": "The list is attached.", "media": "a.csv"}));
    let model = FakeModel::answering([write("a.csv", "a"), send, Answer::text("")]);
    let answer = Team::new(&model, &["boss"])
        .serve()
        .run(&["send", "--json", "Go"])
        .json();
    assert_eq!(
        (&answer["text"], &answer["files"][0]["name"]),
        (&json!("The list is attached."), &json!("a.csv"))
    );
}

#[test]
fn two_artifacts_of_one_name_both_go_out_unless_the_answer_chooses() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "writer" => maker(request, "report.md"),
        _ if request.is_results() && request.contains("second") => Answer::text("One.\nMEDIA:inbox/t4/report.md"),
        _ if request.is_results() && request.contains("neither") => Answer::text("No good.\nMEDIA:none"),
        _ if request.is_results() => Answer::text("Both."),
        _ => Answer::spawn("writer", "north").and_spawn("writer", "south"),
    });
    let service = Team::new(&model, &["boss", "writer"]).serve();
    for room in ["both", "second", "neither"] {
        service.ask(room, room);
    }
    assert_eq!(
        delivered(&service, "both"),
        pairs(&[("report.md", "north"), ("report.md", "south")])
    );
    assert_eq!(delivered(&service, "second"), pairs(&[("report.md", "south")]));
    assert_eq!(delivered(&service, "neither"), []);
    let woken = &model.requests_to("boss")[1];
    assert!(
        woken
            .last()
            .contains("will carry inbox/t1/report.md, inbox/t2/report.md."),
        "{}",
        woken.last()
    );
    assert!(
        woken.last().contains("Artifacts: inbox/t1/report.md (text, 5 bytes)"),
        "{}",
        woken.last()
    );
}

#[test]
fn files_of_one_task_after_another_all_go_out_even_with_a_blank_answer() {
    let model = FakeModel::start(|request| match (request.model.as_str(), wake_ups(request)) {
        ("writer", _) if request.contains("north") => maker(request, "report.md"),
        // It names its file beside the call that makes it, and not in its report.
        ("writer", _) => {
            let made =
                Answer::text("MEDIA:report.md").and_call("write", json!({"path": "report.md", "content": "south"}));
            step(request, [made, Answer::report("completed", "done")])
        }
        (_, 0) => Answer::spawn("writer", "north"),
        (_, 1) => Answer::spawn("writer", "south"),
        _ => step(
            request,
            [
                Answer::call("message", json!({"message": "Here they are."})),
                Answer::text(""),
            ],
        ),
    });
    let service = Team::new(&model, &["boss", "writer"]).serve();
    service.ask("lab", "Go");
    assert_eq!(
        delivered(&service, "lab"),
        pairs(&[("report.md", "north"), ("report.md", "south")])
    );
}

#[test]
fn an_answer_that_names_files_withdraws_those_named_on_the_way() {
    let made =
        |name: &str| Answer::text(format!("MEDIA:{name}")).and_call("write", json!({"path": name, "content": name}));
    let model = FakeModel::answering([
        made("draft.md"),
        made("final.md"),
        Answer::text("This one.\nMEDIA:final.md"),
    ]);
    let service = Team::new(&model, &["boss"]).serve();
    service.ask("lab", "Go");
    assert_eq!(delivered(&service, "lab"), pairs(&[("final.md", "final.md")]));
}

#[test]
fn a_draft_that_a_review_rejected_stays_behind() {
    let model = FakeModel::start(|request| match (request.model.as_str(), wake_ups(request)) {
        ("writer", _) => maker(request, if request.contains("again") { "b.md" } else { "a.md" }),
        ("reviewer", _) => {
            assert!(
                request.last().ends_with("Files: inbox/t2/a.md (text, 5 bytes)"),
                "{}",
                request.last()
            );
            Answer::call(
                "task_report",
                json!({"status": "completed", "summary": "Weak", "verdict": "rejected"}),
            )
        }
        (_, 0) => Answer::spawn("writer", "first"),
        (_, 1) => Answer::call(
            "sessions_spawn",
            json!({"agentId": "reviewer", "task": "Judge", "files": ["inbox/t1/a.md"]}),
        ),
        (_, 2) => Answer::spawn("writer", "again"),
        _ => Answer::text("Done."),
    });
    let service = Team::new(&model, &["boss", "writer", "reviewer"]).serve();
    service.ask("lab", "Go");
    assert_eq!(delivered(&service, "lab"), pairs(&[("b.md", "again")]));
}

#[test]
fn rework_by_a_tasks_id_replaces_the_draft_and_keeps_the_other_files() {
    let model = FakeModel::start(|request| match (request.model.as_str(), wake_ups(request)) {
        ("writer", _) if request.last_user().contains("Bolder") => maker(request, "poster-2.svg"),
        ("writer", _) => step(
            request,
            [
                write("poster.svg", "pale"),
                write("text.md", "words"),
                hand_back(&["poster.svg", "text.md"]),
            ],
        ),
        (_, 0) => Answer::spawn("writer", "Poster"),
        (_, 1) => Answer::call("sessions_send", json!({"sessionKey": "t1", "message": "Bolder"})),
        _ => Answer::text("Done."),
    });
    let service = Team::new(&model, &["boss", "writer"]).serve();
    service.ask("lab", "Go");
    assert_eq!(
        delivered(&service, "lab"),
        pairs(&[("text.md", "words"), ("poster-2.svg", "Bolder")])
    );
}

#[test]
fn a_folder_is_unpacked_for_the_requester_and_zipped_for_the_chat() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "writer" => {
            let files = [
                write("site/首页.html", "<p>"),
                write("site/css/a.css", "p {}"),
                write("site/node_modules/x", "x"),
            ];
            step(request, files.into_iter().chain([hand_back(&["site"])]))
        }
        _ if request.is_results() => Answer::call("read", json!({"path": "inbox/t1/site/css/a.css"})),
        _ => request
            .tool_result()
            .filter(|_| wake_ups(request) > 0)
            .map_or(Answer::spawn("writer", "Site"), Answer::text),
    });
    let service = Team::new(&model, &["boss", "writer"]).serve();
    assert_eq!(service.ask("lab", "Go"), "p {}");
    let file = &service.messages("lab").pop().unwrap()["files"][0];
    assert_eq!(file["name"], "site.zip");
    let archive = zip::ZipArchive::new(Cursor::new(download(&service, file))).unwrap();
    assert_eq!(Vec::from_iter(archive.file_names()), ["css/a.css", "首页.html"]);
}

#[test]
fn a_name_too_long_for_the_disk_comes_in_and_goes_out_whole() {
    let (given, made) = (
        format!("{}.csv", "搜索词".repeat(31)),
        format!("{}.csv", "清洗后".repeat(31)),
    );
    let path = made.clone();
    let model = FakeModel::start(move |request| {
        let copy = request.file();
        let answer = Answer::text(format!("Both.\nMEDIA:{copy}\nMEDIA:{path}"));
        step(
            request,
            [
                Answer::call("read", json!({"path": copy})),
                write(&path, "clean"),
                answer,
            ],
        )
    });
    let service = Team::new(&model, &["boss"]).serve();
    let file = service
        .call("POST", &format!("/api/v1/files?name={given}"))
        .body("raw")
        .send()
        .expect(201);
    let accepted = service.post(
        "/api/v1/rooms/lab/messages",
        json!({"sender": "ann", "text": "Go", "files": [file]}),
    );
    service.wait_for_request(&accepted.expect(202));
    assert_eq!(model.requests()[1].last(), "raw");
    assert_eq!(delivered(&service, "lab"), pairs(&[(&given, "raw"), (&made, "clean")]));
}

#[test]
fn any_name_fits_the_disk_and_any_text_without_a_media_line_is_kept() {
    let mut random = fastrand::Rng::with_seed(13);
    let pieces = ["表", "a", ".", "😀", ".xlsx", "\n", "MEDIA", " ", "`"];
    for _ in 0..2000 {
        let text: String = (0..random.usize(..200))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        let name = name_on_disk(&text);
        assert!(name.len() <= 255 && name_on_disk(&name) == name, "{text}");
        assert!(
            text.len() <= 255 || name != name_on_disk(&format!("{text}{text}")),
            "{text}"
        );
        let (kept, paths) = split_media(&text);
        assert_eq!((kept.trim(), paths), (text.trim(), None));
    }
}
