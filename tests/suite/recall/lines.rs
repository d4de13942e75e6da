//! A chat finds only what was said in it.

use std::sync::Arc;

use clawcrew::{
    config::{Config, Env},
    domain::{Address, Inbound, Job, PeerKind, Sender},
    ledger::{self, Ledger},
    search::{HitId, Lookup, Search},
    store::{Store, tables::REQUESTS},
};

use super::*;
use crate::gateway::tool_invocation::output;

#[test]
fn another_room_finds_neither_the_words_nor_the_task_nor_its_line_in_the_notes() {
    let model = FakeModel::start(script);
    let service = team(&model).serve();
    service
        .home
        .write("workspaces/boss/memory/topics.md", "- 09:00 the team likes a merger");
    service.ask("board", "TASK plan the merger");
    let invoke = |session: &str| {
        let call = json!({"tool": "memory_search", "sessionKey": session, "args": {"query": "merger"}});
        output(service.post("/tools/invoke", call))
    };
    wait_until("the daily note", || {
        invoke("main").contains("t1 to worker: plan the merger")
    });
    assert_has(&invoke("agent:boss:web:group:board"), &["r1 from ann to boss"]);

    assert_eq!(
        look(&service, "lab", json!({"query": "merger"})),
        "memory/topics.md:1: - 09:00 the team likes a merger"
    );
    for id in ["r1", "t1"] {
        assert_has(&look(&service, "lab", json!({"open": id})), &["This chat has no"]);
    }
    assert_has(
        &look(&service, "board", json!({"query": "merger"})),
        &["r1 from ann", "t1 from boss", "31%"],
    );
}

#[test]
fn a_specialist_finds_its_own_tasks_for_this_chat_and_not_the_chat() {
    let model = FakeModel::start(script);
    let service = team(&model).serve();
    service.ask("lab", "The walrus is a secret");
    service.ask("lab", "TASK weigh the walrus");
    service.ask("other", "TASK wash the walrus");
    service.ask("lab", r#"TASK LOOK {"query": "walrus"}"#);
    let report = service.tasks()[0]["report"]["summary"].as_str().unwrap().to_string();
    assert_has(&report, &["t1 from boss to worker: weigh the walrus"]);
    assert!(
        !report.contains("secret") && !report.contains("wash") && !report.contains("ann"),
        "{report}"
    );
    service.ask("lab", r#"TASK LOOK {"query": "secret"}"#);
    assert_has(
        service.tasks()[0]["report"]["summary"].as_str().unwrap(),
        &["cannot be searched from a task"],
    );
}

#[test]
fn a_schedule_finds_what_was_said_in_the_chat_that_it_posts_to_and_in_no_other() {
    let model = FakeModel::start(script);
    let service = team(&model).serve();
    service.ask("lab", "The walrus is called Otto");
    service.ask("board", "The walrus is for sale");
    let message = r#"LOOK {"query": "walrus"}"#;
    service
        .run(&[
            "cron",
            "add",
            "--at",
            "1s",
            "--agent",
            "boss",
            "--message",
            message,
            "--to",
            "lab",
        ])
        .ok();
    let posted = service.wait_for_replies("lab", 2).remove(1);
    assert!(
        posted.contains("called Otto") && !posted.contains("for sale"),
        "{posted}"
    );
}

#[test]
fn a_workflow_searches_the_chat_that_it_runs_for() {
    let model = FakeModel::start(script);
    let service = team(&model).serve();
    let step = r#"openclaw.invoke --tool memory_search --args-json '{"query": "walrus"}'"#;
    service.home.write(
        "workflows/past.lobster",
        json!({"steps": [{"id": "look", "pipeline": step}]}).to_string(),
    );
    service.ask("lab", "The walrus is called Otto");
    assert_has(&service.ask("lab", "/run past"), &["called Otto"]);
    assert_has(&service.ask("other", "/run past"), &["Nothing matches"]);
}

#[tokio::test]
async fn threads_and_bots_share_a_group_but_guests_rehearsals_and_a_shared_session_share_nothing() {
    let open = json!({"botToken": "1:x", "dmPolicy": "open", "allowFrom": ["*"], "groupPolicy": "open"});
    let config = json!({
        "agents": {"list": [{"id": "boss"}]},
        "session": {"dmScope": "main"},
        "channels": {"telegram": {"accounts": {"one": open, "two": open}}},
    });
    let home = Home::empty();
    let config = Arc::new(Config::parse(&config.to_string(), &home.path("openclaw.json"), &Env::default()).unwrap());
    let ledger = Ledger::start(Store::open(&config.home.store()).unwrap(), config, |_| {}).unwrap();
    let search = Search::new(ledger.clone(), Default::default());

    let chat = |account, kind, peer| Address::new("telegram", account, kind, peer);
    let group = chat("one", PeerKind::Group, "-1");
    // Those with the same number are one chat.
    let chats = [
        (1, chat("one", PeerKind::Direct, "7"), false),
        (2, chat("one", PeerKind::Direct, "8"), false),
        (3, chat("two", PeerKind::Direct, "7"), false),
        (4, group.clone(), false),
        (
            4,
            Address {
                thread: Some("a/b%2f".into()),
                ..group.clone()
            },
            false,
        ),
        (4, chat("two", PeerKind::Group, "-1"), false),
        (5, group, true),
        (6, chat("one", PeerKind::Group, "-11"), false),
    ];
    let say = async |address: &Address, rehearsal: bool, text: String| {
        let inbound = Inbound {
            rehearsal,
            mentioned: true,
            ..Inbound::new(address.clone(), Sender::named("7"), text)
        };
        let id = ledger
            .apply(move |txn| ledger::intake::receive(txn, inbound))
            .await
            .unwrap()
            .request
            .unwrap();
        REQUESTS.need(ledger.store(), &id).unwrap()
    };
    let mut said = Vec::new();
    for (place, (_, address, rehearsal)) in chats.iter().enumerate() {
        said.push(say(address, *rehearsal, format!("walrus number{place}")).await);
    }
    assert_eq!(said[0].session, said[1].session);
    for (own, address, rehearsal) in &chats {
        let asking = say(address, *rehearsal, "and now?".into()).await;
        let job = Some(Job {
            request: asking.id,
            task: None,
        });
        let recall = async |lookup| search.recall(&asking.session, job, lookup).await.unwrap().unwrap().text;
        let listed = recall(Lookup::Find {
            query: "walrus".into(),
            limit: 50,
            since: None,
            before: None,
        })
        .await;
        for (place, (other, ..)) in chats.iter().enumerate() {
            let opened = recall(Lookup::Open {
                id: HitId::Request(said[place].id),
                offset: 0,
            })
            .await;
            let mark = format!("number{place}");
            assert_eq!(
                (listed.contains(&mark), opened.contains(&mark)),
                (own == other, own == other),
                "{address}"
            );
            assert_eq!(
                opened.contains("number6"),
                *own == 5 && place == 6,
                "a neighbour: {opened}"
            );
        }
    }
}
