//! What lies in `inbox/` and `outbox/` for work that has left the store.
//!
//! These are among an agent's own files, so one goes only if it is known to be what was handed in or out.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
    io::Read,
    ops::RangeInclusive,
    path::Path,
    time::Duration,
};

use cap_std::fs::Dir;
use zip::ZipArchive;

use super::{
    Amount, Freed, Result,
    freeing::Plan,
    needs::Needs,
    walk::{Branch, Found, entries},
};
use crate::{
    domain::*,
    ledger::Txn,
    store::{Store, pinned, tables::*},
    workspace::{self, Blobs},
};

/// Files are stamped by a clock that may be this far behind.
const COARSE: Duration = Duration::from_secs(2);

/// What a request or task that has ended had to do with an agent's files.
struct Work {
    span: RangeInclusive<Timestamp>,
    received: Vec<FileRef>,
    handed_out: Vec<FileRef>,
}

pub(super) fn free(plan: Plan, rows: &Txn, history: &Store, needs: &Needs, freed: &mut Freed) -> Result {
    let files = rows.config.home.files();
    let has_copy = |hash: &str| pinned::open(&files.join(hash)).is_ok();
    let hashes = LazyCell::new(|| Vec::from_iter(pinned::hashes(&files)));
    for (agent, root) in workspace::all_roots(&rows.config) {
        let walk = Walk {
            root: &root,
            plan,
            needs,
        };
        for (place, name) in workspace::job_folders(&root) {
            let folder = Path::new(place).join(&name);
            if needs.covers(&folder) {
                continue;
            } else if (place, name.as_str()) == (INBOX_FOLDER, PICTURES_FOLDER) {
                let is_spare = |file: &Found| file.hash().is_some_and(|hash| !needs.has(&hash) && has_copy(&hash));
                walk.free(&folder, &is_spare, &mut freed.inbox_copies);
            } else if (place, name.as_str()) == (INBOX_FOLDER, EARLIER_FOLDER) {
                for copy in entries(&root, &folder) {
                    let start = copy.file_name().unwrap_or_default().to_string_lossy().into_owned();
                    let packed = LazyCell::new(|| {
                        let mut packed = Contents::default();
                        let named = hashes.iter().find(|hash| hash.starts_with(&start));
                        named.into_iter().for_each(|hash| packed.add_members(&files.join(hash)));
                        packed
                    });
                    let is_it =
                        |file: &Found| start.len() >= 12 && file.hash().is_some_and(|it| it.starts_with(&start));
                    walk.free_whole(&copy, &|file| is_it(file) || packed.has(file), &mut freed.inbox_copies);
                }
            } else if let Some(Work {
                span,
                received,
                handed_out,
            }) = archived(rows, history, &name, agent)?
            {
                if place == INBOX_FOLDER {
                    // The requester's copy of a result may be the last one.
                    let is_spare =
                        |file: &FileRef| plan.is_thorough || !handed_out.contains(file) || has_copy(&file.sha256);
                    let received = Contents::of(&files, received.into_iter().filter(is_spare));
                    walk.free(&folder, &|file| received.has(file), &mut freed.inbox_copies);
                    continue;
                }
                let kept = Contents::of(&files, handed_out.into_iter().filter(|file| has_copy(&file.sha256)));
                let is_own =
                    |file: &Found| span.contains(&file.modified()) || span.contains(&file.changed()) || kept.has(file);
                // Otherwise somebody has gone on working there, and may need all of it.
                if Branch::at(&root, &folder).files.iter().all(is_own) {
                    let is_spare = |file: &Found| if plan.is_thorough { is_own(file) } else { kept.has(file) };
                    walk.free(&folder, &is_spare, &mut freed.output_files);
                }
            }
        }
    }
    Ok(())
}

