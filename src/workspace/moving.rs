//! A session's work in progress, for when it goes on in another machine's workspace.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use cap_std::fs::{MetadataExt, OpenOptions, OpenOptionsExt};

use super::{Blobs, Folder, Result, Workspace};
use crate::domain::FileRef;

/// What one call may add: files, and the size of each.
const MAX_FILES: usize = 50;
const MAX_BYTES: u64 = 8 << 20;
/// Names that one search looks at, those nearest to the root first.
const MAX_LOOKED: usize = 5_000;
/// Files are stamped by a clock that may be a few ticks behind.
const SLACK: Duration = Duration::from_millis(20);
/// Folders of what is built or received, at any depth.
const PASSED_OVER: [&str; 4] = ["node_modules", "target", "__pycache__", "inbox"];
/// Each machine has its own.
const MEMORY: [&str; 2] = ["memory", "MEMORY.md"];
/// It lies among the notes, which never travel.
const IDENTITY: &str = "memory/.workspace-id";

/// Makes the workspace, and gives what tells it from an earlier or another one at the same path. That is nothing if it
/// cannot be written to.
pub fn identity(workspace: &Path) -> Result<String> {
    let dir = Folder::open_or_create(workspace)?.dir;
    let read_or_make = || -> io::Result<String> {
        dir.create_dir_all(MEMORY[0])?;
        let mut options = OpenOptions::new();
        options
            .read(true)
            .append(true)
            .create(true)
            .custom_flags(libc::O_NONBLOCK);
        let (mut file, mut id) = (dir.open_with(IDENTITY, &options)?.into_std(), String::new());
        // Workers that share the workspace may start at the same moment.
        file.lock()?;
        if (&file)
            .take(uuid::fmt::Hyphenated::LENGTH as u64)
            .read_to_string(&mut id)?
            == 0
        {
            id = uuid::Uuid::new_v4().to_string();
            file.write_all(id.as_bytes())?;
        }
        Ok(id)
    };
    Ok(read_or_make().unwrap_or_default())
}

impl Workspace {
    /// Pins the file that a call `named`, or else the files that have changed `since`, as far as the limits go.
    /// Gives the names of the others too.
    pub fn pin_work(&self, blobs: &Blobs, named: Option<String>, since: SystemTime) -> (Vec<FileRef>, Vec<String>) {
        let (mut pinned, mut left) = (Vec::new(), Vec::new());
        for path in named.map_or_else(|| self.changed(since - SLACK), |path| vec![path]) {
            let Some(spot) = self.writable(&path).ok().filter(|spot| !is_memory(&spot.path)) else {
                continue;
            };
            let Some(metadata) = spot.metadata().ok().flatten().filter(|it| it.is_file()) else {
                continue;
            };
            match (metadata.len() <= MAX_BYTES && pinned.len() < MAX_FILES).then(|| self.pin(blobs, &path)) {
                Some(Ok(file)) => pinned.push(file),
                _ => left.push(
                    spot.path
                        .strip_prefix(".")
                        .unwrap_or(&spot.path)
                        .to_string_lossy()
                        .into(),
                ),
            }
        }
        (pinned, left)
    }

    /// Makes the file of that name what it was when it was pinned.
    pub fn restore(&self, blobs: &Blobs, file: &FileRef) -> Result<()> {
        let spot = self.writable(&file.name)?;
        // The files of a folder that was handed over were each kept when they were made.
        if is_memory(&spot.path) || file.is_folder() {
            return Ok(());
        }
        let _lock = spot.lock();
        let content = blobs.open(file)?;
        self.before_changing(&spot.absolute())?;
        spot.replace(spot.metadata()?.as_ref(), content).map(drop)
    }

    pub(super) fn changed(&self, since: SystemTime) -> Vec<String> {
        let since = since.duration_since(UNIX_EPOCH).unwrap_or_default();
        let since = (since.as_secs() as i64, i64::from(since.subsec_nanos()));
        let (mut folders, mut changed, mut left) = (VecDeque::from([PathBuf::from(".")]), Vec::new(), MAX_LOOKED);
        while let Some(folder) = folders.pop_front().filter(|_| left > 0) {
            for entry in self
                .folder()
                .dir
                .read_dir(&folder)
                .into_iter()
                .flatten()
                .flatten()
                .take(left)
            {
                left -= 1;
                let (Ok(name), Ok(metadata)) = (entry.file_name().into_string(), entry.metadata()) else {
                    continue;
                };
                let path = folder.join(&name);
                if name.starts_with('.') || PASSED_OVER.contains(&name.as_str()) || is_memory(&path) {
                    continue;
                }
                // Unlike the time of modification, this one is also new after a copy or a rename.
                if metadata.is_file() && (metadata.ctime(), metadata.ctime_nsec()) >= since {
                    changed.push(path.to_string_lossy().into());
                } else if metadata.is_dir() {
                    folders.push_back(path);
                }
            }
        }
        changed
    }
}

pub(super) fn is_memory(path: &Path) -> bool {
    MEMORY.iter().any(|name| path.starts_with(Path::new(".").join(name)))
}
