//! One bot in groups.

use serde_json::json;

use super::crew::*;
use crate::support::{
    chat::{BOTS, Chat, Platform, Said, Who},
    model::{Answer, Gate},
};

pub fn three_groups_keep_apart_and_a_delegation_from_a_fourth_survives_a_kill<P: Platform>() {
    let gate = Gate::new();
    let held = gate.clone();
    let bound = [(2, "operations"), (3, "keywords"), (4, "casual")];
    let script = move |request: &_| delegating(request, &held);
    let mut crew = Crew::<P>::with(script, |config| {
        config["bindings"] = [(1, "main")]
            .iter()
            .chain(&bound)
            .map(|(group, agent)| binding::<P>(agent, *group))
            .collect();
    });
    for (group, agent) in bound {
        crew.service
            .home
            .write(&format!("workspaces/{agent}/MEMORY.md"), format!("memory{group}"));
        for round in ["opening", "closing"] {
            crew.ask(Chat::Group(group), &format!("{round}{group}"));
            crew.chat
                .wait_for_post(Chat::Group(group), &format!("{agent}: {round}{group}"));
        }
    }
    for (group, agent) in bound {
        let latest = crew.model.requests_to(agent).pop().unwrap();
        for (other, _) in bound {
            assert_eq!(latest.contains(&format!("memory{other}")), other == group);
            assert_eq!(latest.contains(&format!("opening{other}")), other == group);
        }
    }

    let thread = Chat::Thread(1, 11);
    crew.ask(thread, "delegate this");
    crew.model.wait_for(|request| request.is_task());
    crew.wait_for_empty_outbox();
    crew.service.restart();
    gate.open();
    crew.chat.wait_for_post(thread, RESULT);
    crew.settle(thread);
    let results: Vec<Chat> = crew
        .chat
        .log()
        .messages
        .iter()
        .filter(|it| it.text == RESULT)
        .map(|it| it.chat)
        .collect();
    assert_eq!(results, [thread]);
    assert_eq!(
        crew.model
            .requests_to("main")
            .iter()
            .filter(|request| request.is_results())
            .count(),
        1
    );
}

pub fn only_a_mention_of_this_bot_is_answered_and_the_rest_is_context<P: Platform>() {
    let crew = Crew::<P>::with(echo, |config| {
        (config["bindings"], config["channels"][P::CHANNEL]["historyLimit"]) =
            (json!([binding::<P>("main", 1)]), 2.into());
    });
    crew.chat.say(Said::new(GROUP, Who::Person(2), "too long ago"));
    crew.chat
        .say(Said::new(GROUP, Who::Person(2), "stock is low").to(Who::Person(3)));
    crew.chat
        .say(Said::new(GROUP, Who::Person(3), "order more").to(Who::Bot(BOTS)));
    crew.ask(GROUP, "sum it up");
    assert_eq!(crew.settle(GROUP), ["main: sum it up"]);
    let requests = crew.model.requests();
    let lines: Vec<&str> = requests[0].last_user().lines().skip(1).collect();
    assert!(
        lines[0].starts_with("Person2") && lines[0].ends_with("stock is low"),
        "{lines:?}"
    );
    assert!(
        lines[1].contains("order more") && lines[2].ends_with(": sum it up"),
        "{lines:?}"
    );
    assert!(!requests[1].last_user().contains("stock"), "context is given once");
}

pub fn nothing_is_guessed_while_the_bot_does_not_know_who_it_is<P: Platform>() {
    let mut crew = Crew::<P>::in_group(echo);
    crew.service.kill();
    crew.chat.log().identity_down = true;
    let before = crew.chat.log().look_ups;
    crew.service.restart();
    crew.chat.say(Said::new(GROUP, OWNER, "not for you").to(Who::Bot(BOTS)));
    crew.ask(GROUP, "for you");
    crew.chat
        .wait("a second look-up", |log| (log.look_ups >= before + 2).then_some(()));
    crew.wait_for_state("degraded");
    assert_eq!(crew.model.count(), 0);
    crew.chat.log().identity_down = false;
    assert_eq!(crew.settle(GROUP), ["main: for you"]);
}

pub fn the_quoted_message_is_context<P: Platform>() {
    let crew = Crew::<P>::in_group(echo);
    let old = crew
        .chat
        .say_to(&[], Said::new(GROUP, Who::Person(2), "the price is 42"));
    crew.chat
        .say(Said::new(GROUP, OWNER, "is that right").to(BOT).replying(old));
    let asked = crew.model.wait_for(|_| true);
    assert!(
        asked.last_user().contains("In reply to: Person2") && asked.contains("the price is 42"),
        "{}",
        asked.last()
    );
}

