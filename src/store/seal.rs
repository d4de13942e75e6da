//! What sled must hold after a checkpoint, so that a row that was lost, changed or set back is noticed.

use serde::{Deserialize, Serialize};

use super::row::Writes;

/// The key of the seal, in sled and in the log. It is no table's and no chunk's.
pub(super) const SEAL: &[u8] = b"~~seal";

/// A checkpoint ends the log with its seal, and writes it to sled last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    /// How many checkpoints there have been.
    pub round: u64,
    /// Of the log that follows.
    pub(super) salt: u32,
    pub sum: Sum,
}

impl Seal {
    pub(super) fn next(round: u64, sum: Sum) -> Self {
        Self {
            round: round + 1,
            salt: fastrand::u32(..),
            sum,
        }
    }

    /// The seal that these writes end with.
    pub(super) fn of(writes: &Writes) -> Option<Self> {
        writes.get(SEAL)?.as_ref()?.decode(SEAL).ok()
    }
}

/// A checksum of rows that does not depend on their order, and so can be kept up as they change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sum {
    pub rows: u64,
    pub bytes: u64,
    crc: u64,
}

impl Sum {
    pub fn add(&mut self, key: &[u8], json: &[u8]) {
        self.change(u64::wrapping_add, key, json);
    }

    pub(super) fn remove(&mut self, key: &[u8], json: &[u8]) {
        self.change(u64::wrapping_sub, key, json);
    }

    fn change(&mut self, by: fn(u64, u64) -> u64, key: &[u8], json: &[u8]) {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(key);
        hasher.update(json);
        self.rows = by(self.rows, 1);
        self.bytes = by(self.bytes, (key.len() + json.len()) as u64);
        self.crc = by(self.crc, hasher.finalize().into());
    }
}
