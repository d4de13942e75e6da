//! Takes the effects of each commit to whoever acts on them. Mailboxes are unbounded, so wake-ups are coalesced here.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use parking_lot::{Mutex, RwLock};
use ractor::{ActorCell, ActorRef};
use tokio::sync::{Notify, broadcast, watch};

use super::{agent::AgentMessage, chats::Chats};
use crate::domain::*;

/// An agent's actor, and whether a wake-up is already in its mailbox.
type Mailbox = (ActorRef<AgentMessage>, Arc<AtomicBool>);

pub(super) struct Dispatcher {
    agents: RwLock<HashMap<AgentId, Mailbox>>,
    pub chats: Chats,
    /// Wakes the reaper.
    pub alarm: Notify,
    /// The uptime at which the reaper will look at the timers anyway.
    pub next_alarm: AtomicU64,
    pub events: broadcast::Sender<(u64, Event)>,
    /// Sessions whose transcript files are behind.
    pub journaled: Mutex<HashSet<SessionKey>>,
    /// One signal for each awaited request, so that a thousand callers do not all wake for every event.
    awaited: Mutex<HashMap<RequestId, watch::Sender<()>>>,
}

impl Dispatcher {
    pub fn new() -> Self {
        Self {
            agents: RwLock::default(),
            chats: Chats::default(),
            alarm: Notify::new(),
            next_alarm: u64::MAX.into(),
            events: broadcast::Sender::new(1024),
            journaled: Mutex::default(),
            awaited: Mutex::default(),
        }
    }

    /// An actor that is down misses its effects, and finds the same work in the store when it is back.
    pub fn dispatch(&self, effect: Effect) {
        match effect {
            Effect::Wake(agent) => {
                if let Some((actor, woken)) = self.agents.read().get(&agent)
                    && !woken.swap(true, Ordering::SeqCst)
                {
                    _ = actor.cast(AgentMessage::Wake);
                }
            }
            Effect::Abort(agent, turn) => {
                if let Some((actor, _)) = self.agents.read().get(&agent) {
                    _ = actor.cast(AgentMessage::Abort(turn));
                }
            }
            Effect::Alarm(due) => {
                if due < self.next_alarm.fetch_min(due, Ordering::SeqCst) {
                    self.alarm.notify_one();
                }
            }
            Effect::Chat(chat, way) => self.chats.wake(chat, way),
            Effect::Journaled(session) => drop(self.journaled.lock().insert(session)),
            Effect::Event(id, event) => {
                if let Event::Request(request) = &event {
                    self.awaited.lock().remove(request);
                }
                _ = self.events.send((id, event));
            }
        }
    }

    /// Gives the flag that the actor clears when it takes a wake-up.
    pub fn connect_agent(&self, id: &AgentId, actor: ActorRef<AgentMessage>) -> Arc<AtomicBool> {
        let woken = Arc::new(AtomicBool::new(false));
        self.agents.write().insert(id.clone(), (actor, woken.clone()));
        woken
    }

    pub fn agent(&self, id: &AgentId) -> Option<ActorCell> {
        self.agents.read().get(id).map(|(actor, _)| actor.get_cell())
    }

    /// Has every agent look for turns that nobody runs, and forgets what nobody listens to.
    pub fn patrol(&self) {
        self.agents
            .write()
            .retain(|_, (actor, _)| actor.cast(AgentMessage::Rescan).is_ok());
        self.awaited.lock().retain(|_, signal| !signal.is_closed());
    }

    /// Resolves when the request's next outcome is committed. It listens from the call on, not from the first poll.
    pub fn when_ended(&self, id: RequestId) -> impl Future<Output = ()> + use<> {
        let mut signal = self.awaited.lock().entry(id).or_default().subscribe();
        async move { _ = signal.changed().await }
    }
}
