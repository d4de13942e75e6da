//! OpenClaw's names for tools, groups and profiles, spelt out as our tools.

use crate::config::{
    Glob, KnownTool, NameList,
    source::{Field, misspelling_of},
};

/// Tools of MCP servers are called `<server>__<tool>`.
const MCP: &str = "*__*";

/// All of OpenClaw's groups, also those whose tools we all lack.
const GROUPS: &[&str] = &[
    "group:fs",
    "group:runtime",
    "group:web",
    "group:memory",
    "group:sessions",
    "group:automation",
    "group:openclaw",
    "group:plugins",
    "group:ui",
    "group:messaging",
    "group:nodes",
    "group:agents",
    "group:media",
];

/// OpenClaw's name, then ours.
const ALIASES: &[(&str, &str)] = &[
    ("bash", "exec"),
    ("subagents", "tasks"),
    ("automations", "cron"),
    ("lobster", "workflow"),
    ("bundle-mcp", MCP),
];

/// What each profile allows. The strictest comes first.
pub const PROFILES: &[(&str, &[&str])] = &[
    ("minimal", &[]),
    ("messaging", &["group:messaging", "group:sessions", MCP]),
    (
        "coding",
        &[
            "group:fs",
            "group:runtime",
            "group:web",
            "group:sessions",
            "group:memory",
            "cron",
            MCP,
        ],
    ),
    ("full", &["*"]),
];

/// What OpenClaw lets a sandboxed session use, unless `tools.sandbox.tools` says otherwise.
pub const SANDBOXED: &[&str] = &["group:fs", "group:runtime", "group:sessions"];

pub fn ours() -> impl Iterator<Item = &'static str> {
    KnownTool::all().map(|tool| tool.name)
}

fn members(group: &str) -> impl Iterator<Item = &'static str> {
    let ours = KnownTool::all().filter(move |tool| tool.groups.contains(&group));
    ours.map(|tool| tool.name).chain((group == "plugins").then_some(MCP))
}

pub fn expand<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<Glob> {
    let mut patterns = Vec::new();
    for pattern in names.into_iter().map(Glob::new) {
        let grouped = pattern.as_str().strip_prefix("group:").into_iter().flat_map(members);
        let renamed = ALIASES
            .iter()
            .filter(|(theirs, _)| pattern.matches(theirs))
            .map(|(_, ours)| *ours);
        patterns.extend(grouped.chain(renamed).map(Glob::new));
        patterns.push(pattern);
    }
    patterns
}

/// The patterns of a list in the config.
pub fn read(list: Field<'_>) -> Vec<Glob> {
    let name = |item: Field<'_>| item.text().inspect(|name| flag_misspelling(item, &name.to_lowercase()));
    expand(
        list.items()
            .filter_map(name)
            .collect::<Vec<_>>()
            .iter()
            .map(String::as_str),
    )
}

/// An allowlist. Whoever may start tasks or commands may also look after them.
pub fn allowing(key: String, mut patterns: Vec<Glob>) -> NameList {
    if patterns.iter().any(|pattern| pattern.matches("sessions_spawn")) {
        patterns.push(Glob::new("tasks"));
    }
    if patterns.iter().any(|pattern| pattern.matches("exec")) {
        patterns.push(Glob::new("process"));
    }
    NameList { key, patterns }
}

fn flag_misspelling(item: Field<'_>, name: &str) {
    let known = ours().chain(GROUPS.iter().copied());
    let slip = misspelling_of(name, known).filter(|near| *near != name);
    if let Some(near) = slip.filter(|_| !name.contains('*')) {
        item.warn(format!("\"{name}\" is no tool. Did you mean \"{near}\"?"));
    }
}
