use std::{path::Path, time::Duration};

use clawcrew::config::{self, Config, ConfigError, Env};
use tempfile::{TempDir, tempdir};

use crate::support::config::*;

fn home(files: &[(&str, &str)]) -> TempDir {
    let home = tempdir().unwrap();
    files.iter().for_each(|(name, text)| write(home.path(), name, text));
    home
}

fn load(home: &TempDir) -> Result<Config, ConfigError> {
    Config::load(&home.path().join("openclaw.json"), &Env::default())
}

fn ids(config: &Config) -> Vec<&str> {
    config.agents.keys().map(|id| id.as_str()).collect()
}

#[test]
fn every_spelling_of_a_team_gives_the_same_agents() {
    for text in [
        "{agents: {list: [{id: 'a'}, {id: '写手', default: true}]}}",
        "{agents: {entries: {a: {}, 写手: {default: 'true'}}}}",
        "{agents: {defaults: {systemAgent: {agentId: '写手'}}, list: [{id: 'a', default: true}, {id: '写手'}]}}",
        "{agents: [{id: 'a'}, {id: '写手', default: true},],}",
        "\u{feff}// note\r\n{\r\n/* x */ agents: {list: [{id: \"a\"},\r\n{id: '\\u5199手', default: true}]}}\r\n",
        r#"{"_comment": {"a": 1}, "$schema": "x", "agents": {"//": "note", "entries": {"_note": "x", "a": {},
            "写手": {"default": true, "name": null}}}}"#,
        "{agents: {list: ['// first', {_comment: 'none'}, {id: 'a'}, {id: '写手', default: true}]}}",
    ] {
        let config = parse(text);
        assert_eq!(
            (ids(&config), config.coordinator.as_str()),
            (vec!["a", "写手"], "写手"),
            "{text}"
        );
        assert_eq!(config.findings, [], "{text}");
    }
    assert_eq!(ids(&parse("{}")), ["main"]);
    assert_eq!(
        parse("{agents: {list: [{id: 7}, {id: 'b'}]}}").coordinator.as_str(),
        "7"
    );
}

#[test]
fn variables_are_filled_in_once_and_unset_ones_are_reported() {
    let config = parse_with(
        "{env: {INLINE: 'inline', vars: {WHO: 'loses'}}, gateway: {port: '${PORT}'}, agents: {list: [
            {id: 'a', name: '${WHO}/${INLINE}/$${WHO}/${lower}/${UNSET:-usual}', description: '${NOWHERE}'}]}}",
        &[("WHO", "${INLINE}\""), ("PORT", "9000")],
    );
    assert_eq!(
        config.agents[0].name.as_deref(),
        Some("${INLINE}\"/inline/${WHO}/${lower}/usual")
    );
    assert_eq!(config.gateway.listen.port(), 9000);
    assert_finding(&config, "agents.list[0].description", "NOWHERE is not set");
    assert_eq!(parse("{gateway: {port: '${PORT}'}}").gateway.listen.port(), 18789);
}

#[test]
fn secrets_come_from_references_and_are_redacted() {
    let home = home(&[
        (
            ".env",
            "\u{feff}# keys\r\nexport FROM_DOTENV=\"dotenv-secret\" # note\r\n",
        ),
        ("vault.json", r#"{"bots": {"tg": "vault-secret"}}"#),
        ("one.txt", "single-secret\n"),
        (
            "openclaw.json",
            "{secrets: {providers: {vault: {source: 'file', path: 'vault.json'},
                                    one: {source: 'file', path: 'one.txt', mode: 'singleValue'}}},
              gateway: {auth: {token: {source: 'env', provider: 'default', id: 'FROM_DOTENV'}}},
              channels: {telegram: {botToken: {source: 'file', provider: 'vault', id: '/bots/tg'}},
                         discord: {token: {source: 'file', provider: 'one', id: 'value'}},
                         slack: {botToken: {source: 'exec', provider: 'op', id: 'x'}, appToken: 'inline-secret'}},
              skills: {entries: {draw: {env: {DRAW_TOKEN: 'skill-secret', LANG: 'english'}}}}}",
        ),
    ]);
    let config = load(&home).unwrap();
    let said = config.redact("dotenv-secret vault-secret single-secret inline-secret skill-secret english");
    assert_eq!(said, "[secret] [secret] [secret] [secret] [secret] english");
    assert!(!format!("{config:?}").contains("-secret"));
    let off: Vec<_> = config
        .accounts
        .iter()
        .filter(|account| account.connection.is_err())
        .collect();
    assert_eq!(
        off.iter().map(|account| &account.channel).collect::<Vec<_>>(),
        ["slack"]
    );
    assert_finding(&config, "channels.slack", "\"exec\", which is not supported");
    assert_eq!(config.sources.len(), 4);
}

