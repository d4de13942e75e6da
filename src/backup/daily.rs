//! The backups that a service takes of its own accord: a folder each, with the rows, the pinned files and the archive.
//!
//! A file that the backup before already has is a hard link to that copy, so it takes its room once.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use jiff::{civil::DateTime, tz::TimeZone};

use super::{BackupError, rows};
use crate::{
    config::{Config, Home},
    domain::Timestamp,
    store::{Archive, Changes, Image, Store, pinned, private_file, private_folder, sync_folder},
};

const ROWS: &str = "rows.jsonl.gz";
const SEAL: &str = "seal.json";
pub(super) const FILES: &str = "files";
pub(super) const ARCHIVE: &str = "archive";
const DRAFT: &str = "draft";
const TIME: &str = "%Y-%m-%dT%H%MZ";
const EVERY: Duration = Duration::from_secs(24 * 3600);
/// Rounds of changes, about 512 KiB each at most, after which a backup comes early and makes them needless.
const MOST_ROUNDS: u64 = 1000;

#[derive(Clone, Debug)]
pub struct Backup {
    pub path: PathBuf,
    pub at: Timestamp,
    pub(super) round: u64,
}

impl Backup {
    /// The latest first, by the store's own count and not by a clock.
    pub fn all(home: &Home) -> Vec<Self> {
        let folders = fs::read_dir(home.backups()).into_iter().flatten().flatten();
        let mut all = Vec::from_iter(folders.filter_map(|folder| {
            let name = folder.file_name().into_string().ok()?;
            let (time, round) = name.rsplit_once('-')?;
            let at = TimeZone::UTC.to_timestamp(DateTime::strptime(TIME, time).ok()?).ok()?;
            Some(Self {
                path: folder.path(),
                at,
                round: round.parse().ok()?,
            })
        }));
        all.sort_by_key(|backup| std::cmp::Reverse(backup.round));
        all
    }

    /// Whether it is time for one: a day has passed, or the last one and the changes since do not hold everything.
    pub fn is_due(store: &Store, config: &Config, now: Timestamp) -> bool {
        let is_stale = |last: &Self| {
            let kept = Changes::of(&config.home.backups())
                .rounds()
                .iter()
                .filter(|it| **it > last.round)
                .count();
            let rounds = store.seal().round.saturating_sub(last.round);
            // One from the future was made under a wrong clock, and must not hold the next ones back.
            now.duration_since(last.at).unsigned_abs() >= EVERY || (kept as u64) < rounds || rounds >= MOST_ROUNDS
        };
        config.limits.backups > 0 && Self::all(&config.home).first().is_none_or(is_stale)
    }

    /// Takes one, and then removes those beyond `store.backups`. Gives the damage that it found in pinned files and in
    /// the archive, for which it keeps the earlier copy.
    pub fn take(store: &Store, config: &Config, now: Timestamp) -> Result<Vec<String>, BackupError> {
        let (folder, earlier) = (config.home.backups(), Self::all(&config.home));
        let draft = Draft {
            path: folder.join(DRAFT),
            last: earlier.first(),
            store,
            config,
        };
        _ = fs::remove_dir_all(&draft.path);
        let (round, damage) = draft.fill().inspect_err(|_| _ = fs::remove_dir_all(&draft.path))?;
        // Another of the same round has the same rows.
        let (same, older): (Vec<_>, Vec<_>) = earlier.iter().partition(|backup| backup.round == round);
        // It goes only once this one is in place, so this one needs another name.
        let is_taken = |path: &PathBuf| same.iter().any(|backup| backup.path == *path);
        let minutes = (0..).map(|later| now + Duration::from_secs(60 * later));
        let mut paths = minutes.map(|at| folder.join(format!("{}-{round}", at.strftime(TIME))));
        let path = paths.find(|path| !is_taken(path)).expect("the names never run out");
        fs::rename(&draft.path, &path)
            .and_then(|()| sync_folder(&folder))
            .map_err(BackupError::at(&path))?;
        Changes::of(&folder).remove_before(round)?;
        for old in same
            .iter()
            .chain(older.iter().skip(config.limits.backups.saturating_sub(1)))
        {
            fs::remove_dir_all(&old.path).map_err(BackupError::at(&old.path))?;
        }
        Ok(damage)
    }

