//! sled, with values of any size, and with what it lacks to outlive a crash at any moment.

use std::{
    fs::{self, File},
    io,
    ops::Bound,
    path::{Path, PathBuf},
};

use sled::IVec;

use super::{
    Result, StoreError,
    damage::Damage,
    row,
    seal::{SEAL, Seal, Sum},
};

/// sled moves pages above about 128 KiB to files that it never syncs. Values this small keep pages below that.
const CHUNK: usize = 4096;
/// Starts the keys of chunks, and the value that counts them. It sorts after every table, and never starts JSON.
pub(super) const CHUNKED: u8 = b'~';

/// Is shown a row's key and JSON.
type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

pub(super) struct Tree {
    db: sled::Db,
    /// sled's own file, opened again.
    file: File,
    blobs: PathBuf,
    pub damage: Damage,
}

impl Tree {
    pub fn open(dir: &Path) -> Result<Self> {
        let failed = |source| StoreError::Open {
            path: dir.into(),
            source,
        };
        let damage = Damage::watch(dir)?;
        let config = sled::Config::new()
            .path(dir)
            .cache_capacity(16 << 20)
            .flush_every_ms(None);
        let db = damage.guard(|| {
            config.open().map_err(|error| match error {
                // sled gives this failure no kind of its own.
                sled::Error::Io(error) if error.to_string().contains("could not acquire lock") => {
                    StoreError::Locked(dir.into())
                }
                sled::Error::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => failed(error),
                other => other.into(),
            })
        })?;
        Ok(Self {
            db,
            file: File::open(dir.join("db")).map_err(failed)?,
            blobs: dir.join("blobs"),
            damage,
        })
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        self.stored(key)?.map(|stored| self.whole(key, stored)).transpose()
    }

    fn stored(&self, key: &[u8]) -> Result<Option<IVec>> {
        self.damage.guard(|| Ok(self.db.get(key)?))
    }

    /// That of the last checkpoint. Stores before format 3 have none.
    pub fn seal(&self) -> Result<Option<Seal>> {
        self.get(SEAL)?
            .map(|json| row::Value::Json(json).decode(SEAL))
            .transpose()
    }

    /// Keys, each with what [`Tree::whole`] makes its value from.
    pub fn range(
        &self,
        bounds: (Bound<&[u8]>, Bound<&[u8]>),
        reverse: bool,
    ) -> impl FnMut() -> Result<Option<(IVec, IVec)>> + use<'_> {
        let mut stored = self.db.range::<&[u8], _>(bounds);
        move || {
            self.damage
                .guard(|| Ok(if reverse { stored.next_back() } else { stored.next() }.transpose()?))
        }
    }

    /// Shows every row in key order, and gives their sum.
    pub fn each(&self, visit: Visit<'_>) -> Result<Sum> {
        let (mut next, mut sum) = (
            self.range((Bound::Unbounded, Bound::Excluded(&[CHUNKED])), false),
            Sum::default(),
        );
        while let Some((key, stored)) = next()? {
            let json = self.whole(&key, stored)?;
            sum.add(&key, &json);
            visit(&key, &json)?;
        }
        Ok(sum)
    }

    /// As [`Tree::each`], but it fails in the end unless the rows were those of the seal.
    pub fn verify(&self, seal: &Seal, visit: Visit<'_>) -> Result<()> {
        match self.each(visit)? {
            sum if sum == seal.sum => Ok(()),
            sum if sum.rows == seal.sum.rows => Err(self.damage.report("its rows are not those that were written")),
            sum => Err(self
                .damage
                .report(&format!("it has {} rows, but should have {}", sum.rows, seal.sum.rows))),
        }
    }

    /// Joins the chunks of a value that has any.
    pub fn whole(&self, key: &[u8], stored: IVec) -> Result<IVec> {
        let missing = || {
            self.damage
                .report(&format!("a part of the row {} is missing", row::text(key)))
        };
        join(key, stored, |chunk| self.stored(chunk)?.ok_or_else(missing))
    }

    /// None deletes. It is not atomic, but doing it again makes up for any part that a crash cut off.
    pub fn set(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.damage.guard(|| {
            let old = self.db.get(key)?;
            let chunks = value
                .filter(|value| value.len() > CHUNK)
                .unwrap_or_default()
                .chunks(CHUNK);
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
                Some(_) => self
                    .db
                    .insert(key, [&[CHUNKED], (count as u32).to_be_bytes().as_slice()].concat())?,
            };
            Ok(())
        })
    }

    /// Puts all that was set on the disk.
    pub fn sync(&self) -> Result<()> {
        self.damage.guard(|| Ok(self.db.flush()?))?;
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

    /// Of sled's file.
    pub fn bytes(&self) -> Result<u64> {
        Ok(self.file.metadata()?.len())
    }
}

/// The value that `stored` stands for.
pub(super) fn join<E>(key: &[u8], stored: IVec, get: impl Fn(&[u8]) -> Result<IVec, E>) -> Result<IVec, E> {
    let count = chunk_count(&stored);
    if count == 0 {
        return Ok(stored);
    }
    let mut joined = Vec::with_capacity(count * CHUNK);
    for index in 0..count {
        joined.extend_from_slice(&get(&chunk_key(key, index))?);
    }
    Ok(joined.into())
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
