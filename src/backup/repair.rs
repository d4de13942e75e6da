//! `repair`: making a damaged store, its pinned files and its archive whole again, as far as any copy allows.

use std::{
    cell::LazyCell,
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;

use super::{
    Backup, BackupError, apply,
    daily::{ARCHIVE, FILES},
    readable, rows,
};
use crate::{
    config::Config,
    domain::Timestamp,
    ledger::{self, RowRepairs},
    store::{
        Archive, ArchivedRow, Changes, Image, Salvage, Store, StoreError, StoreLock, Volume, pinned, private_folder,
        sync_folder,
    },
};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Repaired {
    /// What was wrong.
    pub damage: Vec<String>,
    /// How many rows the store has, if it was built anew.
    pub rows: Option<usize>,
    /// Pinned files and volumes of the archive that are as they were again.
    pub restored: Vec<PathBuf>,
    /// Set if some commits were lost.
    pub mended: Option<RowRepairs>,
    /// Pinned files of which no whole copy is left.
    pub gone_files: Vec<String>,
    /// Volumes that were put together from what could be read. Lines of them may be missing or changed.
    pub partial_volumes: Vec<PathBuf>,
    /// Where the damaged files are now.
    pub set_aside: Option<PathBuf>,
}

struct Repair<'a> {
    config: &'a Arc<Config>,
    backups: Vec<Backup>,
    aside: PathBuf,
    done: Repaired,
}

/// It changes nothing that is whole, and it can be run again after a crash.
pub fn repair(config: &Arc<Config>) -> Result<Repaired, BackupError> {
    let (home, now) = (&config.home, Timestamp::now());
    let (hold, changes) = (StoreLock::take(&home.store())?, Changes::of(&home.backups()));
    let open = || Store::open_held(hold.clone(), (config.limits.backups > 0).then(|| changes.clone()));
    let aside = home
        .store()
        .join(format!("damaged-{}", now.strftime("%Y-%m-%dT%H%M%S%.3fZ")));
    let mut repair = Repair {
        config,
        backups: Backup::all(home),
        aside,
        done: Repaired::default(),
    };
    let store = match open().and_then(|store| store.snapshot(|_, _| Ok(())).map(|_| store)) {
        Ok(store) => repair.archive(&store).map(|()| store)?,
        Err(error) if is_damage(&error) => {
            repair.found(&error);
            repair.rows(&hold, &changes)?;
            open()?
        }
        Err(error) => return Err(error.into()),
    };
    repair.pinned_files(&store)?;
    let Repair { aside, mut done, .. } = repair;
    if !done.damage.is_empty() {
        // These are made again from the store.
        _ = fs::remove_dir_all(home.store().join("search"));
        config
            .agents
            .values()
            .for_each(|agent| _ = fs::remove_file(agent.status_file()));
        if config.limits.backups > 0 {
            let taken = Backup::take(&store, config, now);
            taken
                .inspect_err(|error| tracing::error!("no backup of the repaired store was taken: {error}"))
                .ok();
        }
    }
    done.set_aside = aside.exists().then_some(aside);
    Ok(done)
}

fn is_damage(error: &StoreError) -> bool {
    match error {
        StoreError::Damaged { .. } => true,
        StoreError::Io(source) | StoreError::Open { source, .. } => source.raw_os_error() == Some(libc::EIO),
        _ => false,
    }
}

