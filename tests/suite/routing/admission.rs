use clawcrew::routing::{self, Admission};

use super::message;
use crate::support::config::*;

/// Each case is a message, and its admission, or for an admitted one its reach. `!` marks an operator.
#[track_caller]
fn check(settings: &str, cases: &[(&str, &str)]) {
    let config = parse(&format!("{{{settings}}}"));
    for (spec, expected) in cases {
        let route = routing::route(&config, &message(spec));
        let outcome = match &route.admission {
            Admission::Admitted => format!(
                "{:?}{}",
                route.access.reach,
                if route.access.operator { "!" } else { "" }
            ),
            Admission::Refused(_) => "Refused".into(),
            other => format!("{other:?}"),
        };
        assert_eq!(outcome, *expected, "{spec}: {route:?}");
    }
}

#[test]
fn built_in_chats_are_the_operators_and_unknown_places_are_shut() {
    check(
        "channels: {feishu: {dmPolicy: 'open'}, whatsapp: {dmPolicy: 'open'}}",
        &[
            ("web group lobby unmentioned=hi", "Team!"),
            ("api direct x", "Team!"),
            ("whatsapp direct x", "Refused"),
            ("feishu direct x account=other", "Refused"),
        ],
    );
}

#[test]
fn direct_chats_follow_dm_policy() {
    for (settings, listed, stranger) in [
        ("allowFrom: [7]", "Team!", "NeedsPairing"),
        ("allowFrom: ['tg:7', 9]", "Guest", "NeedsPairing"),
        ("dmPolicy: 'allowlist', allowFrom: ['@Seven']", "Team!", "Refused"),
        ("dm: {policy: 'allowlist', allowFrom: ['user:7']}", "Team!", "Refused"),
        (
            "dmPolicy: 'allowlist', allowFrom: ['accessGroup:staff']",
            "Team!",
            "Refused",
        ),
        ("dmPolicy: 'open', allowFrom: ['*']", "Guest", "Guest"),
        ("dmPolicy: 'open', allowFrom: ['7']", "Team!", "Refused"),
        ("dmPolicy: 'disabled', allowFrom: ['7']", "Refused", "Refused"),
        ("dmPolicy: 'invitation', allowFrom: ['7']", "Refused", "Refused"),
        (
            "dmPolicy: 'open', accounts: {default: {dmPolicy: 'pairing'}}",
            "NeedsPairing",
            "NeedsPairing",
        ),
        (
            "dmPolicy: 'open', direct: {'*': {tools: {deny: ['exec']}}}",
            "Refused",
            "Refused",
        ),
    ] {
        let groups = "accessGroups: {staff: {type: 'message.senders', members: {telegram: [7], slack: [8]}}}";
        check(
            &format!("{groups}, channels: {{telegram: {{{settings}}}}}"),
            &[
                ("telegram direct 7 alias=seven", listed),
                ("telegram direct 8", stranger),
            ],
        );
    }
}

#[test]
fn named_owners_replace_the_only_allowed_person() {
    check(
        "commands: {ownerAllowFrom: ['discord:1', '*'], allowFrom: {'*': [3]}},
         channels: {discord: {allowFrom: [2]}, slack: {dmPolicy: 'open'}}",
        &[
            ("discord direct 1 text=/stop", "Team!"),
            ("discord direct 2", "Guest"),
            ("slack direct 1", "Guest"),
            ("slack direct 1 text=/stop", "Refused"),
            ("slack direct 3 text=/stop", "Guest"),
        ],
    );
}

#[test]
fn a_username_never_stands_for_somebody_elses_id() {
    check(
        "channels: {discord: {allowFrom: [4711], guilds: {ours: {users: [4711]}}}}",
        &[
            ("discord direct 4711", "Team!"),
            ("discord direct 8 alias=4711", "NeedsPairing"),
            ("discord channel 5 guild=ours from=8 alias=4711", "Refused"),
        ],
    );
    check(
        "commands: {ownerAllowFrom: ['U0OWNER', 'on_owner', 'telegram:@seven', 'feishu:1001']},
         channels: {slack: {}, telegram: {}, feishu: {}}",
        &[
            ("slack direct U0OWNER", "Team!"),
            ("telegram direct 8 alias=u0owner", "NeedsPairing"),
            ("telegram direct 7 alias=seven", "Team!"),
            ("feishu direct ou_1 alias=on_owner", "Team!"),
            ("feishu direct ou_2 alias=1001", "Team!"),
        ],
    );
}

