//! The person's repository. It gains objects, and branches and refs under `clawcrew/`. Only a merge changes more.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Result, git::Git};
use crate::{config::Config, domain::AgentId};

pub(super) const BRANCH_PREFIX: &str = "clawcrew/";
const SET_ASIDE: &str = "refs/clawcrew/dropped/";
/// The branches and tags that a worktree is shown, the latest first.
const SHOWN_REFS: &str = "--count=500";
/// Names that are tried for a new branch. A crash can leave one locked.
const SPARE_NAMES: u32 = 3;

pub(super) struct Repository {
    pub git: Git,
    /// The project's folder, and its git data, by their real paths.
    pub top: PathBuf,
    pub data: PathBuf,
    /// The hash that names its objects.
    pub format: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Branch {
    pub name: String,
    pub commit: String,
}

/// The newest branch of a worktree.
pub(super) struct Latest {
    pub branch: Branch,
    number: u32,
    /// By the person.
    checked_out: bool,
}

impl Repository {
    pub async fn open(config: &Config, folder: &Path, author: &AgentId) -> Result<Self> {
        let top = folder.canonicalize()?;
        let git_dir = Some(top.join(".git")).filter(|it| it.symlink_metadata().is_ok());
        let git = Git::new(config, git_dir.as_ref().unwrap_or(&top), &top, author)?;
        let facts = git
            .run(&["rev-parse", "--show-object-format", "--git-common-dir"])
            .await?;
        let (format, data) = facts.split_once('\n').unwrap_or_default();
        Ok(Self {
            data: top.join(data).canonicalize()?,
            format: format.into(),
            git,
            top,
        })
    }

    /// Its own folder of objects, and those that it borrows from.
    pub async fn object_folders(&self) -> Result<Vec<PathBuf>> {
        let own = self.data.join("objects").canonicalize()?;
        if !own.join("info/alternates").exists() {
            return Ok(vec![own]);
        }
        let counted = self.git.run(&["count-objects", "-v"]).await?;
        let borrowed = counted.lines().filter_map(|line| line.strip_prefix("alternate: "));
        Ok([own].into_iter().chain(borrowed.map(PathBuf::from)).collect())
    }

    /// The full name of each branch and tag, and what it points at.
    pub async fn refs(&self) -> Result<Vec<(String, String)>> {
        let format = "--format=%(refname) %(objectname)";
        let args = [
            "for-each-ref",
            format,
            "--sort=-creatordate",
            SHOWN_REFS,
            "refs/heads",
            "refs/tags",
        ];
        let listed = self.git.run(&args).await?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(name, object)| (name.into(), object.into())).collect())
    }

    pub async fn latest(&self, worktree: &str) -> Result<Option<Latest>> {
        let first = branch_name(worktree, 1);
        let format = "--format=%(refname:lstrip=2) %(objectname) %(worktreepath)";
        let pattern = format!("refs/heads/{first}*");
        let listed = self.git.run(&["for-each-ref", format, &pattern]).await?;
        let read = |line: &str| {
            let (name, rest) = line.split_once(' ')?;
            let (commit, checkout) = rest.split_once(' ')?;
            let number = match name.strip_prefix(&first)? {
                "" => 1,
                suffix => suffix.strip_prefix('-')?.parse().ok()?,
            };
            let branch = Branch {
                name: name.into(),
                commit: commit.into(),
            };
            Some(Latest {
                branch,
                number,
                checked_out: !checkout.is_empty(),
            })
        };
        Ok(listed.lines().filter_map(read).max_by_key(|latest| latest.number))
    }

    /// Points a worktree's branch at `commit`. If the person has checked the branch out, or it has commits that
    /// would be lost, a new one takes over. `ours` is where this worktree has last put it.
    pub async fn publish(&self, worktree: &str, commit: &str, ours: Option<&str>) -> Result<Branch> {
        let branch = |name: String| Branch {
            name,
            commit: commit.into(),
        };
        let mut number = 1;
        if let Some(latest) = self.latest(worktree).await? {
            let Branch { name, commit: old } = latest.branch;
            let loses_nothing = ours == Some(old.as_str()) || self.git.contains(commit, &old).await?;
            let may_move = loses_nothing && !latest.checked_out;
            if old == commit || may_move && self.set(&name, commit, &old).await.is_ok() {
                return Ok(branch(name));
            }
            number = latest.number.saturating_add(1);
        }
        let last = number.saturating_add(SPARE_NAMES);
        loop {
            let name = branch_name(worktree, number);
            match self.set(&name, commit, "").await {
                Err(_) if number < last => number += 1,
                made => return made.map(|()| branch(name)),
            }
        }
    }

    /// Keeps a commit that is no part of a worktree's result, and gives the name of its branch.
    pub async fn keep(&self, worktree: &str, commit: &str) -> Result<String> {
        let name = format!(
            "{BRANCH_PREFIX}{worktree}-also-{}",
            crate::domain::text::head(commit, 8)
        );
        let full = format!("refs/heads/{name}");
        if self
            .git
            .ask(&["rev-parse", "--quiet", "--verify", &full])
            .await?
            .is_none()
        {
            self.set(&name, commit, "").await?;
        }
        Ok(name)
    }

    /// Keeps a commit whose changes to hooks were dropped, under a ref that is no branch. Gives the ref.
    pub async fn set_aside(&self, commit: &str) -> Result<String> {
        let name = format!("{SET_ASIDE}{}", crate::domain::text::head(commit, 8));
        self.git.run(&["update-ref", "--no-deref", &name, commit]).await?;
        Ok(name)
    }

    /// It fails unless the branch is at `old`; or, if that is empty, does not exist.
    async fn set(&self, branch: &str, commit: &str, old: &str) -> Result<()> {
        let full = format!("refs/heads/{branch}");
        self.git
            .run(&["update-ref", "--no-deref", &full, commit, old])
            .await
            .map(drop)
    }

    /// `commit`, or for none the tree that has no files.
    pub async fn or_empty(&self, commit: Option<&str>) -> Result<String> {
        match commit {
            Some(commit) => Ok(commit.into()),
            None => self.git.run(&["hash-object", "-t", "tree", "--stdin"]).await,
        }
    }
}

pub(super) fn branch_name(worktree: &str, number: u32) -> String {
    match number {
        1 => format!("{BRANCH_PREFIX}{worktree}"),
        _ => format!("{BRANCH_PREFIX}{worktree}-{number}"),
    }
}
