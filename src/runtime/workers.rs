//! Remote agents: each has a broker that hands its turns to workers, and an actor that keeps the broker connected.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Runtime, agent, routine::Routine, supervisor::Supervisor};
use crate::{
    config::Config,
    domain::*,
    ledger::LedgerError,
    remote::{Broker, RemoteAgent},
    store::tables::{SESSIONS, TASKS},
    turn,
};

fn name(id: &AgentId) -> String {
    format!("workers of {id}")
}

impl Runtime {
    /// In the order of the config.
    pub fn remote_agents(&self) -> Vec<RemoteAgent> {
        self.config()
            .agents
            .values()
            .filter(|agent| agent.remote)
            .map(|agent| self.broker(&agent.id).status())
            .collect()
    }

    /// An agent that has moved to or from this machine starts afresh, so that its turns move with it.
    pub(super) fn connect_workers(&self, supervisor: &Supervisor, before: &Config) {
        let config = self.config();
        for id in before
            .agents
            .keys()
            .filter(|id| before.is_remote(id) != config.is_remote(id))
        {
            supervisor.dismiss(&agent::name(id));
            supervisor.dismiss(&name(id));
        }
        for agent in config.agents.values().filter(|agent| agent.remote && !self.rehearses()) {
            supervisor.keep(
                &name(&agent.id),
                Routine::new((self.clone(), agent.id.clone()), keep_desk),
            );
        }
    }

    /// Runs a turn where it belongs.
    pub(super) async fn run_turn(self, ticket: Ticket) -> Result<(), LedgerError> {
        let services = &self.0.services;
        if self.rehearses() && self.is_set_aside(&ticket)? {
            return Ok(());
        }
        if !self.is_for_workers(&ticket)? {
            return turn::run(services.clone(), ticket).await;
        }
        // At a shutdown the lease stays in the ledger, and the worker goes on with the next start.
        services
            .drain
            .run_until_cancelled(self.broker(&ticket.session.agent()).run(ticket))
            .await
            .unwrap_or(Ok(()))
    }

    /// A rehearsing service pauses a real turn, which stops its task's clock. Once is enough.
    fn is_set_aside(&self, ticket: &Ticket) -> Result<bool, LedgerError> {
        let store = self.ledger().store();
        let real = SESSIONS
            .get(store, &ticket.session)?
            .filter(|session| !session.rehearsal);
        let Some(turn) = real.and_then(|session| session.turn) else {
            return Ok(false);
        };
        let task = turn.job.task.map(|id| TASKS.need(store, &id)).transpose()?;
        Ok(!turn.active && task.is_none_or(|task| task.clock.held))
    }

    /// A rehearsal needs no model, and so no worker.
    fn is_for_workers(&self, ticket: &Ticket) -> Result<bool, LedgerError> {
        if self.rehearses() || !self.config().is_remote(&ticket.session.agent()) {
            return Ok(false);
        }
        let store = self.ledger().store();
        let Some(session) = SESSIONS.get(store, &ticket.session)?.filter(|it| !it.rehearsal) else {
            return Ok(false);
        };
        let task = session
            .turn
            .and_then(|turn| turn.job.task)
            .map(|id| TASKS.need(store, &id))
            .transpose()?;
        Ok(task.is_none_or(|task| matches!(task.kind, TaskKind::Spawn | TaskKind::Send)))
    }

    fn broker(&self, id: &AgentId) -> Arc<Broker> {
        let open = || {
            Broker::new(
                id.clone(),
                self.ledger().clone(),
                self.blobs().clone(),
                self.search().clone(),
            )
            .into()
        };
        self.0.brokers.lock().entry(id.clone()).or_insert_with(open).clone()
    }
}

async fn keep_desk((runtime, id): (Runtime, AgentId), stop: CancellationToken) -> Result<(), LedgerError> {
    let broker = runtime.broker(&id);
    let serve = async {
        while runtime.config().is_remote(&id) {
            broker.serve().await;
        }
    };
    stop.run_until_cancelled(runtime.0.services.drain.run_until_cancelled(serve))
        .await;
    Ok(())
}
