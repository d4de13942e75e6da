//! Freeing the files that nothing needs.

use std::{
    collections::HashSet,
    fs::{self, Metadata},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use cap_std::{ambient_authority, fs::Dir};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    Result, copies,
    needs::Needs,
    walk::{Branch, entries},
};
use crate::{
    backup,
    config::Config,
    domain::{Address, Origin, Timestamp},
    ledger,
    ledger::{Moment, Sweep, Txn},
    runtime::state_files,
    store::{
        Archive, Rows, Store,
        tables::{COUNTERS, REQUESTS, SCHEDULES, SESSIONS, TASKS},
    },
    workspace::{self, GUESTS, REHEARSALS},
};

/// sled's file, as a multiple of the size of its rows: about what a new one is, and from where `prune` and retention
/// write it anew.
const FRESH: u64 = 4;
const LARGE: u64 = 6;
const BLOATED: u64 = 10;
/// Below this size there is nothing to gain.
const SMALL: u64 = 2 << 20;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Amount {
    pub files: u64,
    pub bytes: u64,
}

impl Amount {
    pub(super) fn add(&mut self, bytes: u64) {
        (self.files, self.bytes) = (self.files + 1, self.bytes + bytes);
    }
}

/// What was freed, or would be.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Freed {
    pub dry_run: bool,
    /// Work that ended before this moment was looked at.
    #[schema(value_type = String)]
    pub before: Timestamp,
    pub archived_rows: u64,
    pub pinned_files: Amount,
    pub inbox_copies: Amount,
    pub output_files: Amount,
    /// With what left `tasks.jsonl`.
    pub transcripts: Amount,
    pub cache: Amount,
    /// What commands kept in the `HOME` of a guest chat or a rehearsal.
    pub command_homes: Amount,
    /// By which sled's file shrank. A dry run gives an estimate.
    pub store_bytes: u64,
}

impl Freed {
    pub fn bytes(&self) -> u64 {
        let amounts = [
            self.pinned_files,
            self.inbox_copies,
            self.output_files,
            self.transcripts,
            self.cache,
            self.command_homes,
        ];
        self.store_bytes + amounts.iter().map(|amount| amount.bytes).sum::<u64>()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub now: Moment,
    /// No file that was written since is freed.
    pub cutoff: Timestamp,
    /// Nor a pinned file that is younger than this.
    pub grace: Duration,
    /// For `prune`: the results of archived work go too.
    pub is_thorough: bool,
    pub dry_run: bool,
}

/// What the rows that stay in the store refer to.
struct Live {
    needs: Needs,
    /// By number. One after `last_session` is newer than this survey.
    sessions: HashSet<u64>,
    last_session: u64,
    chats: HashSet<Address>,
    bytes: u64,
}

impl Plan {
    /// `archived` rows have just left the store.
    pub fn carry_out(self, store: &Store, config: &Arc<Config>, archived: u64) -> Result<Freed> {
        let mut freed = Freed {
            dry_run: self.dry_run,
            before: self.cutoff,
            archived_rows: archived,
            ..Freed::default()
        };
        // It is never committed. In a dry run it shows the store as a sweep would leave it.
        let mut rows = Txn::begin(store, config.clone(), self.now)?;
        let mut next = self.dry_run.then_some(Sweep::START);
        while let Some(sweep) = next {
            let page = ledger::retention::expired(&rows, &sweep, self.cutoff)?;
            ledger::retention::remove_expired(&mut rows, &sweep, self.cutoff, &page.kept)?;
            (next, freed.archived_rows) = (page.next, freed.archived_rows + page.kept.len() as u64);
        }

        let live = self.survey(store, &rows, config)?;
        self.free_transcripts(&rows, config, &live, &mut freed.transcripts)?;
        let history = store.with_archive(config.home.archive());
        copies::free(self, &rows, &history, &live.needs, &mut freed)?;
        self.free_pinned(store, config, live.needs, &mut freed.pinned_files)?;
        let cached = fs::read_dir(config.home.picture_cache());
        for file in cached.into_iter().flatten().flatten() {
            self.remove_if_old(&file.path(), &mut freed.cache);
        }
        if self.is_thorough {
            let in_use = live.chats.iter().map(workspace::folder_name).collect();
            self.free_homes(config, &in_use, &mut freed.command_homes);
        }
        freed.store_bytes = self.shrink_store(store, config, live.bytes)?;
        Ok(freed)
    }

