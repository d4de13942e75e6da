//! Putting new files in the place of a store's own: to shrink sled's file, and to repair.
//!
//! They are made in `draft/`. Renaming that to `next/` decides it, and a start finishes what a crash interrupted.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Result, Store, StoreLock,
    damage::NOTE,
    log::LOG,
    mark::MARK,
    private_file, private_folder,
    seal::{SEAL, Seal},
    sync_folder,
    tree::Tree,
};

const DRAFT: &str = "draft";
const NEXT: &str = "next";

impl Store {
    /// The size of sled's file, and that of the rows in it.
    pub fn sizes(&self) -> Result<(u64, u64)> {
        Ok((self.0.tree.load().bytes()?, self.seal().sum.bytes))
    }

    /// Writes sled's file anew while commits go on, because sled reuses the room of deleted rows but seldom gives it
    /// back. It leaves the disk `reserve` bytes, and gives how many it freed.
    pub fn compact(&self, reserve: u64) -> Result<u64> {
        let dir = &self.0.hold.dir;
        let compacted = self.frozen(|old, seal| {
            let draft = self.0.hold.draft()?;
            fill(&draft, |new| {
                let mut count = 0;
                old.verify(&seal, &mut |key, json| {
                    count += 1;
                    if count % 256 == 0 && new.free_bytes()? < reserve {
                        return Err(io::Error::new(io::ErrorKind::StorageFull, "no room to shrink its file").into());
                    }
                    new.set(key, Some(json))
                })?;
                Ok(seal)
            })?;
            // This has sled write its snapshot, so that the opening for which everybody waits is quick.
            drop(Tree::open(&draft)?);
            let freed = old.bytes()?.saturating_sub(wait_for_sled(&draft)?.metadata()?.len());
            if freed > 0 {
                let _readers = self.0.recent.write();
                let new = decide(dir).map_err(Into::into).and_then(|()| Tree::open(dir));
                // The old file may have lost its name by now, so nothing more may be written to it.
                let new = new.map_err(|error| old.damage.report(&format!("it could not be replaced ({error})")))?;
                self.0.tree.store(Arc::new(new));
            }
            Ok(freed)
        });
        _ = fs::remove_dir_all(dir.join(DRAFT));
        compacted
    }
}

impl StoreLock {
    /// An empty folder for the files of a new store.
    pub(super) fn draft(&self) -> io::Result<PathBuf> {
        let draft = self.dir.join(DRAFT);
        _ = fs::remove_dir_all(&draft);
        private_folder(&draft).map(|()| draft)
    }

    /// Has a store from [`super::Salvage::into_draft`] take the place of this one, whose files are kept in `aside`.
    pub fn replace(&self, draft: Store, aside: &Path) -> Result<()> {
        draft.settle()?;
        drop(draft);
        wait_for_sled(&self.dir.join(DRAFT))?;
        private_folder(aside)?;
        // Nothing is moved, so that a repair that is cut short here finds all of it again.
        let keep = |path: &Path| {
            let kept = aside.join(path.strip_prefix(&self.dir).map_err(io::Error::other)?);
            private_folder(kept.parent().unwrap_or(aside))?;
            fs::hard_link(path, &kept).or_else(|_| fs::copy(path, &kept).map(drop))
        };
        for entry in fs::read_dir(&self.dir)? {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            if name == "blobs" {
                fs::read_dir(&path)
                    .into_iter()
                    .flatten()
                    .try_for_each(|blob| keep(&blob?.path()))?;
            } else if ["db", "conf", LOG, MARK].iter().any(|it| name == *it) || is_snapshot(&path) {
                keep(&path)?;
            }
        }
        sync_folder(aside)?;
        Ok(decide(&self.dir)?)
    }
}

/// Makes sled's files in an empty folder, from what `write` sets and the seal that it gives.
pub(super) fn fill(dir: &Path, write: impl FnOnce(&Tree) -> Result<Seal>) -> Result<()> {
    // sled has no setting for the mode of its files.
    ["db", "conf"]
        .iter()
        .try_for_each(|name| private_file(&dir.join(name)).map(drop))?;
    let tree = Tree::open(dir)?;
    let seal = write(&tree)?;
    tree.set(SEAL, Some(&serde_json::to_vec(&seal).map_err(io::Error::from)?))?;
    tree.sync()?;
    File::open(dir.join("conf"))?.sync_all()?;
    drop(tree);
    Ok(wait_for_sled(dir).map(drop)?)
}

/// sled's threads let go of its file a little after it was dropped.
fn wait_for_sled(dir: &Path) -> io::Result<File> {
    let db = File::open(dir.join("db"))?;
    db.lock().and_then(|()| db.unlock()).map(|()| db)
}

fn decide(dir: &Path) -> io::Result<()> {
    sync_folder(&dir.join(DRAFT))?;
    fs::rename(dir.join(DRAFT), dir.join(NEXT))?;
    sync_folder(dir)?;
    finish(dir)
}

/// Moves in the files of a replacement that was decided, and drops those of one that was not.
pub(super) fn finish(dir: &Path) -> io::Result<()> {
    _ = fs::remove_dir_all(dir.join(DRAFT));
    let next = dir.join(NEXT);
    if !next.exists() {
        return Ok(());
    }
    // While `db` has not moved, nothing else has, so these are the old ones.
    if next.join("db").exists() {
        for entry in fs::read_dir(dir)? {
            Some(entry?.path())
                .filter(|path| is_snapshot(path))
                .map_or(Ok(()), fs::remove_file)?;
        }
        _ = (fs::remove_dir_all(dir.join("blobs")), fs::remove_file(dir.join(NOTE)));
        sync_folder(dir)?;
        fs::rename(next.join("db"), dir.join("db"))?;
        sync_folder(dir)?;
    }
    for entry in fs::read_dir(&next)? {
        let entry = entry?;
        fs::rename(entry.path(), dir.join(entry.file_name()))?;
    }
    fs::remove_dir(next)?;
    sync_folder(dir)
}

fn is_snapshot(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"snap."))
}
