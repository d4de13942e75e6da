//! `agents`

use super::{
    Context, Failure, Result,
    client::segment,
    table::{fields, joined, spend, table},
};
use crate::{
    config::example::{self, AddError},
    domain::text,
    gateway::agents::{AgentProfile, AgentView, TaskRecord},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the team, as the config has it
    List,
    /// Show an agent, and how its tasks have gone
    Show { id: String },
    /// Write the files of a new agent, and print its config entry
    Add {
        id: String,
        /// One line on what it is for. Agents that may delegate to it read this
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
    },
}

pub async fn run(cx: &Context, command: Command) -> Result {
    match command {
        Command::List => {
            let config = cx.config()?;
            let agents: Vec<_> = config
                .agents
                .values()
                .map(|agent| AgentProfile::of(&config, agent))
                .collect();
            cx.show(&agents, |agents| list(agents))
        }
        Command::Show { id } => cx.show(&cx.get(&format!("/api/v1/agents/{}", segment(id))).await?, show),
        Command::Add { id, description } => match example::add_agent(&*cx.config()?, &id, description.as_deref()) {
            Ok(added) => cx.show(&added, |added| {
                let (workspace, file) = (added.workspace.display(), added.entry_file.display());
                format!(
                    "Its workspace is {workspace}, and {file} holds its entry:\n\n{:#}\n\n{}",
                    added.entry, added.instruction
                )
            }),
            Err(error @ AddError::BadId(_)) => Err(Failure::invalid(error)),
            Err(error) => Err(error.into()),
        },
    }
}

fn name(agent: &AgentProfile) -> String {
    format!("{}{}", agent.id, if agent.default { " (coordinator)" } else { "" })
}

fn list(agents: &[AgentProfile]) -> String {
    let row = |agent: &AgentProfile| {
        let about = text::one_line(agent.description.as_deref().unwrap_or(&agent.name), 70);
        [
            name(agent),
            agent.model.clone().unwrap_or_else(|| "none".into()),
            joined(&agent.delegates_to, ", "),
            about,
        ]
    };
    table(&["AGENT", "MODEL", "DELEGATES TO", "ABOUT"], agents.iter().map(row))
}

fn show(
    AgentView {
        profile,
        busy,
        tasks,
        today,
    }: &AgentView,
) -> String {
    fields([
        ("Agent", name(profile)),
        ("Name", profile.name.clone()),
        ("About", profile.description.clone().unwrap_or_default()),
        ("State", if *busy { "has work to do" } else { "idle" }.into()),
        (
            "Model",
            joined(profile.model.iter().chain(&profile.fallbacks), ", then "),
        ),
        ("Problem", profile.problem.clone().unwrap_or_default()),
        ("Delegates to", joined(&profile.delegates_to, ", ")),
        ("Workspace", profile.workspace.clone()),
        ("State files", profile.agent_dir.clone()),
        ("Tasks", record(tasks)),
        ("Today", spend(today)),
    ])
}

fn record(tasks: &TaskRecord) -> String {
    let Some(mean) = tasks.mean_duration_ms else {
        return "none has ended yet".into();
    };
    let states = joined(
        tasks.by_state.iter().map(|(state, count)| format!("{count} {state}")),
        ", ",
    );
    let rate = tasks
        .success_rate
        .map(|rate| format!("{:.0}% success, ", rate * 100.0))
        .unwrap_or_default();
    format!(
        "{states}\n{rate}{} on average\n{}",
        text::duration(mean),
        spend(&tasks.usage)
    )
}
