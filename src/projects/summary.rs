//! What a branch would bring to the person's, as git counts it.

use std::cmp::Reverse;

use super::{
    Result,
    git::{fields, shown},
    repository::Repository,
};
use crate::domain::{DiffSummary, FileChange};

/// Files that a report names.
pub(super) const LISTED: usize = 12;

impl Repository {
    /// The diff of `commit` since it left the person's branch, and the files in which it has conflict markers.
    pub async fn summarise(&self, commit: &str) -> Result<(DiffSummary, Vec<String>)> {
        let fork = match self.git.head().await? {
            Some(head) => self.git.ask(&["merge-base", &head, commit]).await?,
            None => None,
        };
        let base = self.or_empty(fork.as_deref()).await?;
        let args = ["diff-tree", "-r", "-z", "--numstat", &base, commit];
        let counted = self.git.feed(&args, Vec::new()).await?;
        let mut files = Vec::from_iter(fields(&counted).filter_map(file_change));
        files.sort_by_key(|file| Reverse(file.added + file.removed));
        let diff = DiffSummary {
            file_count: files.len(),
            added: files.iter().map(|file| file.added).sum(),
            removed: files.iter().map(|file| file.removed).sum(),
            files: files.into_iter().take(LISTED).collect(),
        };
        let args = [
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--diff-filter=d",
            "-G^<{7} ",
            &base,
            commit,
        ];
        let marked = self.git.feed(&args, Vec::new()).await?;
        Ok((diff, fields(&marked).take(LISTED).map(shown).collect()))
    }
}

fn file_change(line: &[u8]) -> Option<FileChange> {
    let mut parts = line.splitn(3, |byte| *byte == b'\t');
    let mut number = || Some(str::from_utf8(parts.next()?).ok()?.parse::<u64>().unwrap_or(0));
    let added = number()?;
    let removed = number()?;
    Some(FileChange {
        path: shown(parts.next()?),
        added,
        removed,
    })
}