#[test]
fn includes_merge_in_order_and_findings_name_the_included_file() {
    let home = home(&[
        (
            "openclaw.json",
            "{agents: {$include: ['team/one.json5', 'team/two.json5'], defaults: {maxSteps: 7}}}",
        ),
        (
            "team/one.json5",
            "{defaults: {maxSteps: 1, maxConcurrent: 2}, list: [{$include: '../a.json5', name: 'A'}]}",
        ),
        ("team/two.json5", "{list: [\n{id: 'b',\n heartbeat: {}}]}"),
        ("a.json5", "{id: 'a', name: 'loses'}"),
    ]);
    let config = load(&home).unwrap();
    assert_eq!(
        (ids(&config), config.agents[0].name.as_deref()),
        (vec!["a", "b"], Some("A"))
    );
    assert_eq!(
        (
            config.limits.max_steps,
            config.limits.max_concurrent,
            config.sources.len()
        ),
        (7, 2, 4)
    );
    let finding = config
        .findings
        .iter()
        .find(|finding| finding.key == "agents.list[1].heartbeat")
        .unwrap();
    assert_eq!(
        (&finding.file, finding.line),
        (&home.path().join("team/two.json5"), Some(3))
    );
}

#[test]
fn bad_includes_are_refused_with_their_cause() {
    for (include, words) in [
        ("'loop.json5'", "cycle"),
        ("'gone.json5'", "gone.json5 does not exist"),
        ("'../outside.json5'", "outside the config's folder"),
        ("'deep0.json5'", "more than 10 deep"),
        ("'wide0.json5'", "more than 5000 files"),
        ("7", "must be a file's path"),
        ("'list.json5', beside: 1", "must hold an object"),
    ] {
        let root = format!("{{\nagents: {{$include: {include}}}}}");
        let home = home(&[
            ("openclaw.json", &root),
            ("loop.json5", "{$include: './openclaw.json'}"),
            ("list.json5", "[]"),
        ]);
        for level in 0..12 {
            write(
                home.path(),
                &format!("deep{level}.json5"),
                format!("{{$include: 'deep{}.json5'}}", level + 1),
            );
            let next = if level < 8 {
                format!("'wide{}.json5',", level + 1).repeat(9)
            } else {
                String::new()
            };
            write(
                home.path(),
                &format!("wide{level}.json5"),
                format!("{{$include: [{next}]}}"),
            );
        }
        let error = only_error(load(&home));
        assert!(error.key == "$include" && error.message.contains(words), "{error}");
    }
}

#[test]
fn a_file_that_is_not_a_config_says_why() {
    let home = home(&[]);
    assert!(only_error(load(&home)).message.contains("does not exist"));
    write(home.path(), "openclaw.json", b"\xff\xfe{\0}\0");
    assert!(only_error(load(&home)).message.contains("not UTF-8"));
    write(home.path(), "openclaw.json", " ".repeat(17 << 20));
    assert!(only_error(load(&home)).message.contains("16 MB"));
}

#[test]
fn workspaces_are_found_where_openclaw_left_them() {
    let team = "list: [{id: 'boss'}, {id: 'b'}, {id: 'c', workspace: 'own/../c'}]";
    for (defaults, present, expected) in [
        ("", &[][..], ["workspaces/boss", "workspaces/b", "c"]),
        ("", &["workspace", "workspace-b"], ["workspace", "workspace-b", "c"]),
        (
            "",
            &["workspace", "workspaces/boss"],
            ["workspaces/boss", "workspaces/b", "c"],
        ),
        ("workspace: 'all'", &[], ["all/boss", "all/b", "c"]),
        ("workspace: 'all'", &["all"], ["all", "all/b", "c"]),
        ("workspace: 'c'", &["c"], ["c/boss", "c/b", "c"]),
    ] {
        let home = home(&[(
            "openclaw.json",
            &format!("{{agents: {{defaults: {{{defaults}}}, {team}}}}}"),
        )]);
        present
            .iter()
            .for_each(|folder| write(home.path(), &format!("{folder}/AGENTS.md"), "x"));
        let found: Vec<_> = load(&home)
            .unwrap()
            .agents
            .values()
            .map(|agent| agent.workspace.clone())
            .collect();
        assert_eq!(
            found,
            expected.map(|folder| home.path().join(folder)),
            "{defaults} {present:?}"
        );
    }
    let alone = parse("{agents: {defaults: {workspace: '~/desk'}}}");
    assert_eq!(alone.agents[0].workspace, Path::new("/nonexistent/user/desk"));
    assert_eq!(alone.agents[0].state_dir, Path::new(HOME).join("agents/main/agent"));
}

