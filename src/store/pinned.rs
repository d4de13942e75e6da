//! Seeing that a pinned file still has the content whose hash names it.

use std::{
    fs::{self, File},
    io::{self, Read, Seek},
    path::Path,
};

use sha2::{Digest, Sha256};

use super::{Result, StoreError};

pub fn hash_of(mut content: impl Read) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut content, &mut hash).map(|_| format!("{:x}", hash.finalize()))
}

/// Those in a folder.
pub fn hashes(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let names = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|file| file.ok()?.file_name().into_string().ok());
    names.filter(|name| is_hash(name))
}

pub fn is_hash(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Opens one, having read it through.
pub fn open(path: &Path) -> Result<File> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(StoreError::damaged(path, "it is missing"));
        }
        file => file?,
    };
    if !path.ends_with(hash_of(&file)?) {
        return Err(StoreError::damaged(path, "it is not as it was written"));
    }
    file.rewind()?;
    Ok(file)
}
