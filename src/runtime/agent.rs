//! One actor for each agent. It runs the agent's turns, a bounded number at once. Chats take turns, each in the
//! order of its tickets.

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
    domain::{AgentId, FairQueue, Lane, Tenant, Ticket, TurnId},
    store::{StoreError, tables::TICKETS},
};

/// Turns of one lane that may run beyond those with a model slot: they run tools, or are next in line. All the others
/// are rows.
const SPARE_TURNS: usize = 32;
/// Turns that a team's chat may run even while other chats have all the places, since a turn may take an hour. A guest
/// chat may run this many beyond its share of the slots.
const FEW_TURNS: usize = 4;
/// Tickets that are read at once.
const PAGE: usize = 256;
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
    /// There may be tickets beyond the cursor.
    unread: bool,
    /// The numbers of tickets that wait for a place.
    waiting: FairQueue<Tenant, u64>,
    running: Running,
}

#[derive(Default)]
struct Running {
    /// By ticket. Dropping a runner aborts its model call and its commands.
    turns: HashMap<u64, (TurnId, Tenant, AbortOnDropHandle<()>)>,
    by_tenant: HashMap<Tenant, usize>,
}

impl Running {
    /// Whether a chat may start another turn, where `slots` model calls and `places` turns run at once.
    fn has_room(&self, tenant: Tenant, slots: usize, places: usize) -> bool {
        let own = self.by_tenant.get(&tenant).copied().unwrap_or(0);
        let is_full = self.turns.len() >= places;
        if tenant.guest {
            !is_full && own < tenant.share_of(slots) + FEW_TURNS
        } else {
            !is_full || own < FEW_TURNS
        }
    }

    fn end(&mut self, ticket: u64) {
        if let Some((_, tenant, _)) = self.turns.remove(&ticket) {
            match self.by_tenant.get_mut(&tenant) {
                Some(own @ 2..) => *own -= 1,
                _ => drop(self.by_tenant.remove(&tenant)),
            }
        }
    }

    fn abort(&mut self, aborted: TurnId) {
        let tickets = self
            .turns
            .iter()
            .filter(|(_, (turn, ..))| *turn == aborted)
            .map(|(ticket, _)| *ticket);
        Vec::from_iter(tickets).into_iter().for_each(|ticket| self.end(ticket));
    }
}

impl Actor for AgentActor {
    type Msg = AgentMessage;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<AgentMessage>, (): ()) -> Result<State, ActorProcessingErr> {
        let woken = self.runtime.0.dispatcher.connect_agent(&self.id, myself.clone());
        myself.cast(AgentMessage::Wake)?;
        Ok(State {
            woken,
            lanes: [Lane::People, Lane::Tasks].map(|lane| (lane, Queue::default())).into(),
        })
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
                AgentMessage::Wake => queue.unread = true,
                AgentMessage::Rescan => (queue.cursor, queue.unread, queue.waiting) = (0, true, FairQueue::default()),
                AgentMessage::Abort(turn) => queue.running.abort(turn),
                AgentMessage::Finished(ticket) => queue.running.end(ticket),
            }
            self.fill(&myself, *lane, queue)?;
        }
        Ok(())
    }
}

impl AgentActor {
    fn fill(&self, myself: &ActorRef<AgentMessage>, lane: Lane, queue: &mut Queue) -> Result<(), StoreError> {
        if !self.runtime.is_running() {
            return Ok(());
        }
        let (config, store) = (self.runtime.config(), self.runtime.ledger().store());
        let slots = config.limits.max_concurrent;
        // Workers bring their own slots, and each turn that waits for one must be seen to.
        let places = if config.is_remote(&self.id) {
            usize::MAX
        } else {
            slots + SPARE_TURNS
        };
        // Those that start at once need not be read again.
        let mut latest = Vec::new();
        while queue.unread {
            latest = TICKETS
                .scan(&(self.id.clone(), lane))
                .after(&queue.cursor)
                .limit(PAGE)
                .read(store)?;
            queue.unread = latest.len() == PAGE;
            for ticket in &latest {
                queue.cursor = ticket.number;
                if !queue.running.turns.contains_key(&ticket.number) {
                    queue.waiting.push(ticket.tenant, ticket.number);
                }
            }
        }
        let Queue { waiting, running, .. } = queue;
        while running.turns.len() < places.saturating_add(SPARE_TURNS)
            && let Some((tenant, number)) = waiting.pop(|tenant| running.has_room(tenant, slots, places))
        {
            let ticket = match latest.binary_search_by_key(&number, |ticket| ticket.number) {
                Ok(at) => Some(latest[at].clone()),
                Err(_) => TICKETS.get(store, &(self.id.clone(), lane, number))?,
            };
            if let Some(ticket) = ticket {
                *running.by_tenant.entry(tenant).or_default() += 1;
                running
                    .turns
                    .insert(number, (ticket.turn, tenant, self.run(myself, ticket)));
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
