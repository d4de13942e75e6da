use clawcrew::routing::{self, Admission};
use serde_json::{Value, json};

use super::message;
use crate::support::config::*;

#[test]
fn the_closest_tier_wins_whatever_the_order() {
    let tiers = [
        ("peer", "peer: {kind: 'channel', id: 1234567890123456789}"),
        ("parent", "peer: {kind: 'group', id: 'channel:2'}"),
        ("wildcard", "peer: {kind: 'channel', id: '*'}"),
        ("roles", "guildId: 3, roles: ['4', '5']"),
        ("guild", "guildId: '3'"),
        ("team", "teamId: 'T6'"),
        ("account", "accountId: 'default'"),
        ("channel", "accountId: '*'"),
    ];
    let agents = tiers.map(|(id, _)| format!("{id}: {{}}")).join(",");
    let inbound = message("discord channel 1234567890123456789 parent=2 guild=3 role=5 team=T6");
    for first in 0..=tiers.len() {
        let bindings = tiers[first..]
            .iter()
            .rev()
            .map(|(id, terms)| format!("{{agentId: '{id}', match: {{channel: 'discord', {terms}}}}},"));
        let config = parse(&format!(
            "{{agents: {{entries: {{boss: {{}}, {agents}}}}}, bindings: [{}]}}",
            bindings.collect::<String>()
        ));
        assert_eq!(
            routing::route(&config, &inbound).agent.as_str(),
            tiers.get(first).map_or("boss", |(id, _)| id)
        );
    }
}

#[test]
fn a_binding_matches_only_when_all_its_terms_do() {
    let channels = "feishu: {accounts: {only: {}}}, telegram: {accounts: {default: {}, second: {}}}";
    for (terms, spec, matches) in [
        (
            "channel: 'lark', peer: {kind: 'dm', id: 'user:ou_1'}",
            "feishu direct ou_1 account=only",
            true,
        ),
        (
            "channel: 'feishu', accountId: 'default'",
            "feishu group a account=only",
            true,
        ),
        (
            "channel: 'feishu', peer: {kind: 'direct', id: 'a'}",
            "feishu group a account=only",
            false,
        ),
        ("channel: 'telegram'", "telegram group -1 account=second", false),
        (
            "channel: 'telegram', accountId: 'Second'",
            "telegram group -1 account=second",
            true,
        ),
        (
            "channel: 'telegram', peer: {kind: 'group', id: -1001}",
            "telegram group -1001 thread=7",
            true,
        ),
        (
            "channel: 'telegram', peer: {kind: 'group', id: '-1:topic:7'}",
            "telegram group -1 thread=7",
            true,
        ),
        (
            "channel: 'telegram', peer: {kind: 'group', id: '-1:topic:7'}",
            "telegram group -1 thread=8",
            false,
        ),
        (
            "channel: 'telegram', peer: {kind: 'group', id: '#dev'}",
            "telegram group -1 name=dev",
            false,
        ),
        (
            "channel: 'discord', peer: {kind: 'channel', id: '#开发'}",
            "discord channel 1 name=开发 guild=2",
            true,
        ),
        (
            "channel: 'discord', guildId: 3, peer: {kind: 'channel', id: '#dev'}",
            "discord channel 1 name=dev guild=2",
            false,
        ),
        (
            "channel: 'discord', guildId: 2, roles: [4]",
            "discord channel 1 guild=2 role=5",
            false,
        ),
        (
            "channel: 'slack', peer: {kind: 'channel', id: 'C01'}",
            "slack channel C01 thread=1.2",
            true,
        ),
        ("channel: 'slack', chatId: 'C01'", "slack channel C02", false),
        ("channel: 'webchat', accountId: '*'", "web group lobby", true),
    ] {
        let binding = format!("{{agentId: 'B', match: {{{terms}}}}}");
        let config = parse(&format!(
            "{{agents: {{entries: {{a: {{}}, b: {{}}}}}}, channels: {{{channels}}}, bindings: [{binding}]}}"
        ));
        assert_eq!(
            routing::route(&config, &message(spec)).agent.as_str() == "b",
            matches,
            "{terms} / {spec}"
        );
    }
}

#[test]
fn the_chats_of_a_binding_to_an_unknown_agent_go_to_nobody() {
    let config = parse("{bindings: [{agentId: 'mian', match: {channel: 'feishu', peer: {kind: 'group', id: 'a'}}}]}");
    let route = routing::route(&config, &message("feishu group a"));
    assert!(matches!(route.admission, Admission::Refused(why) if why.to_string().contains("\"mian\"")));
    assert_finding(&config, "bindings[0].agentId", "Did you mean \"main\"");
}

