//! sled, with values of any size, and with what it lacks to outlive a crash at any moment.

use std::{
    fs::{self, File},
    io,
    ops::Bound,
    path::{Path, PathBuf},
};

use sled::IVec;

use super::{Result, StoreError, row};

/// sled moves pages above about 128 KiB to files that it never syncs. Values this small keep pages below that.
const CHUNK: usize = 4096;
/// Starts the keys of chunks, and the value that counts them. It sorts after every table, and never starts JSON.
pub(super) const CHUNKED: u8 = b'~';

/// Takes the place of libc's function, which only sled calls.
///
/// sled takes a write for durable once this returns, and may then overwrite the older copy of those pages. The real
/// call waits neither for the device's cache nor for the file's new size, so a power cut could lose both copies.
#[cfg(target_os = "linux")]
#[unsafe(no_mangle)]
extern "C" fn sync_file_range(file: libc::c_int, _offset: i64, _length: i64, _flags: libc::c_uint) -> libc::c_int {
    // SAFETY: it takes no pointer, and fails on a number that is no open file.
    unsafe { libc::fdatasync(file) }
}

pub(super) struct Tree {
    db: sled::Db,
    /// sled's own file, opened again.
    file: File,
    blobs: PathBuf,
}

impl Tree {
    pub fn open(dir: &Path) -> Result<Self> {
        let failed = |source| StoreError::Open { path: dir.into(), source };
        remove_unfinished_snapshots(dir).map_err(failed)?;
        let config = sled::Config::new().path(dir).cache_capacity(16 << 20).flush_every_ms(None);
        let db = config.open().map_err(|error| match error {
            // sled gives this failure no kind of its own.
            sled::Error::Io(error) if error.to_string().contains("could not acquire lock") => {
                StoreError::Locked(dir.into())
            }
            sled::Error::Io(error) => failed(error),
            other => other.into(),
        })?;
        Ok(Self { db, file: File::open(dir.join("db")).map_err(failed)?, blobs: dir.join("blobs") })
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        self.db.get(key)?.map(|stored| self.whole(key, stored)).transpose()
    }

    /// Keys, each with what [`Tree::whole`] makes its value from.
    pub fn range(&self, bounds: (Bound<&[u8]>, Bound<&[u8]>)) -> sled::Iter {
        self.db.range::<&[u8], _>(bounds)
    }

    /// Joins the chunks of a value that has any.
    pub fn whole(&self, key: &[u8], stored: IVec) -> Result<IVec> {
        let count = chunk_count(&stored);
        if count == 0 {
            return Ok(stored);
        }
        let mut joined = Vec::with_capacity(count * CHUNK);
        for chunk in (0..count).map(|index| chunk_key(key, index)) {
            joined.extend_from_slice(&self.db.get(&chunk)?.ok_or_else(|| StoreError::Missing(row::text(&chunk)))?);
        }
        Ok(joined.into())
    }

    /// None deletes. It is not atomic, but doing it again makes up for any part that a crash cut off.
    pub fn set(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let old = self.db.get(key)?;
        let chunks = value.filter(|value| value.len() > CHUNK).unwrap_or_default().chunks(CHUNK);
        let count = chunks.len();
        for index in count..old.as_deref().map_or(0, chunk_count) {
            self.db.remove(chunk_key(key, index))?;
        }
        for (index, chunk) in chunks.enumerate() {
            self.db.insert(chunk_key(key, index), chunk)?;
        }
        match value {
            None if old.is_none() => None,
            None => self.db.remove(key)?,
            Some(value) if count == 0 => self.db.insert(key, value)?,
            Some(_) => self.db.insert(key, [&[CHUNKED], (count as u32).to_be_bytes().as_slice()].concat())?,
        };
        Ok(())
    }

    /// Puts all that was set on the disk.
    pub fn sync(&self) -> Result<()> {
        self.db.flush()?;
        // Hundreds of very long keys can make a page that large, whatever their values.
        for blob in fs::read_dir(&self.blobs)? {
            match File::open(blob?.path()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                blob => blob?.sync_data()?,
            }
            File::open(&self.blobs)?.sync_all()?;
        }
        Ok(self.file.sync_data()?)
    }

    /// Bytes that its disk has left.
    pub fn free_bytes(&self) -> Result<u64> {
        let disk = rustix::fs::fstatvfs(&self.file).map_err(io::Error::from)?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }
}

/// sled writes a snapshot at each start. It would take one that was cut short for the latest, and never open again.
fn remove_unfinished_snapshots(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "generating") {
            // This is sled's lock. If it is taken, another process is writing the snapshot right now.
            let db = File::open(dir.join("db"))?;
            if db.try_lock().is_ok() {
                let removed = fs::remove_file(path);
                db.unlock().and(removed)?;
            }
        }
    }
    Ok(())
}

fn chunk_count(value: &[u8]) -> usize {
    match *value {
        [CHUNKED, a, b, c, d] => u32::from_be_bytes([a, b, c, d]) as usize,
        _ => 0,
    }
}

fn chunk_key(key: &[u8], index: usize) -> Vec<u8> {
    [&[CHUNKED], key, format!("{index:08x}").as_bytes()].concat()
}
