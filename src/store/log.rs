//! The commits that sled does not have yet.
//!
//! An atomic batch in sled waits for three writes to the device, each on another thread. Here it is one system call.
//!
//! The file is a salt of four bytes, then a record for each commit: a checksum of four bytes, and a field that holds
//! a field for each key and one for its JSON, which is empty for a deletion. A field is a length of eight bytes and its
//! content. Numbers are little-endian. Each CRC-32 starts from the one before, and the first from the salt, so the log
//! ends at the first record that is torn or left from an earlier round.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use super::row::{Value, Writes};

/// It bounds the memory that recent rows take, and the pause in which they move to sled.
const FULL: u64 = 512 << 10;
/// The file grows in steps and is then written over, because a sync that changes its size costs twice as much.
const STEP: u64 = 64 << 10;

pub(super) struct Log {
    file: File,
    size: u64,
    /// Where the next record goes.
    end: u64,
    /// Of the last record.
    checksum: u32,
    synced: bool,
}

impl Log {
    /// Also gives what its commits wrote. They are on the disk by then.
    pub fn open(path: &Path) -> io::Result<(Self, Writes)> {
        let mut file = OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        let (mut bytes, mut writes) = (Vec::new(), Writes::new());
        file.read_to_end(&mut bytes)?;
        let mut log = Self { file, size: bytes.len() as u64, end: 0, checksum: 0, synced: false };
        match bytes.split_first_chunk() {
            None => log.restart()?,
            Some((salt, mut rest)) => {
                log.checksum = u32::from_le_bytes(*salt);
                while let Some(after) = log.replay(rest, &mut writes) {
                    rest = after;
                }
                log.end = log.size - rest.len() as u64;
                log.sync()?;
            }
        }
        Ok((log, writes))
    }

    /// Takes the record that `bytes` start with, if it is whole and the next one. Gives what follows it.
    fn replay<'a>(&mut self, bytes: &'a [u8], writes: &mut Writes) -> Option<&'a [u8]> {
        let (checksum, mut after) = bytes.split_first_chunk()?;
        let mut rows = take_field(&mut after).filter(|rows| !rows.is_empty())?;
        self.checksum = Some(self.chain(rows)).filter(|it| it.to_le_bytes() == *checksum)?;
        while let Some((key, json)) = take_field(&mut rows).zip(take_field(&mut rows)) {
            writes.insert(key.into(), (!json.is_empty()).then(|| Value::Json(json.into())));
        }
        Some(after)
    }

    /// Hands a commit to the operating system.
    pub fn append(&mut self, writes: &Writes) -> io::Result<()> {
        let mut record = Vec::with_capacity(4096);
        record.extend([0; 4]);
        let rows = put_field(&mut record, |out| {
            for (key, value) in writes {
                put_field(out, |out| out.extend_from_slice(key));
                put_field(out, |out| value.iter().for_each(|value| value.encode(out)));
            }
        });
        let checksum = self.chain(rows);
        record[..4].copy_from_slice(&checksum.to_le_bytes());
        let end = self.end + record.len() as u64;
        if end > self.size {
            self.size = end.next_multiple_of(STEP);
            self.file.write_all_at(&vec![0; (self.size - end) as usize], end)?;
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

    pub fn is_full(&self) -> bool {
        self.end >= FULL
    }

    /// Forgets every commit.
    ///
    /// The new salt is on the disk before any record is cut off or written over. Otherwise a power cut could leave the
    /// first few of them valid, and they would set rows back.
    pub fn restart(&mut self) -> io::Result<()> {
        (self.end, self.checksum, self.synced) = (4, fastrand::u32(..), false);
        self.file.write_all_at(&self.checksum.to_le_bytes(), 0)?;
        self.sync()?;
        if self.size > 2 * FULL {
            self.size = FULL;
            self.file.set_len(FULL)?;
        }
        Ok(())
    }

    fn chain(&self, rows: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(rows);
        hasher.finalize()
    }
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
