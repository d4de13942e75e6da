//! `check`

use std::{fmt::Write, path::Path};

use serde::Serialize;

use super::{Context, Failure, Result};
use crate::{
    config::{Account, Agent, Config, Env, Finding, Project, Runtime, Severity, leftovers},
    domain::{AgentId, text},
    launch, projects, workflow, workspace,
};

#[derive(clap::Args)]
pub struct Args {
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    /// The config can be used.
    ok: bool,
    config: &'a Path,
    agents: Vec<AgentLine<'a>>,
    accounts: Vec<AccountLine<'a>>,
    projects: Vec<ProjectLine<'a>>,
    model_note: Option<&'a str>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AgentLine<'a> {
    id: &'a AgentId,
    default: bool,
    /// Its primary model or its program. None if it has neither.
    runs_on: Option<&'a str>,
    workspace: &'a Path,
}

#[derive(Serialize)]
struct AccountLine<'a> {
    channel: &'a str,
    id: &'a str,
    /// Why it will not connect.
    off: Option<&'a String>,
}

#[derive(Serialize)]
struct ProjectLine<'a> {
    name: &'a str,
    path: &'a Path,
    repository: bool,
    agents: Vec<&'a str>,
    check: Option<&'a str>,
}

pub fn run(cx: &Context, args: Args) -> Result {
    let loaded = Config::load(&cx.config_path, &Env::process());
    let config = loaded.as_ref().ok();
    let mut findings = match &loaded {
        Ok(config) => [
            config.findings.clone(),
            workspace::findings(config),
            launch::findings(config),
            projects::findings(config),
            workflow::file::findings(config),
            leftovers(config),
        ]
        .concat(),
        Err(error) => error.findings.clone(),
    };
    findings.sort_by_key(|finding| finding.severity);
    let report = Report {
        ok: loaded.is_ok(),
        config: &cx.config_path,
        agents: config
            .iter()
            .flat_map(|config| config.agents.values().map(|agent| agent_line(config, agent)))
            .collect(),
        accounts: config
            .iter()
            .flat_map(|config| &config.accounts)
            .map(|account| account_line(account))
            .collect(),
        projects: config
            .iter()
            .flat_map(|config| &config.projects)
            .map(project_line)
            .collect(),
        model_note: config.and_then(|config| config.model_note.as_deref()),
        findings,
    };
    cx.show(&report, describe)?;
    match report.findings.first().map(|finding| finding.severity) {
        Some(Severity::Error) => Err(Failure::Quiet(2)),
        Some(Severity::Warning) if args.strict => Err(Failure::Quiet(1)),
        _ => Ok(()),
    }
}

fn agent_line<'a>(config: &Config, agent: &'a Agent) -> AgentLine<'a> {
    let runs_on = match &agent.runtime {
        _ if agent.remote => Some("its workers"),
        Runtime::Model => agent.models.iter().flatten().next().map(|model| model.name.as_str()),
        Runtime::Acp(program) | Runtime::Command(program) => Some(program.command.as_str()),
    };
    AgentLine {
        id: &agent.id,
        default: agent.id == config.coordinator,
        runs_on,
        workspace: &agent.workspace,
    }
}

fn account_line(account: &Account) -> AccountLine<'_> {
    AccountLine {
        channel: &account.channel,
        id: &account.id,
        off: account.connection.as_ref().err(),
    }
}

fn project_line(project: &Project) -> ProjectLine<'_> {
    ProjectLine {
        name: &project.name,
        path: &project.path,
        repository: project.is_repository(),
        agents: project.agents.iter().map(AgentId::as_str).collect(),
        check: project.check.as_deref(),
    }
}

fn describe_project(project: &ProjectLine<'_>) -> String {
    let manner = match project.repository {
        true => "each task on a branch of its own, from the last commit",
        false => "in place, since it is no git repository",
    };
    let agents = project.agents.join(", ");
    let check = project
        .check
        .map(|it| format!("; checked by `{it}`"))
        .unwrap_or_default();
    format!(
        "project {}: [{agents}] work on {}, {manner}{check}\n",
        project.name,
        project.path.display()
    )
}

fn describe(report: &Report<'_>) -> String {
    let mut text = String::new();
    for AgentLine {
        id,
        default,
        runs_on,
        workspace,
    } in &report.agents
    {
        let (role, runs_on) = (
            if *default { " (coordinator)" } else { "" },
            runs_on.unwrap_or("no usable model"),
        );
        _ = writeln!(text, "agent {id}{role}: {runs_on}, in {}", workspace.display());
    }
    for AccountLine { channel, id, off } in &report.accounts {
        _ = writeln!(
            text,
            "channel {channel}, account {id}: {}",
            if off.is_some() { "off" } else { "on" }
        );
    }
    text.extend(report.projects.iter().map(describe_project));
    report.model_note.inspect(|note| _ = writeln!(text, "{note}"));
    let kinds = [
        (Severity::Error, "error", "error"),
        (Severity::Warning, "warning", "warning"),
        (Severity::Unsupported, "unsupported", "unsupported setting"),
    ];
    let mut counts = Vec::new();
    for (severity, label, noun) in kinds {
        let found = report.findings.iter().filter(|finding| finding.severity == severity);
        let lines: Vec<_> = found.map(|finding| format!("{label}: {finding}")).collect();
        if !lines.is_empty() {
            _ = writeln!(text, "\n{}", lines.join("\n"));
            counts.push(text::count(lines.len(), noun));
        }
    }
    let verdict = if report.ok { "is valid" } else { "cannot be used" };
    let counts = if counts.is_empty() {
        String::new()
    } else {
        format!(": {}", counts.join(", "))
    };
    format!("{text}\n{} {verdict}{counts}.", report.config.display())
        .trim_start()
        .into()
}