#[test]
fn the_explanation_says_why_each_binding_lost_and_what_to_paste() {
    let bindings =
        "{agentId: 'a', match: {channel: 'slack'}}, {agentId: 'a', match: {channel: 'feishu', accountId: '*'}},
        {agentId: 'b', match: {channel: 'feishu'}}, {agentId: 'a', match: {channel: 'feishu'}}";
    let config = |extra: &str| {
        parse(&format!(
            "{{agents: {{entries: {{a: {{}}, b: {{}}}}}}, bindings: [{bindings}, {extra}]}}"
        ))
    };
    let explain = |extra: &str| json!(routing::explain(&config(extra), &message("feishu group oc_1")));
    let before = explain("");
    assert_eq!(
        [&before["agentId"], &before["sessionKey"]],
        ["b", "agent:b:feishu:group:oc_1"]
    );
    let reasons: Vec<_> = before["bindings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|verdict| &verdict["reason"])
        .collect();
    assert_eq!(
        reasons,
        [
            "its channel is slack, and the message's is feishu",
            "it matches by channel, but bindings[2] is closer, by account",
            "it matches by account",
            "it matches by account, but bindings[2] comes first",
        ]
    );
    let after = explain(&before["bindingToPaste"].to_string());
    assert_eq!(
        [&before["admitted"], &after["admitted"], &after["bindings"][4]["won"]],
        [false, true, true]
    );
}

#[test]
fn the_index_finds_what_a_look_at_every_binding_would() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..150 {
        let mut binding = || {
            let mut terms = json!({ "channel": "discord" });
            let peer = json!({ "kind": random.choice(["channel", "dm"]), "id": random.choice(["1", "2", "#n", "*"]) });
            let options: [(_, Value); 4] = [
                ("peer", peer),
                ("accountId", json!(random.choice(["*", "default", "other"]))),
                ("guildId", json!(random.u8(..2))),
                ("roles", json!([random.u8(..2)])),
            ];
            options
                .into_iter()
                .filter(|_| random.bool())
                .for_each(|(key, value)| terms[key] = value);
            json!({ "agentId": "main", "match": terms })
        };
        let config = parse(&json!({ "bindings": (0..8).map(|_| binding()).collect::<Vec<_>>() }).to_string());
        for spec in [
            "channel 1 guild=0 role=1 name=n",
            "channel 3 parent=2 guild=1",
            "direct 1",
            "direct 2 account=other",
        ] {
            let verdicts = routing::explain(&config, &message(&format!("discord {spec}"))).bindings;
            let best = verdicts
                .iter()
                .filter_map(|verdict| Some((verdict.tier?, verdict.index)))
                .min();
            let winner = verdicts.iter().find(|verdict| verdict.won).map(|verdict| verdict.index);
            assert_eq!(winner, best.map(|(_, index)| index));
            let key = format!("bindings[{}]", winner.unwrap_or(usize::MAX));
            assert!(
                !config
                    .findings
                    .iter()
                    .any(|finding| finding.key == key && finding.message.contains("shadowed"))
            );
        }
    }
}

#[test]
fn session_keys_are_openclaws() {
    for (session, spec, rest) in [
        ("", "telegram direct 7 account=work", "telegram:work:direct:7"),
        ("dmScope: 'per-channel-peer'", "slack direct U1", "slack:direct:u1"),
        ("dmScope: 'per-peer'", "slack direct U1", "direct:u1"),
        (
            "dmScope: 'per-peer', identityLinks: {Ann: ['slack:U1']}",
            "slack direct U1",
            "direct:ann",
        ),
        ("dmScope: 'main'", "slack direct U1", "main"),
        ("dmScope: 'main'", "api direct Ann", "api:default:direct:Ann"),
        ("dmScope: 'main'", "web group Lobby", "web:group:Lobby"),
        ("", "telegram group -100 thread=42", "telegram:group:-100:topic:42"),
        ("", "slack channel C1 thread=1.5", "slack:channel:c1:thread:1.5"),
    ] {
        let config = parse(&format!("{{session: {{{session}}}}}"));
        let key = routing::session_key(&config, &config.coordinator, &message(spec).address);
        assert_eq!(key.as_str(), format!("agent:main:{rest}"));
    }
}
