//! A private temp folder that goes when it is dropped, and after `kill -9` too.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::watchdog::Watchdog;

pub(super) struct Temp {
    path: PathBuf,
    watchdog: Option<Watchdog>,
}

impl Temp {
    pub fn new() -> io::Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("clawcrew-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let (path, watchdog) = (folder.path().canonicalize()?, Watchdog::over_folder(folder.path())?);
        _ = folder.keep();
        Ok(Self { path, watchdog: Some(watchdog) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Temp {
    /// Files that commands left may be many, so removing them is the watchdog's work.
    fn drop(&mut self) {
        // The few links that the sandbox makes there are no such work.
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten().take(8);
        entries.filter(|entry| entry.path().is_symlink()).for_each(|link| _ = fs::remove_file(link.path()));
        if fs::remove_dir(&self.path).is_ok() {
            self.watchdog.take().into_iter().for_each(Watchdog::dismiss);
        }
    }
}
