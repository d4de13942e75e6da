//! Following a path through its links, as the kernel does.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

/// As many as Linux follows in one path.
pub const MAX_LINKS: usize = 40;

/// Where an absolute `path` ends. `pass` gets every place on the way, and whether it is a link. None need exist.
pub fn follow(path: &Path, mut pass: impl FnMut(&Path, bool)) -> PathBuf {
    let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut place, mut left, mut links) = (PathBuf::new(), parts(path), 0);
    while let Some(part) = left.pop() {
        if part == ".." {
            place.pop();
        } else if part != "." {
            place.push(part);
            let target = fs::read_link(&place).ok().filter(|_| links < MAX_LINKS);
            pass(&place, target.is_some());
            if let Some(target) = target {
                links += 1;
                place.pop();
                left.extend(parts(&target));
            }
        }
    }
    place
}
