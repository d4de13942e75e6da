//! The commits that sled does not have yet.
//!
//! An atomic batch in sled waits for three writes to the device, each on another thread. Here it is one system call.
//!
//! The file is a salt of four bytes, then a record for each commit: a checksum of four bytes, and a field that holds
//! a field for each key and one for its JSON, which is empty for a deletion. A field is a length of eight bytes and its
//! content. Numbers are little-endian. Each CRC-32 starts from the one before, and the first from the salt, so the log
//! ends at the first record that is torn or left from an earlier round.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use super::{
    mark::{MARK, Mark},
    private_file,
    row::{Value, Writes},
    seal::Seal,
    tables::Counters,
};

pub(super) const LOG: &str = "log";
/// It bounds the memory that recent rows take, and the pause in which they move to sled.
const FULL: u64 = 512 << 10;
/// The file grows in steps and is then written over, because a sync that changes its size costs twice as much.
const STEP: u64 = 64 << 10;
const SALT: usize = 4;

/// What a log's file holds.
#[derive(Default)]
pub(super) struct Contents {
    /// None if the file is empty.
    pub salt: Option<u32>,
    pub writes: Writes,
    /// Of the last whole record.
    pub end: u64,
    checksum: u32,
}

impl Contents {
    pub fn read(bytes: &[u8]) -> Self {
        let Some((salt, mut rest)) = bytes.split_first_chunk() else {
            return Self::default();
        };
        let salt = u32::from_le_bytes(*salt);
        let (mut checksum, mut writes) = (salt, Writes::new());
        while let Some(record) = Record::at(rest).filter(|record| record.follows(checksum)) {
            record.apply(&mut writes);
            (checksum, rest) = (record.checksum, record.after);
        }
        Self {
            salt: Some(salt),
            writes,
            end: (bytes.len() - rest.len()) as u64,
            checksum,
        }
    }

    /// The whole records before a mark, also those that come after a damaged one. Says too whether that was all.
    pub fn salvage(bytes: &[u8], mark: &Mark) -> (Writes, bool) {
        let mut rest = bytes.get(SALT..bytes.len().min(mark.end as usize)).unwrap_or_default();
        let (mut checksum, mut writes, mut is_whole) = (mark.salt, Writes::new(), bytes.len() as u64 >= mark.end);
        while let Some((stored, _)) = rest.split_first_chunk() {
            match Record::at(rest) {
                Some(record) if record.follows(checksum) => {
                    record.apply(&mut writes);
                    rest = record.after;
                }
                _ => {
                    is_whole = false;
                    rest = (1..rest.len())
                        .map(|at| &rest[at..])
                        .find(|it| Record::at(it).is_some())
                        .unwrap_or(&[]);
                }
            }
            checksum = u32::from_le_bytes(*stored);
        }
        // A log of an earlier round would set rows back.
        let other = Self::read(bytes);
        if other.salt != Some(mark.salt) && !other.writes.is_empty() {
            return (Writes::new(), mark.end <= SALT as u64);
        }
        (writes, is_whole || mark.end <= SALT as u64)
    }

    pub fn is_full(&self) -> bool {
        self.end >= FULL
    }
}

struct Record<'a> {
    checksum: u32,
    rows: &'a [u8],
    after: &'a [u8],
}

impl<'a> Record<'a> {
    /// The record that `bytes` start with, if they have the shape of one.
    fn at(bytes: &'a [u8]) -> Option<Self> {
        let (checksum, mut after) = bytes.split_first_chunk()?;
        let rows = take_field(&mut after).filter(|rows| !rows.is_empty())?;
        let mut rest = rows;
        while !rest.is_empty() {
            take_field(&mut rest)
                .filter(|key| !key.is_empty())
                .zip(take_field(&mut rest))?;
        }
        Some(Self {
            checksum: u32::from_le_bytes(*checksum),
            rows,
            after,
        })
    }

    fn follows(&self, checksum: u32) -> bool {
        chain(checksum, self.rows) == self.checksum
    }

    fn apply(&self, writes: &mut Writes) {
        let mut rows = self.rows;
        while let Some((key, json)) = take_field(&mut rows).zip(take_field(&mut rows)) {
            writes.insert(key.into(), (!json.is_empty()).then(|| Value::Json(json.into())));
        }
    }
}

