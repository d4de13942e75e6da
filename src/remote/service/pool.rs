//! One agent's workers, and who has which turn. It does no I/O, and its time is the count of [`Pool::tick`]s, so a
//! service that was frozen or cut off from NATS ends nobody's lease.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use tokio::sync::{Notify, oneshot};

use crate::{domain::*, remote::protocol::Profile, turn};

/// Seconds without a heartbeat that end a lease.
pub const LEASE: u32 = 15;
/// Seconds within which a living worker polls again, takes up an offer, or finds a service that has just connected.
const PROMPT: u32 = 5;
/// Workers of one agent, at most.
const MAX_WORKERS: usize = 1000;

/// A turn that a worker is to run.
pub struct Dispatch {
    pub ticket: Ticket,
    pub lane: Lane,
    /// Where the session's files are.
    pub site: Option<String>,
    /// Who ran the session last, and may keep a program waiting for it.
    pub last_worker: Option<WorkerId>,
    /// The ledger knows that no worker is online for it.
    pub unserved: bool,
    /// Dropped when no worker has anything more to do for it.
    pub _done: oneshot::Sender<()>,
}

pub struct Leased {
    dispatch: Dispatch,
    id: LeaseId,
    pub worker: WorkerId,
    /// The worker knows of it.
    pub taken: bool,
    /// The ledger knows of it.
    pub claimed: bool,
    silent: u32,
    /// The hashes and sizes of the files that were handed in under it.
    pub files: HashSet<(String, u64)>,
}

pub struct Member {
    pub profile: Profile,
    pub silent: u32,
    /// Wakes its poll.
    news: Arc<Notify>,
}

/// What the ledger must learn, in this order.
pub enum Change {
    Released(LeaseToken, String),
    Unserved(Ticket),
    Served(Ticket),
}

#[derive(Default)]
pub struct Pool {
    pub members: BTreeMap<WorkerId, Member>,
    /// By ticket.
    waiting: BTreeMap<u64, Dispatch>,
    /// Their order in each lane. It may still hold some that have left.
    order: HashMap<Lane, FairQueue<Tenant, u64>>,
    leased: HashMap<u64, Leased>,
    /// Seconds that NATS has been there, or has been away.
    steady: u32,
    connected: bool,
    pub changes: Vec<Change>,
}

impl Pool {
    /// `lease` is the one that the turn was under when the service last ran. Its worker may still be at it.
    pub fn add(&mut self, dispatch: Dispatch, lease: Option<&Lease>) {
        match lease {
            Some(lease) => self.lease(dispatch, lease.id, lease.worker, true),
            None => self.enqueue(dispatch),
        }
        self.assign();
    }

    /// Forgets a turn. `revoked` tells its worker at once.
    pub fn remove(&mut self, ticket: u64, revoked: bool) {
        self.waiting.remove(&ticket);
        if let Some(leased) = self.leased.remove(&ticket) {
            self.members
                .get(&leased.worker)
                .filter(|_| revoked)
                .inspect(|member| member.news.notify_waiters());
            self.assign();
        }
    }

    pub fn find(&mut self, hold: &LeaseToken) -> Option<&mut Leased> {
        self.leased
            .get_mut(&hold.ticket.number)
            .filter(|it| it.id == hold.lease && it.dispatch.ticket == hold.ticket)
    }

    /// Takes a heartbeat. Gives what signals news for that worker, unless there are too many workers.
    pub fn heard(&mut self, profile: Profile, holds: &HashSet<LeaseId>) -> Option<Arc<Notify>> {
        let (id, stopping) = (profile.id, profile.stopping);
        if self.members.len() >= MAX_WORKERS && !self.members.contains_key(&id) {
            return None;
        }
        let news = self
            .members
            .get(&id)
            .map(|member| member.news.clone())
            .unwrap_or_else(|| {
                tracing::info!("the worker {} is online", profile.name);
                Arc::default()
            });
        self.members.insert(
            id,
            Member {
                profile,
                silent: 0,
                news: news.clone(),
            },
        );
        for leased in self
            .leased
            .values_mut()
            .filter(|it| it.worker == id && holds.contains(&it.id))
        {
            (leased.silent, leased.taken) = (0, true);
        }
        self.release("gave it back", |it| {
            it.worker == id && !holds.contains(&it.id) && (it.taken || stopping)
        });
        if stopping && holds.is_empty() {
            self.members.remove(&id);
        }
        self.assign();
        Some(news)
    }

    /// The leases that a worker has yet to learn of.
    pub fn offers(&self, worker: WorkerId) -> Vec<LeaseToken> {
        self.leased
            .values()
            .filter(|it| it.worker == worker && !it.taken)
            .map(Leased::hold)
            .collect()
    }

