use clawcrew::config::Severity;

use crate::support::config::*;

#[test]
fn an_error_gives_line_key_and_fix() {
    let deep = format!("{{a: {}", "[".repeat(100_000));
    for (text, line, key, words) in [
        ("{\n a: 1\n b: 2\n}", 3, "", "Add a comma"),
        ("{\r\n a: 1，\r\n}", 2, "", "full-width"),
        ("{\n a: {\n", 2, "", "closing bracket"),
        ("{}\n}", 2, "", "Remove what follows"),
        ("", 1, "", "smallest config"),
        (&deep, 1, "", "nested more than 64"),
        ("```json\n{}\n```", 1, "", "Markdown fence"),
        ("[1]", 1, "", "must be an object"),
        ("{agents: {\n list: 5}}", 2, "agents.list", "must hold the agents"),
        (
            "{agents: {list: [{id: 'a'},\n {name: 'B'}]}}",
            2,
            "agents.list[1]",
            "needs an id",
        ),
        (
            "{agents: {list: [{id: 'a'}, {\n\n id: 'A'}]}}",
            3,
            "agents.list[1].id",
            "duplicate",
        ),
        (
            "{agents: {list: [{id: '../a'}]}}",
            1,
            "agents.list[0].id",
            "cannot be an agent's id",
        ),
        (
            "{agents: {defaults: {\n maxSteps: 'many'}}}",
            2,
            "agents.defaults.maxSteps",
            "whole number",
        ),
        (
            "{agents: {defaults: {systemAgent: {agentId: 'mian'}}}}",
            1,
            "agents.defaults.systemAgent.agentId",
            "\"main\"",
        ),
        ("{gateway: {port: 70000}}", 1, "gateway.port", "from 0 to 65535"),
        ("{budgets: {daily: {usd: -1}}}", 1, "budgets.daily.usd", "0 or more"),
        (
            "{budgets: {daily: {usd: '${CAP}'}}}",
            1,
            "budgets.daily.usd",
            "must have a value",
        ),
        ("{bindings: {a: 1}}", 1, "bindings", "must be a list"),
        ("{tools: {\n dney: ['exec']}}", 2, "tools.dney", "Did you mean \"deny\""),
        (
            "{channels: {slack: {dmPolicy: 'opne'}}}",
            1,
            "channels.slack.dmPolicy",
            "Did you mean \"open\"",
        ),
    ] {
        let error = error_in(text);
        assert_eq!((error.line, error.key.as_str()), (Some(line), key), "{error}");
        assert!(error.message.contains(words), "{error}");
        assert!(
            error
                .to_string()
                .starts_with(&format!("{HOME}/openclaw.json:{line}: {key}")),
            "{error}"
        );
    }
}

#[test]
fn all_errors_are_found_in_one_pass() {
    let error = try_parse(
        "{gateway: {port: []}, tools: {deny: [{}]}, agents: {defaults: {maxSteps: 0}}}",
        &[],
    );
    assert_eq!(error.unwrap_err().to_string().lines().count(), 3);
}

#[test]
fn keys_that_nothing_reads_are_listed_once_at_their_top() {
    let config = parse(
        "{meta: {a: 1}, hooks: {a: {b: '${UNSET}'}}, channels: {whatsapp: {allowFrom: 5}},
          agents: {defaults: {heartbeat: {every: '1h'}, model: 'sonnet'}, list: [{id: 'a', model: 'opus'}]}}",
    );
    let listed: Vec<_> = config
        .findings
        .iter()
        .map(|finding| (finding.key.as_str(), finding.severity))
        .collect();
    let expected = ["hooks", "channels.whatsapp", "agents.defaults.heartbeat"];
    assert_eq!(listed, expected.map(|key| (key, Severity::Unsupported)));
}

#[test]
fn what_does_not_do_what_it_seems_to_is_flagged() {
    for (text, key, words) in [
        (
            "agents: {list: [{id: 'a', workspce: 'x'}]}",
            "agents.list[0].workspce",
            "Did you mean \"workspace\"",
        ),
        ("agents: {list: [{id: 'my bot'}]}", "agents.list[0].id", "\"my-bot\""),
        (
            "agents: {list: [{id: 'a', workspace: '.'}]}",
            "agents.list[0].workspace",
            "holds the config",
        ),
        (
            "agents: {list: [{id: 'a', workspace: 'E:\\\\w'}]}",
            "agents.list[0].workspace",
            "Windows path",
        ),
        (
            "agents: {list: [{id: 'a', agentDir: 'x'}, {id: 'b', agentDir: 'x'}]}",
            "agents.list[1].agentDir",
            "another",
        ),
        (
            "agents: {list: [{id: 'writer', subagents: {allowAgents: ['writter']}}]}",
            "agents.list[0].subagents.allowAgents[0]",
            "Did you mean \"writer\"",
        ),
        (
            "routes: [{keywords: ['x'], agentId: 'mian'}]",
            "routes[0].agentId",
            "Did you mean \"main\"",
        ),
        ("routes: [{keywords: [''], agentId: 'main'}]", "routes[0]", "is ignored"),
        (
            "tools: {agentToAgent: {enabled: true}}",
            "tools.agentToAgent",
            "lists no agent",
        ),
        (
            "tools: {agentToAgent: {allow: ['*']}}",
            "tools.agentToAgent",
            "enabled: true",
        ),
        ("tools: {deny: ['exce']}", "tools.deny[0]", "Did you mean \"exec\""),
        (
            "agents: {list: [{id: 'a', tools: {profile: 'minimal', allow: ['read']}}]}",
            "agents.list[0].tools.allow",
            "alsoAllow",
        ),
        (
            "messages: {groupChat: {mentionPatterns: ['(?<=a)b']}}",
            "messages.groupChat.mentionPatterns[0]",
            "look-around",
        ),
        ("gateway: {port: 1},\n gateway: {}", "gateway", "same key on line 1"),
        (
            "gateway: {controlUi: {allowedOrigins: ['*']}}",
            "gateway.controlUi.allowedOrigins[0]",
            "whole origin",
        ),
        (
            "agents: {defaults: {userTimezone: 'Mars/Base'}}",
            "agents.defaults.userTimezone",
            "not a time zone",
        ),
        (
            "budgets: {daily: {usd: 5}}, agents: {defaults: {model: 'anthropic/unlisted'}}",
            "budgets.daily.usd",
            "anthropic/unlisted, which has no price",
        ),
    ] {
        assert_finding(&parse(&format!("{{{text}}}")), key, words);
    }
}

