//! The running service: a supervised tree of actors around one ledger.
//!
//! Actors hold only what can be thrown away. Each finds its work in indexed rows when it starts, so a restart of one
//! actor and a restart of the process are the same thing.

mod agent;
mod background;
mod chats;
mod dispatcher;
mod indexing;
mod invoke;
mod memo_writer;
mod reaper;
mod retention;
mod routine;
mod state_files;
mod supervisor;
mod workers;
mod worktrees;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub use invoke::InvokeError;
use parking_lot::Mutex;
use ractor::ActorCell;
pub use retention::{Amount, Freed};
use tokio::sync::{OnceCell, broadcast};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::chats::{AccountState, AccountStatus, ChannelStatus, Undelivered};
use self::{dispatcher::Dispatcher, routine::Routine, supervisor::Supervisor};
use crate::{
    config::{Config, Secret},
    domain::*,
    ledger::{self, Ledger, LedgerError, Receipt},
    remote::Broker,
    search::Search,
    store::{Changes, Store, StoreError, StoreLock, tables::REQUESTS},
    tools::{MemorySearch, Scope, Tool},
    turn::{self, Permits, Preview, Services, Stop},
    workspace::Blobs,
};

/// How long steps in flight may take to finish at a shutdown. Docker kills a process after ten seconds.
const DRAIN: Duration = Duration::from_secs(8);

#[derive(Clone, Default)]
pub struct Options {
    /// Every new request is a rehearsal, and real work waits for a later start.
    pub rehearse: bool,
    /// Tools beyond the built-in ones, for programs that embed the runtime.
    pub tools: Vec<Arc<dyn Tool>>,
}

#[derive(Clone)]
pub struct Runtime(Arc<Inner>);

struct Inner {
    services: Arc<Services>,
    search: Search,
    dispatcher: Arc<Dispatcher>,
    supervisor: OnceCell<Supervisor>,
    /// The turns that are running.
    turns: TaskTracker,
    /// One for each remote agent.
    brokers: Mutex<HashMap<AgentId, Arc<Broker>>>,
    keeps_schedules: AtomicBool,
    upkeep: retention::Upkeep,
    /// Those that no config names. They are added to each.
    secrets: Mutex<Vec<Secret>>,
}

impl Runtime {
    /// Opens the store and takes commands, but runs nothing until [`Runtime::start`].
    pub fn open(mut config: Arc<Config>, options: Options) -> Result<Self, StoreError> {
        if options.rehearse {
            Arc::make_mut(&mut config).rehearsing = true;
        }
        let changes = (config.limits.backups > 0).then(|| Changes::of(&config.home.backups()));
        let store = Store::open_held(StoreLock::take(&config.home.store())?, changes)?;
        let dispatcher = Arc::new(Dispatcher::new());
        let effects = dispatcher.clone();
        let (blobs, halt) = (Blobs::new(config.home.files()), CancellationToken::new());
        let ledger = Ledger::start(store, config, move |effect| effects.dispatch(effect))?;
        let search = Search::new(ledger.clone(), halt.clone());
        let services = Services {
            blobs,
            ledger,
            model_permits: Permits::default(),
            tool_permits: Permits::default(),
            parked: Default::default(),
            deltas: broadcast::Sender::new(1024),
            events: dispatcher.events.clone(),
            engine: |services, claim, run| Box::pin(crate::workflow::drive(services, claim, run)),
            environments: Default::default(),
            invocations: Default::default(),
            tools: [MemorySearch::over(search.clone())]
                .into_iter()
                .chain(options.tools)
                .collect(),
            drain: CancellationToken::new(),
            halt,
        };
        let turns = TaskTracker::new();
        Ok(Self(Arc::new(Inner {
            services: services.into(),
            search,
            dispatcher,
            supervisor: OnceCell::new(),
            brokers: Mutex::default(),
            turns,
            keeps_schedules: true.into(),
            upkeep: Default::default(),
            secrets: Mutex::default(),
        })))
    }

    /// Starts the actors, which resume whatever the store holds.
    pub async fn start(&self) -> Result<(), LedgerError> {
        let supervisor = self.0.supervisor.get_or_init(Supervisor::start).await;
        supervisor.keep("reaper", Routine::new(self.clone(), reaper::run));
        self.ledger().apply(ledger::questions::catch_up).await?;
        self.reload(self.config()).await?;
        supervisor.keep("state files", Routine::new(self.clone(), state_files::run));
        supervisor.keep("memo writer", Routine::new(self.clone(), memo_writer::run));
        supervisor.keep("background commands", Routine::new(self.clone(), background::run));
        supervisor.keep("retention", Routine::new(self.clone(), retention::run));
        supervisor.keep("indexing", Routine::new(self.clone(), indexing::run));
        Ok(())
    }

