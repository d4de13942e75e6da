//! Whether a project's folder can be worked in, for a task and for `check`. It only looks, and it blocks.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{ProjectError, Result, git};
use crate::{
    config::{Config, Finding, Project, Severity},
    launch::real,
    policy,
};

pub fn findings(config: &Config) -> Vec<Finding> {
    let mut found = Vec::new();
    for project in &config.projects {
        let mut warn = |key: &str, message: String| {
            found.push(Finding {
                severity: Severity::Warning,
                file: config.path.clone(),
                line: None,
                key: format!("projects.{}.{key}", project.name),
                message,
            });
        };
        if let Err(problem) = check_folder(config, project) {
            warn("path", problem.to_string());
        }
        for agent in project.agents.iter().filter_map(|id| config.agents.get(id)) {
            if let Err(refusal) = policy::can_work_on(agent, project) {
                warn("agents", refusal.to_string());
            }
        }
    }
    found
}

pub(super) fn check_folder(config: &Config, project: &Project) -> Result<()> {
    let path = real(&project.path);
    if !path.is_dir() {
        return Err(ProjectError::NoFolder(project.path.clone()));
    }
    for (other, what) in kept_apart(config) {
        let other = real(&other);
        if other.starts_with(&path) || path.starts_with(&other) {
            return Err(ProjectError::Overlaps { path, other, what });
        }
    }
    if project.is_repository() {
        return git::program(config).map(drop);
    }
    // In both cases, working there in place would change the person's checkout.
    let repositories = config.projects.iter().filter(|other| other.is_repository());
    if let Some(other) = repositories.map(|it| real(&it.path)).find(|it| it.starts_with(&path)) {
        let what = "another project's repository".into();
        return Err(ProjectError::Overlaps { path, other, what });
    }
    match path.ancestors().find(|folder| folder.join(".git").exists()) {
        Some(top) if tracks_files_in(config, top, &path)? => Err(ProjectError::PartOfRepository {
            top: top.into(),
            path: path.clone(),
        }),
        _ => Ok(()),
    }
}

/// The service's files must stay hidden from a project's agents, and the project's git data from all commands.
fn kept_apart(config: &Config) -> Vec<(PathBuf, String)> {
    let own = [config.path.clone(), config.home.store(), config.home.worktrees()];
    let mut paths = Vec::from_iter(own.map(|path| (path, String::from("the service's own"))));
    for agent in config.agents.values() {
        let id = &agent.id;
        paths.push((agent.workspace.clone(), format!("the workspace of {id}")));
        paths.push((agent.state_dir.clone(), format!("the state folder of {id}")));
        let granted = agent.exec.write_paths.iter().cloned();
        paths.extend(granted.map(|path| (path, format!("in the tools.exec.writePaths of {id}"))));
    }
    paths
}

fn tracks_files_in(config: &Config, top: &Path, folder: &Path) -> Result<bool> {
    let listed = Command::new(git::program(config)?)
        .args(git::NO_HOOKS)
        .args(["--literal-pathspecs", "ls-files", "--error-unmatch", "--"])
        .arg(folder)
        .env_clear()
        .env("GIT_DIR", top.join(".git"))
        .current_dir(top)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()?;
    Ok(listed.success())
}
