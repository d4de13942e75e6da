//! The repository in a worktree. Its agent may have put anything there, so git runs in it only confined, and what git
//! says of it is not trusted.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};

use super::{
    Result, blocking,
    git::Git,
    repository::{BRANCH_PREFIX, Branch, Repository},
};
use crate::{
    config::{Agent, Config, Exec, ExecNetwork},
    domain::{Address, AgentId, Origin},
    workspace::{ProjectFolder, Workspace, WorktreeFolder},
};

/// In a worktree's folder: the files that its tasks work on, and what our own git needs to be confined.
pub(super) const FILES: &str = "work";
const CONFINEMENT: &str = "git";
/// For the agent's own git, which has no terminal and no use for upkeep.
const SETTINGS: &str = "[core]\neditor = true\nquotePath = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
/// The commit that the person has checked out, which git then knows as `origin`.
const PERSONS_HEAD: &str = "refs/remotes/origin/HEAD";
/// Of the branches that the agent has made for itself.
const KEPT_BRANCHES: &str = "--count=20";
const KEPT_STASHES: &str = "--max-count=20";

pub(super) struct Files {
    pub git: Git,
    pub path: PathBuf,
    pub objects: Vec<PathBuf>,
    pub dir: Dir,
}

impl Files {
    pub async fn open(config: &Arc<Config>, folder: &Path, from: &Repository, author: &AgentId) -> Result<Self> {
        crate::store::private_folder(&folder.join(FILES))?;
        let path = folder.join(FILES).canonicalize()?;
        let objects = from.object_folders().await?;
        let workspace = bare_workspace(config, &folder.join(CONFINEMENT))?;
        workspace.enter(ProjectFolder {
            project: String::new(),
            origin: from.top.clone(),
            worktree: Some(WorktreeFolder {
                path: path.clone(),
                objects: objects.clone(),
                unmerged: Vec::new(),
            }),
        })?;
        let git = Git::new(config, &path.join(".git"), &path, author)?.with(|command| {
            command
                .confined(&workspace)
                .env([("GIT_WORK_TREE", &path)])
                .env([("GIT_CONFIG_NOSYSTEM", "1")])
        });
        Ok(Self {
            dir: Dir::open_ambient_dir(&path, ambient_authority())?,
            git,
            path,
            objects,
        })
    }

    /// Makes a new repository, with `branch` at `commit`, and leaves the files as they are. Gives what its refs point at.
    pub async fn init(&self, from: &Repository, branch: &str, commit: Option<&str>) -> Result<BTreeSet<String>> {
        remove_git_data(&self.dir, Path::new(""));
        let format = format!("--object-format={}", from.format);
        self.git.run(&["init", "--quiet", "--template=", &format]).await?;
        let data = self.dir.open_dir(".git")?;
        data.write("config", data.read_to_string("config")? + SETTINGS)?;
        data.write("objects/info/alternates", self.objects[0].as_os_str().as_bytes())?;
        data.create_dir_all("info")?;
        for name in ["shallow", "info/exclude"] {
            if let Ok(content) = fs::read(from.data.join(name)) {
                data.write(name, content)?;
            }
        }
        let own = format!("refs/heads/{branch}");
        let mut refs = from.refs().await?;
        refs.retain(|(name, _)| *name != own);
        refs.extend(from.git.head().await?.map(|head| (PERSONS_HEAD.into(), head)));
        refs.extend(commit.map(|commit| (own.clone(), commit.to_owned())));
        self.set_refs(&refs).await?;
        self.git.run(&["symbolic-ref", "HEAD", &own]).await?;
        if commit.is_some() {
            self.git.run(&["read-tree", "HEAD"]).await?;
        }
        Ok(refs.into_iter().map(|(_, object)| object).collect())
    }

