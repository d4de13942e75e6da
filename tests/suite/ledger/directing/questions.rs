//! `ask`, and what goes on while a question or an approval waits.

use std::sync::Arc;

use clawcrew::{
    domain::Timestamp,
    ledger::{self, Moment, Txn},
    store::{Store, tables::COUNTERS},
};

use super::*;
use crate::support::model::FakeModel;

/// The worker asks its task's last line, and reports the answer.
fn asking_worker() -> FakeModel {
    FakeModel::start(|request| match request.model.as_str() {
        "boss" => boss(request),
        _ if request.is_task() => {
            let question = request.last().lines().last().unwrap();
            Answer::call("ask", json!({"question": question, "options": ["PDF", "Word"]}))
        }
        _ => report_last(request),
    })
}

fn waiting_for_a1(model: &FakeModel) -> (Service, Value) {
    let service = Team::new(model, &["boss", "worker"]).serve();
    let asked = service.say("lab", "ann", "Do which format?");
    service.wait_for_notice("lab", "/answer a1");
    (service, asked)
}

#[test]
fn a_question_from_two_levels_down_holds_nothing_and_survives_a_kill() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "boss" => boss(request),
        "worker" if request.is_task() => Answer::spawn("deep", "dig"),
        "deep" if request.is_task() => ask("How many days?"),
        _ => report_last(request),
    });
    let team = Team::new(&model, &["boss", "worker", "deep"]).allow("worker", &["deep"]);
    let mut service = team.set("agents.defaults.maxConcurrent", json!(1)).serve();
    let asked = service.say("lab", "ann", "Do it");
    assert_has(
        service.wait_for_notice("lab", "/answer a1"),
        "deep asks: How many days?",
    );
    service.restart();
    let task = service.get("/api/v1/tasks/t2");
    assert_eq!(task["state"], "waiting");
    assert_eq!(task["waitingOn"]["kind"], "person");
    assert_eq!(task["waitingOn"]["approvalId"], "a1");
    assert_eq!(service.ask("lab", "Hello"), "Heard ann: Hello");
    assert_has(
        command(&service, "lab", "/status"),
        "a1 waits for an answer: How many days?",
    );

    assert_has(command(&service, "lab", "/answer 60"), "deep has your answer");
    service.restart();
    assert_has(answer_of(&service, &asked), "ann answered: 60");
    assert_eq!(
        model.requests_to("deep").last().unwrap().tool_result(),
        Some("ann answered: 60")
    );
    assert_eq!(service.get("/api/v1/tasks/t2")["waitingOn"], Value::Null);
    assert_has(command(&service, "lab", "/answer a1 90"), "ann has already answered a1");
    assert_eq!(service.texts("lab", "notice").concat().matches("asks:").count(), 1);
}

#[test]
fn a_question_is_answered_by_a_reply_an_option_the_cli_or_the_api() {
    let model = asking_worker();
    let service = Team::new(&model, &["boss", "worker"]).serve();
    let ways: [(&dyn Fn(), &str); 6] = [
        (
            &|| drop(reply_to(&service, "lab", "/answer a1", "slides")),
            "ann answered: slides",
        ),
        (&|| drop(command(&service, "lab", "pdf")), "pdf (the option \"PDF\")"),
        (
            &|| drop(command(&service, "lab", "/answer a3 2")),
            "2 (the option \"Word\")",
        ),
        (
            &|| drop(service.run(&["approvals", "answer", "a4", "A4", "纸"]).ok()),
            "operator answered: A4 纸",
        ),
        (
            &|| {
                drop(
                    service
                        .post("/api/v1/approvals/a5/answer", json!({"response": "any", "by": "bo"}))
                        .expect(200),
                )
            },
            "bo answered: any",
        ),
        (&|| drop(command(&service, "lab", "/deny")), "ann gives no answer"),
    ];
    for (number, (give, heard)) in (1..).zip(ways) {
        let asked = service.say("lab", "ann", &format!("Do format {number}?"));
        assert_has(
            service.wait_for_notice("lab", &format!("/answer a{number}")),
            "1. PDF\n2. Word",
        );
        let listed = &service.list("/api/v1/approvals")[0];
        assert_eq!(
            (&listed["kind"], &listed["options"]),
            (&json!("ask"), &json!(["PDF", "Word"]))
        );
        give();
        assert_has(answer_of(&service, &asked), heard);
    }
}

#[test]
fn what_is_no_answer_leaves_the_question_open() {
    let model = asking_worker();
    let (service, _) = waiting_for_a1(&model);
    assert_has(command(&service, "lab", "/answer"), "needs an answer in words");
    assert_has(command(&service, "lab", "/approve a1"), "needs an answer in words");
    assert_has(command(&service, "lab", "/answer a9 yes"), "no approval or question a9");
    assert_has(command(&service, "other", "/answer PDF"), "No question in this chat");
    service.post("/api/v1/approvals/a1/approve", json!({})).error(400);
    service.post("/api/v1/approvals/a1/answer", json!({})).error(400);
    service.say("lab", "ann", "Do which colour?");
    service.wait_for_notice("lab", "/answer a2");
    assert_has(command(&service, "lab", "/answer PDF"), "name one");
    assert_eq!(service.list("/api/v1/approvals").len(), 2);

    command(&service, "lab", "/stop t1");
    assert_has(command(&service, "lab", "/answer a1 PDF"), "no longer waits");
    assert_has(command(&service, "lab", "/answer PDF"), "answer to a2");
}

