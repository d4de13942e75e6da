//! From files to a snapshot. Loading connects nowhere, runs nothing and writes nothing.

mod access;
mod agents;
mod approvals;
mod bindings;
mod catalog;
mod channels;
mod guests;
mod models;
mod nats;
mod programs;
mod projects;
mod queue;
mod roster;
mod settings;
mod thinking;
mod tool_names;
mod tool_rules;
mod web_search;
mod workspaces;

pub use channels::Settings;
use std::path::{Path, PathBuf};

use approvals::Approvals;
use indexmap::IndexSet;
use roster::Roster;

use super::{
    Config, ConfigError, Env, Finding, Home, Secret, Severity,
    home::{DOTENV, EXEC_APPROVALS},
    source::{self, Context, Field, Files, clean_path},
};

impl Config {
    pub fn load(path: &Path, env: &Env) -> Result<Self, ConfigError> {
        build(None, path, env)
    }

    /// As [`Config::load`], for a file at `path` that holds `text`.
    pub fn parse(text: &str, path: &Path, env: &Env) -> Result<Self, ConfigError> {
        build(Some(text), path, env)
    }
}

fn build(text: Option<&str>, path: &Path, env: &Env) -> Result<Config, ConfigError> {
    let path = clean_path(&std::path::absolute(path).unwrap_or_else(|_| path.into()));
    let home = path.parent().unwrap_or(&path).to_owned();
    let mut files = Files::default();
    let loaded = with_dotenv(env, &path, &mut files).and_then(|env| Ok((files.tree(text, &path, &env)?, env)));
    let (tree, env) = loaded.map_err(|fault| ConfigError {
        findings: vec![fault],
        sources: distinct(&files.paths),
    })?;

    let mut context = Context::new(&tree, env, home, files);
    for (name, value) in settings::variables(context.root()) {
        context.env.set_default(&name, &value);
    }
    let approvals = Approvals::read(&context);
    let mut config = read(context.root(), path, &approvals);

    let paths = &context.files.borrow().paths;
    config.sources = distinct(paths);
    config.add_secrets(context.secrets.take().into_iter().map(Secret::new));
    let redacted = |finding: Finding| Finding {
        message: config.redact(&finding.message),
        ..finding
    };
    config.findings = source::findings(&tree, paths).into_iter().map(redacted).collect();
    let unreadable = |problem| Finding::about_file(Severity::Warning, context.home.join(EXEC_APPROVALS), problem);
    config.findings.extend(approvals.problem().map(unreadable));
    if config
        .findings
        .iter()
        .any(|finding| finding.severity == Severity::Error)
    {
        return Err(ConfigError {
            findings: config.findings,
            sources: config.sources,
        });
    }
    Ok(config)
}

fn with_dotenv(env: &Env, config: &Path, files: &mut Files) -> Result<Env, Finding> {
    let (mut env, path) = (env.clone(), config.with_file_name(DOTENV));
    if path.is_file() {
        env.add_dotenv(&files.read_whole(&path)?);
    }
    Ok(env)
}

fn distinct(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().collect::<IndexSet<_>>().into_iter().cloned().collect()
}

fn read(root: Field<'_>, path: PathBuf, approvals: &Approvals) -> Config {
    root.accept(&["meta", "wizard"]);
    let roster = Roster::read(root);
    let models = models::Models::read(root, roster.defaults);
    let budgets = settings::overall_budgets(root);
    let mcp_servers = programs::mcp_servers(root, &roster);
    let accounts = channels::accounts(root, roster.defaults);
    Config {
        path,
        home: Home::new(&root.context.home),
        agents: agents::read(root, &roster, &models, &mcp_servers, approvals),
        limits: settings::limits(root, roster.defaults),
        budgets,
        guests: guests::read(root),
        queue: queue::queue_modes(root),
        projects: projects::read(root, &roster),
        language: settings::language(roster.defaults),
        timezone: settings::timezone(roster.defaults),
        gateway: settings::gateway(root),
        nats: nats::read(root, &roster),
        compaction: settings::compaction(roster.defaults),
        pictures: models.pictures(),
        agent_to_agent: agents::agent_to_agent(root, &roster),
        delegated_tools: tool_rules::rule(root.at("tools.subagents.tools"), "tools.subagents.tools"),
        skills: settings::skills(root),
        web_fetch: settings::web_fetch(root),
        web_search: web_search::read(root),
        mcp_servers: mcp_servers.into_iter().map(|offer| offer.server).collect(),
        tool_search: programs::tool_search(root),
        bindings: bindings::read(root, &roster, &accounts),
        accounts,
        routes: bindings::routes(root, &roster),
        sessions: bindings::session_rules(root),
        owners: access::owners(root),
        commanders: access::commanders(root),
        model_note: models.note(),
        coordinator: roster.coordinator,
        findings: Vec::new(),
        sources: Vec::new(),
        secrets: Vec::new(),
        rehearsing: false,
    }
}
