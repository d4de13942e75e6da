//! Writing an export.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Seek, Write},
    path::{Path, PathBuf},
};

use super::{BackupError, END, FOLDERS, HOME, ROWS, SUM, WORKSPACES, rows};
use crate::{
    config::Config,
    store::{Archive, Store, Sum, pinned},
};

/// A store's rows at one instant, in a file with no name. No file may be freed until it is written.
pub struct Export {
    rows: File,
    sum: Sum,
}

impl Export {
    /// Fails if a row, a pinned file or the archive is damaged, so that no export has a hole.
    pub fn prepare(store: &Store, config: &Config) -> Result<Self, BackupError> {
        let rows = tempfile::tempfile_in(config.home.root())?;
        let mut copied = rows::write(store, config, BufWriter::new(&rows))?;
        let (files, archive) = (config.home.files(), Archive::new(store, config.home.archive()));
        copied.files.extend(pinned::hashes(&files));
        copied
            .files
            .iter()
            .try_for_each(|hash| pinned::open(&files.join(hash)).map(drop))?;
        archive
            .volumes()?
            .iter()
            .try_for_each(|volume| archive.open(volume).map(drop))?;
        Ok(Self {
            rows,
            sum: copied.seal.sum,
        })
    }

    pub fn write(mut self, config: &Config, out: impl Write) -> Result<(), BackupError> {
        let mut tar = tar::Builder::new(BufWriter::with_capacity(1 << 16, out));
        tar.follow_symlinks(false);
        let size = self.rows.stream_position()?;
        self.rows.rewind()?;
        tar.append_data(&mut header(size), ROWS, self.rows)?;
        let home = &config.home;
        for folder in FOLDERS {
            add(&mut tar, &home.root().join(folder), &Path::new(HOME).join(folder), &[])?;
        }
        // A workspace may hold the home, or be it.
        let private = [
            home.store(),
            home.backups(),
            home.token_file(),
            home.root().join(".env"),
            home.root().join("logins"),
        ];
        let private = private
            .iter()
            .chain(&config.sources)
            .filter_map(|path| path.canonicalize().ok());
        let private: Vec<PathBuf> = private.collect();
        for agent in config.agents.values() {
            add(
                &mut tar,
                &agent.workspace,
                &Path::new(WORKSPACES).join(agent.id.as_str()),
                &private,
            )?;
        }
        let sum = serde_json::to_string(&self.sum).map_err(io::Error::from)?;
        for (name, content) in [(SUM, sum), (END, self.sum.rows.to_string())] {
            tar.append_data(&mut header(content.len() as u64), name, content.as_bytes())?;
        }
        Ok(tar.into_inner()?.flush()?)
    }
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
            tar.append_path_with_name(&path, &name)
                .map_err(BackupError::at(&path))?;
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
