//! Tracked files that git itself would run for the person, once they have merged a branch or checked it out. Changes
//! to those never reach a branch.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    Result,
    git::{fields, shown},
    repository::Repository,
};
use crate::launch::real;

/// Settings whose values name a folder of hooks, more settings, or a command.
const SETTINGS: &str = concat!(
    r"^(core\.(hookspath|fsmonitor)|include(if\..*)?\.path|filter\..*|",
    r"diff\.(external|.*\.(command|textconv))|merge\..*\.driver)$"
);
/// What the usual managers of hooks take their commands from.
const MANAGERS: [&str; 5] = [
    ".husky",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    ".lefthook.yml",
    ".lefthook",
];

#[derive(Default)]
pub(super) struct Hooks {
    /// In the project, and in lower case, since some file systems ignore the case.
    paths: Vec<PathBuf>,
    /// The person's does, so that git would take a file named `head` for `HEAD`.
    ignores_case: bool,
}

impl Hooks {
    pub async fn of(repository: &Repository) -> Result<Self> {
        let Repository { git, top, data, .. } = repository;
        // A bare repository has no checkout to run a tracked file from.
        if top == data {
            return Ok(Self::default());
        }
        let listed = git
            .ask(&["config", "-z", "--get-regexp", SETTINGS])
            .await?
            .unwrap_or_default();
        let mut folders = vec![data.join("hooks")];
        let mut named = Vec::new();
        for (key, value) in listed.split('\0').filter_map(|entry| entry.split_once('\n')) {
            if key == "core.hookspath" {
                folders.push(resolve(top, value));
            } else if key.starts_with("include") {
                named.push(resolve(data, value));
            } else {
                let words = shlex::split(value).unwrap_or_default();
                let paths = words.iter().filter(|word| word.contains(['/', '.']));
                named.extend(paths.map(|word| resolve(top, word)));
            }
        }
        let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        let installed = Vec::from_iter(entries.map(|it| it.path()).filter(|it| !is_sample(it)));
        if !installed.is_empty() {
            named.extend(MANAGERS.map(|name| top.join(name)));
        }
        // A hook is often a link to a tracked file.
        let paths = folders.into_iter().chain(named).chain(installed);
        let paths = paths.flat_map(|path| [real(&path), path]);
        let inside = paths.filter_map(|path| Some(folded(path.strip_prefix(top).ok()?.as_os_str().as_bytes())));
        let paths = inside.filter(|path| path.iter().next().is_some()).collect();
        let setting = git.ask(&["config", "--type=bool", "core.ignoreCase"]).await?;
        let ignores_case = setting.as_deref() == Some("true");
        Ok(Self { paths, ignores_case })
    }

    fn covers(&self, path: &[u8]) -> bool {
        // A folder with a HEAD is a repository, with settings of its own, to any git that starts in it.
        let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        let makes_repository = name == b"HEAD" || self.ignores_case && name.eq_ignore_ascii_case(b"HEAD");
        let path = folded(path);
        // A link in place of a folder above would lead to other hooks.
        makes_repository
            || self
                .paths
                .iter()
                .any(|hook| path.starts_with(hook) || hook.starts_with(&path))
    }

    /// The covered files that are changed by any commit of `tip` which none of the person's branches has.
    pub async fn changed_by(&self, repository: &Repository, tip: &str, start: Option<&str>) -> Result<Vec<String>> {
        let git = &repository.git;
        let args = Vec::from_iter(["rev-list", tip, "--not", "--branches"].into_iter().chain(start));
        let commits = git.feed(&args, Vec::new()).await?;
        let args = [
            "diff-tree",
            "--stdin",
            "-r",
            "-c",
            "-z",
            "--root",
            "--no-commit-id",
            "--name-only",
        ];
        let changed = git.feed(&args, commits).await?;
        let covered = fields(&changed).filter(|path| self.covers(path));
        Ok(BTreeSet::from_iter(covered.map(shown)).into_iter().collect())
    }

    /// One commit on top of `start`, with all other changes of `tip`. `index` is a file that it may use.
    pub async fn leave_out(
        &self,
        repository: &Repository,
        (start, tip): (Option<&str>, &str),
        message: &str,
        index: &Path,
    ) -> Result<String> {
        _ = fs::remove_file(index.with_added_extension("lock"));
        let git = repository.git.with(|command| command.env([("GIT_INDEX_FILE", index)]));
        let base = repository.or_empty(start).await?;
        let changes = git
            .feed(&["diff-tree", "-r", "-z", "--raw", &base, tip], Vec::new())
            .await?;
        let mut orders = Vec::new();
        for change in Vec::from_iter(fields(&changes)).chunks_exact(2) {
            let words = Vec::from_iter(change[0].split(|byte| *byte == b' '));
            if let [_, mode, _, object, _] = words[..]
                && !self.covers(change[1])
            {
                let line: [&[u8]; 6] = [mode, b" ", object, b"\t", change[1], b"\0"];
                orders.extend(line.concat());
            }
        }
        git.run(&["read-tree", &base]).await?;
        git.feed(&["update-index", "-z", "--index-info"], orders).await?;
        let tree = git.run(&["write-tree"]).await?;
        let parent = start.into_iter().flat_map(|start| ["-p", start]);
        git.run(&Vec::from_iter(
            ["commit-tree", &tree, "-m", message].into_iter().chain(parent),
        ))
        .await
    }
}

fn resolve(from: &Path, path: &str) -> PathBuf {
    let in_home = path
        .strip_prefix("~/")
        .and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| from.join(path))
}

fn is_sample(hook: &Path) -> bool {
    hook.extension().is_some_and(|extension| extension == "sample")
}

fn folded(path: &[u8]) -> PathBuf {
    OsStr::from_bytes(&path.to_ascii_lowercase()).into()
}
