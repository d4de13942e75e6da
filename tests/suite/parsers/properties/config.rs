//! Config text, `${VAR}` and globs.

use clawcrew::config::{Glob, Severity};
use serde_json::json;

use super::{Target, load};

pub const CONFIG: Target = Target {
    name: "config",
    samples: &[
        "// A team.\n{agents: {defaults: {model: {primary: 'p/m'}, maxSteps: 5, subagents: {runTimeoutSeconds: 1.5}},
            list: [{id: '墨影', default: true, tools: {deny: ['group:fs', 'e*']}, subagents: {allowAgents: ['*']}}]},
        models: {providers: {p: {baseUrl: 'http://127.0.0.1:9', apiKey: '${KEY}', api: 'ollama', models: [{id: 'm'}]}}}}",
        "{agents: {entries: {a: {name: 'A'}, b: {remote: true}}}, /* Chats. */ session: {identityLinks: {x: ['tg:1']}},
        channels: {telegram: {botToken: '$KEY', allowFrom: [12, 'tg:@ann'], groups: {'-1': {requireMention: false}}}},
        bindings: [{agentId: 'b', match: {channel: 'telegram', peer: {kind: 'dm', id: 12}}}]}",
        "{gateway: {port: 0x50, bind: 'lan', auth: {token: '${KEY}'}}, budgets: {daily: {usd: 2e3}}, _note: 'x',
        routes: [{keywords: ['a'], agentId: 'main'}], tools: {exec: {security: 'allowlist', timeoutSec: 9}}}",
    ],
    nests: &[("", "[", "]"), ("{agents:", "{a:", "}")],
    check: |input| {
        // These could make the loader read whichever of this machine's files the input happens to name.
        if ["$include", "File", "secrets", "\\"].iter().any(|word| input.contains(word)) {
            return;
        }
        let outcome = |text: &str| match load(text, &[("KEY", "hunter2-hunter2")]) {
            Ok(config) => (Vec::from_iter(config.agents.keys().cloned()), config.findings),
            Err(error) => (Vec::new(), error.findings),
        };
        let (agents, findings) = outcome(input);
        assert_eq!(agents.is_empty(), findings.iter().any(|finding| finding.severity == Severity::Error));
        assert!(agents.iter().all(|id| !id.as_str().contains(['/', ':']) && !id.as_str().starts_with('.')));
        assert!(input.contains("hunter2") || !format!("{findings:?}").contains("hunter2-hunter2"), "{findings:?}");
        assert_eq!(outcome(&input.replace('\n', "\r\n")).0, agents);
    },
};

pub const VARIABLES: Target = Target {
    name: "variables",
    samples: &["${A}/${B:-中 x}$${A}", "${A:-}${a} ${UNSET} ${1} $A ${"],
    nests: &[("", "${B:-", "}")],
    check: |input| {
        let filled = |text: &str, value: &str| {
            let config = json!({"agents": {"list": [{"id": "a", "description": format!("<{text}>")}]}});
            load(&config.to_string(), &[("A", value)]).unwrap().agents["a"]
                .description
                .clone()
                .unwrap()
        };
        if !input.is_empty() {
            assert_eq!(
                filled("${A}${B:-b}$${A}", input),
                format!("<{input}b${{A}}>"),
                "a value was read as syntax"
            );
        }
        let result = filled(input, "\u{e000}");
        assert!(input.contains("${") || result == format!("<{input}>"));
        assert!(result.len() <= input.len() + 2, "{result}");
    },
};

pub const GLOBS: Target = Target {
    name: "globs",
    samples: &["a*b*ab\naabab", "**中*\nA中", "sessions_*\nSESSIONS_send"],
    nests: &[("", "*a", "")],
    check: |input| {
        let (pattern, name) = input.split_once('\n').unwrap_or((input, ""));
        let glob = Glob::new(pattern);
        assert!(glob.matches(&glob.as_str().replace('*', "x*")));
        // The slow way: for each length, whether the pattern so far matches that much of the name.
        let name = clawcrew::domain::text::head(name, 40);
        let letters = Vec::from_iter(name.to_lowercase().chars());
        let mut reached = Vec::from_iter((0..=letters.len()).map(|length| length == 0));
        for wanted in glob.as_str().chars() {
            let reaches = |length: usize| match wanted {
                '*' => reached[..=length].contains(&true),
                _ => length > 0 && reached[length - 1] && letters[length - 1] == wanted,
            };
            reached = (0..=letters.len()).map(reaches).collect();
        }
        assert_eq!(glob.matches(name), reached[letters.len()]);
    },
};
