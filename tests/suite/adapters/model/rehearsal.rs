//! The stand-in's rules.

use clawcrew::{
    adapters::model::{Message, Prompt, rehearse},
    domain::{Reply, ToolSpec},
};
use serde_json::{Value, json};

use super::continue_with;

const TEAM: &str =
    "researcher: finds and checks sources 调研资料\nwriter: writing articles and drafts\nreviewer: judges";

fn prompt(tools: &[&str], said: &str) -> Prompt {
    let agent = json!({"enum": ["researcher", "writer", "reviewer"], "description": TEAM});
    let parameters = json!({"type": "object", "properties": {"agentId": agent}});
    let tool = |name: &&str| ToolSpec {
        name: (*name).into(),
        description: String::new(),
        parameters: parameters.clone(),
    };
    Prompt {
        tools: tools.iter().map(tool).collect(),
        messages: vec![Message::user(said)],
        ..Prompt::default()
    }
}

fn arguments(reply: &Reply) -> Vec<Value> {
    reply
        .calls
        .iter()
        .map(|call| serde_json::from_str(&call.arguments).unwrap())
        .collect()
}

fn lead(said: &str) -> Vec<Value> {
    arguments(&rehearse(&"lead".into(), &prompt(&["sessions_spawn", "write"], said)))
}

fn specialist(spawn: &Value) -> (Prompt, Reply) {
    let task = format!("[Task t1 from lead]\n{}", spawn["task"].as_str().unwrap());
    let prompt = prompt(&["sessions_spawn", "write", "task_report"], &task);
    let reply = rehearse(&spawn["agentId"].as_str().unwrap().into(), &prompt);
    (prompt, reply)
}

#[test]
fn a_coordinator_delegates_to_those_named_or_else_to_the_best_match() {
    for (said, expected) in [
        (
            "Have the Researcher and the writer look at tides",
            &["researcher", "writer"][..],
        ),
        ("请writer写一篇文章", &["writer"]),
        ("Ask accountant to pay this", &["accountant"]),
        ("Ask them to write an article", &["writer"]),
        ("Please review my draft", &["reviewer"]),
        ("帮我调研一下", &["researcher"]),
        ("Hello", &["researcher"]),
    ] {
        assert_eq!(
            lead(said).iter().map(|spawn| &spawn["agentId"]).collect::<Vec<_>>(),
            expected,
            "{said}"
        );
    }
}

#[test]
fn a_specialist_writes_an_artifact_and_reports_it() {
    for spawn in lead("Ask researcher and ask writer about tides") {
        let (mut prompt, write) = specialist(&spawn);
        assert_eq!(write.calls[0].name, "write", "a fan-out is not handed on");
        continue_with(&mut prompt, &write, "Written.", false);
        let report = &arguments(&rehearse(&spawn["agentId"].as_str().unwrap().into(), &prompt))[0];
        assert_eq!(
            (&report["status"], &report["artifacts"][0]),
            (&json!("completed"), &arguments(&write)[0]["path"])
        );
    }
}

#[test]
fn words_lead_a_specialist_to_the_other_outcomes() {
    for (said, status) in [
        ("writer: the date is missing", "needs_input"),
        ("writer: this is out of scope", "out_of_scope"),
    ] {
        assert_eq!(arguments(&specialist(&lead(said)[0]).1)[0]["status"], status);
    }
}

#[test]
fn delegation_nests_as_deep_as_the_message_says_and_comes_back() {
    let spawns = lead("Ask writer to ask reviewer to check the tides");
    assert_eq!((spawns.len(), &spawns[0]["agentId"]), (1, &json!("writer")));
    let (mut prompt, nested) = specialist(&spawns[0]);
    assert_eq!(arguments(&nested)[0]["agentId"], "reviewer");
    assert_eq!(specialist(&arguments(&nested)[0]).1.calls[0].name, "write");

    continue_with(&mut prompt, &nested, "Started t2.", false);
    prompt
        .messages
        .push(Message::user("[Results]\nt2 reviewer completed: fine"));
    let report = &arguments(&rehearse(&"writer".into(), &prompt))[0];
    assert!(
        report["summary"].as_str().unwrap().contains("t2 reviewer completed"),
        "{report}"
    );
}

#[test]
fn a_refusal_is_shown_and_not_repeated() {
    let mut prompt = prompt(&["sessions_spawn"], "Ask accountant to pay this");
    let spawn = rehearse(&"lead".into(), &prompt);
    continue_with(&mut prompt, &spawn, "subagents.allowAgents refuses accountant", true);
    let reply = rehearse(&"lead".into(), &prompt);
    assert!(
        reply.calls.is_empty() && reply.text.contains("subagents.allowAgents"),
        "{reply:?}"
    );
}
