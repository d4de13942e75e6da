//! The writer thread: it applies commands in order, commits them in groups, and then dispatches their effects.

use std::{
    iter,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use tokio::sync::oneshot;

use super::{LedgerError, Moment, Result, Txn};
use crate::{
    clock,
    config::Config,
    domain::Effect,
    store::{Store, StoreError, tables::COUNTERS},
};

/// Commands in one commit, at most. It bounds how long the first of them waits.
const GROUP: usize = 256;
/// How often an idle writer looks at the clock.
const TICK: Duration = Duration::from_secs(1);

/// Applies itself, and gives back what to do once its commit is durable.
type Command = Box<dyn FnOnce(&mut Txn) -> Box<dyn FnOnce() + Send> + Send>;

/// A handle to the writer. The thread ends when the last one is dropped.
#[derive(Clone)]
pub struct Ledger {
    commands: Sender<Command>,
    shared: Arc<Shared>,
}

struct Shared {
    store: Store,
    config: ArcSwap<Config>,
    uptime: AtomicU64,
    /// A commit can be read but is not yet synced.
    syncing: AtomicBool,
}

impl Ledger {
    /// `dispatch` runs on the writer's thread, so it must not block.
    pub fn start(
        store: Store,
        config: Arc<Config>,
        dispatch: impl Fn(Effect) + Send + 'static,
    ) -> Result<Self, StoreError> {
        let uptime = COUNTERS.get(&store, &())?.unwrap_or_default().uptime;
        let shared = Arc::new(Shared {
            store,
            config: config.into(),
            uptime: uptime.into(),
            syncing: false.into(),
        });
        let (commands, queue) = mpsc::channel();
        let writer = shared.clone();
        thread::Builder::new().name("ledger".into()).spawn(move || {
            // Without its writer the service would look healthy and do nothing.
            if catch_unwind(AssertUnwindSafe(|| writer.run(&queue, dispatch))).is_err() {
                std::process::exit(1);
            }
        })?;
        Ok(Self { commands, shared })
    }

    /// Queues a command at once, and resolves when it has committed. Dropping the future does not cancel it.
    pub fn apply<T: Send + 'static, F: FnOnce(&mut Txn) -> Result<T> + Send + 'static>(
        &self,
        command: F,
    ) -> impl Future<Output = Result<T>> + Send + use<T, F> {
        let (reply, answer) = oneshot::channel();
        // A failed send drops `reply`, which shows below.
        _ = self.commands.send(Box::new(move |txn| {
            let result = txn.apply(command);
            Box::new(move || _ = reply.send(result))
        }));
        async { answer.await.unwrap_or(Err(LedgerError::Bug)) }
    }

    /// Committed rows, some of which may not be synced yet. Use [`Ledger::read`] for what leaves the process.
    pub fn store(&self) -> &Store {
        &self.shared.store
    }

    /// Reads rows, and resolves once a power cut could no longer take back a message among them.
    pub async fn read<T, E: From<LedgerError>>(&self, read: impl FnOnce(&Store) -> Result<T, E>) -> Result<T, E> {
        let rows = read(self.store())?;
        if self.shared.syncing.load(Ordering::SeqCst) {
            self.next_commit().await?;
        }
        Ok(rows)
    }

    /// Apart from `read`, so that it is compiled once and not for every reader.
    fn next_commit(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.apply(|_| Ok(()))
    }

    pub fn config(&self) -> Arc<Config> {
        self.shared.config.load_full()
    }

    /// Later commands see this config.
    pub fn set_config(&self, config: Arc<Config>) {
        self.shared.config.store(config);
    }

    /// As of the last command, and at most a second old.
    pub fn uptime(&self) -> u64 {
        self.shared.uptime.load(Ordering::Relaxed)
    }
}

impl Shared {
    fn run(&self, queue: &Receiver<Command>, dispatch: impl Fn(Effect)) {
        let mut uptime = Duration::from_millis(self.uptime.load(Ordering::Relaxed));
        let (mut looked, mut time) = (Instant::now(), clock::now());
        loop {
            let received = queue.recv_timeout(TICK);
            // A longer gap means that the process was frozen or the machine asleep, which costs no task its time.
            let now = Instant::now();
            uptime += now.duration_since(looked).min(2 * TICK);
            looked = now;
            let now = Moment {
                at: clock::now(),
                uptime: uptime.as_millis() as u64,
            };
            // Slots are waited for by uptime, so the reaper has to look again when the time of day has jumped.
            if now
                .at
                .duration_since(std::mem::replace(&mut time, now.at))
                .unsigned_abs()
                >= clock::JUMP
            {
                dispatch(Effect::Alarm(now.uptime));
            }
            self.uptime.store(now.uptime, Ordering::Relaxed);
            match received {
                Ok(first) => self.commit(iter::once(first).chain(queue.try_iter()).take(GROUP), now, &dispatch),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn commit(&self, group: impl Iterator<Item = Command>, now: Moment, dispatch: &impl Fn(Effect)) {
        let mut txn = or_exit(Txn::begin(&self.store, self.config.load_full(), now));
        let replies: Vec<_> = group.map(|command| command(&mut txn)).collect();
        let needs_sync = txn.needs_sync();
        self.syncing.store(needs_sync, Ordering::SeqCst);
        let effects = or_exit(txn.commit());
        if needs_sync {
            or_exit(self.store.sync());
        }
        self.syncing.store(false, Ordering::SeqCst);
        effects.into_iter().for_each(dispatch);
        replies.into_iter().for_each(|reply| reply());
    }
}

/// After a failed write, memory and disk may disagree. Only a restart tells what is true, so nobody gets an answer.
fn or_exit<T>(result: Result<T, StoreError>) -> T {
    result.unwrap_or_else(|error| {
        match error {
            StoreError::Damaged { .. } => tracing::error!("stopping, because {error}"),
            _ => tracing::error!(
                "stopping, because {error}. If the disk is full, free some space. The next start recovers"
            ),
        }
        std::process::exit(1)
    })
}
