//! Files and folders that leave a workspace for another agent or a chat, and those that come in.

use std::{
    collections::VecDeque,
    ffi::OsStr,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
};

use cap_std::fs::{Metadata, MetadataExt};
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::{
    Blobs, Result, Workspace, WorkspaceError,
    authors::{Authors, Whose},
    bounds::Spot,
    files::Stamp,
};
use crate::{
    domain::{Attachment, FileRef},
    encoding,
};

const MAX_FILES_IN_FOLDER: usize = 10_000;

/// A folder that programs keep beside the work, and make again.
pub(super) fn is_left_out(name: &OsStr) -> bool {
    [".git", ".venv", "node_modules", "__pycache__"]
        .iter()
        .any(|it| name == *it)
}

/// Unpacking a Chinese archive often leaves names in GBK.
fn name_as_text(path: &Path) -> String {
    Vec::from_iter(path.iter().map(|part| encoding::decode(part.as_encoded_bytes()))).join("/")
}

impl Workspace {
    /// Pins a file or a folder, unless it is another session's work. What the session was `given` it may pass on.
    pub fn hand_over(&self, blobs: &Blobs, path: &str, given: &[Attachment]) -> Result<FileRef> {
        let spot = self.readable(path)?;
        if spot.metadata()?.is_some_and(|found| found.is_dir()) {
            return self.pin_folder(blobs, &spot, &self.authors());
        }
        // A version and the note of its author are written under this lock.
        let (file, before) = {
            let _lock = spot.lock();
            spot.open()?
        };
        let pinned = blobs.copy_in(&spot.name(), &file, before.len())?;
        if given.iter().any(|it| it.file.sha256 == pinned.sha256) {
            return Ok(pinned);
        }
        if Stamp::from(&file.metadata().map_err(spot.error())?) != Stamp::from(&before) {
            return Err(WorkspaceError::BeingWritten(path.into()));
        }
        self.may_hand_over(&self.authors(), &spot, &before).map(|()| pinned)
    }

    pub(super) fn may_hand_over(&self, authors: &Authors, spot: &Spot, file: &Metadata) -> Result<()> {
        match self.whose(authors, spot, file) {
            Whose::Parallel => Err(self.anothers(&spot.shown)),
            Whose::Earlier { .. } if !self.knows(authors, spot, file) => {
                Err(WorkspaceError::EarlierWork(spot.shown.clone()))
            }
            _ => Ok(()),
        }
    }

    fn anothers(&self, path: &str) -> WorkspaceError {
        WorkspaceError::ParallelWork {
            path: path.into(),
            own: self.own_folder(),
        }
    }

    /// The job is told of its folder before that is made, so it must not hear that there is none.
    pub fn explain(&self, error: WorkspaceError) -> WorkspaceError {
        match error {
            WorkspaceError::NotFound(path) if self.is_own_folder(&path) => WorkspaceError::EmptyFolder(path),
            other => other,
        }
    }

    pub(super) fn is_own_folder(&self, path: &str) -> bool {
        Path::new(path) == Path::new(&self.own_folder())
    }

    pub(super) fn own_folder(&self) -> String {
        self.0
            .author
            .get()
            .map(|author| author.folder.clone())
            .unwrap_or_default()
    }

    fn pin_folder(&self, blobs: &Blobs, folder: &Spot, authors: &Authors) -> Result<FileRef> {
        // It holds the agent's memory, and what every other job was given and has made.
        if [self.root(), self.working_folder()].contains(&folder.absolute().as_path()) {
            return Err(WorkspaceError::Folder(folder.shown.clone()));
        }
        let failed = folder.error();
        let (mut archive, mut room) = (ZipWriter::new(tempfile::tempfile().map_err(&failed)?), Blobs::MAX_BYTES);
        for (name, spot) in self.files_in(folder)? {
            let (file, found) = spot.open()?;
            // A project grows over many tasks of one chat, and nobody could read all its files again.
            if self.whose(authors, &spot, &found) != (Whose::Earlier { same_chat: true }) {
                self.may_hand_over(authors, &spot, &found)?;
            }
            let too_large = || WorkspaceError::TooLarge {
                path: folder.shown.clone(),
                limit: Blobs::MAX_BYTES,
            };
            room = room.checked_sub(found.len()).ok_or_else(too_large)?;
            let options = SimpleFileOptions::default().unix_permissions(found.mode());
            archive
                .start_file(name_as_text(&name), options)
                .map_err(|error| failed(error.into()))?;
            io::copy(&mut file.take(found.len()), &mut archive).map_err(&failed)?;
        }
        let mut packed = archive.finish().map_err(|error| failed(error.into()))?;
        let bytes = packed
            .stream_position()
            .and_then(|bytes| packed.rewind().map(|()| bytes))
            .map_err(&failed)?;
        blobs.copy_in(&format!("{}/", folder.name()), packed, bytes)
    }