/// The work that a folder is named for, if it is in the archive and no longer in the store.
fn archived(rows: &Txn, history: &Store, name: &str, agent: &AgentId) -> Result<Option<Work>> {
    if let Some(id) = name.parse::<TaskId>().ok().filter(|id| id.to_string() == name) {
        let task = if TASKS.get(rows, &id)?.is_none() {
            TASKS.get(history, &id)?
        } else {
            None
        };
        let Some(Task {
            created,
            ended: Some(ended),
            agent: worker,
            files,
            report,
            ..
        }) = task
        else {
            return Ok(None);
        };
        let handed_out = report.map(|report| report.artifacts).unwrap_or_default();
        let received = if worker == *agent { files } else { handed_out.clone() };
        return Ok(Some(Work {
            span: created - COARSE..=ended,
            received,
            handed_out,
        }));
    }
    let Some(id) = name.parse::<RequestId>().ok().filter(|id| id.to_string() == name) else {
        return Ok(None);
    };
    let request = if REQUESTS.get(rows, &id)?.is_none() {
        REQUESTS.get(history, &id)?
    } else {
        None
    };
    let Some(Request {
        created,
        outcome: Some(outcome),
        session,
        opening,
        files,
        sent,
        ..
    }) = request
    else {
        return Ok(None);
    };
    let asked = SESSIONS
        .get(history, &session)?
        .map_or(Ok(None), |it| JOURNAL.get(history, &(it.number, opening)))?;
    let received = asked
        .iter()
        .flat_map(|entry| entry.body.files())
        .map(|it| it.file.clone())
        .collect();
    Ok(Some(Work {
        span: created - COARSE..=outcome.at,
        received,
        handed_out: [files, sent].concat(),
    }))
}

/// Hashes, by size.
#[derive(Default)]
struct Contents(HashMap<u64, HashSet<String>>);

impl Contents {
    /// Those of files that are pinned in `store`, and of the files in pinned folders.
    fn of(store: &Path, files: impl Iterator<Item = FileRef>) -> Self {
        let mut contents = Self::default();
        for file in files {
            if file.is_folder() {
                contents.add_members(&store.join(&file.sha256));
            }
            contents.0.entry(file.bytes).or_default().insert(file.sha256);
        }
        contents
    }

    fn add_members(&mut self, folder: &Path) {
        let Some(mut packed) = pinned::open(folder).ok().and_then(|file| ZipArchive::new(file).ok()) else {
            return;
        };
        for index in 0..packed.len() {
            let Ok(member) = packed.by_index(index) else { continue };
            let bytes = member.size();
            self.0
                .entry(bytes)
                .or_default()
                .extend(pinned::hash_of(member.take(bytes.min(Blobs::MAX_BYTES))).ok());
        }
    }

    fn has(&self, file: &Found) -> bool {
        self.0
            .get(&file.metadata.len())
            .is_some_and(|hashes| file.hash().is_some_and(|hash| hashes.contains(&hash)))
    }
}

struct Walk<'a> {
    root: &'a Dir,
    plan: Plan,
    needs: &'a Needs,
}

impl Walk<'_> {
    /// Removes what is old and spare in a folder, and then the folder if that leaves it empty.
    fn free(&self, folder: &Path, is_spare: &dyn Fn(&Found) -> bool, freed: &mut Amount) {
        entries(self.root, folder)
            .iter()
            .for_each(|path| self.free_whole(path, is_spare, freed));
        if !self.plan.dry_run {
            _ = self.root.remove_dir(folder);
        }
    }

    /// A folder goes whole or not at all: what was left of a project would be of no use.
    fn free_whole(&self, path: &Path, is_spare: &dyn Fn(&Found) -> bool, freed: &mut Amount) {
        let branch = Branch::at(self.root, path);
        let goes = |file: &Found| file.modified() < self.plan.cutoff && is_spare(file);
        if !self.needs.covers(path) && branch.files.iter().all(goes) {
            branch.remove(self.plan.dry_run, freed);
        }
    }
}
