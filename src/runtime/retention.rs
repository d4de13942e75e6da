//! The upkeep of the disk: archiving finished work, freeing the files that nothing needs, and taking backups.

mod copies;
mod freeing;
mod needs;
mod walk;

use std::{sync::Arc, time::Duration};

pub use freeing::{Amount, Freed};
use parking_lot::Mutex;
use tokio::{sync::OwnedMutexGuard, task::spawn_blocking, time::Instant};
use tokio_util::sync::CancellationToken;

use self::freeing::Plan;
use super::Runtime;
use crate::{
    backup::{Backup, BackupError},
    domain::Timestamp,
    ledger::{self, Moment, Sweep},
    store::{Archive, Changes, Volume},
};

type Result<T = ()> = std::result::Result<T, BackupError>;

/// The first sweep leaves the first minutes to recovery.
const FIRST: Duration = Duration::from_secs(300);
const EVERY: Duration = Duration::from_secs(6 * 3600);
/// How often to see whether a sweep or a backup is due.
const LOOK: Duration = Duration::from_secs(30);
/// How long a backup that failed waits before the next attempt.
const RETRY: Duration = Duration::from_secs(3600);
/// A file that was pinned this recently may be about to get its row.
const GRACE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Upkeep {
    /// Held while files are freed, added to the archive or copied.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// What the last sweep and the last backup ran into.
    problems: Mutex<[Vec<String>; 2]>,
}

pub(super) async fn run(runtime: Runtime, stop: CancellationToken) -> Result {
    let rest = |longest| runtime.config().limits.retention.clamp(Duration::from_secs(1), longest);
    let (mut swept, mut longest, mut failed) = (Instant::now(), FIRST, None::<Instant>);
    let mut is_doubtful = runtime.ledger().store().is_doubtful();
    while stop.run_until_cancelled(tokio::time::sleep(rest(LOOK))).await.is_some() {
        let config = runtime.config();
        runtime
            .ledger()
            .store()
            .keep_changes((config.limits.backups > 0).then(|| Changes::of(&config.home.backups())));
        let _turn = runtime.pause_upkeep().await;
        if std::mem::take(&mut is_doubtful) || swept.elapsed() >= rest(longest) {
            let problem = runtime
                .retain()
                .await
                .err()
                .map(|error| format!("old work was not cleared away: {error}"));
            runtime.report(0, problem.into_iter().collect());
            (swept, longest) = (Instant::now(), EVERY);
        }
        if failed.is_none_or(|at| at.elapsed() >= RETRY) {
            failed = (!runtime.back_up().await).then(Instant::now);
        }
    }
    Ok(())
}

impl Runtime {
    /// Until the guard is dropped, no file is freed and none is added to the archive.
    pub async fn pause_upkeep(&self) -> OwnedMutexGuard<()> {
        self.0.upkeep.turn.clone().lock_owned().await
    }

    /// Damage to the store, and why the last sweep or backup failed.
    pub fn store_problems(&self) -> Vec<String> {
        let damage = self.ledger().store().check_sound().err();
        damage.map_or_else(
            || self.0.upkeep.problems.lock().concat(),
            |damage| vec![damage.to_string()],
        )
    }

    /// Does what retention does, at once and by the wall clock, and also frees the results of archived work.
    pub async fn prune(&self, age: Option<Duration>, dry_run: bool) -> Result<Freed> {
        let (_turn, now) = (self.pause_upkeep().await, self.moment().await?);
        let cutoff = now
            .at
            .checked_sub(age.unwrap_or(self.config().limits.retention))
            .unwrap_or(Timestamp::UNIX_EPOCH);
        let freed = self
            .clear_away(Plan {
                now,
                cutoff,
                grace: self.grace(),
                is_thorough: true,
                dry_run,
            })
            .await?;
        if !dry_run {
            self.back_up().await;
        }
        Ok(freed)
    }

    async fn retain(&self) -> Result {
        let (cutoff, now) = self
            .ledger()
            .apply(|txn| Ok((ledger::retention::retention_cutoff(txn)?, txn.now)))
            .await?;
        let plan = Plan {
            now,
            cutoff,
            grace: self.grace(),
            is_thorough: false,
            dry_run: false,
        };
        let freed = self.clear_away(plan).await?;
        if freed.bytes() > 0 {
            tracing::info!("retention freed {} bytes", freed.bytes());
        }
        Ok(())
    }

    async fn clear_away(&self, plan: Plan) -> Result<Freed> {
        let archived = if plan.dry_run {
            0
        } else {
            self.archive(plan.cutoff).await?
        };
        let (store, config) = (self.ledger().store().clone(), self.config());
        blocking(move || plan.carry_out(&store, &config, archived)).await
    }

    /// Moves finished work from the store to the archive: synced there first, removed here after. Counts its rows.
    async fn archive(&self, cutoff: Timestamp) -> Result<u64> {
        let (ledger, mut next, mut rows) = (self.ledger(), Some(Sweep::START), 0);
        while let Some(sweep) = next.filter(|_| !self.0.services.drain.is_cancelled()) {
            let (sweep, page) = ledger
                .apply(move |txn| ledger::retention::expired(txn, &sweep, cutoff).map(|it| (sweep, it)))
                .await?;
            (next, rows) = (page.next, rows + page.kept.len() as u64);
            let archive = Archive::new(ledger.store(), self.config().home.archive());
            let (volumes, archived) = blocking(move || Ok((archive.add(&page.kept)?, page.kept))).await?;
            let removed = ledger.apply(move |txn| {
                ledger::retention::record_volumes(txn, volumes)?;
                ledger::retention::remove_expired(txn, &sweep, cutoff, &archived)
            });
            for failure in removed.await? {
                tracing::warn!("a message in {} is given up: {}", failure.chat, failure.why);
            }
        }
        Ok(rows)
    }

    /// Takes a backup if one is due. False if that failed.
    async fn back_up(&self) -> bool {
        let (store, config) = (self.ledger().store().clone(), self.config());
        let take = async {
            let now = self.moment().await?.at;
            if !Backup::is_due(&store, &config, now) {
                return Ok(None);
            }
            let archive = Archive::new(&store, config.home.archive());
            let unrecorded = blocking(move || {
                let volumes = archive.volumes()?.into_iter().filter(|volume| volume.bytes == 0);
                let files = volumes.filter_map(|volume| Some((archive.open(&volume).ok()??, volume)));
                Ok(files
                    .map(|(file, volume)| volume.with(file))
                    .collect::<std::io::Result<Vec<Volume>>>()?)
            });
            let unrecorded = unrecorded.await?;
            self.ledger()
                .apply(move |txn| ledger::retention::record_volumes(txn, unrecorded))
                .await?;
            blocking(move || Backup::take(&store, &config, now)).await.map(Some)
        };
        match take.await {
            Ok(damage) => damage.into_iter().for_each(|damage| self.report(1, damage)),
            Err(error) => {
                self.report(1, vec![format!("no backup was taken: {error}")]);
                return false;
            }
        }
        true
    }

    fn report(&self, job: usize, problems: Vec<String>) {
        problems.iter().for_each(|problem| tracing::error!("{problem}"));
        self.0.upkeep.problems.lock()[job] = problems;
    }

    async fn moment(&self) -> Result<Moment> {
        Ok(self.ledger().apply(|txn| Ok(txn.now)).await?)
    }

    fn grace(&self) -> Duration {
        if self.is_running() {
            GRACE.min(self.config().limits.retention)
        } else {
            Duration::ZERO
        }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    spawn_blocking(work).await.map_err(std::io::Error::from)?
}