#[test]
fn a_group_gets_in_when_the_config_names_it() {
    check(
        "bindings: [{agentId: 'main', match: {channel: 'feishu', peer: {kind: 'group', id: 'bound'}}}],
         channels: {feishu: {groupAllowFrom: ['oc_listed'], groups: {'*': {requireMention: true},
            loud: {requireMention: false}, few: {allowFrom: ['ou_1']}, shut: {enabled: false},
            unset: {allowFrom: ['${NOBODY}']}, narrow: {tools: {deny: ['exec']}}}}}",
        &[
            ("feishu group bound", "Team"),
            ("feishu group bound unmentioned=@main", "Unaddressed"),
            ("feishu group bound bot=", "Refused"),
            ("feishu group oc_listed", "TeamGroup"),
            ("feishu group other", "Refused"),
            ("feishu group loud unmentioned=hi", "TeamGroup"),
            ("feishu group few from=ou_1", "TeamGroup"),
            ("feishu group few unmentioned=hi", "Refused"),
            ("feishu group shut", "Refused"),
            ("feishu group unset", "Refused"),
            ("feishu group narrow", "Refused"),
        ],
    );
    check(
        "channels: {feishu: {groupPolicy: 'open'}}",
        &[("feishu group any", "Guest")],
    );
    check(
        "channels: {defaults: {groupPolicy: 'disabled'}, feishu: {groups: {a: {}}}}",
        &[("feishu group a", "Refused")],
    );
    check(
        "channels: {slack: {channels: {C1: {allow: true}, '#eng': {users: ['U1']}}}}",
        &[
            ("slack channel C1", "TeamGroup"),
            ("slack channel C2 name=eng from=U1", "TeamGroup"),
            ("slack channel C3", "Refused"),
        ],
    );
}

#[test]
fn a_switch_that_cannot_be_read_lets_nobody_in() {
    for unknown in ["'${UNSET}'", "''", "'<true or false>'"] {
        let feishu = |settings: &str| format!("channels: {{feishu: {{{}}}}}", settings.replace('?', unknown));
        check(&feishu("groups: {a: {enabled: ?}}"), &[("feishu group a", "Refused")]);
        check(&feishu("groups: {a: ?}"), &[("feishu group a", "Refused")]);
        check(
            &feishu("enabled: ?, dmPolicy: 'open'"),
            &[("feishu direct a", "Refused")],
        );
        check(
            &feishu("dm: {enabled: ?, policy: 'open'}"),
            &[("feishu direct a", "Refused")],
        );
        check(
            &feishu("requireMention: false, groups: {a: {requireMention: ?}}"),
            &[("feishu group a unmentioned=hi", "Unaddressed")],
        );
    }
    check(
        "channels: {feishu: {groups: {a: {enabled: '${UNSET:-true}'}}}}",
        &[("feishu group a", "TeamGroup")],
    );
}

#[test]
fn a_channels_name_never_stands_for_another_channels_id() {
    check(
        "channels: {slack: {channels: {'channel:C0123456789': {}, general2024: {}}},
            discord: {guilds: {ours: {channels: {'1100000000000000001': {}, '2024': {}}}}}}",
        &[
            ("slack channel C0123456789", "TeamGroup"),
            ("slack channel C9 name=c0123456789", "Refused"),
            ("slack channel C9 name=general2024", "TeamGroup"),
            ("discord channel 1100000000000000001 guild=ours", "TeamGroup"),
            ("discord channel 9 guild=ours name=1100000000000000001", "Refused"),
            ("discord channel 9 guild=ours name=2024", "TeamGroup"),
        ],
    );
}

#[test]
fn telegram_groups_also_check_the_sender() {
    check(
        "channels: {telegram: {allowFrom: [7], groups: {'*': {}, '-1': {groupPolicy: 'open',
            topics: {'1': {requireMention: false}, '5': {agentId: 'main'}}}}}}",
        &[
            ("telegram group -2 from=7", "Guest!"),
            ("telegram group -2 from=8", "Refused"),
            ("telegram group -1 from=8 unmentioned=hi", "TeamGroup"),
            ("telegram group -1 from=8 thread=2 unmentioned=hi", "Unaddressed"),
            ("telegram group -1 thread=5", "Refused"),
            ("telegram group -2 from=7 unmentioned=/stop", "Guest!"),
            ("telegram group -2 from=7 unmentioned=/stop@other_bot", "Unaddressed"),
        ],
    );
}