    /// Its rows. None if they are damaged.
    pub(super) fn image(&self) -> Option<Image> {
        let mut image = Image::default();
        image.seal = serde_json::from_slice(&fs::read(self.path.join(SEAL)).ok()?).ok()?;
        for line in rows::read(GzDecoder::new(File::open(self.path.join(ROWS)).ok()?)) {
            let line = line.ok()?;
            image.insert(line.key.as_bytes(), line.value.get().as_bytes());
        }
        (image.seal.round == self.round && image.is_whole()).then_some(image)
    }
}

struct Draft<'a> {
    path: PathBuf,
    last: Option<&'a Backup>,
    store: &'a Store,
    config: &'a Config,
}

impl Draft<'_> {
    fn fill(&self) -> Result<(u64, Vec<String>), BackupError> {
        private_folder(&self.path).map_err(BackupError::at(&self.path))?;
        let mut packed = GzEncoder::new(private_file(&self.path.join(ROWS))?, Compression::fast());
        let mut copied = rows::write(self.store, self.config, BufWriter::with_capacity(1 << 16, &mut packed))?;
        packed.finish()?.sync_data()?;
        let mut seal = private_file(&self.path.join(SEAL))?;
        seal.write_all(&serde_json::to_vec(&copied.seal).map_err(io::Error::from)?)?;
        seal.sync_data()?;

        let (folder, mut damage) = (self.config.home.files(), Vec::new());
        copied.files.extend(pinned::hashes(&folder));
        for hash in &copied.files {
            let source = pinned::open(&folder.join(hash))
                .inspect_err(|error| damage.push(error.to_string()))
                .ok();
            self.add(&Path::new(FILES).join(hash), source, |copy| {
                Ok(pinned::hash_of(copy)? == *hash)
            })?;
        }
        let archive = Archive::new(self.store, self.config.home.archive());
        for volume in archive.volumes()? {
            let source = archive
                .open(&volume)
                .inspect_err(|error| damage.push(error.to_string()))
                .ok()
                .flatten();
            let is_same = |copy: &File| Ok(volume.bytes > 0 && volume.starts(copy)?);
            self.add(&Path::new(ARCHIVE).join(volume.path()), source, is_same)?;
        }
        let tables = fs::read_dir(self.path.join(ARCHIVE))
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path());
        let folders = tables.chain([FILES, ARCHIVE, "."].map(|name| self.path.join(name)));
        folders
            .filter(|folder| folder.is_dir())
            .try_for_each(|folder| sync_folder(&folder))?;
        Ok((copied.seal.round, damage))
    }

    /// Adds a file: the last backup's copy if that is the same, or if the `source` is damaged.
    fn add(
        &self,
        name: &Path,
        source: Option<File>,
        is_same: impl Fn(&File) -> io::Result<bool>,
    ) -> Result<(), BackupError> {
        let path = self.path.join(name);
        private_folder(path.parent().unwrap_or(&self.path))?;
        let usable =
            |old: &PathBuf| File::open(old).is_ok_and(|old| source.is_none() || is_same(&old).unwrap_or(false));
        let old = self.last.map(|last| last.path.join(name)).filter(usable);
        if old.as_ref().is_some_and(|old| fs::hard_link(old, &path).is_ok()) {
            return Ok(());
        }
        let Some(mut source) = source.or_else(|| File::open(old?).ok()) else {
            return Ok(());
        };
        rows::leave_room(self.store, self.config, source.metadata()?.len())?;
        let mut copy = private_file(&path)?;
        io::copy(&mut source, &mut copy)
            .and_then(|_| copy.sync_data())
            .map_err(BackupError::at(&path))
    }
}