#[test]
fn bindings_that_can_take_no_chat_are_flagged() {
    for (channels, terms, words) in [
        ("", "channel: 'whatsapp'", "not supported"),
        ("", "channel: 'telegarm'", "Did you mean \"telegram\""),
        ("", "channel: 'feishu'", "channels.feishu is not set up"),
        (
            "feishu: {accounts: {main: {}}}",
            "channel: 'feishu', accountId: 'mian'",
            "Write one of main",
        ),
        ("feishu: {}", "channel: 'feishu', guildId: 1", "only Discord"),
        (
            "feishu: {}",
            "channel: 'feishu', peer: {kind: 'group', id: '#dev'}",
            "named with #",
        ),
        (
            "feishu: {}",
            "channel: 'feishu', peer: {kind: 'group', id: '*'}",
            "no group is on the allowlist",
        ),
        ("feishu: {}", "channel: 'feishu', peer: {id: 'oc_1'}", "is ignored"),
        (
            "feishu: {}",
            "channel: 'feishu', chatId: 'oc_1'",
            "cannot match on \"chatId\"",
        ),
        (
            "feishu: {groupPolicy: 'disabled'}",
            "channel: 'feishu', peer: {kind: 'group', id: 'a'}",
            "admits no chat",
        ),
        ("feishu: {enabled: false}", "channel: 'feishu'", "admits no chat"),
        (
            "slack: {dmPolicy: 'allowlist', allowFrom: ['U1']}",
            "channel: 'slack', peer: {kind: 'dm', id: 'U2'}",
            "allowFrom",
        ),
        (
            "discord: {}",
            "channel: 'discord', peer: {kind: 'channel', id: '#dev'}",
            "only in admitted guilds",
        ),
    ] {
        let config = parse(&format!(
            "{{channels: {{{channels}}}, bindings: [{{agentId: 'main', match: {{{terms}}}}}]}}"
        ));
        assert_finding(&config, "bindings[0]", words);
    }
}

#[test]
fn only_a_binding_that_can_never_win_is_called_shadowed() {
    let group = "peer: {kind: 'group', id: 'g'}";
    for (first, second, shadowed) in [
        (group, "peer: {kind: 'channel', id: 'channel:G'}", true),
        (group, "peer: {kind: 'dm', id: 'g'}", false),
        (
            group,
            "peer: {kind: 'group', id: 'g'}, guildId: 1, accountId: 'default'",
            true,
        ),
        ("peer: {kind: 'group', id: 'g'}, guildId: 1", group, false),
        ("guildId: 1, accountId: '*'", "guildId: '1'", true),
        ("guildId: 1", "guildId: 1, roles: [2]", false),
        ("guildId: 1, roles: [2, 3]", "guildId: 1, roles: [3]", true),
        ("guildId: 1, roles: [3]", "guildId: 1, roles: [2, 3]", false),
        ("accountId: '*'", "accountId: 'default'", false),
        ("", "accountId: 'default'", true),
    ] {
        let [first, second] =
            [first, second].map(|terms| format!("{{agentId: 'main', match: {{channel: 'discord', {terms}}}}}"));
        let config = parse(&format!(
            "{{channels: {{discord: {{token: 't'}}}}, bindings: [{first}, {second}]}}"
        ));
        let expected = shadowed.then_some("bindings[1]");
        assert_eq!(
            config.findings.first().map(|finding| finding.key.as_str()),
            expected,
            "{first} {second}"
        );
    }
}

#[test]
fn a_misspelt_limit_on_spending_is_an_error() {
    for (text, key) in [
        ("{budget: {daily: {usd: 5}}}", "budget"),
        ("{budgets: {daily: {USD: 5}}}", "budgets.daily.USD"),
    ] {
        assert_eq!(error_in(text).key, key);
    }
}

#[test]
fn a_channel_whose_plugin_is_off_stays_off() {
    for (plugins, key) in [
        ("deny: ['telegram']", "plugins.deny"),
        ("enabled: false", "plugins.enabled"),
    ] {
        let config = parse(&format!(
            "{{plugins: {{{plugins}}}, channels: {{telegram: {{botToken: '1:a'}}}}}}"
        ));
        assert!(config.accounts[0].connection.is_err());
        assert_finding(&config, key, "keeps channels.telegram off");
    }
}

#[test]
fn servers_and_keys_that_will_not_arrive_are_flagged() {
    let config = parse(
        "{agents: {list: [{id: 'a', mcpServers: {docs: {command: 'docs'}}}]},
          models: {providers: {lab: {baseUrl: 'http://lab', apiKey: 'LAB_API_KEY'}}}}",
    );
    assert_finding(&config, "agents.list[0].mcpServers", "no server");
    assert_finding(&config, "models.providers.lab.apiKey", "not set");
}