impl Repair<'_> {
    fn found(&mut self, error: &StoreError) {
        self.done.damage.push(match error {
            StoreError::Damaged { path, why } => format!("{}: {why}", path.display()),
            other => other.to_string(),
        });
    }

    /// Builds a new store beside the damaged one, and only then puts it in its place.
    fn rows(&mut self, hold: &StoreLock, changes: &Changes) -> Result<(), BackupError> {
        let backup = self.backups.iter().find_map(|backup| {
            let damage = || {
                self.done
                    .damage
                    .push(format!("{}: this backup cannot be read", backup.path.display()))
            };
            backup.image().ok_or_else(damage).ok()
        });
        let salvage = Salvage::gather(hold, changes, backup)?;
        let (is_whole, counters) = (salvage.is_whole, salvage.counters);
        self.done.rows = Some(salvage.rows());
        let draft = salvage.into_draft(hold)?;
        self.archive(&draft)?;
        if !is_whole {
            let (history, readable) = (
                draft.with_archive(self.config.home.archive()),
                readable::read(self.config),
            );
            self.done.mended = Some(apply(&draft, self.config, |txn| {
                ledger::repair::repair_rows(txn, &history, counters, readable)
            })?);
        }
        Ok(hold.replace(draft, &self.aside)?)
    }

    fn archive(&mut self, store: &Store) -> Result<(), BackupError> {
        let archive = Archive::new(store, self.config.home.archive());
        let backups = self.backups.clone();
        let image = LazyCell::new(|| backups.iter().find_map(Backup::image));
        for volume in archive.volumes()? {
            let Err(error) = archive.open(&volume) else { continue };
            self.found(&error);
            let path = self.config.home.archive().join(volume.path());
            let damaged = fs::read(&path).unwrap_or_default();
            let copy = |backup: &Backup| fs::read(backup.path.join(ARCHIVE).join(volume.path())).ok();
            let copies = Vec::from_iter(self.backups.iter().filter_map(copy));
            // A copy is how the volume started, and the damage may lie in that part.
            let mut patched = copies
                .iter()
                .map(|copy| [copy, damaged.get(copy.len()..).unwrap_or_default()].concat());
            if let Some(whole) = patched.find(|content| volume.starts(content.as_slice()).unwrap_or(false)) {
                self.put(&path, &whole)?;
                self.done.restored.push(path);
                continue;
            }
            let content = Self::lines_of(store, &volume, &damaged, copies.first(), (*image).as_ref())?;
            self.put(&path, &content)?;
            let volume = Volume::named(&volume.table, &volume.name).with(content.as_slice())?;
            apply(store, self.config, |txn| {
                ledger::retention::record_volumes(txn, vec![volume])
            })?;
            self.done.partial_volumes.push(path);
        }
        Ok(())
    }

    /// What is left of a volume. Later lines win, so those of a backup come after the damaged file's.
    fn lines_of(
        store: &Store,
        volume: &Volume,
        damaged: &[u8],
        copy: Option<&Vec<u8>>,
        backup: Option<&Image>,
    ) -> Result<Vec<u8>, BackupError> {
        let lines = [damaged, copy.map_or(&[], Vec::as_slice)]
            .into_iter()
            .flat_map(|it| it.split(|byte| *byte == b'\n'));
        let mut lines = Vec::from_iter(lines.filter_map(|line| serde_json::from_slice::<ArchivedRow>(line).ok()));
        // What was archived since the last backup is among that one's rows.
        for line in backup.into_iter().flat_map(|image| image.lines(&volume.table)) {
            if Volume::of(&line.key).path() == volume.path() && !store.has(&line.key)? {
                lines.push(line);
            }
        }
        let mut content = Vec::new();
        for line in lines
            .iter()
            .filter(|line| Volume::of(&line.key).path() == volume.path())
        {
            serde_json::to_writer(&mut content, line).map_err(io::Error::from)?;
            content.push(b'\n');
        }
        Ok(content)
    }

    fn pinned_files(&mut self, store: &Store) -> Result<(), BackupError> {
        let (folder, needed) = (
            self.config.home.files(),
            rows::write(store, self.config, io::sink())?.files,
        );
        let mut hashes = BTreeSet::from_iter(needed.into_iter().chain(pinned::hashes(&folder)));
        // The whole folder may be gone, with the results of archived work.
        let last = self.backups.first().filter(|_| !folder.exists());
        hashes.extend(
            last.into_iter()
                .flat_map(|backup| pinned::hashes(&backup.path.join(FILES))),
        );
        for hash in hashes {
            let path = folder.join(&hash);
            let Err(error) = pinned::open(&path) else { continue };
            self.found(&error);
            let whole = |backup: &Backup| pinned::open(&backup.path.join(FILES).join(&hash)).ok();
            match self.backups.iter().find_map(whole) {
                Some(copy) => {
                    self.put_from(&path, |file| io::copy(&mut &copy, file).map(drop))?;
                    self.done.restored.push(path);
                }
                None => {
                    self.set_aside(&path).and_then(|()| fs::remove_file(&path)).ok();
                    self.done.gone_files.push(hash);
                }
            }
        }
        let gone = self.done.gone_files.clone();
        if gone.is_empty() {
            Ok(())
        } else {
            apply(store, self.config, |txn| ledger::repair::give_up_files(txn, gone))
        }
    }

    fn put(&self, path: &Path, content: &[u8]) -> Result<(), BackupError> {
        self.put_from(path, |file| file.write_all(content))
    }

    /// Replaces a file, and keeps the damaged one.
    fn put_from(&self, path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), BackupError> {
        let put = || {
            let folder = path.parent().unwrap_or(path);
            private_folder(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            write(draft.as_file_mut())?;
            draft.as_file().sync_data()?;
            self.set_aside(path)?;
            draft.persist(path)?;
            sync_folder(folder)
        };
        put().map_err(BackupError::at(path))
    }

    fn set_aside(&self, path: &Path) -> io::Result<()> {
        if !path.exists() {
            return Ok(());
        }
        let home = &self.config.home;
        let within = path
            .strip_prefix(home.store())
            .or(path.strip_prefix(home.root()))
            .map_err(io::Error::other)?;
        let aside = self.aside.join(within);
        private_folder(aside.parent().unwrap_or(&aside))?;
        fs::hard_link(path, &aside).or_else(|_| fs::copy(path, &aside).map(drop))
    }
}
