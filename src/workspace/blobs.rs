//! Uploads and artifacts, kept by the hash of their content so that nobody can change them afterwards.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use sha2::{Digest, Sha256};

use super::{Result, Workspace, WorkspaceError};
use crate::{
    domain::FileRef,
    store::{pinned, private_folder},
};

#[derive(Clone, Debug)]
pub struct Blobs(Arc<Path>);

impl Blobs {
    /// The largest file that can be uploaded or handed back.
    pub const MAX_BYTES: u64 = 100 << 20;

    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self(dir.into().into())
    }

    /// Returns once the content is on disk.
    pub fn put(&self, name: &str, bytes: &[u8]) -> Result<FileRef> {
        self.copy_in(name, bytes, bytes.len() as u64)
    }

    pub fn path(&self, file: &FileRef) -> PathBuf {
        // A reference may come from another machine, so it is not trusted to be a mere name.
        self.0.join(file.sha256.replace(|c: char| !c.is_ascii_hexdigit(), "_"))
    }

    /// Opens a file, having seen that it still is what was pinned.
    pub fn open(&self, file: &FileRef) -> Result<File> {
        let path = self.path(file);
        path.metadata().map_err(WorkspaceError::at(&file.name))?;
        pinned::open(&path).map_err(|error| WorkspaceError::Io {
            path: file.name.clone(),
            source: io::Error::other(error),
        })
    }

    pub fn read(&self, file: &FileRef) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        self.open(file)?
            .read_to_end(&mut content)
            .map(|_| content)
            .map_err(WorkspaceError::at(&file.name))
    }

    /// Pins up to `bytes` of `content`.
    pub fn copy_in(&self, name: &str, content: impl Read, bytes: u64) -> Result<FileRef> {
        if bytes > Self::MAX_BYTES {
            return Err(WorkspaceError::TooLarge {
                path: name.into(),
                limit: Self::MAX_BYTES,
            });
        }
        let store = || {
            private_folder(&self.0)?;
            let mut draft = Hashing(tempfile::NamedTempFile::new_in(&self.0)?, Sha256::new());
            let bytes = io::copy(&mut content.take(bytes), &mut draft)?;
            let Hashing(draft, hash) = draft;
            let file = FileRef {
                name: name.into(),
                sha256: format!("{:x}", hash.finalize()),
                bytes,
            };
            draft.as_file().sync_data()?;
            draft.persist(self.path(&file))?;
            File::open(&self.0)?.sync_all()?;
            Ok(file)
        };
        store().map_err(|source| WorkspaceError::Io {
            path: format!("{} for {name}", self.0.display()),
            source,
        })
    }
}

struct Hashing<W>(W, Sha256);

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.update(bytes);
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

impl Workspace {
    /// Keeps a file as it is now. The reference is named by the file's path in the workspace.
    pub fn pin(&self, blobs: &Blobs, path: &str) -> Result<FileRef> {
        let spot = self.readable(path)?;
        let (file, metadata) = spot.open()?;
        blobs.copy_in(&spot.name(), file, metadata.len())
    }
}
