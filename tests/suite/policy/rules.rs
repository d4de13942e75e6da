//! Allowlists and tool rules refuse what they should, and say why.

use clawcrew::{
    config::Glob,
    domain::{Access, Reach},
    policy::{self, Refusal},
};

use crate::support::config::*;

const TEAM: &str = "agents: {entries: {
    cto: {subagents: {allowAgents: ['*']}}, 'dev-1': {subagents: {allowAgents: ['Review']}}, review: {}}}";

#[test]
fn a_spawn_needs_the_allowlist_and_a_refusal_says_who_is_allowed() {
    let config = parse(&format!("{{{TEAM}}}"));
    let spawn = |from: &str, to| policy::may_spawn(&config, &from.into(), to);
    assert_eq!(spawn("dev-1", "REVIEW"), Ok("review".into()));
    assert_eq!(spawn("review", "review"), Ok("review".into()));
    assert_eq!(
        spawn("dev-1", "cto").unwrap_err().to_string(),
        "dev-1 is not allowed to spawn cto: its subagents.allowAgents does not list it. Allowed: review."
    );
    assert_eq!(
        spawn("dev-1", "reveiw").unwrap_err().to_string(),
        "There is no agent \"reveiw\". Did you mean \"review\"? Allowed: review."
    );
    for from in config.agents.keys() {
        let allowed: Vec<_> = config
            .agents
            .keys()
            .filter(|to| spawn(from.as_str(), to.as_str()).is_ok())
            .collect();
        assert_eq!(
            policy::spawnable(&config, from)
                .iter()
                .map(|agent| &agent.id)
                .collect::<Vec<_>>(),
            allowed
        );
    }
}

#[test]
fn a_send_needs_both_ends_listed() {
    let off = parse(&format!("{{{TEAM}}}"));
    assert_eq!(
        policy::may_send(&off, &"cto".into(), "review"),
        Err(Refusal::SendingOff)
    );
    let config = parse(&format!(
        "{{{TEAM}, tools: {{agentToAgent: {{enabled: true, allow: ['cto', 'dev-*']}}}}}}"
    ));
    assert!(policy::may_send(&config, &"dev-1".into(), "cto").is_ok());
    for (from, to) in [("cto", "review"), ("review", "cto")] {
        let refusal = policy::may_send(&config, &from.into(), to).unwrap_err().to_string();
        assert!(
            refusal.contains("tools.agentToAgent.allow does not list review"),
            "{refusal}"
        );
    }
    assert_eq!(
        ["cto", "review"].map(|from| policy::sendable(&config, &from.into()).len()),
        [1, 0]
    );
}

#[test]
fn only_operators_address_agents_beyond_the_bound_ones_allowlist() {
    let config = parse(&format!("{{{TEAM}}}"));
    let guest = Access {
        operator: false,
        reach: Reach::Guest,
    };
    let may = |access, to: &str| policy::may_address(&config, access, &"dev-1".into(), &to.into()).is_ok();
    assert_eq!(["dev-1", "review", "cto"].map(|to| may(guest, to)), [true, true, false]);
    assert!(may(Access::OPERATOR, "cto"));
}

#[test]
fn tool_rules_are_layered_as_in_openclaw() {
    let tools = [
        "read",
        "write",
        "exec",
        "web_fetch",
        "cron",
        "sessions_spawn",
        "tasks",
        "docs__find",
    ];
    for (global, own, allowed) in [
        ("", "", "read write exec web_fetch cron sessions_spawn tasks docs__find"),
        ("profile: 'minimal'", "", ""),
        (
            "profile: 'minimal'",
            "tools: {profile: 'messaging'}",
            "sessions_spawn tasks docs__find",
        ),
        (
            "profile: 'minimal', alsoAllow: ['read']",
            "tools: {alsoAllow: ['Web_*']}",
            "read web_fetch",
        ),
        ("profile: 'from-a-later-version'", "", ""),
        (
            "allow: ['group:fs', 'bash']",
            "tools: {allow: ['read', 'exec', 'cron']}",
            "read exec",
        ),
        ("deny: ['read']", "tools: {allow: ['group:fs']}", "write"),
        ("allow: ['sessions_spawn']", "", "sessions_spawn tasks"),
        ("allow: ['sessions_spawn'], deny: ['subagents']", "", "sessions_spawn"),
        ("deny: ['group:openclaw', 'bundle-mcp']", "", "read write exec"),
        ("", "tools: ['read']", "read"),
        (
            "profile: 'coding', exec: {security: 'deny'}, web: {fetch: {enabled: false}}, deny: '*_*'",
            "",
            "read write cron tasks",
        ),
        (
            "byProvider: {anthropic: {allow: ['read']}, openai: {deny: ['read']}}",
            "",
            "read",
        ),
        (
            "toolsBySender: {'id:guest': {allow: ['cron', 'docs__*']}}",
            "",
            "cron docs__find",
        ),
        ("", "sandbox: {mode: 'non-main'}", "read write sessions_spawn tasks"),
        (
            "",
            "sandbox: {mode: 'all', workspaceAccess: 'none'}",
            "sessions_spawn tasks",
        ),
        (
            "",
            "sandbox: {mode: 'all', workspaceAccess: 'ro'}",
            "read exec sessions_spawn tasks",
        ),
        (
            "sandbox: {tools: {allow: ['exec', 'cron']}}",
            "sandbox: {mode: 'all', workspaceAccess: 'rw'}",
            "exec cron",
        ),
        ("allow: ['exec', 'read'], exec: {host: 'node'}", "", "read"),
        ("allow: ['exec', 'read'], exec: {denylist: ['rm']}", "", "read"),
    ] {
        let config = parse(&format!(
            "{{tools: {{{global}}}, agents: {{list: [{{id: 'a', {own}}}]}}}}"
        ));
        let may = |tool: &&str| policy::may_use_tool(&config, &config.agents[0], tool, false).is_ok();
        assert_eq!(
            tools.into_iter().filter(may).collect::<Vec<_>>().join(" "),
            allowed,
            "{global} / {own}"
        );
        assert!(may(&"task_report"));
    }
}

