//! Finished work leaves the prompt, and all of it can be fetched back.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use regex::Regex;
use serde_json::json;

use crate::support::{model::*, service::*};

/// About `tokens` of text, whose two ends name it.
fn long(name: &str, tokens: usize) -> String {
    format!("<{name} {} {name}>", "some 字 ".repeat(tokens * 2 / 5))
}

fn has_end_of(request: &Request, name: &str) -> bool {
    request.contains(&format!(" {name}>"))
}

fn is_summary(request: &Request) -> bool {
    request.system.starts_with("Summarise")
}

/// The paths and offsets that a text says to read.
fn pointers(text: &str) -> Vec<(String, u64)> {
    let pointer = Regex::new(r#"read path "(journal:[^"]+)"(?: with offset (\d+))?"#).unwrap();
    let offset = |found: Option<regex::Match>| found.map_or(0, |it| it.as_str().parse().unwrap());
    let found = pointer.captures_iter(text);
    found.map(|it| (it[1].into(), offset(it.get(2)))).collect()
}

/// A team whose `a` has `b` write a report for each "job N", and answers at length. Told to "fetch", it follows every
/// pointer that it is shown, and keeps what it gets in `fetched`.
fn reporting_team(report: usize, fetched: Arc<Mutex<String>>) -> FakeModel {
    let (mut job, mut seen, mut to_read) = (0, BTreeSet::new(), VecDeque::new());
    FakeModel::start(move |request| {
        if is_summary(request) {
            return Answer::text("They asked for many jobs.");
        }
        if request.model == "b" {
            return Answer::report("completed", &long(&format!("report{job}"), report));
        }
        if request.last_user() == "ann: fetch" {
            let shown = match request.tool_result() {
                Some(result) => {
                    let page = result.rsplit_once("\n[More: ").map_or(result, |(page, _)| page);
                    *fetched.lock() += page;
                    result.to_string()
                }
                None => request
                    .messages
                    .iter()
                    .map(|said| format!("{}{}", said.text, said.footer))
                    .collect(),
            };
            // A page goes on before anything else is read.
            for pointer in pointers(&shown).into_iter().filter(|it| seen.insert(it.clone())) {
                to_read.push_front(pointer);
            }
            return match to_read.pop_front() {
                Some((path, offset)) => Answer::call("read", json!({"path": path, "offset": offset})),
                None => Answer::text("Fetched."),
            };
        }
        if request.is_results() {
            return Answer::text(long(&format!("answer{job}"), 300));
        }
        job += 1;
        Answer::spawn("b", &format!("task{job}."))
    })
}

#[test]
fn delivered_reports_and_old_answers_shrink_but_no_word_of_a_person() {
    let model = reporting_team(1000, Arc::default());
    let service = Team::new(&model, &["a", "b"]).serve();
    (1..=12).for_each(|n| drop(service.ask("lab", &long(&format!("wish{n}"), 400))));
    let last = model.requests_to("a").pop().unwrap();
    for n in 1..=11 {
        assert!(last.contains(&long(&format!("wish{n}"), 400)), "wish {n}");
        assert!(!has_end_of(&last, &format!("report{n}")), "report {n}");
        assert!(last.contains(&format!("<answer{n} ")), "answer {n}");
        assert_eq!(has_end_of(&last, &format!("answer{n}")), n > 8, "answer {n}");
    }
    assert!(has_end_of(&last, "report12") && last.contains("task11.") && !last.contains("task8."));
    assert_eq!(model.count(), 36);
}

#[test]
fn a_restart_and_the_console_shrink_a_conversation_in_the_same_way() {
    let model = reporting_team(1000, Arc::default());
    let mut service = Team::new(&model, &["a", "b"]).serve();
    (1..=7).for_each(|n| drop(service.ask("lab", &format!("wish{n}."))));
    let shown = service.get("/api/v1/agents/a/prompt?session=agent:a:web:group:lab");
    service.restart();
    service.ask("lab", "wish8.");
    let sent = &model.requests_to("a")[14].body["messages"];
    let shown = shown["parts"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|part| part["kind"] == "message");
    let shown = Vec::from_iter(shown.map(|part| part["text"].as_str().unwrap()));
    let sent = sent.as_array().unwrap();
    assert_eq!(
        shown.len(),
        sent.len() - 2,
        "all but the system prompt and the new message"
    );
    for (shown, sent) in shown.iter().zip(&sent[1..]) {
        assert!(sent["content"].as_str().is_none_or(|sent| sent == *shown), "{shown}");
    }
}

#[test]
fn all_that_was_shrunk_can_be_fetched_back_under_any_tool_policy() {
    let policies = [
        json!({}),
        json!({"deny": ["read"]}),
        json!({"allow": ["sessions_spawn"]}),
    ];
    // The last has reports that come as a preview, and the second a summary.
    for (policy, (jobs, report)) in policies.into_iter().zip([(9, 1000), (55, 200), (7, 2500)]) {
        let fetched = Arc::<Mutex<String>>::default();
        let model = reporting_team(report, fetched.clone());
        let service = Team::new(&model, &["a", "b"])
            .agent("a", "tools", policy.clone())
            .serve();
        (1..=jobs).for_each(|n| drop(service.ask("lab", &format!("wish{n}."))));
        let before = model.count();
        assert_eq!(service.ask("lab", "fetch"), "Fetched.");
        let (shown, fetched) = (&model.requests()[before], fetched.lock());
        assert!(shown.has_tool("read") && !has_end_of(shown, "report1") && !has_end_of(shown, "answer1"));
        for n in 1..=jobs {
            let ends = [format!("<report{n} "), format!(" report{n}>")];
            let wholes = [
                format!("wish{n}."),
                format!("task{n}."),
                long(&format!("answer{n}"), 300),
            ];
            for text in wholes.iter().chain(&ends) {
                assert!(shown.contains(text) || fetched.contains(text), "{text} under {policy}");
            }
        }
        assert_eq!(model.requests().iter().any(is_summary), jobs > 40);
    }
}

#[test]
fn an_agent_that_may_not_read_gets_no_file_and_nothing_from_before_a_reset() {
    let model = FakeModel::start(
        |request| match (request.tool_result(), request.last().strip_prefix("ann: read ")) {
            (Some(result), _) => Answer::text(result),
            (_, Some(path)) => Answer::call("read", json!({"path": path})),
            _ => Answer::text("Noted."),
        },
    );
    let team = Team::new(&model, &["a", "b"]).agent("a", "tools", json!({"deny": ["read"]}));
    let service = team.serve();
    service.home.write("workspaces/a/private.txt", "walnut");
    service.ask("lab", "the code is hazel");
    assert!(!model.requests()[0].has_tool("read"));
    assert!(service.ask("lab", "read private.txt").contains("deny"));
    assert!(service.ask("lab", "read journal:1-2").contains("the code is hazel"));
    service.say("lab", "ann", "/new");
    for path in [
        "journal:1",
        "journal:1-9",
        "journal:9-1",
        "journal:t1",
        "journal:0-18446744073709551615",
    ] {
        assert!(!service.ask("lab", &format!("read {path}")).contains("hazel"), "{path}");
    }
}

/// The requests of one task that reads a skill and then 60 files.
fn sixty_files(model_id: &str) -> Vec<Request> {
    let model = FakeModel::start(|request| match request.tool_results().len() {
        0 => Answer::call("read", json!({"path": "how/SKILL.md"})),
        61 => Answer::text("Done."),
        n => Answer::call("read", json!({"path": n.to_string()})),
    });
    let team = Team::new(&model, &["a"]).set("agents.defaults.maxSteps", json!(100));
    let home = team.agent("a", "model", json!(format!("fake/{model_id}"))).write();
    home.write("workspaces/a/how/SKILL.md", long("skill", 500));
    for n in 1..=60 {
        home.write(&format!("workspaces/a/{n}"), long(&format!("file{n}"), 1000));
    }
    assert_eq!(home.serve().ask("lab", "Read them"), "Done.");
    model.requests()
}

fn cache_breaks(requests: &[Request]) -> usize {
    let breaks = |pair: &&[Request]| !pair[1].messages.starts_with(&pair[0].messages);
    requests.windows(2).filter(breaks).count()
}

#[test]
fn a_long_task_drops_old_outputs_in_batches_and_keeps_ten_rounds_and_its_skill() {
    let requests = sixty_files("a");
    for (read, request) in requests.iter().skip(1).enumerate() {
        assert!(has_end_of(request, "skill"));
        for n in read.saturating_sub(9).max(1)..=read {
            assert!(has_end_of(request, &format!("file{n}")), "file {n} of {read}");
        }
    }
    assert!(
        (2..=4).contains(&cache_breaks(&requests)),
        "{}",
        cache_breaks(&requests)
    );
    let last = &requests[61];
    assert!(!has_end_of(last, "file30") && last.tokens() < 30_000);
    assert_eq!(pointers(last.tool_results()[1]), [("journal:5".to_string(), 0)]);
}

#[test]
fn a_model_that_signs_its_thinking_keeps_its_history_until_that_crowds_the_window() {
    let requests = sixty_files("claude-opus-5-5");
    assert_eq!(cache_breaks(&requests[..50]), 0);
    assert!(cache_breaks(&requests) <= 1);
}

#[test]
fn a_request_that_still_waits_keeps_its_work_while_others_come_and_go() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.last() {
        _ if request.model == "b" => Answer::text("found").after(&held),
        "ann: Go" => Answer::call("read", json!({"path": "brief"})),
        _ if request.tool_result().is_some() => Answer::spawn("b", "Look"),
        _ => Answer::text("ok"),
    });
    let service = Team::new(&model, &["a", "b"]).serve();
    service.home.write("workspaces/a/brief", long("brief", 500));
    let first = service.say("lab", "ann", "Go");
    model.wait_for(|request| request.model == "b");
    (0..8).for_each(|n| drop(service.ask("lab", &format!("aside {n}"))));
    gate.open();
    service.wait_for_request(&first);
    assert!(has_end_of(&model.requests_to("a").pop().unwrap(), "brief"));
    service.ask("lab", "and now?");
    assert!(!has_end_of(&model.requests_to("a").pop().unwrap(), "brief"));
}

#[test]
fn a_summary_that_fails_loses_nothing_and_fails_no_request() {
    let mut summaries = 0;
    let model = FakeModel::start(move |request| {
        summaries += usize::from(is_summary(request));
        match summaries {
            _ if !is_summary(request) => Answer::text("ok"),
            1 => Answer::error(400, "no"),
            _ => Answer::text("They pasted texts."),
        }
    });
    let service = Team::new(&model, &["a"]).serve();
    let ask = |n: usize| {
        assert_eq!(service.ask("lab", &long(&format!("text{n}"), 2500)), "ok");
        model.requests().pop().unwrap()
    };
    let last = (1..=21).map(ask).collect::<Vec<_>>().pop().unwrap();
    assert!(model.count() == 22 && has_end_of(&last, "text1"));
    let last = ask(22);
    assert!(last.contains("They pasted texts.") && !has_end_of(&last, "text11") && has_end_of(&last, "text12"));
}