#[tokio::test]
async fn a_watch_gives_each_save_of_any_source() {
    let home = home(&[
        ("openclaw.json", "{agents: {$include: 'team.json5'}}"),
        ("team.json5", "{list: [{id: 'a'}]}"),
    ]);
    let mut watch = config::watch(&load(&home).unwrap(), Env::default());
    let mut save = async |name, text| {
        write(home.path(), "draft", text);
        std::fs::rename(home.path().join("draft"), home.path().join(name)).unwrap();
        tokio::time::timeout(Duration::from_secs(60), watch.changed())
            .await
            .unwrap()
    };
    assert_eq!(ids(&save("team.json5", "{list: [{id: 'b'}]}").await.unwrap()), ["b"]);
    assert!(
        only_error(save("team.json5", "{$include: 'later.json5'}").await)
            .message
            .contains("does not exist")
    );
    assert_eq!(
        ids(&save("later.json5", "{list: [{id: '${WHO:-c}'}]}").await.unwrap()),
        ["c"]
    );
    assert_eq!(ids(&save(".env", "WHO=d").await.unwrap()), ["d"]);
}

#[test]
fn the_dotenv_file_may_say_where_includes_come_from() {
    let elsewhere = home(&[("team.json5", "{list: [{id: 'far'}]}")]);
    let folder = elsewhere.path().display();
    let (config, dotenv) = (
        format!("{{agents: {{$include: '{folder}/team.json5'}}}}"),
        format!("OPENCLAW_INCLUDE_ROOTS={folder}"),
    );
    assert_eq!(
        ids(&load(&home(&[("openclaw.json", &config), (".env", &dotenv)])).unwrap()),
        ["far"]
    );
}

#[test]
fn a_count_of_tokens_is_no_secret() {
    let text = "{budgets: {daily: {tokens: '${DAILY_TOKENS}'}}, gateway: {auth: {token: '${PIN_TOKEN}'}}}";
    let config = parse_with(text, &[("DAILY_TOKENS", "2000000"), ("PIN_TOKEN", "31415926")]);
    assert_eq!(config.redact("2000000 31415926"), "2000000 [secret]");
}

#[test]
fn no_damage_to_a_config_makes_loading_panic() {
    let whole: Vec<char> = "{agents:{defaults:{model:{primary:'p/m'},sandbox:{mode:'all'}},list:[{id:'甲',tools:{deny:['x']},
        runtime:{type:'command',command:'a b'},skills:['s']}]},models:{providers:{p:{baseUrl:'http://h',models:[{id:'m'}]}}},
        bindings:[{agentId:'甲',match:{channel:'discord',guildId:1,roles:[2],peer:{kind:'dm',id:'${A}'}}}],
        channels:{discord:{accounts:{a:{token:'t'}},guilds:{'1':{channels:{b:{}}}}}},budgets:{daily:{usd:1.5}}}"
        .chars()
        .collect();
    let pieces = [
        "", "{}", "[]", "null", "-1", "1e999", "NaN", "''", "'${'", "true", "[[1]]", "{a:{}}", "\\", "甲",
    ];
    let (mut random, mut loaded) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..1500 {
        let colons: Vec<_> = (0..whole.len()).filter(|&at| whole[at] == ':').collect();
        let (before, after) = whole.split_at(random.choice(colons).unwrap() + 1);
        let (before, after): (String, String) = (before.iter().collect(), after.iter().collect());
        let piece = random.choice(pieces).unwrap();
        match try_parse(
            &format!(
                "{before}{piece}{}{after}",
                if random.u8(..4) > 0 { ",moved:" } else { "" }
            ),
            &[],
        ) {
            Ok(config) => loaded += usize::from(config.agents.contains_key(&config.coordinator)),
            Err(error) => assert!(!error.to_string().is_empty()),
        }
    }
    assert!(loaded > 100, "{loaded}");
}
