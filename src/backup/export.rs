//! Writing an export.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Seek, Write},
    path::{Path, PathBuf},
};

use super::{BackupError, END, FOLDERS, HOME, ROWS, WORKSPACES};
use crate::{
    config::Config,
    store::{Store, StoreError},
};

/// A store's rows at one instant, in a file with no name.
pub struct Rows {
    file: File,
    count: u64,
}

impl Rows {
    /// Nothing may commit meanwhile, so a service calls this as a ledger command.
    pub fn take(store: &Store, config: &Config) -> Result<Self, StoreError> {
        let mut file = BufWriter::new(tempfile::tempfile_in(config.home.root())?);
        let mut count = 0;
        for line in store.dump() {
            serde_json::to_writer(&mut file, &line?).map_err(io::Error::from)?;
            file.write_all(b"\n")?;
            count += 1;
            // The copy shares the store's disk, and must leave it its reserve.
            if count % 256 == 0 && store.free_bytes()? < config.limits.min_free_bytes {
                return Err(
                    io::Error::new(io::ErrorKind::StorageFull, "the disk has no room for a copy of its rows").into()
                );
            }
        }
        Ok(Self { file: file.into_inner().map_err(io::Error::from)?, count })
    }
}

/// Pinned files and the archive only ever grow, so reading them after the rows leaves no row without its file.
pub fn export(mut rows: Rows, config: &Config, out: impl Write) -> Result<(), BackupError> {
    let mut tar = tar::Builder::new(BufWriter::with_capacity(1 << 16, out));
    tar.follow_symlinks(false);
    let size = rows.file.stream_position()?;
    rows.file.rewind()?;
    tar.append_data(&mut header(size), ROWS, rows.file)?;
    let home = config.home.root();
    for folder in FOLDERS {
        add(&mut tar, &home.join(folder), &Path::new(HOME).join(folder), &[])?;
    }
    // A workspace may hold the home, or be it.
    let private = [config.home.store(), config.home.token_file(), home.join(".env"), home.join("logins")];
    let private = private.iter().chain(&config.sources).filter_map(|path| path.canonicalize().ok());
    let private: Vec<PathBuf> = private.collect();
    for agent in config.agents.values() {
        add(&mut tar, &agent.workspace, &Path::new(WORKSPACES).join(agent.id.as_str()), &private)?;
    }
    let end = rows.count.to_string();
    tar.append_data(&mut header(end.len() as u64), END, end.as_bytes())?;
    Ok(tar.into_inner()?.flush()?)
}

fn header(size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o600);
    header
}

/// Adds a folder's files and links, less those in `skip`.
fn add(tar: &mut tar::Builder<impl Write>, folder: &Path, name: &Path, skip: &[PathBuf]) -> Result<(), BackupError> {
    let entries = match folder.canonicalize().and_then(fs::read_dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries.map_err(BackupError::at(folder))?,
    };
    for entry in entries {
        let entry = entry.map_err(BackupError::at(folder))?;
        let (path, name, kind) = (entry.path(), name.join(entry.file_name()), entry.file_type()?);
        if skip.contains(&path) {
            continue;
        }
        if kind.is_dir() {
            add(tar, &path, &name, skip)?;
        } else if kind.is_symlink() {
            tar.append_path_with_name(&path, &name).map_err(BackupError::at(&path))?;
        } else if kind.is_file() {
            add_file(tar, &path, &name).map_err(BackupError::at(&path))?;
        }
    }
    Ok(())
}

/// Agents go on working meanwhile, so a file may vanish or change its size. The member keeps the size that it declares.
fn add_file(tar: &mut tar::Builder<impl Write>, path: &Path, name: &Path) -> io::Result<()> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    let (mut header, metadata) = (tar::Header::new_gnu(), file.metadata()?);
    header.set_metadata(&metadata);
    tar.append_data(&mut header, name, file.chain(io::repeat(0)).take(metadata.len()))
}
