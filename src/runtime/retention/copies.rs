//! The folders `inbox/<id>/` and `outbox/<id>/` of work that has left the store.
//!
//! They lie among an agent's own files, so no link is followed, and a file goes only if it is known to be what was
//! handed in or out.

use std::{
    collections::{HashMap, HashSet},
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};
use zip::ZipArchive;

use super::{
    Amount, Freed, Result,
    freeing::{Needs, Plan},
};
use crate::{
    domain::*,
    ledger::Txn,
    store::{Store, pinned, tables::*},
    workspace::{self, Blobs},
};

const INBOX: &str = "inbox";
const OUTBOX: &str = "outbox";
/// In `inbox/`: the pictures that tools gave.
const PICTURES: &str = "pictures";
const MAX_DEPTH: usize = 32;

/// What a request or task that has ended had to do with an agent's files.
struct Work {
    ended: Timestamp,
    received: Vec<FileRef>,
    handed_out: Vec<FileRef>,
}

pub(super) fn free(plan: Plan, rows: &Txn, history: &Store, needs: &Needs, freed: &mut Freed) -> Result {
    let files = rows.config.home.files();
    let has_copy = |hash: &str| pinned::open(&files.join(hash)).is_ok();
    for agent in rows.config.agents.values() {
        let apart = [workspace::GUESTS, workspace::REHEARSALS].map(|it| rows.config.home.root().join(it));
        let apart = apart.iter().flat_map(|area| fs::read_dir(area.join(agent.id.as_str())).into_iter().flatten());
        for path in [agent.workspace.clone()].into_iter().chain(apart.flatten().map(|chat| chat.path())) {
            let Ok(root) = Dir::open_ambient_dir(&path, ambient_authority()) else { continue };
            let noted = notes(&root);
            for (place, name) in
                [INBOX, OUTBOX].into_iter().flat_map(|it| folders(&root, it).map(move |name| (it, name)))
            {
                let folder = format!("{place}/{name}");
                let walk = Walk { root: &root, plan };
                if place == INBOX && name == PICTURES {
                    let is_spare = |hash: &str| !needs.has(hash) && has_copy(hash);
                    walk.free(
                        folder.as_ref(),
                        &|file| file.hash().is_some_and(|hash| is_spare(&hash)),
                        &mut freed.inbox_copies,
                    );
                }
                if needs.has(&folder) || noted.has(&folder) {
                    continue;
                }
                let Some(work) = archived(rows, history, &name, &agent.id)? else { continue };
                if place == INBOX {
                    let received = contents(&files, &work.received);
                    walk.free(folder.as_ref(), &|file| file.is_among(&received), &mut freed.inbox_copies);
                } else if plan.is_thorough {
                    walk.free(folder.as_ref(), &|file| file.modified <= work.ended, &mut freed.output_files);
                } else {
                    let kept = Vec::from_iter(work.handed_out.into_iter().filter(|file| has_copy(&file.sha256)));
                    let kept = contents(&files, &kept);
                    walk.free(folder.as_ref(), &|file| file.is_among(&kept), &mut freed.output_files);
                }
            }
        }
    }
    Ok(())
}

/// The folders that the instructions and memory at the top of a workspace name. Those are in prompts too.
fn notes(root: &Dir) -> Needs {
    let mut noted = Needs::new();
    for entry in root.entries().into_iter().flatten().flatten() {
        let is_note = entry.metadata().is_ok_and(|file| file.is_file() && file.len() < 1 << 20);
        if is_note && entry.file_name().as_encoded_bytes().ends_with(b".md") {
            noted.read(&root.read(entry.file_name()).unwrap_or_default());
        }
    }
    noted
}

fn folders(root: &Dir, place: &str) -> impl Iterator<Item = String> + use<> {
    let is_real = root.symlink_metadata(place).is_ok_and(|found| found.is_dir());
    let entries = is_real.then(|| root.read_dir(place).ok()).flatten().into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.filter_map(|entry| entry.file_name().into_string().ok())
}