pub fn a_result_goes_only_to_the_thread_that_asked<P: Platform>() {
    let gate = Gate::new();
    let held = gate.clone();
    let crew = Crew::<P>::in_group(move |request| delegating(request, &held));
    let (asking, others) = (Chat::Thread(1, 11), [Chat::Thread(1, 22), GROUP, DIRECT]);
    crew.ask(asking, "delegate this");
    crew.model.wait_for(|request| request.is_task());
    others.iter().for_each(|&chat| drop(crew.settle(chat)));
    gate.open();
    crew.chat.wait_for_post(asking, RESULT);
    assert!(others.iter().all(|&chat| crew.settle(chat).is_empty()));
    let mut elsewhere = crew
        .model
        .requests_to("main")
        .into_iter()
        .filter(|request| request.last().contains(SETTLE));
    assert!(
        elsewhere.all(|request| !request.contains("delegate this")),
        "each thread has its own history"
    );
}

pub fn a_dropped_spreadsheet_reaches_a_specialist_and_its_artifact_comes_back<P: Platform>() {
    let crew = Crew::<P>::in_group(|request| {
        let file = request.file();
        match (
            request.model == "writer",
            request.tool_results().len(),
            request.messages.len(),
        ) {
            (false, ..) if request.is_results() => Answer::text(RESULT),
            (false, ..) => Answer::call(
                "sessions_spawn",
                json!({"agentId": "writer", "task": "total", "files": [file]}),
            ),
            (true, 0, _) => Answer::call("read", json!({"path": file})),
            (true, _, ..4) => Answer::call(
                "write",
                json!({"path": "out/合计.csv", "content": request.tool_result()}),
            ),
            _ => Answer::call(
                "task_report",
                json!({"status": "completed", "summary": "done", "artifacts": ["out/合计.csv"]}),
            ),
        }
    });
    let dropped = crew
        .chat
        .say(Said::new(GROUP, Who::Person(2), "").with_file("库存 表.csv", "sku,数量\na,3"));
    crew.wait_for_ack(dropped);
    assert_eq!(crew.chat.log().downloads, 0, "nobody has asked about it yet");
    crew.ask(GROUP, "add it up");
    let artifact = crew.chat.wait("the artifact", |log| {
        log.posts(GROUP).into_iter().find_map(|post| post.file)
    });
    assert_eq!(artifact.name, "合计.csv");
    assert!(String::from_utf8(artifact.bytes).unwrap().contains("sku,数量\na,3"));
    assert!(
        crew.model.requests()[0]
            .last_user()
            .ends_with("/库存 表.csv (text, 14 bytes)")
    );
}

pub fn one_status_message_is_edited<P: Platform>() {
    let gate = Gate::new();
    let held = gate.clone();
    let crew = Crew::<P>::in_group(move |request| match request.last() {
        text if text.ends_with("fan out") => Answer::spawn("writer", "draft").and_spawn("keywords", "research"),
        _ => delegating(request, &held),
    });
    crew.ask(GROUP, "fan out");
    let status = crew.chat.wait_for_post(GROUP, "research");
    gate.open();
    crew.chat.wait_for_post(GROUP, RESULT);
    let posts = crew.chat.log().posts(GROUP);
    assert_eq!((posts.len(), posts[0].id), (2, status.id), "{posts:#?}");
    assert_eq!(posts[0].text.matches("completed").count(), 2, "{posts:#?}");
}

pub fn a_reply_to_a_deleted_message_still_arrives<P: Platform>() {
    let gate = Gate::new();
    let held = gate.clone();
    let crew = Crew::<P>::in_group(move |request| echo(request).after(&held));
    for chat in [GROUP, Chat::Thread(1, 11)] {
        let id = crew.ask(chat, "never mind");
        crew.chat.log().deleted.insert(id);
    }
    gate.open();
    assert_eq!(crew.chat.wait_for_post(GROUP, "never mind").reply_to, None);
    crew.chat.wait_for_post(Chat::Thread(1, 11), "never mind");
}

pub fn a_group_that_is_not_listed_costs_nothing_and_is_easy_to_bind<P: Platform>() {
    let crew = Crew::<P>::start(echo);
    crew.chat
        .say(Said::new(Chat::Group(9), Who::Person(2), "").with_file("data.csv", "1"));
    crew.ask(Chat::Group(9), "anybody home");
    let listed = crate::support::service::wait_for("the message in routing debug", || {
        Some(crew.text(&["routing", "debug"])).filter(|listed| listed.contains("anybody home"))
    });
    let peer = P::group_match(9)["peer"]["id"].as_str().unwrap().to_owned();
    assert!(listed.contains(&peer) && listed.contains("allowlist"), "{listed}");
    let log = crew.chat.log();
    assert_eq!((crew.model.count(), log.downloads, log.attempts.len()), (0, 0, 0));
}
