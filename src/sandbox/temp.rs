//! A private temp folder that goes when it is dropped, and after `kill -9` too.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use parking_lot::Mutex;

use super::watchdog::Watchdog;

/// The folder that holds them all, so that one watchdog serves however many jobs there are.
struct Parent {
    path: PathBuf,
    made: u64,
    _watchdog: Watchdog,
}

static PARENT: Mutex<Option<Parent>> = Mutex::new(None);

impl Parent {
    fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("clawcrew-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let (path, _watchdog) = (folder.path().canonicalize()?, Watchdog::over_folder(folder.path())?);
        _ = folder.keep();
        Ok(Self {
            path,
            made: 0,
            _watchdog,
        })
    }

    /// The system clears out old temp folders, and anybody may then take the name.
    fn is_ours(&self) -> bool {
        fs::symlink_metadata(&self.path).is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw())
    }
}

pub(super) struct Temp(PathBuf);

impl Temp {
    pub fn new() -> io::Result<Self> {
        let mut kept = PARENT.lock();
        let parent = kept.take().filter(Parent::is_ours).map_or_else(Parent::new, Ok)?;
        let parent = kept.insert(parent);
        parent.made += 1;
        let path = parent.path.join(parent.made.to_string());
        DirBuilder::new().mode(0o700).create(&path).map(|()| Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temp {
    fn drop(&mut self) {
        // Most hold nothing but the few links that the sandbox has made.
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten().take(8);
        entries
            .filter(|entry| entry.path().is_symlink())
            .for_each(|link| _ = fs::remove_file(link.path()));
        if fs::remove_dir(&self.0).is_ok() {
            return;
        }
        let path = self.0.clone();
        // The files may be many.
        _ = std::thread::Builder::new().spawn(move || remove_folder(&path));
    }
}

/// Removes a folder in which commands have worked, and may have left folders that are read-only. This blocks.
pub fn remove_folder(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Command::new("chmod")
                .args(["-R", "u+rwx"])
                .arg(path)
                .stderr(Stdio::null())
                .status()?;
            fs::remove_dir_all(path)
        }
        removed => removed,
    }
}