    /// Shows it the branches that other tasks have made since, so that it can merge them. Gives their commits.
    pub async fn refresh(&self, from: &Repository, own_branch: &str) -> Result<Vec<String>> {
        let current = self.git.ask(&["symbolic-ref", "--quiet", "HEAD"]).await?;
        let (ours, own) = (
            format!("refs/heads/{BRANCH_PREFIX}"),
            format!("refs/heads/{own_branch}"),
        );
        let mut refs = from.refs().await?;
        refs.retain(|(name, _)| name.starts_with(&ours) && *name != own && current.as_ref() != Some(name));
        self.set_refs(&refs).await?;
        Ok(refs.into_iter().map(|(_, commit)| commit).collect())
    }

    pub async fn is_on(&self, branch: &str) -> Result<bool> {
        let current = self.git.ask(&["symbolic-ref", "--quiet", "HEAD"]).await?;
        Ok(current.is_some_and(|name| name.strip_prefix("refs/heads/") == Some(branch)))
    }

    async fn set_refs(&self, refs: &[(String, String)]) -> Result<()> {
        let orders = String::from_iter(refs.iter().map(|(name, object)| format!("update {name} {object}\n")));
        // They are copies, and syncing hundreds would take seconds.
        let args = ["-c", "core.fsync=none", "update-ref", "--stdin"];
        self.git.feed(&args, orders.into()).await.map(drop)
    }

    /// Merges a branch, or else leaves all as it was.
    pub async fn try_merge(&self, branch: &Branch) {
        let message = format!("--message=Merge {}", branch.name);
        let args = [
            "merge",
            "--quiet",
            "--allow-unrelated-histories",
            &message,
            &branch.commit,
        ];
        if self.git.run(&args).await.is_err() {
            _ = self.git.run(&["merge", "--abort"]).await;
        }
    }

    /// Commits all files that git does not ignore. Gives the commit that is checked out, if there is one.
    pub async fn commit(&self, message: &str) -> Result<Option<String>> {
        // A command that was killed leaves this.
        _ = self.dir.remove_file(".git/index.lock");
        self.dissolve_inner_repositories().await?;
        self.git.run(&["add", "--all"]).await?;
        let is_clean = self.git.ask(&["diff", "--cached", "--quiet"]).await?.is_some();
        if !is_clean || self.dir.exists(".git/MERGE_HEAD") {
            self.git
                .feed(&["commit", "--quiet", "--file=-"], message.into())
                .await?;
        }
        Ok(self.git.head().await?.filter(|head| is_object_name(head)))
    }

    /// The commits of its branches that `HEAD` lacks.
    pub async fn other_tips(&self) -> Result<Vec<String>> {
        let format = "--format=%(objectname)";
        let args = [
            "for-each-ref",
            format,
            "--no-merged=HEAD",
            "--sort=-creatordate",
            KEPT_BRANCHES,
            "refs/heads",
        ];
        self.commits(&args).await
    }

    /// What its agent has stashed and not taken back, as when its task ends between the two.
    pub async fn stashes(&self) -> Result<Vec<String>> {
        self.commits(&["stash", "list", "--format=%H", KEPT_STASHES]).await
    }

    async fn commits(&self, args: &[&str]) -> Result<Vec<String>> {
        let listed = self.git.run(args).await?;
        Ok(listed
            .lines()
            .filter(|it| is_object_name(it))
            .map(String::from)
            .collect())
    }
}

/// A workspace with no files, keys or network, so that what an agent has planted for git gains nothing by running.
fn bare_workspace(config: &Arc<Config>, folder: &Path) -> Result<Workspace> {
    let any = &config.agents[&config.coordinator];
    let agent = Agent {
        workspace: folder.join("workspace"),
        state_dir: folder.into(),
        exec: Exec {
            network: ExecNetwork::None,
            ..Exec::default()
        },
        ..Agent::clone(any)
    };
    let origin = Origin::operator(Address::one_off(), false);
    Ok(Workspace::open(config, &Arc::new(agent), &origin, true)?)
}

pub(super) fn remove_git_data(files: &Dir, folder: &Path) {
    let path = folder.join(".git");
    _ = files.remove_file(&path).or_else(|_| files.remove_dir_all(&path));
}

fn is_object_name(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Removes a folder in which commands have worked.
pub(super) async fn remove(folder: PathBuf) -> Result<()> {
    match blocking(move || crate::sandbox::remove_folder(&folder)).await? {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}