#[test]
fn a_refused_tool_or_skill_names_the_key_and_an_agent_that_may() {
    let config = parse(
        "{tools: {subagents: {tools: {deny: ['sessions_spawn']}}}, skills: {entries: {old: {enabled: false}}},
          agents: {defaults: {skills: ['notes', 'old']}, list: [
            {id: 'writer', subagents: {allowAgents: ['media']}, tools: {deny: ['exec', 'poster']},
             skills: {allow: ['*'], deny: ['image-*']}},
            {id: 'other'}, {id: 'media', skills: ['image-*', 'poster']}]}}",
    );
    let [writer, other] = ["writer", "other"].map(|id| &config.agents[id]);
    assert_eq!(
        policy::may_use_tool(&config, writer, "exec", false)
            .unwrap_err()
            .to_string(),
        "writer is not allowed to use the tool exec: it is denied by agents.list[0].tools.deny. \
         media may use it: delegate to media."
    );
    assert_eq!(
        [false, true].map(|task| policy::may_use_tool(&config, writer, "sessions_spawn", task).is_ok()),
        [true, false]
    );
    for (agent, skill, words) in [
        (
            writer,
            "image-cover",
            "denied by agents.list[0].skills.deny. media may use it",
        ),
        (writer, "poster", "denied by agents.list[0].tools.deny"),
        (other, "poster", "not in agents.defaults.skills. media may use it."),
        (other, "old", "skills.entries.old. No other agent"),
    ] {
        let refusal = policy::may_use_skill(&config, agent, skill).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
    assert!(policy::allows_skill(&config, other, "notes") && policy::allows_skill(&config, writer, "any"));
}

#[test]
fn a_glob_matches_what_its_regular_expression_does() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut word = |letters: &[char]| {
        (0..random.usize(..6))
            .map(|_| *random.choice(letters).unwrap())
            .collect::<String>()
    };
    for _ in 0..200 {
        let pattern = word(&['a', 'B', '图', '*', '*']);
        let reference = regex::Regex::new(&format!("(?i)^{}$", pattern.replace('*', ".*"))).unwrap();
        for name in (0..20).map(|_| word(&['A', 'b', '图'])) {
            assert_eq!(
                Glob::new(&pattern).matches(&name),
                reference.is_match(&name),
                "{pattern} {name}"
            );
        }
    }
}

#[test]
fn an_agents_own_tool_settings_keep_the_restrictions_of_the_defaults() {
    for (usual, own, allowed) in [
        ("{deny: ['exec']}", "{deny: ['cron']}", "read write"),
        ("{deny: ['exec']}", "['exec', 'read']", "read"),
        (
            "{exec: {security: 'deny'}}",
            "{exec: {timeoutSeconds: 5}}",
            "read write cron",
        ),
        (
            "{exec: {security: 'deny'}}",
            "{exec: {security: 'full'}}",
            "read write exec cron",
        ),
        ("{profile: 'minimal'}", "{alsoAllow: ['cron']}", "cron"),
        ("['read']", "{deny: ['cron'], alsoAllow: ['write']}", "read write"),
        ("{allow: ['read']}", "{allow: ['write']}", "write"),
    ] {
        let config = parse(&format!(
            "{{agents: {{defaults: {{tools: {usual}}}, list: [{{id: 'a', tools: {own}}}]}}}}"
        ));
        let passes = |tool: &&str| config.agents[0].tools.iter().all(|rule| rule.permits(tool));
        let found: Vec<_> = ["read", "write", "exec", "cron"].into_iter().filter(passes).collect();
        assert_eq!(found.join(" "), allowed, "{usual} {own}");
    }
}
