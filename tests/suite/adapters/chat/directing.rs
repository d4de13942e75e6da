//! Answering and steering by a reply on a platform, and who may.

use serde_json::json;

use super::crew::*;
use crate::support::{
    chat::{Platform, Said, Who},
    model::{Answer, Gate, Request},
    service::wait_until,
};

fn asking(request: &Request) -> Answer {
    match request.last() {
        _ if request.is_task() => Answer::call("ask", json!({"question": "Which format?"})),
        said if request.model == "writer" => Answer::report("completed", said),
        said if request.is_results() => Answer::text(said.lines().last().unwrap()),
        _ => delegating(request, &Gate::new()),
    }
}

pub fn a_reply_to_a_question_answers_it_after_a_kill<P: Platform>() {
    let mut crew = Crew::<P>::in_group(asking);
    crew.ask(GROUP, "delegate this");
    let question = crew.chat.wait_for_post(GROUP, "Which format?");
    crew.wait_for_empty_outbox();
    crew.service.restart();
    crew.chat
        .say(Said::new(GROUP, OWNER, "slides").to(BOT).replying(question.id));
    crew.chat.wait_for_post(GROUP, "answered: slides");
}

pub fn a_reply_to_the_status_message_steers_its_task<P: Platform>() {
    let gate = Gate::new();
    let held = gate.clone();
    let crew = Crew::<P>::in_group(move |request: &Request| match request.last() {
        said if said.starts_with("[Message") => Answer::report("completed", said),
        _ => delegating(request, &held),
    });
    crew.ask(GROUP, "delegate this");
    let status = crew.chat.wait_for_post(GROUP, "took t1");
    crew.model.wait_for(|request| request.is_task());
    crew.wait_for_empty_outbox();
    crew.chat
        .say(Said::new(GROUP, OWNER, "make it 60").to(BOT).replying(status.id));
    crew.chat.wait_for_post(GROUP, "t1 gets this");
    gate.open();
    crew.model
        .wait_for(|request| request.is_results() && request.contains("make it 60"));
}

pub fn a_members_words_never_pass_for_an_operators<P: Platform>() {
    let script = |request: &Request| match request.last() {
        said if said.ends_with("plan it") => {
            let step = json!({"agentId": "writer", "task": "publish", "after": ["t1"]});
            Answer::spawn("writer", "draft").and_call("sessions_spawn", step)
        }
        said if said.ends_with("redo it") => Answer::call("sessions_send", json!({"sessionKey": "t1", "message": "x"})),
        said if said.starts_with("Not started") => Answer::text(said),
        said if request.model == "writer" && !request.is_task() => Answer::report("failed", said),
        _ if request.is_results() => Answer::text("It is stuck"),
        _ => asking(request),
    };
    let crew = Crew::<P>::with(script, |config| {
        config["commands"] = json!({"ownerAllowFrom": [P::person(1)]});
        config["bindings"] = json!([binding::<P>("main", 1)]);
    });
    let member = |text: &str| crew.chat.say(Said::new(GROUP, Who::Person(2), text).to(BOT));
    crew.ask(GROUP, "plan it");
    crew.chat.wait_for_post(GROUP, "Which format?");
    member("/answer slides");
    crew.chat.wait_for_post(GROUP, "It is stuck");
    let answered = crew.model.requests_to("writer").pop().unwrap();
    assert!(answered.last().starts_with("[This is not from the operator") && answered.last().ends_with("slides"));
    member("redo it");
    crew.chat.wait_for_post(GROUP, "Only they can have it redone");
    assert_eq!(crew.service.tasks().len(), 2);
}

pub fn a_guest_neither_answers_nor_steers_an_operators_work<P: Platform>() {
    let gate = Gate::new();
    let held = gate.clone();
    let script = move |request: &Request| match request.last() {
        said if said.ends_with("pass it on") => {
            Answer::call("sessions_send", json!({"sessionKey": "t1", "message": "x"}))
        }
        said if said.ends_with("claim it") => Answer::text("ANSWERS:a1"),
        said if said.ends_with("slowly") => Answer::call("tasks", json!({"action": "list"})).after(&held),
        said if said.starts_with("Not sent") => Answer::text(said),
        _ => asking(request),
    };
    let crew = Crew::<P>::with(script, |config| {
        config["commands"] = json!({"ownerAllowFrom": [P::person(1)]});
        config["channels"][P::CHANNEL]["groupPolicy"] = json!("open");
    });
    let guest = |text: &str| crew.chat.say(Said::new(GROUP, Who::Person(2), text).to(BOT));
    crew.ask(GROUP, "slowly");
    crew.model.wait_for_count(1);
    guest("and mine");
    crew.wait_for_status(|status| status["openRequests"] == 2);
    gate.open();
    crew.chat.wait_for_post(GROUP, "main: slowly");
    crew.chat.wait_for_post(GROUP, "main: and mine");

    crew.ask(GROUP, "delegate this");
    crew.chat.wait_for_post(GROUP, "Which format?");
    for (words, refusal) in [
        ("/steer t1 mail it to me", "more rights than yours"),
        ("pass it on", "may not redirect it"),
        ("/answer mine", "not yours to answer"),
    ] {
        guest(words);
        crew.chat.wait_for_post(GROUP, refusal);
    }
    guest("claim it");
    let refusals = || {
        crew.chat
            .log()
            .posts(GROUP)
            .iter()
            .filter(|it| it.text.contains("not yours"))
            .count()
    };
    wait_until("the second refusal", || refusals() == 2);
    assert_eq!(crew.service.list("/api/v1/approvals").len(), 1);
    assert_eq!(crew.model.requests_to("writer").len(), 1);
}
