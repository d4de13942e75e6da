//! sled as typed tables: keys, the codec and atomic batches.
//!
//! There is one tree. A key is readable text that starts with its table's name, and a value is JSON, so a store can be
//! exported without knowing its tables. A commit goes to a [`log`] first, and to sled together with many others.

mod archive;
mod batch;
mod changes;
mod checkpoint;
mod damage;
pub mod incoming;
mod key;
mod log;
mod mark;
mod open;
pub mod pinned;
mod replace;
mod row;
mod salvage;
mod seal;
mod segments;
mod span;
mod table;
pub mod tables;
mod tree;

use std::{
    fs::{DirBuilder, File, OpenOptions},
    io, iter,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use arc_swap::ArcSwap;
pub use archive::{Archive, ArchivedRow, Volume};
pub use batch::Batch;
pub use changes::Changes;
pub use key::Key;
use log::Log;
pub use open::StoreLock;
use parking_lot::{Mutex, RwLock};
pub use row::Row;
use row::{Value, Writes};
pub use salvage::{Image, Salvage};
pub use seal::{Seal, Sum};
use span::Span;
pub use table::{Rows, Scan, Table};
use tree::Tree;

/// The version of our files, keys and records. Raising it needs a migration in [`Store::check_format`].
pub const FORMAT: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store {} is in use by another process", .0.display())]
    Locked(PathBuf),
    #[error(
        "the store {} has format {found}, but this clawcrew reads format {FORMAT}: upgrade clawcrew",
        .path.display()
    )]
    Newer { path: PathBuf, found: u32 },
    #[error("the store's row {key} cannot be read ({source}): restore the home from an export")]
    Unreadable { key: String, source: serde_json::Error },
    #[error("{} is damaged: {why}. Run `clawcrew repair`, with the service stopped", .path.display())]
    Damaged { path: PathBuf, why: String },
    #[error("the store has no row {0}")]
    Missing(String),
    #[error("cannot open the store {}: {source}", .path.display())]
    Open { path: PathBuf, source: io::Error },
    #[error("the store failed: {0}")]
    Sled(sled::Error),
    #[error("the store failed: {0}")]
    Io(#[from] io::Error),
}

impl StoreError {
    pub fn damaged(path: impl Into<PathBuf>, why: &str) -> Self {
        Self::Damaged {
            path: path.into(),
            why: why.into(),
        }
    }
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            // sled would show it in its `Debug` form.
            sled::Error::Io(error) => Self::Io(error),
            other => Self::Sled(other),
        }
    }
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A handle for reading committed rows. Only the ledger's writer commits.
#[derive(Clone)]
pub struct Store(Arc<Inner>, Option<Arc<Archive>>);

struct Inner {
    /// It is replaced only while `recent` is locked for writing.
    tree: ArcSwap<Tree>,
    log: Mutex<Log>,
    /// What the log holds. A reader keeps the lock while it reads sled too, so a row that is on its way there is never
    /// read from there.
    recent: RwLock<Writes>,
    /// Whoever holds this keeps sled as it is. Commits go on, and the log grows meanwhile.
    frozen: Mutex<()>,
    changes: Mutex<Option<Changes>>,
    /// The start left a doubt that only reading every row can settle.
    is_doubtful: bool,
    hold: StoreLock,
}

impl Store {
    /// Refuses the records of a later release, and marks any others as ours.
    ///
    /// Format 1 only lacks the log, and format 2 the seal, which the checkpoint adds.
    pub fn check_format(&self, dir: &Path) -> Result<()> {
        if let Some(found) = tables::FORMAT.get(self, &())?.filter(|found| *found > FORMAT) {
            return Err(StoreError::Newer {
                path: dir.into(),
                found,
            });
        }
        let mut batch = Batch::new(self);
        batch.put(&tables::FORMAT, &(), FORMAT);
        batch.commit()?;
        self.settle()
    }

    /// A handle that looks in the archive for rows that the store no longer has. A miss then costs reading a file.
    pub fn with_archive(&self, dir: PathBuf) -> Self {
        Self(self.0.clone(), Some(Archive::new(self, dir).into()))
    }

    /// Puts all commits on the disk: they survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.sync_log(&mut self.0.log.lock())
    }

    fn sync_log(&self, log: &mut Log) -> Result<()> {
        let counters = self
            .get(None, &tables::COUNTERS.key(&()))?
            .and_then(|value| value.decode(b"").ok());
        Ok(log.sync_and_mark(counters.unwrap_or_default())?)
    }

    /// Fails if damage has been found since the start.
    pub fn check_sound(&self) -> Result<()> {
        self.0.tree.load().damage.check()
    }

    /// Whether a [`Store::snapshot`] should be taken soon, to see that every row is there.
    pub fn is_doubtful(&self) -> bool {
        self.0.is_doubtful
    }

    /// Where the changes of later checkpoints are copied to.
    pub fn keep_changes(&self, changes: Option<Changes>) {
        *self.0.changes.lock() = changes;
    }

    /// Bytes that the store's disk has left.
    pub fn free_bytes(&self) -> Result<u64> {
        self.0.tree.load().free_bytes()
    }

    /// Every row, in key order. Unlike a [`Store::snapshot`], it sees the commits that come meanwhile.
    pub fn dump(&self) -> impl Iterator<Item = Result<ArchivedRow>> {
        let (mut rest, mut page) = (Span::everything(), Vec::new());
        iter::from_fn(move || {
            if page.is_empty() && rest.limit > 0 {
                if let Err(error) = rest.take_page(self, None, &mut page) {
                    rest.limit = 0;
                    return Some(Err(error));
                }
                page.reverse();
            }
            let (key, value) = page.pop()?;
            Some(value.decode(&key).map(|value| ArchivedRow {
                key: row::text(&key),
                value,
            }))
        })
    }

    /// Whether it has a row of this key.
    pub fn has(&self, key: &str) -> Result<bool> {
        Ok(self.get(None, key)?.is_some())
    }

    fn get(&self, batch: Option<&Batch>, key: &str) -> Result<Option<Value>> {
        let found = {
            let recent = self.0.recent.read();
            match batch
                .and_then(|batch| batch.writes.get(key.as_bytes()))
                .or_else(|| recent.get(key.as_bytes()))
            {
                Some(written) => written.clone(),
                None => self.0.tree.load().get(key.as_bytes())?.map(Value::Json),
            }
        };
        match (found, &self.1) {
            (None, Some(archive)) => Ok(archive.get(key)?.map(|json| Value::Json(json.get().into()))),
            (found, _) => Ok(found),
        }
    }

    fn write(&self, writes: Writes) -> Result<()> {
        let mut log = self.0.log.lock();
        // No commit may follow a seal, so a checkpoint that failed has to be finished first.
        if self.is_sealed() || log.is_full() && !self.0.frozen.is_locked() {
            self.checkpoint(&mut log)?;
        }
        log.append(&writes)?;
        self.0.recent.write().extend(writes);
        Ok(())
    }
}

/// Makes a folder, and those above it, for their owner only.
pub fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Writes a file for its owner only. Even after a power cut it has its old content or all of the new.
pub fn replace_file(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    io::Write::write_all(&mut draft, content.as_ref())?;
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    Ok(())
}

/// Opens a file as it is, or makes one for its owner only.
pub fn private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
}

/// A synced file is still lost in a power cut if its name is not.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path.join("."))?.sync_all()
}
