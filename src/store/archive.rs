//! Rows that retention has moved out of the store: JSON lines in files that are only ever added to.
//!
//! A row's file follows from its key, so finding one reads one file and the store needs no index of them. It keeps
//! each file's length and checksum, so that one that was changed or cut short is noticed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    ops::{Bound, RangeBounds},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Result, Store, StoreError, log::chain, private_file, private_folder, sync_folder, tables::VOLUMES};
use crate::domain::{Address, ChatMessage, text};

/// Of a number in a key.
const DIGITS: usize = 16;

/// A row outside sled: in the archive, or in an export.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArchivedRow {
    pub key: String,
    pub value: Box<RawValue>,
}

impl PartialEq for ArchivedRow {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.value.get() == other.value.get()
    }
}

/// A file of the archive, as far as the store knows it. A crash may have left more lines after that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    pub table: String,
    pub name: String,
    pub bytes: u64,
    crc: u32,
}

impl Volume {
    /// An empty one, of the file in which a row belongs.
    pub fn of(key: &str) -> Self {
        Self::named(table_of(key), &volume_of(key))
    }

    pub fn named(table: &str, name: &str) -> Self {
        Self {
            table: table.into(),
            name: name.into(),
            ..Self::default()
        }
    }

    /// Within the archive.
    pub fn path(&self) -> PathBuf {
        [&self.table, &self.name].iter().collect()
    }

    /// Whether `content` starts with what was written.
    pub fn starts(&self, content: impl Read) -> io::Result<bool> {
        Ok(Self::named(&self.table, &self.name).with(content.take(self.bytes))? == *self)
    }

    /// With more at its end.
    pub fn with(mut self, more: impl Read) -> io::Result<Self> {
        let mut more = BufReader::new(more);
        while let piece @ [_, ..] = more.fill_buf()? {
            let length = piece.len();
            (self.bytes, self.crc) = (self.bytes + length as u64, chain(self.crc, piece));
            more.consume(length);
        }
        Ok(self)
    }
}

pub struct Archive {
    dir: PathBuf,
    /// Without the archive.
    store: Store,
}

type Found = BTreeMap<String, Box<RawValue>>;

impl Archive {
    pub fn new(store: &Store, dir: PathBuf) -> Self {
        Self {
            dir,
            store: Store(store.0.clone(), None),
        }
    }

    /// Adds rows. They are on the disk when this returns. Gives the volumes as the store should now record them.
    pub fn add(&self, lines: &[ArchivedRow]) -> Result<Vec<Volume>> {
        let mut volumes: BTreeMap<(&str, String), Vec<u8>> = BTreeMap::new();
        for line in lines {
            // Starting with a line end keeps these rows apart from one that a crash cut short.
            let bytes = volumes
                .entry((table_of(&line.key), volume_of(&line.key)))
                .or_insert_with(|| b"\n".into());
            serde_json::to_writer(&mut *bytes, line).map_err(io::Error::from)?;
            bytes.push(b'\n');
        }
        volumes
            .into_iter()
            .map(|((table, name), bytes)| self.append(self.volume(table, &name)?, &bytes))
            .collect()
    }

    fn append(&self, volume: Volume, bytes: &[u8]) -> Result<Volume> {
        let (folder, path) = (self.dir.join(&volume.table), self.dir.join(volume.path()));
        if path.metadata().map_or(0, |found| found.len()) < volume.bytes {
            return Err(StoreError::damaged(path, "it is missing or cut short"));
        }
        private_folder(&folder)?;
        let mut file = private_file(&path)?;
        file.seek(SeekFrom::Start(volume.bytes))?;
        let volume = volume.with(&file)?;
        file.write_all(bytes)?;
        file.sync_data()?;
        folder
            .ancestors()
            .take(if volume.bytes == 0 { 3 } else { 0 })
            .try_for_each(sync_folder)?;
        Ok(volume.with(bytes)?)
    }

    fn volume(&self, table: &str, name: &str) -> Result<Volume> {
        Ok(VOLUMES
            .get(&self.store, &(table.into(), name.into()))?
            .unwrap_or_else(|| Volume::named(table, name)))
    }

