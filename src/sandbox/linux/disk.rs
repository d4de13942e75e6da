//! How much a command has written. Asking a file system how full it is costs nothing, so the command's folders are
//! searched only once that has grown by enough to matter.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use rustix::fs::{StatVfs, statfs, statvfs};

use crate::sandbox::Limit;

/// The kernel's number for that file system.
const TMPFS: u32 = 0x0102_1994;
/// What a file counts as at least, since a disk also runs out of files.
const FILE: u64 = 4096;
/// Room for what can be written between two looks, on top of the store's reserve.
const MARGIN: u64 = 512 << 20;
/// What a command may write even on a full disk, so that it can still tidy up.
const ALWAYS: u64 = 16 << 20;

pub struct Disk {
    folders: Vec<PathBuf>,
    /// A folder on each of their file systems.
    systems: Vec<PathBuf>,
    /// The one of those that the store is on too, and the bytes to leave free there.
    reserve: Option<(PathBuf, u64)>,
    limit: u64,
    /// In seconds, as a file's times are.
    started: i64,
    /// The least that was in use on them all.
    least: u64,
    /// How much they had grown at the last search, and how much of that was the command's.
    searched: (u64, u64),
}

impl Disk {
    /// Files in a tmpfs take memory, so there the limit is no more than `memory`.
    pub fn new(mut folders: Vec<PathBuf>, limit: u64, memory: u64, store: &Path, reserve: u64) -> Self {
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        let device = |path: &Path| fs::metadata(path).ok().map(|found| found.dev());
        let mut systems = folders.clone();
        systems.sort_by_cached_key(|folder| device(folder));
        systems.dedup_by_key(|folder| device(folder));
        let in_memory = systems
            .iter()
            .any(|folder| statfs(folder).is_ok_and(|it| it.f_type as u32 == TMPFS));
        let shared = systems.iter().find(|folder| device(folder) == device(store));
        let started = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .map_or(0, |now| now.as_secs().cast_signed())
            - 1;
        Self {
            reserve: shared.map(|folder| (folder.clone(), reserve)),
            limit: if in_memory { limit.min(memory) } else { limit },
            least: used(&systems),
            searched: (0, 0),
            folders,
            systems,
            started,
        }
    }

    /// What is free beyond the store's reserve.
    fn room(&self) -> u64 {
        let room = self
            .reserve
            .as_ref()
            .and_then(|(it, reserve)| Some(free(&statvfs(it).ok()?).saturating_sub(*reserve)));
        room.unwrap_or(u64::MAX)
    }

    pub fn largest_file(&self) -> u64 {
        self.limit.min((self.room() / 2).max(ALWAYS))
    }

    /// `nameless` gives the bytes in files that it holds open but has removed.
    pub fn passed(&mut self, nameless: impl FnOnce() -> u64) -> Option<Limit> {
        let now = used(&self.systems);
        self.least = self.least.min(now);
        let (grown, (grown_then, own_then)) = (now - self.least, self.searched);
        let is_tight = self.room() < MARGIN && self.limit > ALWAYS;
        let allowed = if is_tight { ALWAYS } else { self.limit };
        // What others write must not have us search at every look.
        let since = grown.saturating_sub(grown_then);
        if own_then + since <= allowed || own_then <= allowed && since < allowed / 16 {
            self.searched.0 = grown_then.min(grown);
            return None;
        }
        let own = self.changed_bytes(allowed).saturating_add(nameless()).min(grown);
        self.searched = (grown, own);
        (own > allowed).then_some(if is_tight {
            Limit::FreeSpace
        } else {
            Limit::Disk(self.limit)
        })
    }

    /// The size of the files that have changed since it started. The count stops once it is past `enough`.
    fn changed_bytes(&self, enough: u64) -> u64 {
        let (mut left, mut bytes) = (self.folders.clone(), 0);
        while let Some(folder) = left.pop().filter(|_| bytes <= enough) {
            let entries = match fs::read_dir(&folder) {
                Ok(entries) => entries,
                // A new folder that we cannot look into may hold anything.
                Err(error) if error.raw_os_error() == Some(libc::ENAMETOOLONG) => return u64::MAX,
                Err(_) if fs::symlink_metadata(&folder).is_ok_and(|it| it.ctime() >= self.started) => return u64::MAX,
                Err(_) => continue,
            };
            for (entry, found) in entries
                .flatten()
                .filter_map(|entry| entry.metadata().ok().map(|it| (entry, it)))
            {
                if found.ctime() >= self.started {
                    bytes += (found.blocks() * 512).max(FILE);
                }
                left.extend(found.is_dir().then(|| entry.path()));
            }
        }
        bytes
    }
}

fn used(systems: &[PathBuf]) -> u64 {
    let used = |it: StatVfs| {
        it.f_blocks.saturating_sub(it.f_bfree) * it.f_frsize + it.f_files.saturating_sub(it.f_ffree) * FILE
    };
    systems.iter().filter_map(|folder| statvfs(folder).ok()).map(used).sum()
}

fn free(system: &StatVfs) -> u64 {
    // Some file systems have no fixed number of files.
    let files = if system.f_files == 0 {
        u64::MAX
    } else {
        system.f_favail.saturating_mul(FILE)
    };
    files.min(system.f_bavail * system.f_frsize)
}