    /// Applies a config. Turns in flight finish on the one that they started with.
    pub async fn reload(&self, config: Arc<Config>) -> Result<(), LedgerError> {
        let before = self.config();
        self.set_config(config.clone(), &self.0.secrets.lock());
        let Some(supervisor) = self.0.supervisor.get() else {
            return Ok(());
        };
        self.ledger()
            .apply(|txn| ledger::reaping::reap_orphans(txn).and_then(|()| ledger::outages::probe_now(txn, None)))
            .await?;
        for id in before.agents.keys().filter(|id| !config.agents.contains_key(*id)) {
            supervisor.dismiss(&agent::name(id));
        }
        if worktrees::is_needed(self)? {
            supervisor.keep("worktrees", Routine::new(self.clone(), worktrees::run));
        }
        self.connect_workers(supervisor, &before);
        for id in config.agents.keys() {
            supervisor.keep(
                &agent::name(id),
                agent::AgentActor {
                    runtime: self.clone(),
                    id: id.clone(),
                },
            );
        }
        self.connect_channels(supervisor);
        Ok(())
    }

    /// Has a secret that is not the config's blanked out like those that are, under every config from now on.
    pub fn keep_secret(&self, secret: Secret) {
        let mut secrets = self.0.secrets.lock();
        secrets.push(secret);
        self.set_config(self.config(), &secrets);
    }

    fn set_config(&self, mut config: Arc<Config>, secrets: &[Secret]) {
        let own = Arc::make_mut(&mut config);
        own.add_secrets(secrets.iter().filter(|secret| secret.is_worth_hiding()).cloned());
        own.rehearsing = self.rehearses();
        self.ledger().set_config(config);
    }

    /// Lets the steps in flight finish, starts no others, and syncs. The next start goes on from there.
    pub async fn shutdown(&self) {
        let Inner {
            services,
            turns,
            supervisor,
            ..
        } = &*self.0;
        services.drain.cancel();
        turns.close();
        if tokio::time::timeout(DRAIN, turns.wait()).await.is_err() {
            services.halt.cancel();
            turns.wait().await;
        }
        if let Some(supervisor) = supervisor.get() {
            supervisor.stop().await;
        }
        crate::sandbox::jobs::end_all(&self.config().home);
        // No turn is left, so this ends only the making of a search index.
        services.halt.cancel();
        self.0.dispatcher.chats.close();
        let synced = self.ledger().apply(|txn| {
            txn.sync();
            Ok(())
        });
        _ = synced.await;
        // The log is the one file of which there is no copy. A short command is not held up to empty it.
        if self.0.keeps_schedules.load(Ordering::Relaxed)
            && let Err(error) = self.ledger().store().try_settle()
        {
            tracing::error!("{error}");
        }
    }

    /// Takes in a message. It is durable when this resolves.
    pub async fn receive(&self, inbound: Inbound) -> Result<Receipt, LedgerError> {
        self.ledger()
            .apply(move |txn| ledger::intake::receive(txn, inbound))
            .await
    }

    /// Waits until a request has its outcome.
    pub async fn outcome(&self, id: RequestId) -> Result<Request, LedgerError> {
        let ended = self.0.dispatcher.when_ended(id);
        if REQUESTS.need(self.ledger().store(), &id)?.outcome.is_some() {
            return self.ledger().read(|store| Ok(REQUESTS.need(store, &id)?)).await;
        }
        ended.await;
        Ok(REQUESTS.need(self.ledger().store(), &id)?)
    }

    /// What a turn in this scope would send its model.
    pub async fn preview(&self, scope: &Scope, session: Option<&Session>) -> Result<Preview, Stop> {
        turn::preview(&self.0.services, scope, session).await
    }

    /// Events from now on, with their ids. Whoever lags behind finds the missed ones in the store.
    pub fn events(&self) -> broadcast::Receiver<(u64, Event)> {
        self.0.dispatcher.events.subscribe()
    }

    /// Replies as they are being written.
    pub fn deltas(&self) -> broadcast::Receiver<Delta> {
        self.0.services.deltas.subscribe()
    }

    /// Whether the actors run.
    pub fn is_running(&self) -> bool {
        self.0.supervisor.initialized() && !self.0.services.drain.is_cancelled()
    }

    /// An agent's actor, while it lives.
    pub fn agent_actor(&self, id: &AgentId) -> Option<ActorCell> {
        self.0.dispatcher.agent(id)
    }

    /// Leaves due schedules to a later start, for a process that will not stay to finish their work.
    pub fn leave_schedules(&self) {
        self.0.keeps_schedules.store(false, Ordering::Relaxed);
    }

    fn keeps_schedules(&self) -> bool {
        self.0.keeps_schedules.load(Ordering::Relaxed) && !self.rehearses()
    }

    pub fn rehearses(&self) -> bool {
        self.config().rehearsing
    }

    pub fn ledger(&self) -> &Ledger {
        &self.0.services.ledger
    }

    pub fn config(&self) -> Arc<Config> {
        self.ledger().config()
    }

    /// The store's rows together with those that retention has moved out.
    pub fn history(&self) -> Store {
        self.ledger().store().with_archive(self.config().home.archive())
    }

    pub fn search(&self) -> &Search {
        &self.0.search
    }

    pub fn services(&self) -> &Arc<Services> {
        &self.0.services
    }

    pub fn blobs(&self) -> &Blobs {
        &self.0.services.blobs
    }
}
