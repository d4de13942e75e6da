//! Files for a person's editor, which may stay open for longer than a workspace does.

use super::{Result, Workspace, WorkspaceError, blobs::sha256, bounds::Spot};

/// A file's text and the hash that tells it from its other versions.
pub struct Versioned {
    pub text: String,
    pub version: String,
}

impl Versioned {
    fn new(text: String) -> Self {
        Self {
            version: sha256(text.as_bytes()),
            text,
        }
    }
}

fn current(spot: &Spot) -> Result<Option<Versioned>> {
    match spot.text() {
        Err(error) if error.is_not_found() => Ok(None),
        read => Ok(Some(Versioned::new(read?.0))),
    }
}

impl Workspace {
    /// None if there is no such file.
    pub fn read_versioned(&self, path: &str) -> Result<Option<Versioned>> {
        current(&self.readable(path)?)
    }

    /// Replaces the file only if it still has the version `seen`. With none, it must not exist.
    pub fn write_versioned(&self, path: &str, text: String, seen: Option<&str>) -> Result<Versioned> {
        let spot = self.writable(path)?;
        let _lock = spot.lock();
        if current(&spot)?.as_ref().map(|now| now.version.as_str()) != seen {
            return Err(WorkspaceError::Changed(path.into()));
        }
        spot.replace(spot.metadata()?.as_ref(), text.as_bytes())?;
        Ok(Versioned::new(text))
    }
}