#[test]
fn the_chats_agent_recognises_an_answer_that_was_just_typed() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "boss"
            if request.last().contains("the usual")
                && request.body.to_string().contains("reply only ANSWERS:a1")
                && !request.is_results() =>
        {
            Answer::text("ANSWERS:a1")
        }
        "boss" => boss(request),
        _ if request.is_task() => ask("Which format?"),
        _ => report_last(request),
    });
    let (service, asked) = waiting_for_a1(&model);
    assert_eq!(service.ask("lab", "the usual one"), "worker has your answer to a1.");
    assert_has(answer_of(&service, &asked), "the usual one");
    assert!(!service.texts("lab", "reply").concat().contains("ANSWERS"));
}

#[test]
fn the_chats_own_agent_answers_other_messages_while_it_waits_for_an_answer() {
    let model = FakeModel::start(|request| match request.last() {
        "ann: Plan" => ask("Which city?").and_call("write", json!({"path": "early", "content": "x"})),
        _ => boss(request),
    });
    let mut service = Team::new(&model, &["boss"]).serve();
    let asked = service.say("lab", "ann", "Plan");
    service.wait_for_notice("lab", "/answer a1");
    assert_has(service.ask("lab", "Hello"), "Heard ann: Hello");
    assert_eq!(service.get("/api/v1/requests/r1")["waitingOn"]["kind"], "person");
    service.restart();
    command(&service, "lab", "/answer 杭州");
    assert_has(answer_of(&service, &asked), "ann answered: 杭州");
    assert!(!service.home.path("workspaces/boss/early").exists());
    service.wait_until_idle();
}

fn waiting_for_approval() -> (FakeModel, Service, Value) {
    let model = FakeModel::start(|request| match request.last() {
        "ann: Run" => Answer::call("exec", json!({"command": "echo once >> runs; cat runs"})),
        _ => boss(request),
    });
    let rules = json!({"security": "full", "ask": "always"});
    let service = Team::new(&model, &["boss"]).set("tools.exec", rules).serve();
    let asked = service.say("lab", "ann", "Run");
    service.wait_for_notice("lab", "/approve a1");
    assert_eq!(service.ask("lab", "Hello"), "Heard ann: Hello");
    (model, service, asked)
}

#[test]
fn a_call_that_made_way_runs_once_when_approved_after_a_kill() {
    let (model, mut service, asked) = waiting_for_approval();
    service.restart();
    assert_has(command(&service, "lab", "/answer yes"), "/approve a1");
    assert_eq!(service.home.read("workspaces/boss/runs"), "");
    command(&service, "lab", "/approve");
    assert_has(answer_of(&service, &asked), "Heard once");
    assert_eq!(service.home.read("workspaces/boss/runs"), "once\n");
    assert_eq!(model.count(), 3);
}

#[test]
fn a_call_that_made_way_never_runs_once_denied_or_stopped() {
    for (word, ending) in [("/deny", "answered"), ("/stop", "stopped"), ("/new", "stopped")] {
        let (_model, service, asked) = waiting_for_approval();
        command(&service, "lab", word);
        assert_eq!(service.wait_for_request(&asked)["ending"], ending);
        assert_has(command(&service, "lab", "/approve a1"), "already used");
        assert_eq!(service.ask("lab", "Again"), "Heard ann: Again");
        assert_eq!(service.home.read("workspaces/boss/runs"), "");
    }
}

#[test]
fn a_caller_with_no_chat_gets_needs_input() {
    let model = asking_worker();
    let service = Team::new(&model, &["boss", "worker"]).serve();
    let answer = service
        .post("/api/v1/requests", json!({"text": "me: Do which format?"}))
        .expect(200);
    assert_has(answer["text"].as_str().unwrap(), "t1 worker: needs_input");
    assert_eq!(
        service.get("/api/v1/tasks/t1")["report"]["missing"],
        json!(["which format?"])
    );
    assert!(service.list("/api/v1/approvals").is_empty());
}

/// What a start so many hours from now would do about the stopped service's questions.
fn start_later(service: &Service, hours: i64) {
    let store = Store::open(&service.home.path("store")).unwrap();
    let config = Arc::new(crate::support::config::parse("{}"));
    let now = Moment {
        at: Timestamp::now() + jiff::SignedDuration::from_hours(hours),
        uptime: COUNTERS.need(&store, &()).unwrap().uptime,
    };
    let mut txn = Txn::begin(&store, config, now).unwrap();
    txn.apply(ledger::questions::catch_up).unwrap();
    txn.apply(ledger::reaping::fire_timers).unwrap();
    txn.commit().unwrap();
}

#[test]
fn a_question_is_asked_again_after_a_day_and_only_once() {
    let model = asking_worker();
    let (mut service, asked) = waiting_for_a1(&model);
    for (hours, times) in [(23, 1), (25, 2), (100, 2)] {
        service.kill();
        start_later(&service, hours);
        service.restart();
        assert_eq!(
            service.texts("lab", "notice").concat().matches("worker asks:").count(),
            times
        );
    }
    reply_to(&service, "lab", "a1 has waited for a day", "at last");
    assert_has(answer_of(&service, &asked), "at last");
}