    /// Every volume. One that the store has no record of, as before format 3, is given as empty.
    pub fn volumes(&self) -> Result<Vec<Volume>> {
        let tables = fs::read_dir(&self.dir)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|it| it.path().is_dir());
        let mut tables = BTreeSet::from_iter(tables.filter_map(|table| table.file_name().into_string().ok()));
        tables.extend(
            VOLUMES
                .scan(&())
                .read(&self.store)?
                .into_iter()
                .map(|volume| volume.table),
        );
        let mut volumes = Vec::new();
        for table in tables {
            for name in self.names(&table)? {
                volumes.push(self.volume(&table, &name)?);
            }
        }
        Ok(volumes)
    }

    /// Of a table's volumes, in order.
    fn names(&self, table: &str) -> Result<Vec<String>> {
        let mut names: BTreeSet<String> = match fs::read_dir(self.dir.join(table)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => BTreeSet::new(),
            files => files?
                .filter_map(|file| file.ok()?.file_name().into_string().ok())
                .collect(),
        };
        // An import or an editor may have left a copy beside a volume.
        names.retain(|name| name.ends_with(".jsonl"));
        names.extend(
            VOLUMES
                .scan(table)
                .read(&self.store)?
                .into_iter()
                .map(|volume| volume.name),
        );
        Ok(names.into_iter().collect())
    }

    /// Opens a volume's file, having seen that it is whole. None if there neither is nor should be one.
    pub fn open(&self, volume: &Volume) -> Result<Option<File>> {
        let path = self.dir.join(volume.path());
        let mut file = match File::open(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            Err(_) if volume.bytes == 0 => return Ok(None),
            Err(_) => return Err(StoreError::damaged(path, "it is missing")),
            Ok(file) => file,
        };
        if !volume.starts(&file)? {
            return Err(StoreError::damaged(path, "it is not as it was written"));
        }
        file.rewind()?;
        Ok(Some(file))
    }

    /// A volume's rows, in the order of their writing.
    pub fn each(&self, volume: &Volume, mut visit: impl FnMut(ArchivedRow)) -> Result<()> {
        self.lines(volume)?.try_for_each(|line| line.map(&mut visit))
    }

    fn lines(&self, volume: &Volume) -> Result<impl Iterator<Item = Result<ArchivedRow>> + use<>> {
        let lines = self
            .open(volume)?
            .into_iter()
            .flat_map(|file| BufReader::new(file).split(b'\n'));
        // A line that a crash cut short was not deleted from the store, and comes again further down.
        Ok(lines.filter_map(|line| {
            line.map(|line| serde_json::from_slice(&line).ok())
                .map_err(Into::into)
                .transpose()
        }))
    }

    /// Every message with its chat, one at a time, in no order and perhaps more than once.
    pub fn each_message<E: From<StoreError>>(
        &self,
        mut each: impl FnMut(Address, ChatMessage) -> Result<(), E>,
    ) -> Result<(), E> {
        for name in self.names("message")? {
            for line in self.lines(&self.volume("message", &name)?)? {
                let ArchivedRow { key, value } = line?;
                if let (Some(chat), Ok(message)) = (address_in(&key), serde_json::from_str(value.get())) {
                    each(chat, message)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn get(&self, key: &str) -> Result<Option<Box<RawValue>>> {
        let mut found = Found::new();
        self.read(
            table_of(key),
            &volume_of(key),
            &(key.to_string()..=key.to_string()),
            &mut found,
        )?;
        Ok(found.remove(key))
    }

    /// At least the first (or last) `limit` rows within the bounds, which all start with `prefix`.
    pub(super) fn range(
        &self,
        prefix: &str,
        bounds: (Bound<String>, Bound<String>),
        reverse: bool,
        limit: usize,
    ) -> Result<Found> {
        let (table, mut found) = (table_of(prefix), Found::new());
        if prefix.len() > table.len() + 1 {
            self.read(table, &volume_of(prefix), &bounds, &mut found)?;
            return Ok(found);
        }
        let mut volumes = self.names(table)?;
        volumes.sort_by(|a, b| if reverse { b.cmp(a) } else { a.cmp(b) });
        let numbered = |bound: &Bound<String>| match bound {
            // The bound just after a key has a `0` where the key has its last `/`.
            Bound::Included(key) | Bound::Excluded(key) => match text::head(key, table.len() + 1 + DIGITS) {
                start if number_of(start).is_some() => Bound::Included(volume_of(start)),
                _ => Bound::Unbounded,
            },
            Bound::Unbounded => Bound::Unbounded,
        };
        let wanted = (numbered(&bounds.0), numbered(&bounds.1));
        for volume in volumes.iter().filter(|volume| wanted.contains(*volume)) {
            self.read(table, volume, &bounds, &mut found)?;
            // Numbered volumes are in key order, so the rest hold only later rows.
            if found.len() >= limit && !volume.starts_with('h') {
                break;
            }
        }
        Ok(found)
    }

    fn read(&self, table: &str, name: &str, bounds: &impl RangeBounds<String>, found: &mut Found) -> Result<()> {
        self.each(&self.volume(table, name)?, |ArchivedRow { key, value }| {
            if bounds.contains(&key) {
                found.insert(key, value);
            }
        })
    }
}

fn table_of(key: &str) -> &str {
    key.split('/').next().unwrap_or(key)
}

/// The key's first part, if that is a number.
fn number_of(key: &str) -> Option<u64> {
    key.split('/').nth(1).and_then(number)
}

/// The chat that a key starts with.
fn address_in(key: &str) -> Option<Address> {
    let mut parts = key
        .split('/')
        .skip(1)
        .map(|part| part.replace("%2f", "/").replace("%25", "%"));
    let (channel, account) = (parts.next()?, parts.next()?);
    let kind = serde_json::from_value(parts.next()?.into()).ok()?;
    let (peer, thread) = (parts.next()?, Some(parts.next()?).filter(|thread| !thread.is_empty()));
    Some(Address {
        channel,
        account,
        kind,
        peer,
        thread,
    })
}

fn number(part: &str) -> Option<u64> {
    u64::from_str_radix(part, 16).ok().filter(|_| part.len() == DIGITS)
}

/// Rows keyed by number go 256 numbers to a file. Others are spread over 256 files by the parts that are not numbers.
fn volume_of(key: &str) -> String {
    match number_of(key) {
        Some(first) => format!("{:010}.jsonl", first / 256),
        None => {
            let names = key.split_terminator('/').filter(|part| number(part).is_none());
            format!("h{:02x}.jsonl", text::digest(names) % 256)
        }
    }
}
