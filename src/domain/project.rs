//! A task's part in a project: where it works, and what it has left there.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{TaskId, is_default, text};

/// As a task's `project`, it keeps the task in its agent's workspace.
pub const NO_PROJECT: &str = "none";

/// Where the tasks of one session work, so that rework goes on in the same branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorktreeId {
    pub project: String,
    /// Of its folder and its branch.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskProject {
    pub worktree: WorktreeId,
    /// Tasks whose work it starts from, besides those that it comes after.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Vec<TaskId>,
    /// None until the task has ended and its work has been committed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Option<Changes>,
}

/// What a runner needs to set up its task's worktree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub worktree: WorktreeId,
    pub task: TaskId,
    /// For the message of its commit.
    pub title: String,
    /// The names of the worktrees whose work it starts from, the nearest first.
    pub from: Vec<String>,
}

/// What git says of a task's work. No model writes any of it. It is empty for a folder that is no repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Changes {
    pub in_repository: bool,
    /// The branch that holds the result: its own, or the one that it started from if it has added nothing.
    pub branch: Option<String>,
    pub own_branch: bool,
    pub commit: Option<String>,
    /// This task has moved the branch.
    pub changed: bool,
    /// What merging the branch into the person's would bring.
    pub diff: DiffSummary,
    /// Branches that it was to start from, and has not merged.
    pub unmerged: Vec<String>,
    /// Files that it has left conflict markers in.
    pub conflicted: Vec<String>,
    /// Files whose changes were dropped, because git would run them for the person.
    pub left_out: Vec<String>,
    /// The ref that keeps its work with those changes.
    pub left_out_in: Option<String>,
    /// The folders of submodules in which it has made changes. No branch holds those, so its worktree is kept.
    pub changed_submodules: Vec<String>,
    /// Branches that keep commits which it made beside its result, and what it had stashed.
    pub other_branches: Vec<String>,
    /// Why its work could not be committed, and where the files are kept.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DiffSummary {
    pub file_count: usize,
    pub added: u64,
    pub removed: u64,
    /// Those with the most changed lines.
    pub files: Vec<FileChange>,
}

/// Such as `2 files, +12 -3: a.js +10 -3, b.js +2 -0`.
impl fmt::Display for DiffSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, +{} -{}",
            text::count(self.file_count, "file"),
            self.added,
            self.removed
        )?;
        for (index, FileChange { path, added, removed }) in self.files.iter().enumerate() {
            write!(f, "{} {path} +{added} -{removed}", if index == 0 { ':' } else { ',' })?;
        }
        f.write_str(if self.file_count > self.files.len() {
            ", …"
        } else {
            ""
        })
    }
}

/// A binary file has no lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileChange {
    pub path: String,
    pub added: u64,
    pub removed: u64,
}
