//! The service's end: a broker for each remote agent, which its workers call.

mod answers;
mod pool;

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use async_nats::connection::State;
use futures_util::StreamExt;
use parking_lot::Mutex;
use pool::{Change, Dispatch, Pool};
use serde::{Deserialize, Serialize};
use tokio::{sync::oneshot, task::JoinSet, time::MissedTickBehavior};
use utoipa::ToSchema;

use super::{LinkError, link::Link, protocol::Names};
use crate::{
    config::Nats,
    domain::*,
    ledger::{self, Ledger, LedgerError},
    search::Search,
    store::tables::SESSIONS,
    workspace::Blobs,
};

const SECOND: Duration = Duration::from_secs(1);
/// How long a refused worker is news, unless another is let in first.
const REFUSAL_SHOWN: Duration = Duration::from_secs(600);
/// Calls that are being answered, at most. The others wait in the subscription.
const MAX_CALLS: usize = 4096;

pub struct Broker {
    agent: AgentId,
    ledger: Ledger,
    blobs: Blobs,
    search: Search,
    pool: Mutex<Pool>,
    /// The link, while there is one.
    link: Mutex<Weak<Link>>,
    /// Why workers cannot be reached, or files not be moved.
    problem: Mutex<Option<String>>,
    /// The version of the last worker that was turned away, and when.
    refused: Mutex<Option<(String, Instant)>>,
}

/// A remote agent and its workers.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemoteAgent {
    pub agent: AgentId,
    /// What is wrong with NATS.
    pub problem: Option<String>,
    /// The version of the last worker that was refused for it, within ten minutes and with no new worker since.
    pub refused_version: Option<String>,
    /// Turns that no worker has yet.
    pub waiting: usize,
    pub workers: Vec<WorkerStatus>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerStatus {
    pub name: String,
    pub version: String,
    /// The turns that it runs, and how many it could.
    pub turns: usize,
    pub slots: usize,
    pub silent_seconds: u32,
    pub stopping: bool,
}

/// Takes a turn off the broker, and away from its worker, when whoever put it there is dropped.
struct Listed<'a>(&'a Broker, u64);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.with_pool(|pool| pool.remove(self.1, true));
    }
}

impl Broker {
    pub fn new(agent: AgentId, ledger: Ledger, blobs: Blobs, search: Search) -> Self {
        let (pool, link, problem, refused) = Default::default();
        Self {
            agent,
            ledger,
            blobs,
            search,
            pool,
            link,
            problem,
            refused,
        }
    }

    /// Has workers run a turn, one after another if need be, until it ends or waits.
    pub async fn run(&self, ticket: Ticket) -> Result<(), LedgerError> {
        let Some(session) = SESSIONS.get(self.ledger.store(), &ticket.session)? else {
            return Ok(());
        };
        let Some(turn) = session.turn.as_ref().filter(|turn| turn.ticket == Some(ticket.number)) else {
            return Ok(());
        };
        let (placement, (_done, done)) = (session.placement.clone().unwrap_or_default(), oneshot::channel());
        let _listed = Listed(self, ticket.number);
        let last_worker = placement.lease.map(|lease| lease.worker);
        let dispatch = Dispatch {
            ticket,
            lane: turn.job.lane(),
            site: placement.site,
            last_worker,
            unserved: false,
            _done,
        };
        self.with_pool(|pool| pool.add(dispatch, session.live_lease()));
        _ = done.await;
        Ok(())
    }

    /// Answers workers, through whatever NATS does, until the config names another NATS or makes the agent local.
    pub async fn serve(self: &Arc<Self>) {
        let nats = self.ledger.config().nats.clone();
        let listen = async {
            loop {
                let problem = match &nats {
                    Ok(nats) => self.listen(nats).await.to_string(),
                    Err(why) => why.clone(),
                };
                self.report(Some(problem));
                tokio::time::sleep(SECOND).await;
            }
        };
        let keep_time = async {
            let mut seconds = tokio::time::interval(SECOND);
            seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
            while self.ledger.config().nats == nats && self.ledger.config().is_remote(&self.agent) {
                self.with_pool(|pool| pool.tick(self.is_connected()));
                seconds.tick().await;
            }
        };
        tokio::select! {
            () = listen => {}
            () = keep_time => {}
        }
    }

