//! Projects: folders outside the workspaces, in which tasks are done.
//!
//! In a git repository each session's tasks get a worktree. It is not one of git's linked worktrees, which share their
//! hooks, settings and refs with the person's checkout. It is a repository of its own that borrows the person's objects,
//! and that its agent may change at will. So git runs in it only confined, and all that comes out of it is a pack of
//! objects, which git checks as it would a stranger's.

mod checkout;
mod checkup;
mod git;
mod hooks;
mod inner;
mod merging;
mod repository;
mod summary;
mod worktree;

use std::{io, path::PathBuf, sync::Arc};

pub use checkup::findings;
pub use merging::{MergeError, Merged, is_task_branch, merge};
pub use worktree::Worktree;

use crate::{
    config::{Agent, Config},
    domain::{Access, Checkout, Notice, WorktreeId},
    notices::ProjectNotice,
    policy::{self, ProjectRefusal},
    sandbox::SandboxError,
    workspace::{ProjectFolder, WorkspaceError},
};

type Result<T> = std::result::Result<T, ProjectError>;

#[derive(Debug, thiserror::Error)]
pub enum ProjectError {
    #[error(transparent)]
    Refused(#[from] ProjectRefusal),
    #[error("{0} is not a folder. Make it, or correct the project's path")]
    NoFolder(PathBuf),
    #[error("{path} overlaps {other}, which is {what}. Keep a project apart from that")]
    Overlaps {
        path: PathBuf,
        other: PathBuf,
        what: String,
    },
    #[error("{path} is a part of the repository {top}. Make that the project's path")]
    PartOfRepository { path: PathBuf, top: PathBuf },
    #[error("the project is in a git repository, and git is not on the service's PATH. Install git")]
    NoGit,
    #[error("git {command} failed: {why}")]
    Git { command: String, why: String },
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error("cannot use the worktree's files: {0}")]
    Io(#[from] io::Error),
}

impl ProjectError {
    /// Why a task in `project` has failed. What git or the system has said stays in their words.
    pub fn notice(&self, project: &str) -> Notice {
        let shown = |path: &PathBuf| path.display().to_string();
        let why = match self {
            Self::NoFolder(path) => ProjectNotice::NoFolder { path: shown(path) }.into(),
            Self::Overlaps { path, other, .. } => ProjectNotice::Overlaps {
                path: shown(path),
                other: shown(other),
            }
            .into(),
            Self::PartOfRepository { path, top } => ProjectNotice::PartOfRepository {
                path: shown(path),
                top: shown(top),
            }
            .into(),
            Self::NoGit => ProjectNotice::NoGit.into(),
            other => Notice::verbatim(other.to_string()),
        };
        ProjectNotice::CannotWork {
            project: project.into(),
            why,
        }
        .into()
    }
}

/// Gives the folder that a task works in, and sets it up if this is the task's first turn.
pub async fn prepare(config: &Arc<Config>, agent: &Agent, access: Access, wanted: &Checkout) -> Result<ProjectFolder> {
    let project = policy::may_work_on(config, access, agent, &wanted.worktree.project)?;
    let (shared, checked) = (config.clone(), project.clone());
    blocking(move || checkup::check_folder(&shared, &checked)).await??;
    let mut folder = ProjectFolder {
        project: project.name.clone(),
        origin: project.path.clone(),
        worktree: None,
    };
    if !project.is_repository() {
        return Ok(folder);
    }
    if !Worktree::lock(config, &wanted.worktree).await.serves(wanted.task) {
        // A task that it builds on may still be open, or have ended just now.
        for name in &wanted.from {
            let source = WorktreeId {
                name: name.clone(),
                ..wanted.worktree.clone()
            };
            Worktree::lock(config, &source).await.save().await?;
        }
    }
    let worktree = Worktree::lock(config, &wanted.worktree).await;
    folder.worktree = Some(worktree.prepare(&project.path, &agent.id, wanted).await?);
    Ok(folder)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    Ok(tokio::task::spawn_blocking(work).await?)
}
