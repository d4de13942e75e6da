//! Who may be given a task in a project.

use crate::{
    config::{Agent, Config, Project},
    domain::{Access, AgentId},
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ProjectRefusal {
    #[error("There is no project \"{name}\". The config's projects: [{}].", known.join(", "))]
    Unknown { name: String, known: Vec<String> },
    #[error("Work for a guest cannot use a project. Leave out `project`, and pass files instead.")]
    Guest,
    #[error(
        "{agent} does not work on {project}: projects.{project}.agents lists [{}]. Choose one of those.",
        listed.join(", ")
    )]
    Unlisted {
        agent: AgentId,
        project: String,
        listed: Vec<String>,
    },
    #[error(
        "{agent} runs on another machine (remote: true), and the project {project} is on this one. Choose an agent \
         that runs here, or pass files instead."
    )]
    Remote { agent: AgentId, project: String },
    #[error(
        "{agent} is a program that runs unconfined, and would run the settings and scripts that other agents leave in \
         {project}. An operator can give it a sandbox, or list it alone in projects.{project}.agents."
    )]
    Unconfined { agent: AgentId, project: String },
    #[error("{agent} always works in its runtime.cwd, so not in {project}. An operator can remove that key.")]
    OwnFolder { agent: AgentId, project: String },
}

/// Whether `agent` may do a task in the project called `name`, for a request with this `access`.
pub fn may_work_on<'a>(
    config: &'a Config,
    access: Access,
    agent: &Agent,
    name: &str,
) -> Result<&'a Project, ProjectRefusal> {
    if access.is_guest() {
        return Err(ProjectRefusal::Guest);
    }
    let project = config.project(name).ok_or_else(|| ProjectRefusal::Unknown {
        name: name.into(),
        known: config.projects.iter().map(|it| it.name.clone()).collect(),
    })?;
    can_work_on(agent, project).map(|()| project)
}

/// The same, whoever asks.
pub fn can_work_on(agent: &Agent, project: &Project) -> Result<(), ProjectRefusal> {
    let id = agent.id.clone();
    let name = project.name.clone();
    match agent.runtime.program() {
        _ if !project.agents.contains(&id) => Err(ProjectRefusal::Unlisted {
            agent: id,
            project: name,
            listed: project.agents.iter().map(AgentId::to_string).collect(),
        }),
        _ if agent.remote => Err(ProjectRefusal::Remote {
            agent: id,
            project: name,
        }),
        Some(program) if program.cwd.is_some() => Err(ProjectRefusal::OwnFolder {
            agent: id,
            project: name,
        }),
        Some(_) if agent.exec.sandbox.is_none() && project.agents.len() > 1 => Err(ProjectRefusal::Unconfined {
            agent: id,
            project: name,
        }),
        _ => Ok(()),
    }
}
