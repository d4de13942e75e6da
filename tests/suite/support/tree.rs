//! Walking folders: the project's own, and homes.

use std::path::{Path, PathBuf};

/// Every file at or below `path`.
pub fn files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// Those of [`files`] with this extension.
pub fn files_of_kind(path: &Path, extension: &str) -> Vec<PathBuf> {
    files(path)
        .into_iter()
        .filter(|file| file.extension().is_some_and(|it| it == extension))
        .collect()
}