#[test]
fn a_discord_name_counts_only_in_an_admitted_guild() {
    check(
        "bindings: [{agentId: 'main', match: {channel: 'discord', peer: {kind: 'channel', id: '#dev'}}},
                    {agentId: 'main', match: {channel: 'discord', guildId: 'bound', roles: ['lead']}}],
         channels: {discord: {guilds: {ours: {}, strict: {users: [1], roles: [2], channels: {help: {}, '9': {users: ['*']}}}}}}",
        &[
            ("discord channel 5 name=dev guild=ours", "Team"),
            ("discord channel 5 name=dev guild=strangers", "Refused"),
            ("discord channel 5 guild=bound", "TeamGroup"),
            ("discord channel 5 name=help guild=strict role=2", "TeamGroup"),
            ("discord channel 5 name=help guild=strict", "Refused"),
            ("discord channel 5 name=other guild=strict from=1", "Refused"),
            ("discord channel 5 parent=9 guild=strict", "TeamGroup"),
        ],
    );
}

#[test]
fn bots_and_mention_patterns_are_heard_as_configured() {
    check(
        "agents: {list: [{id: 'main', groupChat: {mentionPatterns: ['\\\\bcrew\\\\b']}}]},
         channels: {slack: {groupPolicy: 'open', allowBots: 'mentions', channels: {loud: {requireMention: false}}}}",
        &[
            ("slack channel a unmentioned=hey,Crew!", "Guest"),
            ("slack channel a unmentioned=screw", "Unaddressed"),
            ("slack channel a bot=", "Guest"),
            ("slack channel loud bot= unmentioned=crew", "Unaddressed"),
        ],
    );
}

#[test]
fn shared_mention_patterns_count_for_an_agent_that_has_none() {
    check(
        "messages: {groupChat: {mentionPatterns: ['crew']}}, channels: {slack: {groupPolicy: 'open'}},
         agents: {list: [{id: 'main'}, {id: 'own', groupChat: {mentionPatterns: ['mine']}}]},
         bindings: [{agentId: 'own', match: {channel: 'slack', peer: {kind: 'channel', id: 'b'}}}]",
        &[
            ("slack channel a unmentioned=crew", "Guest"),
            ("slack channel b unmentioned=crew", "Unaddressed"),
            ("slack channel b unmentioned=mine", "Team"),
        ],
    );
}

#[test]
fn each_channel_has_a_list_of_who_may_speak_in_any_group() {
    for (channel, key) in [
        ("feishu", "groupSenderAllowFrom"),
        ("discord", "groupAllowFrom"),
        ("slack", "groupAllowFrom"),
    ] {
        let [listed, other] = ["ann", "bob"].map(|sender| format!("{channel} group a guild=g from={sender}"));
        check(
            &format!("channels: {{{channel}: {{groupPolicy: 'open', {key}: ['ann']}}}}"),
            &[(listed.as_str(), "Guest"), (other.as_str(), "Refused")],
        );
    }
}

#[test]
fn a_group_with_rules_that_cannot_be_kept_is_off() {
    for rule in [
        "skills: []",
        "skills: ['a']",
        "agentId: 'main'",
        "toolsBySender: {'*': {deny: ['exec']}}",
    ] {
        check(
            &format!("channels: {{feishu: {{groupPolicy: 'open', groups: {{a: {{{rule}}}}}}}}}"),
            &[("feishu group a", "Refused"), ("feishu group b", "Guest")],
        );
    }
}

#[test]
fn a_send_policy_that_denies_shuts_its_chats() {
    check(
        "session: {sendPolicy: {rules: [{action: 'deny', match: {channel: 'slack', chatType: 'group'}}]}},
         channels: {slack: {groupPolicy: 'open', dmPolicy: 'open'}, feishu: {groupPolicy: 'open'}}",
        &[
            ("slack group a", "Refused"),
            ("slack direct a", "Guest"),
            ("feishu group a", "Guest"),
        ],
    );
}
