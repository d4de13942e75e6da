//! Restoring an export. It is unpacked and checked beside the home's files first, and the store moves in last.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{BackupError, END, FOLDERS, HOME, ROWS, SUM, WORKSPACES, apply, rows};
use crate::{
    config::Config,
    domain::{RequestId, TaskId, Timestamp},
    ledger,
    store::{
        Archive, Batch, Store, Sum, pinned, private_folder,
        tables::{COUNTERS, PAIRED, SCHEDULES},
    },
    workspace,
};

/// Rows in one commit.
const GROUP: u64 = 1000;
/// A folder whose number is further ahead of the last id is no job's, but one such as `outbox/r20300131`.
const AHEAD: u64 = 100_000;

#[derive(Debug, Default)]
pub struct Imported {
    pub rows: u64,
    /// Files that differed from the export's. Each is now beside its old place, under this name.
    pub set_aside: Vec<PathBuf>,
}

pub fn import(config: &Arc<Config>, export: impl Read) -> Result<Imported, BackupError> {
    let (home, target) = (config.home.root(), config.home.store());
    // Holding the store keeps a service from starting on a half-restored home.
    let unused = Store::open(&target)?;
    if COUNTERS.get(&unused, &())?.is_some_and(|counters| counters.event > 0)
        || SCHEDULES.scan(&()).first(&unused)?.is_some()
        || PAIRED.scan(&()).first(&unused)?.is_some()
    {
        return Err(BackupError::NotEmpty(target));
    }
    let stage = tempfile::Builder::new().prefix(".import").tempdir_in(home)?;
    let (unpacked, store) = (stage.path().join("unpacked"), stage.path().join("store"));
    tar::Archive::new(BufReader::new(export))
        .unpack(&unpacked)
        .map_err(|it| BackupError::Invalid(it.to_string()))?;
    let (restored, rows) = restore_rows(&unpacked, &store)?;
    let mut imported = Imported {
        rows,
        ..Imported::default()
    };
    restore_files(config, &unused, &unpacked, stage.path(), &mut imported)?;
    skip_ids_of_folders(config, &restored)?;
    restored.settle()?;
    drop(restored);
    retire_old_state(config)?;
    rustix::fs::sync();
    fs::rename(&target, stage.path().join("unused")).map_err(BackupError::at(&target))?;
    fs::rename(&store, &target).map_err(BackupError::at(&target))?;
    File::open(home)?.sync_all()?;
    Ok(imported)
}

/// Moves the export's files into the home and the workspaces. The new store's go beside it, in `stage`.
fn restore_files(
    config: &Config,
    unused: &Store,
    unpacked: &Path,
    stage: &Path,
    imported: &mut Imported,
) -> Result<(), BackupError> {
    let home = config.home.root();
    // What the store that makes way has archived would pass for this one's work.
    for volume in Archive::new(unused, config.home.archive()).volumes()? {
        let path = config.home.archive().join(volume.path());
        if path.exists() && !unpacked.join(HOME).join("archive").join(volume.path()).exists() {
            imported.move_aside(&path).map_err(BackupError::at(&path))?;
        }
    }
    for folder in FOLDERS {
        let root = if folder.starts_with("store/") { stage } else { home };
        imported.merge(&unpacked.join(HOME).join(folder), &root.join(folder))?;
    }
    for entry in fs::read_dir(unpacked.join(WORKSPACES)).into_iter().flatten() {
        let entry = entry?;
        let agent = config.agents.get(entry.file_name().to_string_lossy().as_ref());
        let workspace = agent.map_or_else(
            || home.join(WORKSPACES).join(entry.file_name()),
            |it| it.workspace.clone(),
        );
        imported.merge(&entry.path(), &workspace)?;
    }
    Ok(())
}

/// A job that got the id of a folder would find another's files there.
fn skip_ids_of_folders(config: &Arc<Config>, restored: &Store) -> Result<(), BackupError> {
    let folders = workspace::all_roots(config).flat_map(|(_, root)| workspace::job_folders(&root));
    let names = Vec::from_iter(folders.map(|(_, name)| name));
    let given = COUNTERS.get(restored, &())?.unwrap_or_default();
    let last = |kind: char, given: u64| {
        let numbers = names
            .iter()
            .filter_map(|name| name.strip_prefix(kind)?.parse::<u64>().ok());
        numbers.filter(|number| *number < given + AHEAD).max().unwrap_or(0)
    };
    apply(restored, config, |txn| {
        ledger::repair::skip_ids(txn, RequestId(last('r', given.request)), TaskId(last('t', given.task)))
    })?;
    Ok(())
}