    /// Each file that the session could read in a folder, with its path there. A link to a folder is not followed.
    fn files_in(&self, folder: &Spot) -> Result<Vec<(PathBuf, Spot)>> {
        let (mut files, mut open, mut looked) = (Vec::new(), VecDeque::from([PathBuf::new()]), 0);
        while let Some(inner) = open.pop_front() {
            for entry in folder
                .folder
                .dir
                .read_dir(folder.path.join(&inner))
                .map_err(folder.error())?
            {
                let entry = entry.map_err(folder.error())?;
                looked += 1;
                if looked > MAX_FILES_IN_FOLDER {
                    return Err(WorkspaceError::TooManyFiles {
                        path: folder.shown.clone(),
                        limit: MAX_FILES_IN_FOLDER,
                    });
                }
                let name = inner.join(entry.file_name());
                let shown = format!("{}/{}", folder.shown.trim_end_matches('/'), name_as_text(&name));
                let spot = Spot::new(&folder.folder, &folder.path.join(&name), &shown);
                let Ok(spot) = spot.and_then(|spot| self.visible(spot)) else {
                    continue;
                };
                if self.is_kept_from_outside(&spot) {
                    continue;
                }
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    open.extend((!is_left_out(&entry.file_name())).then_some(name));
                } else if spot.metadata()?.as_ref().is_some_and(Metadata::is_file) {
                    files.push((name, spot));
                }
            }
        }
        if files.is_empty() {
            return Err(WorkspaceError::EmptyFolder(folder.shown.clone()));
        }
        files.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(files)
    }

    /// Puts a copy of a pinned file or folder at the attachment's path. A file that is already there stays as it is.
    pub fn place(&self, blobs: &Blobs, Attachment { path, file }: &Attachment) -> Result<()> {
        let failed = WorkspaceError::at(&file.name);
        let content = blobs.open(file)?;
        if !file.is_folder() {
            return self.place_file(path, content, false);
        }
        // A worker may have packed it, so it is held to the limits again.
        let (mut archive, mut room) = (
            ZipArchive::new(content).map_err(|it| failed(it.into()))?,
            Blobs::MAX_BYTES,
        );
        for index in 0..archive.len().min(MAX_FILES_IN_FOLDER) {
            let entry = archive.by_index(index).map_err(|error| failed(error.into()))?;
            let Some(name) = entry.enclosed_name().filter(|_| entry.is_file()) else {
                continue;
            };
            let (bytes, runs) = (entry.size(), entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0));
            let too_large = || WorkspaceError::TooLarge {
                path: file.name.clone(),
                limit: Blobs::MAX_BYTES,
            };
            room = room.checked_sub(bytes).ok_or_else(too_large)?;
            self.place_file(&Path::new(path).join(name).to_string_lossy(), entry.take(bytes), runs)?;
        }
        Ok(())
    }

    fn place_file(&self, path: &str, content: impl Read, runs: bool) -> Result<()> {
        let spot = self.writable(path)?;
        let _lock = spot.lock();
        if spot.metadata()?.is_none() {
            self.note_write(&spot.absolute())?;
            self.note_written(spot.replace(None, content)?, true, false);
            if runs {
                let mode = cap_std::fs::PermissionsExt::from_mode(0o755);
                spot.folder
                    .dir
                    .set_permissions(&spot.path, mode)
                    .map_err(spot.error())?;
            }
        }
        Ok(())
    }
}
