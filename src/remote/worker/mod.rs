//! A worker: it runs one agent's turns on this machine, and keeps nothing that the service would miss.

mod client;
mod past;
mod port;

use std::{collections::HashMap, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use client::ServiceClient;
use parking_lot::Mutex;
use port::Remote;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use tracing::Instrument;

use super::{LinkError, link::Link, protocol::*};
use crate::{
    config::{Agent, Config, Nats},
    domain::*,
    ledger::Command,
    sandbox::jobs,
    store::tables::Memo,
    tools::MemorySearch,
    turn::{self, Machine, Parked, Permits, Port, Stop},
    workspace::{self, Workspace, WorkspaceError},
};

/// How long steps in flight may take to finish at a shutdown, and each of the last words after that.
const DRAIN: Duration = Duration::from_secs(8);
const LAST_WORDS: Duration = Duration::from_millis(600);
/// How much longer than [`POLL`] the answer to a heartbeat may take.
const LATE: Duration = Duration::from_secs(2);
const REST: Duration = Duration::from_millis(250);
/// Files in transit that are this old were left by a worker that was killed.
const ABANDONED: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Worker {
    id: WorkerId,
    name: String,
    setup: ArcSwap<Setup>,
    model_permits: Permits,
    tool_permits: Permits,
    parked: Parked,
    /// Dropping a runner aborts its model call and its commands.
    held: Mutex<HashMap<LeaseId, (LeaseToken, AbortOnDropHandle<()>)>>,
    runners: TaskTracker,
    drain: CancellationToken,
    halt: CancellationToken,
}

#[derive(Clone)]
struct Setup {
    config: Arc<Config>,
    agent: Arc<Agent>,
    /// See [`Profile::site`].
    site: String,
    reloads: u64,
}

impl Setup {
    fn new(config: Arc<Config>, agent: Arc<Agent>) -> Result<Self, WorkspaceError> {
        // Host and path are not enough: a container may come back under its old name with an empty disk.
        let (host, identity) = (host_name(), workspace::identity(&agent.workspace)?);
        let site = format!(
            "{:016x}",
            text::digest([host.as_str(), &agent.workspace.to_string_lossy(), &identity])
        );
        Ok(Self {
            config,
            agent,
            site,
            reloads: 0,
        })
    }
}

impl Worker {
    /// Without a `name` it goes by its machine's and its process id.
    pub fn new(config: Arc<Config>, agent: Arc<Agent>, name: Option<String>) -> Result<Arc<Self>, WorkspaceError> {
        Ok(Arc::new(Self {
            id: WorkerId::random(),
            name: name.unwrap_or_else(|| format!("{}-{}", host_name(), std::process::id())),
            setup: ArcSwap::from_pointee(Setup::new(config, agent)?),
            model_permits: Permits::default(),
            tool_permits: Permits::default(),
            parked: Parked::default(),
            held: Mutex::default(),
            runners: TaskTracker::new(),
            drain: CancellationToken::new(),
            halt: CancellationToken::new(),
        }))
    }

    /// Later turns run on this config.
    pub fn reload(&self, config: Arc<Config>, agent: Arc<Agent>) -> Result<(), WorkspaceError> {
        self.setup.store(
            Setup {
                reloads: self.setup.load().reloads + 1,
                ..Setup::new(config, agent)?
            }
            .into(),
        );
        Ok(())
    }

    /// Lets the steps in flight finish, and gives their turns back. [`Worker::run`] then ends.
    pub fn stop(&self) {
        self.drain.cancel();
    }

    /// Works until it is stopped or refused. It outwaits a NATS or a service that is down.
    pub async fn run(self: &Arc<Self>, nats: &Nats) -> Result<(), LinkError> {
        self.clear_transit();
        let Some(link) = self.drain.run_until_cancelled(self.connect(nats)).await else {
            return Ok(());
        };
        let client = Arc::new(ServiceClient {
            link: link?,
            online: watch::Sender::new(false),
        });
        tokio::select! {
            refusal = self.heartbeats(&client) => return Err(refusal),
            () = self.take_notes(&client) => {}
            () = self.report_commands(&client) => {}
            () = self.drained() => {}
        }
        self.held.lock().clear();
        _ = client.once::<Orders>(&self.poll(), LAST_WORDS).await;
        Ok(())
    }

    async fn connect(&self, nats: &Nats) -> Result<Link, LinkError> {
        let (names, name) = (
            Names::of(&self.setup.load().agent.id),
            format!("clawcrew worker {}", self.name),
        );
        let mut told = false;
        loop {
            match Link::open(nats, names.clone(), &name, &names.inbox()).await {
                Err(error @ LinkError::Unreachable { .. }) if !told => tracing::warn!("{error}. It is tried again"),
                Err(LinkError::Unreachable { .. }) => {}
                outcome => return outcome,
            }
            told = true;
            sleep(2 * REST).await;
        }
    }

    /// Ends only if the service will not have this worker.
    async fn heartbeats(self: &Arc<Self>, client: &Arc<ServiceClient>) -> LinkError {
        let mut was_online = None;
        loop {
            let trouble = match client.once::<Orders>(&self.poll(), POLL + LATE).await {
                Ok(Ok(orders)) => {
                    self.obey(client, orders);
                    None
                }
                Ok(Err(denial)) => Some(Stop::from(denial).to_string()),
                Err(refusal @ LinkError::Version(_)) => return refusal,
                Err(error) => Some(error.to_string()),
            };
            let online = trouble.is_none();
            if was_online.replace(online) != Some(online) {
                client.online.send_replace(online);
                match &trouble {
                    None => tracing::info!("{} works for {}", self.name, self.setup.load().agent.id),
                    Some(why) => tracing::warn!("waiting: {why}"),
                }
            }
            if !online {
                sleep(REST).await;
            }
        }
    }

    fn poll(&self) -> Call {
        let mut held = self.held.lock();
        // A program that waits for a person's answer must learn if its turn is cancelled meanwhile.
        held.retain(|_, (hold, runner)| !runner.is_finished() || self.parked.has(hold.ticket.turn));
        let worker = Profile {
            id: self.id,
            name: self.name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            site: self.setup.load().site.clone(),
            slots: self.setup.load().config.limits.max_concurrent,
            stopping: self.drain.is_cancelled(),
            reloads: self.setup.load().reloads,
        };
        Call::Poll {
            worker,
            holds: held.values().map(|(hold, _)| hold.clone()).collect(),
        }
    }

    fn obey(self: &Arc<Self>, client: &Arc<ServiceClient>, orders: Orders) {
        let mut held = self.held.lock();
        for hold in orders.offered.into_iter().filter(|_| !self.drain.is_cancelled()) {
            held.entry(hold.lease).or_insert_with(|| {
                let runner = self.runners.spawn(self.clone().run_turn(client.clone(), hold.clone()));
                (hold, AbortOnDropHandle::new(runner))
            });
        }
        for lease in orders.revoked {
            if let Some((LeaseToken { ticket, .. }, _)) = held.remove(&lease)
                && held.values().all(|(other, _)| other.ticket.turn != ticket.turn)
            {
                drop(self.parked.take(ticket.turn));
            }
        }
    }

    async fn run_turn(self: Arc<Self>, client: Arc<ServiceClient>, hold: LeaseToken) {
        let claimed = self
            .halt
            .run_until_cancelled(client.call(&Call::Claim(hold.clone())))
            .await;
        let Handover { claim, update, terms } = match claimed {
            Some(Ok(handover)) => handover,
            None | Some(Err(Denial::Over)) => return,
            Some(Err(denial)) => return tracing::warn!("a turn cannot be taken: {}", Stop::from(denial)),
        };
        let Setup {
            mut config,
            agent: own,
            site,
            ..
        } = (**self.setup.load()).clone();
        if claim.origin.access.is_guest() {
            Arc::make_mut(&mut config).guests.allow = terms.guests;
        }
        let agent = Arc::new(Agent {
            peers: Some(terms.peers),
            tools: [terms.tools, own.tools.clone()].concat(),
            skills: [terms.skills, own.skills.clone()].concat(),
            ..(*own).clone()
        });
        let span = turn::span(&claim.token);
        let tools = &[MemorySearch::over(past::RemotePast {
            client: client.clone(),
            hold: hold.clone(),
        })];
        let port = Remote::new(&client, config.clone(), hold, &site, claim.opening, update);
        let work = async {
            port.settle_in(&claim, || Workspace::open(&config, &agent, &claim.origin, true))
                .await?;
            let Self {
                model_permits,
                tool_permits,
                parked,
                drain,
                ..
            } = &*self;
            let (config, agent) = (config.clone(), agent.clone());
            turn::work(
                Machine {
                    config,
                    agent,
                    model_permits,
                    tool_permits,
                    parked,
                    tools,
                    drain,
                },
                &port,
                claim,
            )
            .await
        };
        let last = match self
            .halt
            .run_until_cancelled(work.instrument(span.clone()))
            .await
            .unwrap_or(Err(Stop::Paused))
        {
            Ok(()) | Err(Stop::Over) => return,
            Err(Stop::Paused) => Command::Pause,
            Err(Stop::Failed(why)) => {
                span.in_scope(|| tracing::warn!("the turn failed: {why}"));
                Command::Fail(why)
            }
        };
        // If this fails too, the next heartbeat gives the turn back.
        _ = port.apply(vec![last]).await;
    }

    /// Writes the lines that the ledger has for the agent's notes. This never ends.
    async fn take_notes(&self, client: &ServiceClient) {
        let mut written = Vec::new();
        loop {
            let call = Call::Memos {
                site: self.setup.load().site.clone(),
                written: std::mem::take(&mut written),
            };
            match client.call::<Vec<Memo>>(&call).await {
                Ok(memos) if !memos.is_empty() => {
                    written.extend(memos.iter().map(|memo| memo.number));
                    let config = self.setup.load().config.clone();
                    _ = tokio::task::spawn_blocking(move || workspace::write_memos(&config, memos)).await;
                    sleep(REST).await;
                }
                _ => sleep(POLL).await,
            }
        }
    }

    /// Tells the ledger of background commands that have ended, and ends those whose job is over. This never ends.
    async fn report_commands(&self, client: &ServiceClient) {
        let home = self.setup.load().config.home.clone();
        loop {
            jobs::report_due(&home).await;
            if let Ok(over) = client
                .call::<Vec<(SessionKey, Job)>>(&Call::Commands(jobs::report(&home)))
                .await
            {
                jobs::end(&home, &over);
            }
        }
    }

    async fn drained(&self) {
        self.drain.cancelled().await;
        self.runners.close();
        if timeout(DRAIN, self.runners.wait()).await.is_err() {
            self.halt.cancel();
            _ = timeout(LAST_WORDS, self.runners.wait()).await;
        }
    }

    fn clear_transit(&self) {
        for folder in std::fs::read_dir(self.setup.load().config.home.transit())
            .into_iter()
            .flatten()
            .flatten()
        {
            let age = folder
                .metadata()
                .and_then(|it| it.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            if age > Some(ABANDONED) {
                _ = std::fs::remove_dir_all(folder.path());
            }
        }
    }
}

fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: it writes no more than the length that it is given, which leaves the last byte 0.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    std::ffi::CStr::from_bytes_until_nul(&name)
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}
