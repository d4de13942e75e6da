//! Restoring an export. It is unpacked and checked beside the home's files first, and the store moves in last.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, BufReader, Read},
    os::unix::fs::{DirBuilderExt, symlink},
    path::{Path, PathBuf},
};

use super::{BackupError, END, FOLDERS, HOME, ROWS, SUM, WORKSPACES, rows};
use crate::{
    config::Config,
    domain::Timestamp,
    store::{
        Archive, Batch, Store, Sum, pinned, private_folder,
        tables::{COUNTERS, PAIRED, SCHEDULES},
    },
};

/// Rows in one commit.
const GROUP: u64 = 1000;

#[derive(Debug, Default)]
pub struct Imported {
    pub rows: u64,
    /// Files that differed from the export's. Each is now beside its old place, under this name.
    pub set_aside: Vec<PathBuf>,
}

pub fn import(config: &Config, export: impl Read) -> Result<Imported, BackupError> {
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
    tar::Archive::new(BufReader::new(export)).unpack(&unpacked).map_err(|it| BackupError::Invalid(it.to_string()))?;
    let mut imported = Imported { rows: restore_rows(&unpacked, &store)?, ..Imported::default() };
    for folder in FOLDERS {
        let root = if folder.starts_with("store/") { stage.path() } else { home };
        imported.merge(&unpacked.join(HOME).join(folder), &root.join(folder))?;
    }
    for entry in fs::read_dir(unpacked.join(WORKSPACES)).into_iter().flatten() {
        let entry = entry?;
        let agent = config.agents.get(entry.file_name().to_string_lossy().as_ref());
        let workspace = agent.map_or_else(|| home.join(WORKSPACES).join(entry.file_name()), |it| it.workspace.clone());
        imported.merge(&entry.path(), &workspace)?;
    }
    // The readable state is that of the store which makes way. Without this file, a service rebuilds it.
    config.agents.values().for_each(|agent| _ = fs::remove_file(agent.status_file()));
    // Nor are the backups this store's, and a repair must not mix the two.
    let earlier = Vec::from_iter(fs::read_dir(config.home.backups()).into_iter().flatten().flatten());
    let aside = config.home.backups().join(format!("before-import.{}", Timestamp::now().as_millisecond()));
    for entry in earlier {
        private_folder(&aside).and_then(|()| fs::rename(entry.path(), aside.join(entry.file_name())))?;
    }
    rustix::fs::sync();
    fs::rename(&target, stage.path().join("unused")).map_err(BackupError::at(&target))?;
    fs::rename(&store, &target).map_err(BackupError::at(&target))?;
    File::open(home)?.sync_all()?;
    Ok(imported)
}

fn restore_rows(unpacked: &Path, dir: &Path) -> Result<u64, BackupError> {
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
    let (files, archive) =
        (unpacked.join(HOME).join("store/files"), Archive::new(&store, unpacked.join(HOME).join("archive")));
    if let Some(hash) = pinned::hashes(&files).find(|hash| pinned::open(&files.join(hash)).is_err()) {
        return Err(invalid(&format!("its pinned file {hash} is damaged")));
    }
    if let Some(volume) = archive.volumes()?.iter().find(|volume| archive.open(volume).is_err()) {
        return Err(invalid(&format!("its archive/{} is damaged", volume.path().display())));
    }
    Ok(count)
}

impl Imported {
    /// Copies a folder over another, and loses nothing that was there.
    fn merge(&mut self, from: &Path, to: &Path) -> Result<(), BackupError> {
        if !from.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Ok(());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(to).map_err(BackupError::at(to))?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let (from, to, kind) = (entry.path(), to.join(entry.file_name()), entry.file_type()?);
            if kind.is_dir() {
                self.merge(&from, &to)?;
            } else {
                self.place(&from, &to, kind.is_symlink()).map_err(BackupError::at(&to))?;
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
            let mut aside = to.to_path_buf();
            while aside.symlink_metadata().is_ok() {
                aside.as_mut_os_string().push(".before-import");
            }
            fs::rename(to, &aside)?;
            self.set_aside.push(aside);
        }
        if is_link { symlink(fs::read_link(from)?, to) } else { fs::copy(from, to).map(drop) }
    }
}
