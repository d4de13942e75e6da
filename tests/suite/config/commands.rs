use clawcrew::domain::{Address, PeerKind, Place, RoutingRecord, Sender, Timestamp};
use serde_json::json;

use crate::support::{model::*, service::*};

const TEAM: &str = "{
    agents: {list: [{id: 'main', heartbeat: {}}, {id: 'ads', workspace: 'ads'}]},
    channels: {telegram: {allowFrom: [7], accounts: {work: {botToken: '${BOT_TOKEN}'}}}},
    bindings: [
        {agentId: 'ads', match: {channel: 'telegram', peer: {kind: 'group', id: -100}}},
        {agentId: 'adz', match: {channel: 'telegram', peer: {kind: 'group', id: -200}}},
    ],
    routes: [{keywords: ['广告'], agentId: 'ads', notify: 'main'}],
}";

fn home(config: &str) -> Home {
    let home = Home::empty();
    home.write("openclaw.json", config);
    home
}

#[test]
fn check_lists_what_is_wrong_and_writes_nothing() {
    let home = home(TEAM);
    home.write("ads/SOUL.md", b"caf\xe9");
    let said = home.run(&["check"]).ok();
    for words in [
        "openclaw.json:6: bindings[1].agentId: its chats are refused: there is no agent \"adz\". Did you mean \"ads\"?",
        "openclaw.json:2: agents.list[0].heartbeat: is not supported",
        "botToken needs the variable BOT_TOKEN",
        "SOUL.md: ",
    ] {
        assert!(said.contains(words), "{words}\n{said}");
    }
    assert_eq!(home.run(&["check", "--json"]).json()["ok"], true);
    assert_eq!(
        home.command(&["check", "--strict"]).output().unwrap().status.code(),
        Some(1)
    );
    assert_eq!(std::fs::read_dir(home.root()).unwrap().count(), 2);
}

#[test]
fn check_fails_on_a_broken_config_with_its_place() {
    let ran = home("{\n gateway: {port: 'high'}}")
        .command(&["check"])
        .output()
        .unwrap();
    assert_eq!(ran.status.code(), Some(2));
    assert!(
        String::from_utf8(ran.stdout)
            .unwrap()
            .contains("openclaw.json:2: gateway.port: must be a whole number")
    );
}

#[test]
fn routing_debug_explains_a_chat_without_its_secrets() {
    let home = home(TEAM);
    let debug = |flags: &str| home.run(&format!("routing debug {flags}").split(' ').collect::<Vec<_>>());
    for (flags, agent, session, admitted) in [
        (
            "--channel telegram --peer-kind group --peer-id -100",
            "ads",
            "agent:ads:telegram:group:-100",
            true,
        ),
        (
            "--channel telegram --peer-id -100 --sender-id 8",
            "ads",
            "agent:ads:telegram:group:-100",
            false,
        ),
        (
            "--channel telegram --peer-id -300",
            "main",
            "agent:main:telegram:group:-300",
            false,
        ),
        (
            "--channel telegram --peer-kind dm --peer-id user:7",
            "main",
            "agent:main:telegram:work:direct:7",
            true,
        ),
        (
            "--peer-id Lobby --text 写广告",
            "ads",
            "agent:ads:web:group:Lobby",
            true,
        ),
    ] {
        let found = debug(&format!("{flags} --json")).json();
        assert_eq!(
            json!([found["agentId"], found["sessionKey"], found["admitted"]]),
            json!([agent, session, admitted])
        );
    }
    let said = debug("--channel telegram --peer-id -100").ok();
    assert!(
        said.contains("won  bindings[0] → ads") && said.contains("lost bindings[1] → adz: its peer id"),
        "{said}"
    );
    assert!(
        debug("--channel telegram --peer-kind room")
            .failed(2)
            .contains("direct, dm, group or channel")
    );
    assert_eq!(std::fs::read_dir(home.root()).unwrap().count(), 1);
}

#[test]
fn routing_debug_lists_recent_messages_with_the_binding_to_paste() {
    let home = home(TEAM);
    assert_eq!(home.run(&["routing", "debug", "--json"]).json(), json!([]));
    let heard = RoutingRecord {
        at: Timestamp::UNIX_EPOCH,
        address: Address::new("telegram", "work", PeerKind::Group, "-300"),
        place: Place::default(),
        sender: Sender::named("8"),
        preview: "hello\nagain".into(),
        mentioned: true,
        agent: "main".into(),
        admitted: false,
        why: "not on the allowlist".into(),
    };
    let path = clawcrew::config::Home::new(home.root()).recent_messages();
    home.write(path.to_str().unwrap(), format!("{}\n{{\"at\":", json!(heard)));
    let said = home.run(&["routing", "debug"]).ok();
    for words in [
        "(8): hello again",
        "not on the allowlist",
        r#""accountId":"work","peer":{"kind":"group","id":"-300"}"#,
    ] {
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn an_agents_theme_reaches_its_model() {
    let model = FakeModel::answering([Answer::text("Aye.")]);
    let home = Team::new(&model, &["main"])
        .agent("main", "identity.theme", json!("an old pirate"))
        .write();
    home.run(&["send", "Hello"]).ok();
    assert!(model.requests()[0].system.contains("an old pirate"));
}

#[test]
fn a_home_of_openclaws_is_used_unharmed_and_check_says_what_stays_behind() {
    let home = home("{agents: {list: [{id: 'main'}, {id: 'writer'}]}}");
    let theirs = [
        ("workspace-writer/SOUL.md", "Terse."),
        ("cron/jobs.json", "{}"),
        ("agents/main/agent/auth-profiles.json", "{}"),
        ("agents/main/sessions/sessions.json", "{}"),
        (
            "exec-approvals.json",
            r#"{"agents": {"main": {"security": "allowlist"}}}"#,
        ),
    ];
    theirs.iter().for_each(|(name, text)| _ = home.write(name, text));
    let said = home.run(&["check"]).ok();
    for words in [
        "jobs.json: OpenClaw's schedules",
        "auth-profiles.json: OpenClaw's stored",
        "approvals.json: its limits",
    ] {
        assert!(said.contains(words), "{words}\n{said}");
    }
    // The example's workspaces/writer would take the place of workspace-writer.
    assert!(
        home.run(&["chat", "--config", "openclaw.jsn"])
            .failed(2)
            .contains("does not exist")
    );
    assert!(!home.path("workspaces").exists());
    home.run(&["send", "--rehearse", "Hello"]).ok();
    theirs
        .iter()
        .for_each(|(name, text)| assert_eq!(home.read(name), *text));
}
