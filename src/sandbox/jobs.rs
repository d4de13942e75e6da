//! What the commands of one task or request share on this machine, until the ledger says that it is over.

use std::{
    io,
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::DropGuard;
use uuid::Uuid;

use super::{Background, kernel::Peers, temp::Temp};
use crate::{
    config::Home,
    domain::{HostReport, Job, JobReport, SessionKey},
};

/// How soon the end of a job is noticed: while it has a command in the background, and while it only has files.
const BUSY: Duration = Duration::from_millis(250);
const QUIET: Duration = Duration::from_secs(2);
/// The commands of one job that have ended and whose output is still kept.
const ENDED_KEPT: usize = 32;

pub(super) static HOST: LazyLock<Uuid> = LazyLock::new(Uuid::new_v4);
/// Processes belong to the whole program, which may run several homes.
static JOBS: Mutex<Vec<Entry>> = Mutex::new(Vec::new());
static CHANGED: LazyLock<watch::Sender<()>> = LazyLock::new(|| watch::Sender::new(()));

struct Entry {
    home: Home,
    session: SessionKey,
    job: Job,
    shared: Arc<Shared>,
    /// Dropping a guard ends its command.
    background: Vec<(Arc<Background>, DropGuard)>,
}

impl Entry {
    fn is(&self, home: &Home, session: &SessionKey, job: Job) -> bool {
        self.job == job && self.session == *session && self.home == *home
    }
}

/// A command outside any job has one of its own.
#[derive(Default)]
pub(super) struct Shared {
    temp: OnceLock<Temp>,
    pub peers: Arc<Peers>,
}

impl Shared {
    /// This blocks.
    pub fn temp(&self) -> io::Result<&Temp> {
        match self.temp.get() {
            Some(temp) => Ok(temp),
            None => Temp::new().map(|temp| self.temp.get_or_init(|| temp)),
        }
    }
}

pub(super) fn shared(home: &Home, session: &SessionKey, job: Job) -> Arc<Shared> {
    let mut jobs = JOBS.lock();
    if let Some(entry) = jobs.iter().find(|entry| entry.is(home, session, job)) {
        return entry.shared.clone();
    }
    if jobs.iter().all(|entry| entry.home != *home) {
        changed();
    }
    let shared = Arc::<Shared>::default();
    jobs.push(Entry {
        home: home.clone(),
        session: session.clone(),
        job,
        shared: shared.clone(),
        background: vec![],
    });
    shared
}

/// Ties a command to the job that `shared` is of. If that is over, the command ends at once.
pub(super) fn adopt(shared: &Arc<Shared>, command: Arc<Background>, guard: DropGuard) {
    if let Some(entry) = JOBS.lock().iter_mut().find(|entry| Arc::ptr_eq(&entry.shared, shared)) {
        let ended = |(command, _): &(Arc<Background>, DropGuard)| command.exit().is_some();
        if entry.background.iter().filter(|it| ended(it)).count() >= ENDED_KEPT {
            entry
                .background
                .iter()
                .position(ended)
                .map(|oldest| entry.background.remove(oldest));
        }
        entry.background.push((command, guard));
    }
    changed();
}

pub(super) fn changed() {
    CHANGED.send_replace(());
}

/// A job's background commands, oldest first.
pub fn background(home: &Home, session: &SessionKey, job: Job) -> Vec<Arc<Background>> {
    let jobs = JOBS.lock();
    let entries = jobs.iter().filter(|entry| entry.is(home, session, job));
    entries
        .flat_map(|entry| &entry.background)
        .map(|(command, _)| command.clone())
        .collect()
}

pub fn report(home: &Home) -> HostReport {
    let report = |entry: &Entry| JobReport {
        session: entry.session.clone(),
        job: entry.job,
        endings: entry
            .background
            .iter()
            .filter_map(|(it, _)| Some((it.id.number, it.ending()?)))
            .collect(),
    };
    HostReport {
        host: *HOST,
        jobs: JOBS
            .lock()
            .iter()
            .filter(|entry| entry.home == *home)
            .map(report)
            .collect(),
    }
}

/// Resolves when it is time for the next report.
pub async fn report_due(home: &Home) {
    let mut changed = CHANGED.subscribe();
    let pace = |entry: &Entry| {
        if entry.background.iter().any(|it| it.0.exit().is_none()) {
            BUSY
        } else {
            QUIET
        }
    };
    let rest = JOBS.lock().iter().filter(|entry| entry.home == *home).map(pace).min();
    _ = tokio::time::timeout(rest.unwrap_or(Duration::MAX), changed.changed()).await;
}

/// Ends the background commands of these jobs, and removes their temp folders.
pub fn end(home: &Home, over: &[(SessionKey, Job)]) {
    forget(|entry| over.iter().any(|(session, job)| entry.is(home, session, *job)));
}

/// As [`end`], for every job.
pub fn end_all(home: &Home) {
    forget(|entry| entry.home == *home);
}

fn forget(is_over: impl Fn(&Entry) -> bool) {
    // They are dropped once the lock is free.
    let _over: Vec<Entry> = JOBS.lock().extract_if(.., |entry| is_over(entry)).collect();
}
