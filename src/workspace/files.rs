//! Changing files without losing what a parallel session wrote.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, Read},
    path::Path,
};

use cap_std::fs::{Metadata, MetadataExt, OpenOptions};
use encoding_rs::Encoding;
use parking_lot::{Mutex, MutexGuard};

use super::{Result, Workspace, WorkspaceError, bounds::Spot};
use crate::encoding;

const MAX_EDIT_BYTES: u64 = 16 << 20;

/// Tells one version of a file from the next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    inode: u64,
    bytes: u64,
    modified: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            bytes: file.len(),
            modified: (file.mtime(), file.mtime_nsec()),
        }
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

    fn holds(&self, content: &[u8]) -> bool {
        self.folder.dir.read(&self.path).is_ok_and(|held| held == content)
    }

    pub(super) fn parent(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The whole of a file that is about to be edited.
    fn bytes(&self) -> Result<(Vec<u8>, Metadata)> {
        let ((mut file, metadata), mut bytes) = (self.open()?, Vec::new());
        if metadata.len() > MAX_EDIT_BYTES {
            return Err(WorkspaceError::TooLarge {
                path: self.shown.clone(),
                limit: MAX_EDIT_BYTES,
            });
        }
        file.read_to_end(&mut bytes).map_err(self.error())?;
        Ok((bytes, metadata))
    }

    pub(super) fn text(&self) -> Result<(String, Metadata)> {
        let (bytes, metadata) = self.bytes()?;
        Ok((
            String::from_utf8(bytes).map_err(|_| WorkspaceError::NotText(self.shown.clone()))?,
            metadata,
        ))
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
        write()
            .inspect_err(|_| drop(dir.remove_file(&draft)))
            .map_err(self.error())
    }
}

impl Workspace {
    /// Creates or replaces a file, unless that would undo what the session has not seen.
    pub fn write(&self, path: &str, content: &str) -> Result<()> {
        let spot = self.writable(path)?;
        let _lock = spot.lock();
        let old = spot.metadata()?;
        if let Some(old) = &old {
            spot.require_file(old)?;
            // Nothing is lost if the file says the same, as it does when a crash has this call run again.
            let is_same = old.len() == content.len() as u64 && spot.holds(content.as_bytes());
            if old.len() > 0 && !is_same {
                self.require_seen(&spot, old)?;
            }
        }
        self.before_changing(&spot.absolute())?;
        let new = spot.replace(old.as_ref(), content.as_bytes())?;
        self.saw(&spot, Some(new));
        self.note_written(new, true, true);
        Ok(())
    }

    fn require_seen(&self, spot: &Spot, old: &Metadata) -> Result<()> {
        let seen = self.last_seen(spot);
        if seen == Some(Some(old.into())) {
            return Ok(());
        }
        let authors = self.authors();
        match seen {
            _ if self.knows(&authors, spot, old) => Ok(()),
            Some(_) => Err(WorkspaceError::Changed(spot.shown.clone())),
            None if self.0.author.get().is_none() => Ok(()),
            None => Err(WorkspaceError::Unread {
                path: spot.shown.clone(),
                own: self.own_folder(),
            }),
        }
    }

    /// Adds to the end of a file, in its encoding and with its line endings, and on a new line.
    pub fn append_text(&self, path: &str, content: &str) -> Result<()> {
        self.change(path, |text| {
            let text = text.unwrap_or_default();
            let start = if text.is_empty() || text.ends_with('\n') || content.starts_with('\n') {
                ""
            } else {
                "\n"
            };
            let added = [start, content].concat();
            Ok(text.to_owned()
                + &if text.contains("\r\n") {
                    added.replace("\r\n", "\n").replace('\n', "\r\n")
                } else {
                    added
                })
        })
    }

    /// Replaces the one place where `old` occurs. The file keeps its kind of line ending.
    pub fn edit(&self, path: &str, old: &str, new: &str) -> Result<()> {
        self.change(path, |text| {
            replace_once(
                text.ok_or_else(|| WorkspaceError::NotFound(path.into()))?,
                old,
                new,
                path,
            )
        })
    }

    /// Rewrites a file in the encoding that it has. `change` is given nothing if there is no file yet.
    fn change(&self, path: &str, change: impl FnOnce(Option<&str>) -> Result<String>) -> Result<()> {
        let spot = self.writable(path)?;
        let _lock = spot.lock();
        let (bytes, before) = match spot.bytes() {
            Err(error) if error.is_not_found() => (Vec::new(), None),
            read => read.map(|(bytes, before)| (bytes, Some(before)))?,
        };
        let (encoding, text) = (encoding::guess(&bytes), encoding::decode(&bytes));
        let mark = &bytes[..Encoding::for_bom(&bytes).map_or(0, |(_, length)| length)];
        let encode = |text: &str| Some([mark, &encoding::encode(encoding, text)?].concat());
        if encoding::is_binary(&bytes) || encode(&text).is_none_or(|again| again != bytes) {
            return Err(WorkspaceError::NotText(path.into()));
        }
        let changed = encode(&change(before.as_ref().map(|_| &*text))?);
        let changed = changed.ok_or_else(|| WorkspaceError::Unencodable {
            path: path.into(),
            encoding: encoding.name(),
        })?;
        let authors = self.authors();
        let is_known = before.as_ref().is_none_or(|before| self.knows(&authors, &spot, before));
        let alone = before
            .as_ref()
            .is_none_or(|before| self.may_hand_over(&authors, &spot, before).is_ok());
        self.before_changing(&spot.absolute())?;
        let after = spot.replace(before.as_ref(), changed.as_slice())?;
        // A change shows nothing of what others wrote, so it brings only a current view up to date.
        if is_known {
            self.saw(&spot, Some(after));
        }
        self.note_written(after, alone, is_known);
        Ok(())
    }

    pub(super) fn saw(&self, spot: &Spot, stamp: Option<Stamp>) {
        self.0.seen.lock().insert(spot.absolute(), stamp);
    }

    pub(super) fn last_seen(&self, spot: &Spot) -> Option<Option<Stamp>> {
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
        at + text
            .match_indices("\r\n")
            .enumerate()
            .take_while(|(dropped, (found, _))| found - dropped < at)
            .count()
    };
    let (before, after) = (
        text.split_at(original(start)).0,
        text.split_at(original(start + old.len())).1,
    );
    let mostly_crlf = (text.len() - plain.len()) * 2 > plain.matches('\n').count();
    Ok([
        before,
        &if mostly_crlf { new.replace('\n', "\r\n") } else { new },
        after,
    ]
    .concat())
}
