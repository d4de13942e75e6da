//! What people type: commands, `@agent`, hub commands, session keys and times.

use std::sync::LazyLock;

use clawcrew::{
    config::Config,
    domain::{Address, AgentId, PeerKind, SessionKey, Timing, When, text},
    hub::{self, HubCommand, Next},
    routing,
};
use jiff::{Timestamp, tz::TimeZone};

use super::{Target, load};

static TEAM: LazyLock<Config> = LazyLock::new(|| {
    let team = "{agents: {list: [{id: 'main', name: 'CTO Rose'}, {id: 'dev', name: '💻 Coder'},
        {id: 'dev-1', identity: {name: '墨影'}}, {id: 'media', groupChat: {mentionPatterns: ['@pic(ture)?s']}}]},
        routes: [{keywords: ['urgent', '配图'], agentId: 'media'}]}";
    load(team, &[]).unwrap()
});

pub const COMMANDS: Target = Target {
    name: "commands",
    samples: &[
        "@dev-1: /save 方案.md a\nb",
        "＠墨影／Tasks@crew_bot all",
        "/hub @cto rose, 配图",
        "@pictures /stpo",
        "@coder",
    ],
    nests: &[("", "@dev /hub ", "")],
    check: |input| {
        let parsed = routing::parse(&TEAM, input);
        assert!(
            input.trim_end().ends_with(&parsed.text),
            "words were lost or changed: {parsed:?}"
        );
        assert!(
            parsed
                .agent
                .as_ref()
                .is_none_or(|agent| TEAM.agents.contains_key(agent))
        );
        assert_eq!(routing::parse(&TEAM, &format!("\u{feff}{input} \r\n")), parsed);
        assert_eq!(
            routing::parse(&TEAM, &format!("@dev {input}")).agent,
            Some("dev".into())
        );

        let sentence = format!("say {input}");
        let plain = routing::parse(&TEAM, &sentence);
        assert_eq!(
            (plain.agent, plain.command, plain.text.as_str()),
            (None, None, sentence.trim())
        );
        assert!(routing::keyword_route(&TEAM, &format!("{input} URGENT")).is_some());
    },
};

pub const HUB: Target = Target {
    name: "hub",
    samples: &[
        "b.md @dev /hub a.md ../方案.MD sum up",
        "pipe dev → main->@media go",
        "debate @dev @main @media rounds=3 tea",
        "评审 @dev：安全 @main:cost a.md look",
        "relay dev main rounds=10 story",
        "on a.md @dev save=b check it",
        "on a run ship",
        "show a",
        "off a",
    ],
    nests: &[("pipe dev", "→dev", "")],
    check: |input| {
        let resolve = |name: &str| {
            TEAM.agents
                .get(name)
                .map(|agent| agent.id.clone())
                .ok_or_else(|| clawcrew::notices::Notice::verbatim(name))
        };
        for command in [
            HubCommand::parse_hub(input, &resolve),
            HubCommand::parse_save(input, &resolve),
        ] {
            let (files, prompt): (Vec<String>, _) = match command {
                Ok(HubCommand::Ask {
                    files, save, prompt, ..
                }) => (files.into_iter().chain(save).collect(), Some(prompt)),
                Ok(HubCommand::Play {
                    seats,
                    rounds,
                    files,
                    prompt,
                    ..
                }) => {
                    assert!((2..=12).contains(&seats.len()) && (1..=10).contains(&rounds));
                    (files, Some(prompt))
                }
                Ok(HubCommand::Trigger(file, Some(Next::Agent { save, prompt, .. }))) => {
                    (save.into_iter().chain([file]).collect(), Some(prompt))
                }
                Ok(HubCommand::Show(file) | HubCommand::Trigger(file, _)) => (vec![file], None),
                _ => continue,
            };
            assert!(prompt.is_none_or(|prompt| !prompt.is_empty() && input.trim_end().ends_with(&prompt)));
            for file in files.iter().filter(|file| *file != "*") {
                assert!(
                    !file.contains(['/', '\\', '\0']) && !file.starts_with('.'),
                    "{file} leaves the hub"
                );
                assert_eq!(
                    hub::file_name(file).ok().as_ref(),
                    Some(file),
                    "the hub refuses its own name"
                );
            }
        }
    },
};

pub const SESSION_KEYS: Target = Target {
    name: "session-keys",
    samples: &[
        "agent:main:rehearsal:hub:web:group:a",
        "agent:墨影:feishu:group:oc_1:topic:om_2",
        "Ann\nann",
    ],
    nests: &[("agent:a:", "rehearsal:", "")],
    check: |input| {
        if let Some(key) = SessionKey::parse(input) {
            let rehearsal = key.for_rehearsal(true);
            assert!(input.starts_with(&format!("agent:{}:", key.agent())) && key.as_str() == input);
            assert_eq!(rehearsal.agent(), key.agent());
            assert_eq!(rehearsal.for_rehearsal(true), rehearsal);
        }
        let (one, other) = input.split_once('\n').unwrap_or((input, ""));
        let agent = AgentId::from("dev");
        for channel in ["web", "api", "weixin", "telegram"] {
            let key = |kind, peer| routing::session_key(&TEAM, &agent, &Address::new(channel, "default", kind, peer));
            let same = if channel == "telegram" {
                one.to_lowercase() == other.to_lowercase()
            } else {
                one == other
            };
            assert_ne!(key(PeerKind::Direct, one), key(PeerKind::Group, other));
            for kind in [PeerKind::Direct, PeerKind::Group] {
                assert_eq!(SessionKey::parse(key(kind, one).as_str()).unwrap().agent(), agent);
                assert_eq!(key(kind, one) == key(kind, other), same, "two chats share a session");
            }
        }
    },
};

pub const TIMES: Target = Target {
    name: "times",
    samples: &[
        "*/15 2,9-17 L JAN-MAR 1-5",
        "0 30 2 * * SUN#2",
        "@daily",
        "1d 2h 30m",
        "PT1.5S",
        "2030-03-10T02:30+08:00",
    ],
    nests: &[("", "1,", "")],
    check: |input| {
        // The clocks there go forward within a day.
        let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
        let now: Timestamp = "2030-03-09T12:00:00.5Z".parse().unwrap();
        let (given, none) = (Some(input.to_owned()), Timing::default);
        let every = |every| Timing { every, ..none() };
        for timing in [
            Timing {
                cron: given.clone(),
                ..none()
            },
            Timing {
                at: given.clone(),
                ..none()
            },
            every(given),
        ] {
            let Ok(when) = timing.resolve(now, &zone) else { continue };
            let first = when.next(now, &zone).unwrap().unwrap();
            assert!(first > now && when.next(first, &zone).unwrap().is_none_or(|second| second > first));
            assert_eq!(serde_json::from_value::<When>(serde_json::json!(when)).unwrap(), when);
            if let When::Every { ms, .. } = when {
                let shown = every(Some(text::duration(ms))).resolve(now, &zone);
                assert!(
                    matches!(shown, Ok(When::Every { ms: again, .. }) if ms - again < 60_000),
                    "{shown:?}"
                );
            }
        }
    },
};