    async fn listen(self: &Arc<Self>, nats: &Nats) -> LinkError {
        let name = format!("clawcrew service for {}", self.agent);
        let link = match Link::open(nats, Names::of(&self.agent), &name, "clawcrew-service").await {
            Ok(link) => Arc::new(link),
            Err(error) => return error,
        };
        let lost = |why: String| LinkError::Unreachable {
            at: nats.urls.join(", "),
            why,
        };
        let mut calls = match link.client.subscribe(link.names.calls()).await {
            Ok(calls) => calls,
            Err(error) => return lost(error.to_string()),
        };
        tracing::info!("{} takes workers on {}", self.agent, link.names.calls());
        *self.link.lock() = Arc::downgrade(&link);
        let mut answering = JoinSet::new();
        let mut upkeep = std::pin::pin!(self.keep_bucket(&link));
        loop {
            tokio::select! {
                call = calls.next(), if answering.len() < MAX_CALLS => match call {
                    Some(call) => _ = answering.spawn(self.clone().answer(link.clone(), call)),
                    None => return lost("it closed the subscription".into()),
                },
                Some(_) = answering.join_next() => {}
                () = &mut upkeep => {}
            }
        }
    }

    /// NATS may lose the bucket in a restart, and somebody may remove it. This never ends.
    async fn keep_bucket(&self, link: &Link) {
        loop {
            self.report(if self.is_connected() {
                link.transfers.provide().await.err().map(|error| error.to_string())
            } else {
                Some("the connection to NATS is lost".into())
            });
            tokio::time::sleep(SECOND).await;
        }
    }

    fn is_connected(&self) -> bool {
        self.link
            .lock()
            .upgrade()
            .is_some_and(|link| link.client.connection_state() == State::Connected)
    }

    fn report(&self, problem: Option<String>) {
        let before = std::mem::replace(&mut *self.problem.lock(), problem.clone());
        problem
            .filter(|problem| Some(problem) != before.as_ref())
            .inspect(|why| tracing::warn!("{}: {why}", self.agent));
    }

    /// What the pool decides is queued for the ledger under its lock, so that both see things in the same order.
    fn with_pool<T>(&self, change: impl FnOnce(&mut Pool) -> T) -> T {
        let mut pool = self.pool.lock();
        let output = change(&mut pool);
        for change in pool.changes.drain(..) {
            let problem = self.problem.lock().clone().filter(|_| !self.is_connected());
            drop(self.ledger.apply(move |txn| match change {
                Change::Released(hold, why) => ledger::leases::release(txn, &hold, &why),
                Change::Unserved(ticket) => ledger::leases::await_worker(txn, &ticket, problem.as_deref()),
                Change::Served(ticket) => ledger::leases::await_slot(txn, &ticket),
            }));
        }
        output
    }

    pub fn status(&self) -> RemoteAgent {
        let pool = self.pool.lock();
        let loads = pool.loads();
        let workers = pool.members.values().map(|member| WorkerStatus {
            name: member.profile.name.clone(),
            version: member.profile.version.clone(),
            turns: loads.get(&member.profile.id).copied().unwrap_or(0),
            slots: member.profile.slots,
            silent_seconds: member.silent,
            stopping: member.profile.stopping,
        });
        let mut workers: Vec<_> = workers.collect();
        workers.sort_by(|a, b| a.name.cmp(&b.name));
        let refused = self
            .refused
            .lock()
            .clone()
            .filter(|(_, at)| at.elapsed() < REFUSAL_SHOWN);
        let (problem, refused_version) = (self.problem.lock().clone(), refused.map(|(version, _)| version));
        RemoteAgent {
            agent: self.agent.clone(),
            problem,
            refused_version,
            waiting: pool.waiting(),
            workers,
        }
    }
}
