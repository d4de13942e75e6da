//! A copy of what each checkpoint changed, in a file for each round. With the latest backup and the log, these hold
//! every commit, so a damaged `db` costs no work.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{
    log::{self, Contents},
    private_file, private_folder,
    row::Writes,
    seal::Seal,
};

#[derive(Clone)]
pub struct Changes(PathBuf);

impl Changes {
    /// Those in a folder of backups.
    pub fn of(backups: &Path) -> Self {
        Self(backups.join("changes"))
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0
    }

    /// It is not synced: sled is, and the next backup makes up for a file that a power cut took.
    pub(super) fn add(&self, round: u64, writes: &Writes) -> io::Result<()> {
        private_folder(&self.0)?;
        let mut file = private_file(&self.path(round))?;
        file.set_len(0)?;
        file.write_all(&log::alone(writes))
    }

    /// None if its file is missing or damaged.
    pub(super) fn read(&self, round: u64) -> Option<(Seal, Writes)> {
        let writes = Contents::read(&fs::read(self.path(round)).ok()?).writes;
        Some((Seal::of(&writes).filter(|seal| seal.round == round)?, writes))
    }

    /// In order.
    pub fn rounds(&self) -> Vec<u64> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut rounds = Vec::from_iter(files.filter_map(|file| file.file_name().to_str()?.parse::<u64>().ok()));
        rounds.sort_unstable();
        rounds
    }

    /// Removes those that a backup of this round has made needless. Its own stays, to show how far the store had got.
    pub fn remove_before(&self, round: u64) -> io::Result<()> {
        self.rounds()
            .into_iter()
            .take_while(|old| *old < round)
            .try_for_each(|old| fs::remove_file(self.path(old)))
    }

    fn path(&self, round: u64) -> PathBuf {
        self.0.join(format!("{round:010}"))
    }
}
