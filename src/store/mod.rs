//! sled as typed tables: keys, the codec and atomic batches.
//!
//! There is one tree. A key is readable text that starts with its table's name, and a value is JSON, so a store can be
//! exported without knowing its tables. A commit goes to a [`log`] first, and to sled together with many others.

mod archive;
mod batch;
mod key;
mod log;
mod row;
mod span;
mod table;
pub mod tables;
mod tree;

use std::{
    fs::{DirBuilder, File},
    io, iter,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use archive::{Archive, Line};
pub use batch::Batch;
pub use key::Key;
use log::Log;
use parking_lot::{Mutex, RwLock};
pub use row::Row;
use row::{Value, Writes};
use span::Span;
pub use table::{Rows, Scan, Table};
use tree::Tree;

/// The version of our files, keys and records. Raising it needs a migration in [`Store::check_format`].
pub const FORMAT: u32 = 2;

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
    Damaged { key: String, source: serde_json::Error },
    #[error(
        "{} is missing, and it holds the store's latest changes: put it back, or make an empty one to go on without them",
        .0.display()
    )]
    NoLog(PathBuf),
    #[error("the store has no row {0}")]
    Missing(String),
    #[error("cannot open the store {}: {source}", .path.display())]
    Open { path: PathBuf, source: io::Error },
    #[error("the store failed: {0}")]
    Sled(sled::Error),
    #[error("the store failed: {0}")]
    Io(#[from] io::Error),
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
    tree: Tree,
    log: Mutex<Log>,
    /// What the log holds. A reader keeps the lock while it reads sled too, so a row that is on its way there is never
    /// read from there.
    recent: RwLock<Writes>,
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self> {
        let failed = |source| StoreError::Open { path: dir.into(), source };
        DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(failed)?;
        let tree = Tree::open(dir)?;
        // A release that knows of no log must find the mark too, so only the one in sled counts.
        let marked = tree.get(tables::FORMAT.key(&()).as_bytes())?.is_some_and(|it| it == FORMAT.to_string());
        let path = dir.join("log");
        if marked && !path.try_exists().map_err(failed)? {
            return Err(StoreError::NoLog(path));
        }
        let (log, recent) = Log::open(&path).map_err(failed)?;
        let store = Self(Arc::new(Inner { tree, log: log.into(), recent: recent.into() }), None);
        if !marked || tables::FORMAT.get(&store, &())? != Some(FORMAT) {
            // A synced file is still lost in a power cut if its name is not.
            let mut names = iter::once(dir.join("conf")).chain(dir.ancestors().take(2).map(|dir| dir.join(".")));
            names.try_for_each(|path| File::open(path)?.sync_all()).map_err(failed)?;
            store.check_format(dir)?;
        }
        Ok(store)
    }

    /// Refuses the records of a later release, and marks any others as ours: format 1 only lacks the log.
    pub fn check_format(&self, dir: &Path) -> Result<()> {
        if let Some(found) = tables::FORMAT.get(self, &())?.filter(|found| *found > FORMAT) {
            return Err(StoreError::Newer { path: dir.into(), found });
        }
        let mut batch = Batch::new(self);
        batch.put(&tables::FORMAT, &(), FORMAT);
        batch.commit()?;
        self.checkpoint(&mut self.0.log.lock())
    }

    /// A handle that looks in the archive for rows that the store no longer has. A miss then costs reading a file.
    pub fn with_archive(&self, dir: PathBuf) -> Self {
        Self(self.0.clone(), Some(Archive::new(dir).into()))
    }

    /// Puts all commits on the disk: they survive a power cut.
    pub fn sync(&self) -> Result<()> {
        Ok(self.0.log.lock().sync()?)
    }

    /// Bytes that the store's disk has left.
    pub fn free_bytes(&self) -> Result<u64> {
        self.0.tree.free_bytes()
    }

    /// Every row, in key order.
    pub fn dump(&self) -> impl Iterator<Item = Result<Line>> {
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
            Some(value.decode(&key).map(|value| Line { key: row::text(&key), value }))
        })
    }

    fn get(&self, batch: Option<&Batch>, key: &str) -> Result<Option<Value>> {
        let found = {
            let recent = self.0.recent.read();
            match batch.and_then(|batch| batch.writes.get(key.as_bytes())).or_else(|| recent.get(key.as_bytes())) {
                Some(written) => written.clone(),
                None => self.0.tree.get(key.as_bytes())?.map(Value::Json),
            }
        };
        match (found, &self.1) {
            (None, Some(archive)) => Ok(archive.get(key)?.map(|json| Value::Json(json.get().into()))),
            (found, _) => Ok(found),
        }
    }

    fn write(&self, writes: Writes) -> Result<()> {
        let mut log = self.0.log.lock();
        if log.is_full() {
            self.checkpoint(&mut log)?;
        }
        log.append(&writes)?;
        self.0.recent.write().extend(writes);
        Ok(())
    }

    /// Moves the log's rows to sled. After a crash in the middle, the log still has them all.
    fn checkpoint(&self, log: &mut Log) -> Result<()> {
        // Or sled could keep a part of a commit that the log loses.
        log.sync()?;
        for (key, value) in &*self.0.recent.read() {
            self.0.tree.set(key, value.as_ref().map(Value::json).as_deref())?;
        }
        self.0.tree.sync()?;
        log.restart()?;
        let moved = std::mem::take(&mut *self.0.recent.write());
        drop(moved);
        Ok(())
    }
}
