//! The folder that holds the config and everything that clawcrew keeps.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::domain::RoutingRecord;

/// The file of variables beside the config.
pub(super) const DOTENV: &str = ".env";
/// OpenClaw's limits on commands.
pub(super) const EXEC_APPROVALS: &str = "exec-approvals.json";
pub(super) const OPENCLAW_DATABASE: &str = "state/openclaw.sqlite";

#[derive(Clone, Debug, PartialEq)]
pub struct Home(PathBuf);

impl Home {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// sled's folder.
    pub fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    /// Uploads and artifacts, named by hash.
    pub fn files(&self) -> PathBuf {
        self.store().join("files")
    }

    pub fn workflows(&self) -> PathBuf {
        self.0.join("workflows")
    }

    /// On a worker: the files that its running turns were sent, or are about to send.
    pub fn transit(&self) -> PathBuf {
        self.0.join("transit")
    }

    /// The checkouts of tasks that work on a project's repository.
    pub fn worktrees(&self) -> PathBuf {
        self.0.join("worktrees")
    }

    pub fn archive(&self) -> PathBuf {
        self.0.join("archive")
    }

    pub fn backups(&self) -> PathBuf {
        self.0.join("backups")
    }

    /// Pictures as models get them, from every chat.
    pub fn picture_cache(&self) -> PathBuf {
        self.0.join("cache/pictures")
    }

    /// The latest messages from chat platforms, one [`crate::domain::RoutingRecord`] a line, the oldest first.
    pub fn recent_messages(&self) -> PathBuf {
        self.0.join("recent-messages.jsonl")
    }

    /// What that file holds, oldest first.
    pub fn routing_records(&self) -> io::Result<Vec<RoutingRecord>> {
        let path = self.recent_messages();
        let lines = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display())))?,
        };
        // The service may be in the middle of the last line.
        Ok(lines
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect())
    }

    pub fn token_file(&self) -> PathBuf {
        self.0.join("gateway.token")
    }
}

pub const WORKFLOW_EXTENSIONS: [&str; 4] = ["lobster", "yaml", "yml", "json"];

/// The workflow files of a folder, with their names, in order.
pub fn workflow_files(folder: &Path) -> Vec<(String, PathBuf)> {
    let paths = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut files = Vec::from_iter(paths.filter_map(|path| {
        let name = path
            .file_stem()?
            .to_str()
            .filter(|name| !name.starts_with('.'))?
            .to_string();
        WORKFLOW_EXTENSIONS
            .contains(&path.extension()?.to_str()?)
            .then_some((name, path))
    }));
    files.sort();
    files
}