    /// A second has passed.
    pub fn tick(&mut self, connected: bool) {
        self.steady = if connected == self.connected {
            self.steady.saturating_add(1)
        } else {
            0
        };
        self.connected = connected;
        if connected {
            self.members.values_mut().for_each(|member| member.silent += 1);
            self.leased.values_mut().for_each(|leased| leased.silent += 1);
            self.release("fell silent", |it| it.silent > if it.taken { LEASE } else { PROMPT });
            for (_, gone) in self.members.extract_if(.., |_, member| member.silent > LEASE) {
                tracing::warn!("the worker {} was not heard for {LEASE} s", gone.profile.name);
            }
        } else {
            // The clock of a turn that has not begun stands still, so it must be seen to wait for a worker.
            self.release("cannot be reached", |it| !it.claimed);
            self.members.clear();
            self.leased.values_mut().for_each(|leased| leased.silent = 0);
        }
        self.assign();
        let unserved = self.members.values().all(|member| member.profile.stopping);
        if unserved && self.steady < PROMPT {
            return;
        }
        for dispatch in self
            .waiting
            .values_mut()
            .filter(|dispatch| dispatch.unserved != unserved)
        {
            dispatch.unserved = unserved;
            self.changes
                .push(if unserved { Change::Unserved } else { Change::Served }(
                    dispatch.ticket.clone(),
                ));
        }
    }

    /// Whether a worker with this workspace is online, or may be about to show itself.
    pub fn has_site(&self, site: &str) -> bool {
        self.steady < PROMPT
            || self
                .members
                .values()
                .any(|it| it.profile.site == site && !it.profile.stopping)
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// The number of turns of each worker that has any.
    pub fn loads(&self) -> HashMap<WorkerId, usize> {
        let mut loads = HashMap::new();
        self.leased
            .values()
            .for_each(|leased| *loads.entry(leased.worker).or_default() += 1);
        loads
    }

    /// Offers waiting turns to the workers with the least to do, people's first.
    fn assign(&mut self) {
        if self.waiting.is_empty() {
            return self.order.clear();
        }
        let mut loads = self.loads();
        for lane in [Lane::People, Lane::Tasks] {
            let mut passed_over = Vec::new();
            while self.free(lane, &loads).next().is_some()
                && let Some((_, ticket)) = self.order.entry(lane).or_default().pop(|_| true)
            {
                let Some(dispatch) = self.waiting.remove(&ticket) else {
                    continue;
                };
                let site = dispatch.site.as_ref().filter(|site| self.has_site(site));
                let fit = self
                    .free(lane, &loads)
                    .filter(|worker| site.is_none_or(|site| *site == worker.site));
                let best = fit.min_by_key(|it| (Some(it.id) != dispatch.last_worker, loads.get(&it.id).copied()));
                match best.map(|worker| worker.id) {
                    Some(worker) => {
                        *loads.entry(worker).or_default() += 1;
                        self.lease(dispatch, LeaseId::random(), worker, false);
                        self.members[&worker].news.notify_waiters();
                    }
                    None => passed_over.push(dispatch),
                }
            }
            passed_over.into_iter().for_each(|dispatch| self.enqueue(dispatch));
        }
    }

    /// The workers that could take another turn of a lane.
    fn free(&self, lane: Lane, loads: &HashMap<WorkerId, usize>) -> impl Iterator<Item = &Profile> {
        let living = self
            .members
            .values()
            .filter(|member| member.silent <= PROMPT)
            .map(|member| &member.profile);
        living.filter(move |it| !it.stopping && loads.get(&it.id).copied().unwrap_or(0) < turn::share(it.slots, lane))
    }

    fn enqueue(&mut self, dispatch: Dispatch) {
        self.order
            .entry(dispatch.lane)
            .or_default()
            .push(dispatch.ticket.tenant, dispatch.ticket.number);
        self.waiting.insert(dispatch.ticket.number, dispatch);
    }

    fn lease(&mut self, dispatch: Dispatch, id: LeaseId, worker: WorkerId, taken: bool) {
        let leased = Leased {
            dispatch,
            id,
            worker,
            taken,
            claimed: taken,
            silent: 0,
            files: HashSet::new(),
        };
        self.leased.insert(leased.dispatch.ticket.number, leased);
    }

    fn release(&mut self, what: &str, ends: impl Fn(&Leased) -> bool) {
        for (_, leased) in self.leased.extract_if(|_, leased| ends(leased)).collect::<Vec<_>>() {
            let member = self.members.get(&leased.worker);
            let who = member.map_or("its worker".into(), |member| {
                format!("the worker {}", member.profile.name)
            });
            self.changes
                .push(Change::Released(leased.hold(), format!("{who} {what}")));
            // The worker that has just been at it has its latest files, whatever site the turn came with.
            let site = member
                .filter(|_| leased.taken)
                .map(|member| member.profile.site.clone());
            let dispatch = leased.dispatch;
            self.enqueue(Dispatch {
                site: site.or(dispatch.site),
                unserved: false,
                last_worker: None,
                ..dispatch
            });
        }
    }
}

impl Leased {
    fn hold(&self) -> LeaseToken {
        LeaseToken {
            lease: self.id,
            ticket: self.dispatch.ticket.clone(),
        }
    }
}
