//! Changing files without losing what a parallel session wrote.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, Read},
    path::Path,
};

use cap_std::fs::{Metadata, MetadataExt, OpenOptions};
use parking_lot::{Mutex, MutexGuard};

use super::{Result, Workspace, WorkspaceError, bounds::Spot};

const MAX_EDIT_BYTES: u64 = 16 << 20;

/// Tells one version of a file from the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    inode: u64,
    bytes: u64,
    modified: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self { inode: file.ino(), bytes: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

pub(super) fn digest(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Spot {
    /// Keeps every other session of this process from changing the file. Hold one at a time: files share locks.
    pub(super) fn lock(&self) -> MutexGuard<'static, ()> {
        static LOCKS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];
        LOCKS[digest(self.absolute()) as usize % LOCKS.len()].lock()
    }

    pub(super) fn parent(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The whole of a file that is about to be edited.
    pub(super) fn text(&self) -> Result<(String, Metadata)> {
        let (file, metadata) = self.open()?;
        if metadata.len() > MAX_EDIT_BYTES {
            return Err(WorkspaceError::TooLarge { path: self.shown.clone(), limit: MAX_EDIT_BYTES });
        }
        let text = io::read_to_string(file).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => WorkspaceError::NotText(self.shown.clone()),
            _ => self.error()(error),
        })?;
        Ok((text, metadata))
    }

    /// Readers, and a restart after a crash, find all of the old content or all of the new.
    pub(super) fn replace(&self, old: Option<&Metadata>, mut content: impl Read) -> Result<Stamp> {
        let dir = &self.folder.dir;
        let draft = self.parent().join(format!(".{:016x}.draft", fastrand::u64(..)));
        let mut write = || {
            dir.create_dir_all(self.parent())?;
            let mut file = dir.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
            io::copy(&mut content, &mut file)?;
            old.iter().try_for_each(|old| file.set_permissions(old.permissions()))?;
            file.sync_data()?;
            dir.rename(&draft, dir, &self.path)?;
            dir.open(self.parent())?.sync_all()?;
            Ok(Stamp::from(&file.metadata()?))
        };
        write().inspect_err(|_| drop(dir.remove_file(&draft))).map_err(self.error())
    }
}

impl Workspace {
    /// Creates or replaces a file, unless that would undo a change made since this workspace showed it.
    pub fn write(&self, path: &str, content: &str) -> Result<()> {
        let spot = self.writable(path)?;
        let _lock = spot.lock();
        let old = spot.metadata()?;
        if let Some(old) = &old {
            spot.require_file(old)?;
            if self.last_seen(&spot).is_some_and(|seen| seen != Some(old.into())) {
                return Err(WorkspaceError::Changed(path.into()));
            }
        }
        self.saw(&spot, Some(spot.replace(old.as_ref(), content.as_bytes())?));
        Ok(())
    }

    /// Replaces the one place where `old` occurs. The file keeps its kind of line ending.
    pub fn edit(&self, path: &str, old: &str, new: &str) -> Result<()> {
        let spot = self.writable(path)?;
        let _lock = spot.lock();
        let (text, before) = spot.text()?;
        let after = spot.replace(Some(&before), replace_once(&text, old, new, path)?.as_bytes())?;
        // An edit shows nothing of what others wrote, so it brings only a current view up to date.
        if self.last_seen(&spot) == Some(Some(Stamp::from(&before))) {
            self.saw(&spot, Some(after));
        }
        Ok(())
    }

    pub(super) fn saw(&self, spot: &Spot, stamp: Option<Stamp>) {
        self.0.seen.lock().insert(spot.absolute(), stamp);
    }

    fn last_seen(&self, spot: &Spot) -> Option<Option<Stamp>> {
        self.0.seen.lock().get(&spot.absolute()).copied()
    }
}

/// Matches as if all lines ended in LF, and leaves every byte outside the match alone.
fn replace_once(text: &str, old: &str, new: &str, path: &str) -> Result<String> {
    let [plain, old, new] = [text, old, new].map(|text| text.replace("\r\n", "\n"));
    let start = plain.find(&old).ok_or_else(|| WorkspaceError::NoMatch(path.into()))?;
    if plain.rfind(&old) != Some(start) {
        return Err(WorkspaceError::Ambiguous(path.into()));
    }
    let original = |at: usize| {
        at + text.match_indices("\r\n").enumerate().take_while(|(dropped, (found, _))| found - dropped < at).count()
    };
    let (before, after) = (text.split_at(original(start)).0, text.split_at(original(start + old.len())).1);
    let mostly_crlf = (text.len() - plain.len()) * 2 > plain.matches('\n').count();
    Ok([before, &if mostly_crlf { new.replace('\n', "\r\n") } else { new }, after].concat())
}
