//! Repositories inside a worktree. Git commits only a pointer to each, so their files would go with the worktree.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use super::{
    Result,
    checkout::{Files, remove_git_data},
    git::{fields, shown},
};

/// How deep repositories inside repositories are looked for.
const MAX_NESTING: usize = 8;
/// The mode of a pointer to a repository, as git lists it.
const POINTER: &[u8] = b"160000 ";

impl Files {
    /// Turns each one that is no submodule into a plain folder.
    pub async fn dissolve_inner_repositories(&self) -> Result<()> {
        self.untrack_stray_pointers().await?;
        for _ in 0..MAX_NESTING {
            let args = ["ls-files", "-z", "--others", "--exclude-standard"];
            let untracked = self.git.feed(&args, Vec::new()).await?;
            let inner = Vec::from_iter(fields(&untracked).filter(|path| path.ends_with(b"/")));
            if inner.is_empty() {
                break;
            }
            for folder in inner {
                remove_git_data(&self.dir, as_path(folder));
            }
        }
        Ok(())
    }

    /// `git add` makes those, of a repository that the agent has cloned or started.
    async fn untrack_stray_pointers(&self) -> Result<()> {
        let mut stray = self.filled_pointers().await?;
        if stray.is_empty() {
            return Ok(());
        }
        let args = ["config", "-z", "--file=.gitmodules", "--get-regexp", r"\.path$"];
        let listed = self.git.ask(&args).await?.unwrap_or_default();
        for (_, submodule) in listed.split('\0').filter_map(|entry| entry.split_once('\n')) {
            stray.retain(|path| path != submodule.as_bytes());
        }
        let args = ["update-index", "-z", "--force-remove", "--stdin"];
        self.git.feed(&args, stray.join(&0)).await.map(drop)
    }

    /// The full paths of the submodules that hold files or commits which exist nowhere else.
    pub async fn changed_submodules(&self) -> Result<Vec<String>> {
        let mut changed = Vec::new();
        for path in self.filled_pointers().await? {
            if !self.is_as_fetched(&String::from_utf8_lossy(&path)).await {
                changed.push(format!("{}/{}", self.path.display(), shown(&path)));
            }
        }
        Ok(changed)
    }

    async fn is_as_fetched(&self, submodule: &str) -> bool {
        let inside = ["-C", submodule, "--git-dir=.git", "--work-tree=."];
        let files: &[&str] = &["status", "--porcelain"];
        let commits: &[&str] = &["rev-list", "--max-count=1", "--all", "--not", "--remotes", "--tags"];
        for question in [files, commits] {
            let args = [&inside[..], question].concat();
            if !self.git.run(&args).await.is_ok_and(|found| found.is_empty()) {
                return false;
            }
        }
        true
    }

    /// The tracked pointers whose folders hold anything. A checkout leaves them empty.
    async fn filled_pointers(&self) -> Result<Vec<Vec<u8>>> {
        let listed = self.git.feed(&["ls-files", "-z", "--stage"], Vec::new()).await?;
        let pointers = fields(&listed).filter(|entry| entry.starts_with(POINTER));
        let paths = pointers.filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1));
        let is_filled = |path: &[u8]| self.dir.read_dir(as_path(path)).is_ok_and(|mut it| it.next().is_some());
        Ok(paths.filter(|path| is_filled(path)).map(<[u8]>::to_vec).collect())
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