    /// Reads every row that `rows` has not deleted.
    fn survey(self, store: &Store, rows: &Txn, config: &Config) -> Result<Live> {
        #[derive(Deserialize)]
        struct Numbered {
            number: u64,
        }
        #[derive(Deserialize)]
        struct Asked {
            origin: Origin,
        }
        let mut live = Live {
            needs: Needs::of_notes(config),
            sessions: HashSet::new(),
            last_session: COUNTERS.get(store, &())?.unwrap_or_default().serial,
            chats: HashSet::new(),
            bytes: 0,
        };
        store.snapshot(|key, json| {
            if rows.source().1.is_some_and(|batch| batch.deletes(key)) {
                return Ok(());
            }
            live.needs.read(json);
            live.bytes += (key.len() + json.len()) as u64;
            if SESSIONS.has(key) {
                let session: Numbered = serde_json::from_slice(json).map_err(std::io::Error::from)?;
                live.sessions.insert(session.number);
            } else if self.is_thorough && (REQUESTS.has(key) || SCHEDULES.has(key)) {
                let asked: Asked = serde_json::from_slice(json).map_err(std::io::Error::from)?;
                live.chats.insert(asked.origin.address);
            }
            Ok(())
        })?;
        Ok(live)
    }

    fn free_transcripts(self, rows: &Txn, config: &Config, live: &Live, freed: &mut Amount) -> Result {
        let is_gone = |number| number <= live.last_session && !live.sessions.contains(&number);
        for agent in config.agents.values() {
            for (number, path) in backup::transcripts(&agent.state_dir) {
                if is_gone(number) && self.remove_if_old(&path, freed) {
                    let folder = path
                        .parent()
                        .filter(|folder| !folder.ends_with(backup::TRANSCRIPTS) && !self.dry_run);
                    _ = folder.map(fs::remove_dir);
                } else if !self.dry_run {
                    state_files::move_to_its_folder(&agent.state_dir, number, &path);
                }
            }
            let is_kept = |id| Ok(TASKS.get(rows, &id)?.is_some());
            freed.bytes += state_files::trim_task_log(agent, is_kept, self.dry_run)?;
        }
        Ok(())
    }

    /// Writes sled's file anew if it is far larger than its rows. Gives the bytes gained.
    fn shrink_store(self, store: &Store, config: &Config, live_bytes: u64) -> Result<u64> {
        let (size, _) = store.sizes()?;
        let tolerated = live_bytes * if self.is_thorough { LARGE } else { BLOATED };
        Ok(if size <= tolerated.max(SMALL) {
            0
        } else if self.dry_run {
            size - live_bytes * FRESH
        } else {
            store.compact(config.limits.min_free_bytes)?
        })
    }

    fn free_pinned(self, store: &Store, config: &Config, mut needs: Needs, freed: &mut Amount) -> Result {
        let files = fs::read_dir(config.home.files()).into_iter().flatten().flatten();
        let mut files = Vec::from_iter(files.filter_map(|file| file.file_name().into_string().ok()));
        files.retain(|name| !needs.has(name));
        if !self.is_thorough && !files.is_empty() {
            // What the team made has no other copy, unlike what it was sent.
            let archive = Archive::new(store, config.home.archive());
            for volume in archive.volumes()? {
                let results = match format!("{}/", volume.table).as_bytes() {
                    table if TASKS.has(table) => ["/report/artifacts"].as_slice(),
                    table if REQUESTS.has(table) => &["/files", "/sent"],
                    _ => continue,
                };
                archive.each(&volume, |line| {
                    let row: Value = line.value.get().parse().unwrap_or_default();
                    results
                        .iter()
                        .filter_map(|it| row.pointer(it))
                        .for_each(|files| needs.read(files.to_string().as_bytes()));
                })?;
            }
        }
        let settled = Self {
            cutoff: self.cutoff.min(self.now.at - self.grace),
            ..self
        };
        for name in files.iter().filter(|name| !needs.has(name)) {
            settled.remove_if_old(&config.home.files().join(name), freed);
        }
        Ok(())
    }

    /// `in_use` names the folders of the chats that still have a request or a schedule in the store.
    fn free_homes(self, config: &Config, in_use: &HashSet<String>, freed: &mut Amount) {
        for agent in config.agents.values() {
            let Ok(root) = Dir::open_ambient_dir(agent.state_dir.join(workspace::HOMES), ambient_authority()) else {
                continue;
            };
            let homes = [GUESTS, REHEARSALS]
                .into_iter()
                .flat_map(|area| entries(&root, Path::new(area)));
            let is_spare = |home: &PathBuf| {
                home.file_name()
                    .is_some_and(|it| !in_use.contains(&*it.to_string_lossy()))
            };
            for home in homes.filter(is_spare).map(|home| Branch::at(&root, home)) {
                if home.files.iter().all(|file| file.modified() < self.cutoff) {
                    home.remove(self.dry_run, freed);
                }
            }
        }
    }

    fn remove_if_old(self, path: &Path, freed: &mut Amount) -> bool {
        let is_old = |file: &Metadata| {
            file.is_file()
                && file
                    .modified()
                    .is_ok_and(|at| Timestamp::try_from(at).is_ok_and(|at| at < self.cutoff))
        };
        let old = path.symlink_metadata().ok().filter(is_old);
        old.filter(|_| self.dry_run || fs::remove_file(path).is_ok())
            .map(|file| freed.add(file.len()))
            .is_some()
    }
}
