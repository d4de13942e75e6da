//! How far the log is known to be on the disk.
//!
//! A log that ends before its mark is damaged. One that ends after it, in the middle of a record, was torn by a crash,
//! and nobody had been told of that commit. The mark is written after each sync and is not synced itself, so it adds no
//! wait, and a power cut can only leave it behind the truth.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::tables::Counters;

pub(super) const MARK: &str = "mark";
/// One sector, which a disk writes whole: a CRC-32, then JSON and spaces.
const SIZE: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    /// Of the checkpoint that the log follows.
    pub round: u64,
    pub salt: u32,
    pub end: u64,
    /// So that a repair knows which ids were given out.
    pub counters: Counters,
}

impl Mark {
    /// None if the file is missing or damaged.
    pub fn read(dir: &Path) -> Option<Self> {
        let bytes = fs::read(dir.join(MARK)).ok()?;
        let (checksum, json) = bytes.get(..SIZE)?.split_first_chunk()?;
        serde_json::from_slice(json)
            .ok()
            .filter(|_| crc32fast::hash(json).to_le_bytes() == *checksum)
    }

    pub fn write(&self, file: &File) -> io::Result<()> {
        let mut bytes = [b' '; SIZE];
        let (checksum, json) = bytes.split_at_mut(4);
        serde_json::to_writer(&mut *json, self)?;
        checksum.copy_from_slice(&crc32fast::hash(json).to_le_bytes());
        file.write_all_at(&bytes, 0)
    }
}
