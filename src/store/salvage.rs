//! Gathering the rows of a store that does not open, from its files, a backup and the changes since.

use std::{collections::BTreeMap, io::Write};

use serde::de::IgnoredAny;
use sled::IVec;

use super::{
    ArchivedRow, Changes, FORMAT, Result, Store, StoreLock,
    log::{Contents, LOG},
    mark::{MARK, Mark},
    open::read_if_there,
    private_file, replace,
    row::{self, Value, Writes},
    seal::{SEAL, Seal, Sum},
    segments,
    tables::{self, Counters},
    tree::{self, CHUNKED},
};

/// Rows, and the seal of the checkpoint that they should be those of.
#[derive(Default)]
pub struct Image {
    pub seal: Seal,
    rows: BTreeMap<IVec, IVec>,
}

impl Image {
    pub fn insert(&mut self, key: &[u8], json: &[u8]) {
        self.rows.insert(key.into(), json.into());
    }

    /// Those of a table.
    pub fn lines(&self, table: &str) -> impl Iterator<Item = ArchivedRow> {
        let line = |(key, json): (&IVec, &IVec)| {
            Some(ArchivedRow {
                key: row::text(key),
                value: serde_json::from_slice(json).ok()?,
            })
        };
        let [first, end] = ['/', '0'].map(|next| IVec::from(format!("{table}{next}").as_str()));
        self.rows.range::<IVec, _>(first..end).filter_map(line)
    }

    pub fn is_whole(&self) -> bool {
        self.sum() == self.seal.sum
    }

    fn sum(&self) -> Sum {
        let mut sum = Sum::default();
        self.rows.iter().for_each(|(key, json)| sum.add(key, json));
        sum
    }

    /// What can be read of sled's files.
    fn of_sled(hold: &StoreLock) -> Result<Self> {
        let stored = segments::salvage(&hold.dir)?;
        let seal = stored
            .get(SEAL)
            .and_then(|json| serde_json::from_slice(json).ok())
            .unwrap_or_default();
        let rows = stored
            .iter()
            .filter(|(key, _)| key.first().is_some_and(|first| *first < CHUNKED));
        let rows = rows.filter_map(|(key, value)| {
            let json = tree::join(key, value.clone(), |chunk| stored.get(chunk).cloned().ok_or(())).ok()?;
            serde_json::from_slice::<IgnoredAny>(&json)
                .ok()
                .map(|_| (key.clone(), json))
        });
        Ok(Self {
            seal,
            rows: rows.collect(),
        })
    }

    fn apply(&mut self, writes: Writes) {
        self.seal = Seal::of(&writes).unwrap_or(self.seal);
        for (key, value) in writes.into_iter().filter(|(key, _)| key != SEAL) {
            match value {
                Some(value) => self.rows.insert(key, (&*value.json()).into()),
                None => self.rows.remove(&key),
            };
        }
    }

    /// Applies the later changes that can still be read.
    fn catch_up(mut self, changes: &Changes) -> Self {
        let mut later = changes.rounds();
        later.retain(|round| *round > self.seal.round);
        later
            .into_iter()
            .filter_map(|round| changes.read(round))
            .for_each(|(_, writes)| self.apply(writes));
        self
    }
}

pub struct Salvage {
    image: Image,
    /// The checksums show that it holds every commit that anybody was told of.
    pub is_whole: bool,
    /// The highest ids that are known to have been given out, apart from those in the rows.
    pub counters: Counters,
    /// No file that is kept is of a later round.
    last_round: u64,
}

impl Salvage {
    /// `backup` is the latest one that is whole. Nothing on the disk is changed.
    pub fn gather(hold: &StoreLock, changes: &Changes, backup: Option<Image>) -> Result<Self> {
        let (bytes, mark) = (
            read_if_there(&hold.dir.join(LOG))?.unwrap_or_default(),
            Mark::read(&hold.dir),
        );
        let (log, marked) = (Contents::read(&bytes), mark.unwrap_or_default());
        let closing = Seal::of(&log.writes);
        let (kept, stored) = (
            backup.unwrap_or_default().catch_up(changes),
            Image::of_sled(hold)?.catch_up(changes),
        );
        let rounds = [
            kept.seal.round,
            stored.seal.round,
            marked.round,
            changes.rounds().pop().unwrap_or(0),
        ];
        let last_round = rounds
            .into_iter()
            .chain(closing.map(|seal| seal.round))
            .max()
            .unwrap_or(0);

        // A checkpoint that a crash interrupted is in the log.
        let [kept, stored] = [kept, stored].map(|mut image| {
            if closing.is_some_and(|closing| closing.round >= image.seal.round) {
                image.apply(log.writes.clone());
            }
            image
        });
        let is_latest = |image: &Image| last_round > 0 && image.seal.round == last_round && image.is_whole();
        let (mut image, mut is_whole) = match (kept, stored) {
            (kept, _) if is_latest(&kept) => (kept, true),
            // Rows that a whole image lacks were deleted, and must not come back from an older one.
            (kept, stored) if stored.seal.round >= kept.seal.round.max(1) && stored.is_whole() => {
                let is_whole = stored.seal.round == last_round;
                (stored, is_whole)
            }
            (kept, stored) => {
                let is_ahead = kept.seal.round > stored.seal.round && stored.seal.round > 0;
                let (mut under, over) = if is_ahead { (stored, kept) } else { (kept, stored) };
                under.rows.extend(over.rows);
                under.seal = over.seal;
                (under, false)
            }
        };

        let follows = log.salt == Some(image.seal.salt);
        if marked.round == last_round && marked.round > 0 && (log.salt != Some(marked.salt) || log.end < marked.end) {
            let (writes, is_all) = Contents::salvage(&bytes, &marked);
            image.apply(writes);
            is_whole &= is_all;
        } else if closing.is_none() {
            // A log of an earlier round would set rows back.
            if follows || last_round == marked.round && (mark.is_some() || last_round == 0) {
                image.apply(log.writes);
            }
            is_whole &= follows;
        } else {
            is_whole &= closing == Some(image.seal);
        }
        Ok(Self {
            image,
            is_whole,
            counters: marked.counters,
            last_round,
        })
    }

    pub fn rows(&self) -> usize {
        self.image.rows.len()
    }

    /// A store of these rows beside the damaged one, for [`StoreLock::replace`].
    pub fn into_draft(mut self, hold: &StoreLock) -> Result<Store> {
        let format = (
            tables::FORMAT.key(&()).as_str().into(),
            Some(Value::Json(FORMAT.to_string().as_str().into())),
        );
        self.image.apply(Writes::from([format]));
        let (draft, seal) = (hold.draft()?, Seal::next(self.last_round, self.image.sum()));
        let rows = self.image.rows;
        replace::fill(&draft, |tree| {
            rows.iter()
                .try_for_each(|(key, json)| tree.set(key, Some(json)))
                .map(|()| seal)
        })?;
        private_file(&draft.join(LOG))?.write_all(&seal.salt.to_le_bytes())?;
        let mark = private_file(&draft.join(MARK))?;
        Mark {
            round: seal.round,
            salt: seal.salt,
            ..Mark::default()
        }
        .write(&mark)?;
        mark.sync_all()?;
        Store::open(&draft)
    }
}