pub(super) struct Log {
    file: File,
    size: u64,
    /// Where the next record goes.
    end: u64,
    /// Of the last record.
    checksum: u32,
    synced: bool,
    /// Of the checkpoint that it follows.
    pub seal: Seal,
    mark: File,
    /// The `end` that the mark has.
    marked: u64,
}

impl Log {
    /// Goes on after `contents`, which are on the disk when this returns.
    pub fn open(dir: &Path, contents: &Contents, seal: Seal) -> io::Result<Self> {
        let (file, mark) = (private_file(&dir.join(LOG))?, private_file(&dir.join(MARK))?);
        let (size, end, checksum) = (file.metadata()?.len(), contents.end, contents.checksum);
        let seal = Seal {
            salt: contents.salt.unwrap_or_else(|| fastrand::u32(..)),
            ..seal
        };
        let mut log = Self {
            file,
            size,
            end,
            checksum,
            synced: false,
            seal,
            mark,
            marked: 0,
        };
        if contents.salt.is_none() {
            log.restart(seal)?;
        }
        log.sync()?;
        Ok(log)
    }

    /// Hands a commit to the operating system.
    pub fn append(&mut self, writes: &Writes) -> io::Result<()> {
        let mut record = Vec::with_capacity(4096);
        let checksum = put_record(&mut record, self.checksum, writes);
        let end = self.end + record.len() as u64;
        if end > self.size {
            let size = end.next_multiple_of(STEP);
            self.file.write_all_at(&vec![0; (size - end) as usize], end)?;
            self.size = size;
        }
        self.synced = false;
        self.file.write_all_at(&record, self.end)?;
        (self.end, self.checksum) = (end, checksum);
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if !self.synced {
            self.file.sync_data()?;
            self.synced = true;
        }
        Ok(())
    }

    /// Syncs, and then records that it has.
    pub fn sync_and_mark(&mut self, counters: Counters) -> io::Result<()> {
        self.sync()?;
        if self.marked != self.end {
            Mark {
                round: self.seal.round,
                salt: self.seal.salt,
                end: self.end,
                counters,
            }
            .write(&self.mark)?;
            self.marked = self.end;
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.end >= FULL
    }

    /// Forgets every commit.
    ///
    /// The new salt is on the disk before any record is cut off or written over. Otherwise a power cut could leave the
    /// first few of them valid, and they would set rows back.
    pub fn restart(&mut self, seal: Seal) -> io::Result<()> {
        self.file.write_all_at(&seal.salt.to_le_bytes(), 0)?;
        self.file.sync_data()?;
        (self.seal, self.end, self.checksum, self.synced, self.marked) = (seal, SALT as u64, seal.salt, true, 0);
        if self.size > 2 * FULL {
            self.size = FULL;
            self.file.set_len(FULL)?;
        }
        Ok(())
    }
}

/// A log that holds one commit.
pub(super) fn alone(writes: &Writes) -> Vec<u8> {
    let mut bytes = vec![0; SALT];
    put_record(&mut bytes, 0, writes);
    bytes
}

/// Gives its checksum.
fn put_record(out: &mut Vec<u8>, before: u32, writes: &Writes) -> u32 {
    let start = out.len();
    out.extend([0; 4]);
    let rows = put_field(out, |out| {
        for (key, value) in writes {
            put_field(out, |out| out.extend_from_slice(key));
            put_field(out, |out| value.iter().for_each(|value| value.encode(out)));
        }
    });
    let checksum = chain(before, rows);
    out[start..start + 4].copy_from_slice(&checksum.to_le_bytes());
    checksum
}

pub(super) fn chain(before: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(before);
    hasher.update(bytes);
    hasher.finalize()
}

/// Gives the content that `write` added.
fn put_field(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
    out.extend([0; 8]);
    let start = out.len();
    write(out);
    let length = (out.len() - start) as u64;
    out[start - 8..start].copy_from_slice(&length.to_le_bytes());
    &out[start..]
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (content, rest) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    *bytes = rest;
    Some(content)
}
