//! sled as typed tables: keys, the codec and atomic batches.
//!
//! There is one tree. A key is readable text that starts with its table's name, and a value is JSON, so a store can be
//! exported without knowing its tables.

mod archive;
mod batch;
mod key;
mod table;
pub mod tables;

use std::{
    fs::{DirBuilder, File},
    io,
    ops::Bound,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use archive::{Archive, Line};
pub use batch::Batch;
pub use key::Key;
use parking_lot::RwLock;
pub use table::{Rows, Scan, Table};

/// The version of our keys and records. Raising it needs a migration in [`Store::check_format`].
pub const FORMAT: u32 = 1;

/// sled moves pages above about 128 KiB to files that it never syncs. Values this small keep pages below that.
const CHUNK: usize = 4096;
/// Starts the keys of chunks, and the value that counts them. It sorts after every table, and never starts JSON.
const CHUNKED: u8 = b'~';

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
    #[error("the store has no row {0}")]
    Missing(String),
    #[error("cannot open the store {}: {source}", .path.display())]
    Open { path: PathBuf, source: io::Error },
    #[error("the store failed: {0}")]
    Sled(#[from] sled::Error),
    #[error("the store failed: {0}")]
    Io(#[from] io::Error),
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A handle for reading committed rows. Only the ledger's writer commits.
#[derive(Clone)]
pub struct Store(Arc<Inner>, Option<Arc<Archive>>);

struct Inner {
    db: sled::Db,
    /// sled's log, opened again because `flush` does not fsync it.
    log: File,
    /// Held to commit, and to read a value that spans several keys.
    whole: RwLock<()>,
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self> {
        let failed = |source| StoreError::Open { path: dir.into(), source };
        DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(failed)?;
        let config = sled::Config::new().path(dir).cache_capacity(16 << 20).flush_every_ms(None);
        let db = config.open().map_err(|error| match error {
            // sled gives this failure no kind of its own.
            sled::Error::Io(error) if error.to_string().contains("could not acquire lock") => {
                StoreError::Locked(dir.into())
            }
            sled::Error::Io(error) => failed(error),
            other => other.into(),
        })?;
        let log = File::open(dir.join("db")).map_err(failed)?;
        let store = Self(Arc::new(Inner { db, log, whole: RwLock::new(()) }), None);
        store.check_format(dir)?;
        Ok(store)
    }

    /// Refuses the records of a later release, and marks a new store as ours.
    pub fn check_format(&self, dir: &Path) -> Result<()> {
        match tables::FORMAT.get(self, &())? {
            Some(found) if found > FORMAT => Err(StoreError::Newer { path: dir.into(), found }),
            Some(_) => Ok(()),
            None => {
                let mut batch = Batch::new(self);
                batch.put(&tables::FORMAT, &(), FORMAT);
                batch.commit()?;
                self.sync()?;
                // A synced file is still lost in a power cut if its name is not.
                File::open(dir.join("conf"))?.sync_all()?;
                dir.ancestors().take(2).try_for_each(|dir| Ok(File::open(dir.join("."))?.sync_all()?))
            }
        }
    }

    /// A handle that looks in the archive for rows that the store no longer has. A miss then costs reading a file.
    pub fn with_archive(&self, dir: PathBuf) -> Self {
        Self(self.0.clone(), Some(Archive::new(dir).into()))
    }

    /// Hands all commits to the operating system: they survive the death of the process.
    pub fn flush(&self) -> Result<()> {
        self.0.db.flush()?;
        Ok(())
    }

    /// Puts all commits on the disk: they survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.flush()?;
        Ok(self.0.log.sync_data()?)
    }

    /// Bytes that the store's disk has left.
    pub fn free_bytes(&self) -> Result<u64> {
        let disk = rustix::fs::fstatvfs(&self.0.log).map_err(io::Error::from)?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Every row, in key order.
    pub fn dump(&self) -> impl Iterator<Item = Result<Line>> {
        self.range(Bound::Unbounded, Bound::Excluded("~".into())).map(|row| {
            let (key, json) = row?;
            Ok(Line { value: table::decode(&key, &json)?, key })
        })
    }

    fn read(&self, key: &str) -> Result<Option<sled::IVec>> {
        self.0.db.get(key)?.map_or(Ok(None), |value| self.whole(key, value))
    }

    fn range(
        &self,
        from: Bound<String>,
        to: Bound<String>,
    ) -> impl DoubleEndedIterator<Item = Result<(String, sled::IVec)>> {
        let rows = self.0.db.range((from, to)).map(|row| {
            let (key, value) = row?;
            let key = String::from_utf8_lossy(&key).into_owned();
            Ok(self.whole(&key, value)?.map(|value| (key, value)))
        });
        rows.filter_map(Result::transpose)
    }

    /// Joins the chunks of a value that has any.
    fn whole(&self, key: &str, value: sled::IVec) -> Result<Option<sled::IVec>> {
        if chunk_count(&value) == 0 {
            return Ok(Some(value));
        }
        let _no_commit = self.0.whole.read();
        // A commit may have replaced it before we had the lock.
        let Some(value) = self.0.db.get(key)? else { return Ok(None) };
        let count = chunk_count(&value);
        let mut joined = Vec::with_capacity(count * CHUNK);
        for index in 0..count {
            let chunk = chunk_key(key, index);
            joined.extend_from_slice(&self.0.db.get(&chunk)?.ok_or(StoreError::Missing(chunk))?);
        }
        Ok(Some(if count == 0 { value } else { joined.into() }))
    }

    fn write(&self, rows: impl Iterator<Item = (String, Option<Vec<u8>>)>) -> Result<()> {
        let mut batch = sled::Batch::default();
        for (key, value) in rows {
            let old = self.0.db.get(&key)?;
            let old_chunks = old.as_deref().map_or(0, chunk_count);
            let mut chunks = 0;
            match value {
                None if old.is_none() => {}
                None => batch.remove(key.as_str()),
                Some(value) if value.len() <= CHUNK => batch.insert(key.as_str(), value),
                Some(value) => {
                    for chunk in value.chunks(CHUNK) {
                        batch.insert(chunk_key(&key, chunks).as_str(), chunk);
                        chunks += 1;
                    }
                    batch.insert(key.as_str(), [&[CHUNKED], (chunks as u32).to_be_bytes().as_slice()].concat());
                }
            }
            (chunks..old_chunks).for_each(|index| batch.remove(chunk_key(&key, index).as_str()));
        }
        let _no_joins = self.0.whole.write();
        Ok(self.0.db.apply_batch(batch)?)
    }
}

fn chunk_count(value: &[u8]) -> usize {
    match *value {
        [CHUNKED, a, b, c, d] => u32::from_be_bytes([a, b, c, d]) as usize,
        _ => 0,
    }
}

fn chunk_key(key: &str, index: usize) -> String {
    format!("~{key}{index:08x}")
}
