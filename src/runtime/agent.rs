//! One actor for each agent. It runs the agent's turns, a bounded number at once, in the order of their tickets.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio_util::task::AbortOnDropHandle;

use super::Runtime;
use crate::{
    domain::{AgentId, Lane, Ticket, TurnId},
    store::{StoreError, tables::TICKETS},
};

/// Turns of one lane that may run beyond those with a model slot: they run tools, or are next in line. All the others
/// are rows.
const SPARE_TURNS: usize = 32;
/// How long a turn rests after it has lost its runner.
const REST: Duration = Duration::from_millis(100);

pub(super) fn name(id: &AgentId) -> String {
    format!("agent {id}")
}

pub(super) enum AgentMessage {
    /// There are new tickets.
    Wake,
    /// Look at old tickets too: a turn may have lost its runner.
    Rescan,
    Abort(TurnId),
    Finished(u64),
}

#[derive(Clone)]
pub(super) struct AgentActor {
    pub runtime: Runtime,
    pub id: AgentId,
}

pub(super) struct State {
    woken: Arc<AtomicBool>,
    lanes: HashMap<Lane, Queue>,
}

#[derive(Default)]
struct Queue {
    /// The last ticket that was looked at.
    cursor: u64,
    /// Tickets beyond the cursor may be waiting for a free place.
    backlog: bool,
    /// By ticket. Dropping a runner aborts its model call and its commands.
    running: HashMap<u64, (TurnId, AbortOnDropHandle<()>)>,
}

impl Actor for AgentActor {
    type Msg = AgentMessage;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<AgentMessage>, (): ()) -> Result<State, ActorProcessingErr> {
        let woken = self.runtime.0.switchboard.connect_agent(&self.id, myself.clone());
        myself.cast(AgentMessage::Wake)?;
        Ok(State { woken, lanes: [Lane::People, Lane::Tasks].map(|lane| (lane, Queue::default())).into() })
    }

    async fn handle(
        &self,
        myself: ActorRef<AgentMessage>,
        message: AgentMessage,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if matches!(message, AgentMessage::Wake) {
            state.woken.store(false, Ordering::SeqCst);
        }
        if let AgentMessage::Abort(turn) = message {
            drop(self.runtime.0.services.parked.take(turn));
        }
        for (lane, queue) in &mut state.lanes {
            match message {
                AgentMessage::Wake => queue.backlog = true,
                AgentMessage::Rescan => (queue.cursor, queue.backlog) = (0, true),
                AgentMessage::Abort(aborted) => queue.running.retain(|_, (turn, _)| *turn != aborted),
                AgentMessage::Finished(ticket) => drop(queue.running.remove(&ticket)),
            }
            self.fill(&myself, *lane, queue)?;
        }
        Ok(())
    }
}

impl AgentActor {
    fn fill(&self, myself: &ActorRef<AgentMessage>, lane: Lane, queue: &mut Queue) -> Result<(), StoreError> {
        let config = self.runtime.config();
        // Workers bring their own slots, and each turn that waits for one must be seen to.
        let most = if config.is_remote(&self.id) { usize::MAX } else { config.limits.max_concurrent };
        let places = most.saturating_add(SPARE_TURNS);
        while queue.backlog && queue.running.len() < places && self.runtime.is_running() {
            let free = places - queue.running.len();
            let tickets = TICKETS.scan(&(self.id.clone(), lane)).after(&queue.cursor).limit(free);
            let tickets = tickets.read(self.runtime.ledger().store())?;
            queue.backlog = tickets.len() == free;
            for ticket in tickets {
                queue.cursor = ticket.number;
                queue.running.entry(ticket.number).or_insert_with(|| (ticket.turn, self.run(myself, ticket)));
            }
        }
        Ok(())
    }

    /// A turn that panics takes no other with it, and is claimed again after a rest.
    fn run(&self, myself: &ActorRef<AgentMessage>, ticket: Ticket) -> AbortOnDropHandle<()> {
        let (myself, number, session) = (myself.clone(), ticket.number, ticket.session.clone());
        let turn = AssertUnwindSafe(Box::pin(self.runtime.clone().run_turn(ticket))).catch_unwind();
        AbortOnDropHandle::new(self.runtime.0.turns.spawn(async move {
            let ended = turn.await;
            match &ended {
                Ok(Ok(())) => {}
                // Trying again at once would fail the same way. The reaper's patrol comes back to it.
                Ok(Err(error)) => tracing::error!(%session, "a turn cannot be run: {error}"),
                Err(_) => tokio::time::sleep(REST).await,
            }
            _ = myself.cast(AgentMessage::Finished(number));
            if ended.is_err() {
                tracing::error!(%session, "a turn panicked, and resumes at its last step");
                _ = myself.cast(AgentMessage::Rescan);
            }
        }))
    }
}