/// Puts away what describes the store that makes way.
fn retire_old_state(config: &Config) -> io::Result<()> {
    // Without this file, a service rebuilds the readable state.
    config
        .agents
        .values()
        .for_each(|agent| _ = fs::remove_file(agent.status_file()));
    // A repair must not mix the two stores' backups.
    let earlier = Vec::from_iter(fs::read_dir(config.home.backups()).into_iter().flatten().flatten());
    let aside = config
        .home
        .backups()
        .join(format!("before-import.{}", Timestamp::now().as_millisecond()));
    for entry in earlier {
        private_folder(&aside).and_then(|()| fs::rename(entry.path(), aside.join(entry.file_name())))?;
    }
    Ok(())
}

/// Gives the new store, and counts its rows.
fn restore_rows(unpacked: &Path, dir: &Path) -> Result<(Store, u64), BackupError> {
    let invalid = |what: &str| BackupError::Invalid(what.into());
    let end = fs::read_to_string(unpacked.join(END)).map_err(|_| invalid("its end is missing"))?;
    let rows = File::open(unpacked.join(ROWS)).map_err(|_| invalid("it has no rows"))?;
    let store = Store::open(dir)?;
    let (mut batch, mut count, mut sum) = (Batch::new(&store), 0, Sum::default());
    for line in rows::read(rows) {
        let line = line.map_err(|error| invalid(&format!("{ROWS}: {error}")))?;
        sum.add(line.key.as_bytes(), line.value.get().as_bytes());
        batch.put_line(line);
        count += 1;
        if count % GROUP == 0 {
            batch.commit()?;
        }
    }
    batch.commit()?;
    if end != count.to_string() {
        return Err(invalid(&format!("it should have {end} rows, but has {count}")));
    }
    store.check_format(Path::new("in the export"))?;
    if fs::read(unpacked.join(SUM)).is_ok_and(|written| serde_json::from_slice(&written).ok() != Some(sum)) {
        return Err(invalid("its rows are not those that were written"));
    }
    let (files, archive) = (
        unpacked.join(HOME).join("store/files"),
        Archive::new(&store, unpacked.join(HOME).join("archive")),
    );
    if let Some(hash) = pinned::hashes(&files).find(|hash| pinned::open(&files.join(hash)).is_err()) {
        return Err(invalid(&format!("its pinned file {hash} is damaged")));
    }
    if let Some(volume) = archive.volumes()?.iter().find(|volume| archive.open(volume).is_err()) {
        return Err(invalid(&format!("its archive/{} is damaged", volume.path().display())));
    }
    Ok((store, count))
}

impl Imported {
    /// Copies a folder over another, and loses nothing that was there.
    fn merge(&mut self, from: &Path, to: &Path) -> Result<(), BackupError> {
        if !from.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Ok(());
        }
        private_folder(to).map_err(BackupError::at(to))?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let (from, to, kind) = (entry.path(), to.join(entry.file_name()), entry.file_type()?);
            if kind.is_dir() {
                self.merge(&from, &to)?;
            } else {
                self.place(&from, &to, kind.is_symlink())
                    .map_err(BackupError::at(&to))?;
            }
        }
        Ok(())
    }

    fn place(&mut self, from: &Path, to: &Path, is_link: bool) -> io::Result<()> {
        if to.symlink_metadata().is_ok() {
            let same = if is_link {
                fs::read_link(to).ok() == Some(fs::read_link(from)?)
            } else {
                fs::read(to).ok() == Some(fs::read(from)?)
            };
            if same {
                return Ok(());
            }
            self.move_aside(to)?;
        }
        if is_link {
            return symlink(fs::read_link(from)?, to);
        }
        // Retention goes by a file's age.
        fs::copy(from, to)?;
        File::open(to)?.set_modified(from.metadata()?.modified()?)
    }

    fn move_aside(&mut self, path: &Path) -> io::Result<()> {
        let mut aside = path.to_path_buf();
        while aside.symlink_metadata().is_ok() {
            aside.as_mut_os_string().push(".before-import");
        }
        fs::rename(path, &aside)?;
        self.set_aside.push(aside);
        Ok(())
    }
}
