//! The folder that holds the config and everything that clawcrew keeps.

use std::path::{Path, PathBuf};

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

    pub fn archive(&self) -> PathBuf {
        self.0.join("archive")
    }

    /// The latest messages from chat platforms, one [`crate::domain::Heard`] a line, the oldest first.
    pub fn recent_messages(&self) -> PathBuf {
        self.0.join("recent-messages.jsonl")
    }

    pub fn token_file(&self) -> PathBuf {
        self.0.join("gateway.token")
    }
}