/// The work that a folder is named for, if it is in the archive and no longer in the store.
fn archived(rows: &Txn, history: &Store, name: &str, agent: &AgentId) -> Result<Option<Work>> {
    if let Some(id) = name.parse::<TaskId>().ok().filter(|id| id.to_string() == name) {
        let task = if TASKS.get(rows, &id)?.is_none() { TASKS.get(history, &id)? } else { None };
        let Some(Task { ended: Some(ended), agent: worker, files, report, .. }) = task else { return Ok(None) };
        let handed_out = report.map(|report| report.artifacts).unwrap_or_default();
        let received = if worker == *agent { files } else { handed_out.clone() };
        return Ok(Some(Work { ended, received, handed_out }));
    }
    let Some(id) = name.parse::<RequestId>().ok().filter(|id| id.to_string() == name) else { return Ok(None) };
    let request = if REQUESTS.get(rows, &id)?.is_none() { REQUESTS.get(history, &id)? } else { None };
    let Some(Request { outcome: Some(outcome), session, opening, files, .. }) = request else { return Ok(None) };
    let asked = SESSIONS.get(history, &session)?.map_or(Ok(None), |it| JOURNAL.get(history, &(it.number, opening)))?;
    let received = asked.iter().flat_map(|entry| entry.body.files()).map(|it| it.file.clone()).collect();
    Ok(Some(Work { ended: outcome.at, received, handed_out: files }))
}

struct Walk<'a> {
    root: &'a Dir,
    plan: Plan,
}

struct Found<'a> {
    root: &'a Dir,
    path: PathBuf,
    bytes: u64,
    modified: Timestamp,
}

impl Found<'_> {
    fn hash(&self) -> Option<String> {
        pinned::hash_of(self.root.open(&self.path).ok()?).ok()
    }

    fn is_among(&self, contents: &Contents) -> bool {
        contents.get(&self.bytes).is_some_and(|hashes| self.hash().is_some_and(|hash| hashes.contains(&hash)))
    }
}

/// Hashes, by size.
type Contents = HashMap<u64, HashSet<String>>;

/// Those of files that are pinned in `store`, and of the files in pinned folders.
fn contents(store: &Path, files: &[FileRef]) -> Contents {
    let mut contents = Contents::new();
    for file in files {
        contents.entry(file.bytes).or_default().insert(file.sha256.clone());
        let packed = file.is_folder().then(|| pinned::open(&store.join(&file.sha256)).ok()).flatten();
        let Some(mut packed) = packed.and_then(|file| ZipArchive::new(file).ok()) else { continue };
        for index in 0..packed.len() {
            let Ok(member) = packed.by_index(index) else { continue };
            let bytes = member.size();
            contents.entry(bytes).or_default().extend(pinned::hash_of(member.take(bytes.min(Blobs::MAX_BYTES))).ok());
        }
    }
    contents
}

impl Walk<'_> {
    /// Removes a folder's old files that are spare, and then the folder if that leaves it empty.
    fn free(&self, folder: &Path, is_spare: &dyn Fn(&Found) -> bool, freed: &mut Amount) {
        let Self { root, plan } = *self;
        for entry in root.read_dir(folder).into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            let Ok(metadata) = root.symlink_metadata(&path) else { continue };
            if metadata.is_dir() && path.components().count() < MAX_DEPTH {
                self.free(&path, is_spare, freed);
            } else if let Some(modified) =
                metadata.modified().ok().and_then(|at| at.into_std().try_into().ok()).filter(|_| metadata.is_file())
            {
                let file = Found { root, path, bytes: metadata.len(), modified };
                let goes = file.modified < plan.cutoff && is_spare(&file);
                if goes && (plan.dry_run || root.remove_file(&file.path).is_ok()) {
                    freed.add(file.bytes);
                }
            }
        }
        if !plan.dry_run {
            _ = root.remove_dir(folder);
        }
    }
}
