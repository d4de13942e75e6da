//! Looking through and removing files that lie where commands write, so no link is followed.

use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt, Permissions, PermissionsExt};

use super::Amount;
use crate::{domain::Timestamp, store::pinned};

/// A file or a link.
pub(super) struct Found<'a> {
    root: &'a Dir,
    pub path: PathBuf,
    pub metadata: Metadata,
}

impl Found<'_> {
    /// None unless it is a plain file.
    pub fn hash(&self) -> Option<String> {
        pinned::hash_of(self.metadata.is_file().then(|| self.root.open(&self.path))?.ok()?).ok()
    }

    pub fn modified(&self) -> Timestamp {
        Timestamp::new(self.metadata.mtime(), self.metadata.mtime_nsec() as i32).unwrap_or(Timestamp::MAX)
    }

    /// Unlike the time of modification, this one is also new after it was moved, copied or unpacked.
    pub fn changed(&self) -> Timestamp {
        Timestamp::new(self.metadata.ctime(), self.metadata.ctime_nsec() as i32).unwrap_or(Timestamp::MAX)
    }
}

/// All that is at a path and below it.
pub(super) struct Branch<'a> {
    root: &'a Dir,
    pub files: Vec<Found<'a>>,
    /// Each comes before those in it.
    folders: Vec<PathBuf>,
}

impl<'a> Branch<'a> {
    pub fn at(root: &'a Dir, path: impl Into<PathBuf>) -> Self {
        let (mut branch, mut open) = (
            Self {
                root,
                files: Vec::new(),
                folders: Vec::new(),
            },
            vec![path.into()],
        );
        while let Some(path) = open.pop() {
            match root.symlink_metadata(&path) {
                Ok(metadata) if metadata.is_dir() => {
                    open.extend(entries(root, &path));
                    branch.folders.push(path);
                }
                Ok(metadata) => branch.files.push(Found { root, path, metadata }),
                Err(_) => {}
            }
        }
        branch
    }

    pub fn remove(self, dry_run: bool, freed: &mut Amount) {
        let Self { root, files, folders } = self;
        let folders = if dry_run { &[][..] } else { &folders[..] };
        // Go makes the folders of its modules read-only.
        for folder in folders
            .iter()
            .filter(|it| root.symlink_metadata(it).is_ok_and(|it| it.mode() & 0o200 == 0))
        {
            _ = root.set_permissions(folder, Permissions::from_mode(0o700));
        }
        for file in files
            .iter()
            .filter(|file| dry_run || root.remove_file(&file.path).is_ok())
        {
            freed.add(file.metadata.len());
        }
        folders.iter().rev().for_each(|folder| _ = root.remove_dir(folder));
    }
}

pub(super) fn entries(root: &Dir, folder: &Path) -> Vec<PathBuf> {
    root.read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| folder.join(entry.file_name()))
        .collect()
}
