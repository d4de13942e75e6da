use std::{path::Path, time::Duration};

use clawcrew::config::{ExecAsk, ExecSecurity, Limits, McpTransport, Runtime, Sandbox};

use crate::support::config::*;

#[test]
fn an_empty_config_has_the_documented_defaults() {
    let config = parse("{}");
    assert_eq!(config.limits, Limits::default());
    assert_eq!(
        (config.budgets.request.model_calls, config.budgets.daily.usd),
        (Some(1000), None)
    );
    assert_eq!(
        (config.gateway.listen.to_string().as_str(), &config.gateway.token),
        ("127.0.0.1:18789", &None)
    );
    assert!(config.agent_to_agent.is_none() && !config.web_fetch.allow_private_network);
}

#[test]
fn limits_and_budgets_are_read() {
    let config = parse(
        "{budgets: {request: {hops: 3, tokens: 9000}}, store: {retentionDays: 0.5}, agents: {
            defaults: {progressSeconds: 0.25, subagents: {runTimeoutSeconds: 0, maxSpawnDepth: '2'},
                       budgets: {daily: {tokens: 5, modelCalls: 6}}},
            list: [{id: 'a', budgets: {daily: {tokens: 0}}}]}}",
    );
    let limits = &config.limits;
    assert_eq!(
        (limits.max_hops, limits.max_spawn_depth, limits.run_timeout),
        (3, 2, None)
    );
    assert_eq!(
        (limits.progress_every, limits.retention.as_secs()),
        (Some(Duration::from_millis(250)), 12 * 3600)
    );
    assert_eq!(
        (config.budgets.request.tokens, config.budgets.request.model_calls),
        (Some(9000), Some(1000))
    );
    assert_eq!(
        (
            config.agents[0].budgets.daily.tokens,
            config.agents[0].budgets.daily.model_calls
        ),
        (Some(0), Some(6))
    );
}

#[test]
fn the_gateway_leaves_loopback_only_when_told_plainly() {
    for (settings, address) in [
        ("bind: 'lan'", "0.0.0.0"),
        ("bind: 'custom', customBindHost: '192.0.2.1'", "192.0.2.1"),
        ("bind: '::1'", "::1"),
        ("bind: 'tailnet'", "127.0.0.1"),
        ("bind: 'lan', tls: {enabled: true}", "127.0.0.1"),
    ] {
        assert_eq!(
            parse(&format!("{{gateway: {{{settings}}}}}"))
                .gateway
                .listen
                .ip()
                .to_string(),
            address
        );
    }
}

#[test]
fn an_agents_command_settings_lie_over_the_global_ones() {
    let config = parse(
        "{tools: {exec: {mode: 'ask', timeoutSec: 9, safeBins: ['jq'], readPaths: ['data']}}, agents: {entries: {
            a: {}, b: {tools: {exec: {ask: 'always', allowlist: [{pattern: 'git'}]}}},
            c: {sandbox: {mode: 'all', workspaceAccess: 'ro', docker: {network: 'bridge'}}}}}}",
    );
    let [a, b, c] = ["a", "b", "c"].map(|id| &config.agents[id].exec);
    assert_eq!(
        (a.security, a.ask, a.timeout.as_secs(), a.sandbox),
        (ExecSecurity::Allowlist, ExecAsk::OnMiss, 9, None)
    );
    assert_eq!(a.read_paths, [Path::new(HOME).join("data")]);
    assert_eq!(
        (b.ask, &b.allowlist[..]),
        (ExecAsk::Always, &["git".to_owned(), "jq".to_owned()][..])
    );
    assert_eq!(
        c.sandbox,
        Some(Sandbox {
            read_only: true,
            network: true
        })
    );
}

#[test]
fn outside_agents_start_only_what_the_config_names() {
    let config = parse(
        "{plugins: {entries: {acpx: {config: {agents: {mine: {command: 'node', args: ['my agent.mjs', '']}}}}}},
          agents: {entries: {
            line: {runtime: {type: 'command', command: './run.sh --name \"a b\"', env: {MODE: 'x'}}},
            known: {runtime: {type: 'acp', acp: {agent: 'gemini', backend: 'acpx'}}},
            registered: {runtime: {type: 'acp', acp: {agent: 'mine'}}},
            nameless: {runtime: {type: 'acp', acp: {agent: 'other'}}},
            keyless: {runtime: {type: 'command', command: 'x', env: {KEY: '${UNSET}'}}},
            confined: {sandbox: {mode: 'all', workspaceAccess: 'rw'}, runtime: {type: 'command', command: 'x y'}},
            boxed: {sandbox: {mode: 'all'}, runtime: {type: 'command', command: 'x'}}}}}",
    );
    let words = |id: &str| match &config.agents[id].runtime {
        Runtime::Acp(program) | Runtime::Command(program) => format!("{}|{}", program.command, program.args.join("|")),
        Runtime::Model => config.agents[id].models.clone().unwrap_err(),
    };
    assert_eq!(words("line"), format!("{HOME}/run.sh|--name|a b"));
    assert_eq!(
        (words("known"), words("registered")),
        ("gemini|--acp".into(), "node|my agent.mjs|".into())
    );
    assert!(words("nameless").contains("Add command") && words("keyless").contains("UNSET"));
    assert_eq!(words("confined"), "x|y");
    assert!(words("boxed").contains("sandbox"));
}

#[test]
fn mcp_servers_go_to_the_agents_that_they_are_for() {
    let config = parse(
        "{agents: {entries: {a: {}, b: {}, c: {mcpServers: []}}}, mcp: {servers: {
            'Team Docs': {command: 'docs', toolFilter: {exclude: ['admin_*']}},
            remote: {url: 'https://mcp.test/x', headers: {Authorization: 'Bearer remote-secret'}, agents: ['b']},
            old: {url: 'https://mcp.test/sse', transport: 'sse', auth: 'basic'}, off: {command: 'x', enabled: false},
            unsure: {command: 'x', enabled: '${UNSET}'}, doubtful: {command: 'x', disabled: '${UNSET}'}}}}",
    );
    let names = |id: &str| {
        config.agents[id]
            .mcp_servers
            .iter()
            .map(|server| server.name.as_str())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [names("a"), names("b"), names("c")],
        [vec!["Team-Docs"], vec!["Team-Docs", "remote"], vec![]]
    );
    assert!(!config.mcp_servers[0].tools.permits("admin_drop") && config.mcp_servers[0].tools.permits("search"));
    assert!(matches!(config.mcp_servers[1].transport, McpTransport::Http { .. }));
    assert_eq!(config.redact("remote-secret"), "[secret]");
    assert_finding(&config, "mcp.servers.old", "auth other than");
}
