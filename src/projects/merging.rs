//! Merging a task's branch into the person's own. It is the one change to their checkout, and an operator approves it.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use super::{
    ProjectError,
    git::{fields, shown},
    repository::{BRANCH_PREFIX, Repository},
};
use crate::{
    config::{Config, Project},
    domain::{AgentId, DiffSummary},
};

/// Why nothing was merged.
#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    #[error("the project has no such branch. Name one that a task's result gave, which starts with {BRANCH_PREFIX}")]
    NoSuchBranch,
    #[error("the person has no branch checked out")]
    NoCheckout,
    #[error("it conflicts with {0}. Have its task run `git merge origin` and resolve the conflicts, then merge again")]
    Conflicts(String),
    #[error("it would overwrite {0}, which the person has not committed")]
    WouldOverwrite(String),
    #[error(transparent)]
    Failed(#[from] ProjectError),
}

pub struct Merged {
    /// The person's branch.
    pub into: String,
    /// Empty if it had all of the branch already.
    pub diff: DiffSummary,
}

/// Whether it can be the name of a task's branch, and so means nothing else to git or in a chat.
pub fn is_task_branch(name: &str) -> bool {
    let is_plain = |rest: &str| rest.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    name.strip_prefix(BRANCH_PREFIX).is_some_and(is_plain)
}

/// Merges all of `branch` or nothing. The person's uncommitted work stays as it is, and none of their hooks runs.
pub async fn merge(config: &Config, project: &Project, by: &AgentId, branch: &str) -> Result<Merged, MergeError> {
    let repository = Repository::open(config, &project.path, by).await?;
    let git = &repository.git;
    let full = format!("refs/heads/{branch}");
    let tip = git.ask(&["rev-parse", "--quiet", "--verify", &full]).await?;
    let tip = tip.filter(|_| is_task_branch(branch)).ok_or(MergeError::NoSuchBranch)?;
    let into = git.ask(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await?;
    let into = into.filter(|_| repository.top != repository.data);
    let into = into.ok_or(MergeError::NoCheckout)?;
    let (diff, _) = repository.summarise(&tip).await?;
    let target = match git.head().await? {
        Some(head) if git.contains(&head, &tip).await? => return Ok(Merged { into, diff }),
        Some(head) if git.contains(&tip, &head).await? => tip,
        // The commit is made apart from the checkout, so that a conflict leaves nothing there.
        Some(head) => {
            let tree = git.ask(&["merge-tree", "--write-tree", &head, &tip]).await?;
            let tree = tree.ok_or_else(|| MergeError::Conflicts(into.clone()))?;
            let message = format!("Merge {branch}");
            git.run(&["commit-tree", &tree, "-p", &head, "-p", &tip, "-m", &message])
                .await?
        }
        None => check_first_files(&repository, &tip).await.map(|()| tip)?,
    };
    let args = [
        "merge",
        "--quiet",
        "--ff-only",
        "--no-squash",
        "--no-autostash",
        "--no-overwrite-ignore",
        &target,
    ];
    git.run(&args).await?;
    Ok(Merged { into, diff })
}

/// Before a repository's first commit, git overwrites ignored files whatever it is told.
async fn check_first_files(repository: &Repository, tip: &str) -> Result<(), MergeError> {
    let args = ["ls-tree", "-r", "-z", "--name-only", tip];
    let listed = repository.git.feed(&args, Vec::new()).await?;
    let is_free = |name: &[u8]| {
        let found = repository.top.join(OsStr::from_bytes(name)).symlink_metadata();
        found.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
    };
    let taken = fields(&listed).find(|name| !is_free(name));
    taken.map_or(Ok(()), |name| Err(MergeError::WouldOverwrite(shown(name))))
}
