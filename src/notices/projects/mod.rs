//! Repositories and their worktrees.

use crate::domain::*;

notices! {
    pub enum ProjectNotice {
        Committed { id: TaskId, branch: String, files: usize, added: u64, removed: u64 },
        NotCommitted { id: TaskId, why: String },
        LeftOut { id: TaskId, files: Vec<String>, kept: String },
        InSubmodules { id: TaskId, folders: Vec<String> },
        Conflicted { id: TaskId, files: Vec<String> },
        OtherBranches { id: TaskId, branches: Vec<String> },
        Merge { branch: String, project: String },
        CannotWork { project: String, why: Notice },
        NoFolder { path: String },
        PartOfRepository { path: String, top: String },
        Overlaps { path: String, other: String },
        NoGit,
    }
}
