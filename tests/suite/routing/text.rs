use clawcrew::routing::{self, ChatCommand};

use super::message;
use crate::support::config::*;

const TEAM: &str = "{agents: {list: [
        {id: 'main', name: 'CTO Rose', subagents: {allowAgents: ['media']}},
        {id: 'dev', name: '💻 Coder'}, {id: 'dev-1', identity: {name: '墨影'}},
        {id: 'media', groupChat: {mentionPatterns: ['@pic(ture)?s', 'art']}}]},
    channels: {feishu: {groupPolicy: 'open'}},
    routes: [{keywords: ['URGENT', '配图'], agentId: 'media', notify: 'main'}, {keywords: ['bug', 'urgent'], agentId: 'dev'}]}";

#[test]
fn a_leading_name_addresses_an_agent() {
    let config = parse(TEAM);
    for (text, agent, rest) in [
        ("@dev fix it", Some("dev"), "fix it"),
        ("  @DEV-1: fix\nit", Some("dev-1"), "fix\nit"),
        ("@dev-2 fix it", None, "@dev-2 fix it"),
        ("@developer hi", None, "@developer hi"),
        ("@cto rose, hi", Some("main"), "hi"),
        ("@coder hi", Some("dev"), "hi"),
        ("＠墨影写一篇", Some("dev-1"), "写一篇"),
        ("@dev帮我", Some("dev"), "帮我"),
        ("@pictures of cats", Some("media"), "of cats"),
        ("@art\u{2005}now", Some("media"), "now"),
        ("@artist now", None, "@artist now"),
        ("@dev", Some("dev"), ""),
        ("ask @dev", None, "ask @dev"),
        ("@", None, "@"),
    ] {
        let parsed = routing::parse(&config, text);
        assert_eq!(
            (parsed.agent, parsed.text.as_str(), parsed.command),
            (agent.map(Into::into), rest, None),
            "{text}"
        );
    }
}

#[test]
fn commands_are_told_from_paths() {
    use ChatCommand::*;
    let config = parse(TEAM);
    for (text, agent, command) in [
        ("/stop", None, Some(Stop(String::new()))),
        ("/Tasks@crew_bot all", None, Some(Tasks("all".into()))),
        (
            "@dev /save 方案.md a\nb",
            Some("dev"),
            Some(Save("方案.md a\nb".into())),
        ),
        ("/hub @dev sum up", Some("dev"), Some(Hub("sum up".into()))),
        ("/agent @dev", None, Some(Agent("@dev".into()))),
        ("/stpo now", None, Some(Unknown("stpo".into()))),
        ("/etc/hosts is odd", None, None),
        ("/run/lock is full", None, None),
        ("/usage.txt", None, None),
        ("/tmp is full", None, None),
        ("/", None, None),
    ] {
        let parsed = routing::parse(&config, text);
        assert_eq!(
            (parsed.agent, parsed.command),
            (agent.map(Into::into), command),
            "{text}"
        );
    }
}

#[test]
fn the_first_keyword_route_wins_unless_the_text_or_the_senders_rights_say_otherwise() {
    let config = parse(TEAM);
    for (spec, agent, routes_won) in [
        ("web group a text=an-Urgent-bug", "media", &[true, false][..]),
        ("web group a text=帮我配图", "media", &[true]),
        ("web group a text=@dev-1:urgent", "dev-1", &[false, false]),
        ("web group a text=ＢＵＧ", "dev", &[true]),
        ("feishu group a text=bug", "main", &[false]),
        ("feishu group a text=@dev:hello", "main", &[]),
    ] {
        let explained = routing::explain(&config, &message(spec));
        let won: Vec<_> = explained.routes.iter().map(|route| route.won).collect();
        assert_eq!((explained.agent_id.as_str(), &won[..]), (agent, routes_won), "{spec}");
    }
    assert_eq!(
        routing::keyword_route(&config, "urgent").unwrap().notify,
        Some("main".into())
    );
}
