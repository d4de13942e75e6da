//! Rows that retention has moved out of the store: JSON lines in files that are only ever added to.
//!
//! A row's file follows from its key, so finding one reads one file and the store needs no index of them.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, BufRead, BufReader, Write},
    ops::{Bound, RangeBounds},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Result, StoreError};
use crate::domain::{Address, ChatMessage, text};

/// A row outside sled: in the archive, or in an export.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub key: String,
    pub value: Box<RawValue>,
}

impl PartialEq for Line {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.value.get() == other.value.get()
    }
}

pub struct Archive(PathBuf);

type Found = BTreeMap<String, Box<RawValue>>;

impl Archive {
    pub fn new(dir: PathBuf) -> Self {
        Self(dir)
    }

    /// Adds rows. They are on the disk when this returns.
    pub fn add(&self, lines: &[Line]) -> io::Result<()> {
        let mut volumes: BTreeMap<(&str, String), Vec<u8>> = BTreeMap::new();
        for line in lines {
            // Starting with a line end keeps these rows apart from one that a crash cut short.
            let bytes = volumes.entry((table_of(&line.key), volume_of(&line.key))).or_insert_with(|| b"\n".into());
            serde_json::to_writer(&mut *bytes, line)?;
            bytes.push(b'\n');
        }
        for ((table, volume), bytes) in volumes {
            let folder = self.0.join(table);
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(folder.join(volume))?;
            let is_new = file.metadata()?.len() == 0;
            file.write_all(&bytes)?;
            file.sync_data()?;
            for folder in folder.ancestors().take(if is_new { 3 } else { 0 }) {
                File::open(folder.join("."))?.sync_all()?;
            }
        }
        Ok(())
    }

    pub(super) fn get(&self, key: &str) -> Result<Option<Box<RawValue>>> {
        let mut found = Found::new();
        self.read(table_of(key), &volume_of(key), &(key.to_string()..=key.to_string()), &mut found)?;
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
        let mut volumes = self.volumes(table)?;
        volumes.sort_by(|a, b| if reverse { b.cmp(a) } else { a.cmp(b) });
        let numbered = |bound: &Bound<String>| match bound {
            Bound::Included(key) | Bound::Excluded(key) if number_of(key).is_some() => Bound::Included(volume_of(key)),
            _ => Bound::Unbounded,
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

    /// Every message with its chat, one at a time, in no order and perhaps more than once.
    pub fn each_message<E: From<StoreError>>(
        &self,
        mut each: impl FnMut(Address, ChatMessage) -> Result<(), E>,
    ) -> Result<(), E> {
        for volume in self.volumes("message").map_err(StoreError::from)? {
            for line in self.lines("message", &volume).map_err(StoreError::from)? {
                let Line { key, value } = line.map_err(StoreError::from)?;
                if let (Some(chat), Ok(message)) = (address_in(&key), serde_json::from_str(value.get())) {
                    each(chat, message)?;
                }
            }
        }
        Ok(())
    }

    fn volumes(&self, table: &str) -> io::Result<Vec<String>> {
        let mut volumes: Vec<String> = match fs::read_dir(self.0.join(table)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            files => files?.filter_map(|file| file.ok()?.file_name().into_string().ok()).collect(),
        };
        // An import or an editor may have left a copy beside a volume.
        volumes.retain(|volume| volume.ends_with(".jsonl"));
        Ok(volumes)
    }

    fn read(&self, table: &str, volume: &str, bounds: &impl RangeBounds<String>, found: &mut Found) -> io::Result<()> {
        for line in self.lines(table, volume)? {
            let Line { key, value } = line?;
            if bounds.contains(&key) {
                found.insert(key, value);
            }
        }
        Ok(())
    }

    fn lines(&self, table: &str, volume: &str) -> io::Result<impl Iterator<Item = io::Result<Line>> + use<>> {
        let file = match File::open(self.0.join(table).join(volume)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            file => Some(file?),
        };
        let lines = file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
        // A line that a crash cut short was not deleted from the store, and comes again further down.
        Ok(lines.filter_map(|line| line.map(|line| serde_json::from_slice(&line).ok()).transpose()))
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
    let mut parts = key.split('/').skip(1).map(|part| part.replace("%2f", "/").replace("%25", "%"));
    let (channel, account) = (parts.next()?, parts.next()?);
    let kind = serde_json::from_value(parts.next()?.into()).ok()?;
    let (peer, thread) = (parts.next()?, Some(parts.next()?).filter(|thread| !thread.is_empty()));
    Some(Address { channel, account, kind, peer, thread })
}

fn number(part: &str) -> Option<u64> {
    u64::from_str_radix(part, 16).ok().filter(|_| part.len() == 16)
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
