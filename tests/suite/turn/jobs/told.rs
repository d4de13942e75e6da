//! What a model that sees only its request is told.

use std::{fs, path::Path};

use clawcrew::prompts::Page;
use regex::Regex;
use serde_json::json;

use super::*;
use crate::support::{model::FakeModel, service::Team, tree};

#[test]
fn each_message_has_its_time_and_the_start_of_a_request_never_changes() {
    let model = FakeModel::start(|_| Answer::text("Hello."));
    let service = Team::new(&model, &["boss"])
        .set("agents.defaults.userTimezone", json!("Pacific/Kiritimati"))
        .serve();
    let now = || {
        jiff::Timestamp::now()
            .in_tz("Pacific/Kiritimati")
            .unwrap()
            .strftime("Sent %a %Y-%m-%d %H:%M. Files you make go in outbox/r1/.")
            .to_string()
    };
    let before = now();
    service.ask("lab", "One");
    let times = [before, now()];
    service.ask("lab", "Two");
    let [first, second] = &model.requests()[..] else {
        panic!()
    };
    assert!(times.contains(&first.messages[0].footer), "{:?}", first.messages[0]);
    assert_eq!(
        (&first.system, &first.messages[0], ""),
        (&second.system, &second.messages[0], &*second.tail)
    );
    for fact in [
        "Pacific/Kiritimati",
        "group chat \"lab\"",
        "NO_REPLY",
        "MEDIA:<path>",
        "MEMORY.md",
    ] {
        assert!(first.system.contains(fact), "{fact} is not in {}", first.system);
    }
}

#[test]
fn an_agent_is_told_who_reads_its_reply() {
    let model = FakeModel::start(|request| match (request.model.as_str(), request.last_user()) {
        (_, said) if said.contains("Phone the supplier") => Answer::report("completed", "Time to phone the supplier."),
        ("boss", said) if said.contains("Which year") => Answer::text("This one."),
        ("boss", _) if request.is_results() => Answer::text("Done."),
        ("boss", _) => Answer::spawn("scout", "Count"),
        _ if request.is_results() => Answer::report("completed", "4"),
        _ => Answer::call("sessions_send", json!({"agentId": "boss", "message": "Which year?"})),
    });
    let service = Team::new(&model, &["boss", "scout"]).serve();
    service.ask("lab", "Go");
    service
        .run(&[
            "cron",
            "add",
            "--at",
            "1s",
            "--message",
            "Phone the supplier",
            "--to",
            "lab",
        ])
        .ok();
    assert_eq!(service.wait_for_replies("lab", 2)[1], "Time to phone the supplier.");
    let told = |said: &str| {
        model
            .requests()
            .into_iter()
            .find(|it| it.last().ends_with(said))
            .unwrap()
            .system
    };
    assert!(told("Go").contains("write it for people"));
    assert!(told("Count").contains("Your report goes to boss, not to the people"));
    assert!(told("Which year?").contains("Your report goes to scout, not to the people"));
    assert!(told("Phone the supplier").contains("If the task is a reminder, remind them"));
}

#[test]
fn a_workflow_is_listed_with_its_purpose_and_arguments() {
    let model = FakeModel::answering([Answer::text("Hello.")]);
    let home = Team::new(&model, &["boss"]).write();
    let args = "args:\n  shelf: {required: true, description: which one}\n  unit: {default: box}\n";
    home.write(
        "workflows/count.lobster",
        format!("description: Counts a shelf.\n{args}steps: [{{id: a, run: 'true'}}]"),
    );
    home.serve().ask("lab", "Hello");
    let listed = model.requests()[0].tool("workflow")["description"]
        .as_str()
        .unwrap()
        .to_string();
    assert!(
        listed.ends_with("count: Counts a shelf. args: shelf (required; which one), unit (default \"box\")"),
        "{listed}"
    );
}

#[test]
fn an_unknown_argument_is_refused_with_the_right_name_unless_it_changes_nothing() {
    let spawn = |more: Value| {
        let mut args = json!({"agentId": "scout", "task": "Count"});
        args.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Answer::call("sessions_spawn", args)
    };
    let model = FakeModel::answering([
        Answer::call("write", json!({"path": "a", "content": "x", "apend": true})),
        Answer::call("write", json!({"file_path": "a", "content": "x"})),
        spawn(json!({"context": "fork"})),
        spawn(json!({"mode": "run", "cleanup": "keep", "model": null})),
        Answer::text("4"),
        Answer::text("Done."),
    ]);
    let service = Team::new(&model, &["boss", "scout"]).serve();
    assert_eq!(service.ask("lab", "Go"), "Done.");
    let results = model.requests()[3].tool_results().join("\n");
    for advice in [
        "`apend`. Use `append`.",
        "`file_path`. Use `path`.",
        "no argument `context`. Its arguments: agentId, task",
    ] {
        assert!(results.contains(advice), "{results}");
    }
    assert!(!service.home.path("workspaces/boss/a").exists());
}

#[test]
fn every_part_of_a_prompt_that_the_code_names_is_in_a_file() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |kind| {
        Vec::from_iter(
            tree::files_of_kind(&src, kind)
                .iter()
                .map(|it| fs::read_to_string(it).unwrap()),
        )
    };
    let parts = Vec::from_iter(
        read("md")
            .into_iter()
            .flat_map(|text| clawcrew::prompts::split(text.leak()))
            .map(|(name, _)| name),
    );
    let (code, call) = (
        read("rs").concat(),
        Regex::new(r#"[\w)]\.(?:part|fill)\(\s*"([\w ]+)"[,)]"#).unwrap(),
    );
    let named = Vec::from_iter(call.captures_iter(&code).map(|found| found[1].to_string()));
    assert!(named.len() > 20);
    assert_eq!(
        Vec::from_iter(named.iter().filter(|name| !parts.contains(&name.as_str()))),
        [""; 0]
    );
    assert_eq!(
        Page(|| &[("a", "{x} {y} {x}")]).fill("a", &[("x", &"{y}")]),
        "{y} {y} {y}"
    );
}
