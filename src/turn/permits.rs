//! Slots for model calls and tool runs. Chats take turns at them. Tasks never get all of them, so people are answered
//! under any backlog; nor do guests, so the team is.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::domain::{FairQueue, Lane, Tenant};

#[derive(Default)]
pub struct Permits(Arc<Mutex<Pool>>);

#[derive(Default)]
struct Pool {
    held: Held,
    waiting: FairQueue<(Tenant, Lane), oneshot::Sender<Permit>>,
}

#[derive(Default)]
struct Held {
    /// As of the last request for a slot, since the config may change.
    slots: usize,
    all: usize,
    by_tasks: usize,
    by_guests: usize,
    by_guest: HashMap<Tenant, usize>,
}

/// Frees its slot when dropped.
pub struct Permit {
    pool: Arc<Mutex<Pool>>,
    /// None if it never reached anybody.
    holder: Option<(Tenant, Lane)>,
}

/// How many of the slots a lane may use.
pub fn share(slots: usize, lane: Lane) -> usize {
    // Below four slots, keeping one would halve the tasks' throughput or worse. People still get their turn.
    if lane == Lane::People || slots < 4 {
        slots
    } else {
        slots - slots.div_ceil(8)
    }
}

impl Held {
    fn has_room(&self, (tenant, lane): (Tenant, Lane)) -> bool {
        let as_guest = || {
            let own = self.by_guest.get(&tenant).copied().unwrap_or(0);
            own < share(tenant.share_of(self.slots), lane) && self.by_guests < share((self.slots / 2).max(1), lane)
        };
        self.all < self.slots
            && (lane == Lane::People || self.by_tasks < share(self.slots, lane))
            && (!tenant.guest || as_guest())
    }

    fn count(&mut self, (tenant, lane): (Tenant, Lane), change: isize) {
        let add = |count: &mut usize| *count = count.saturating_add_signed(change);
        add(&mut self.all);
        if lane == Lane::Tasks {
            add(&mut self.by_tasks);
        }
        if tenant.guest {
            add(&mut self.by_guests);
            add(self.by_guest.entry(tenant).or_default());
            self.by_guest.retain(|_, held| *held > 0);
        }
    }
}

impl Pool {
    /// Hands free slots to those who wait. Afterwards none of them has room.
    fn hand_out(&mut self, shared: &Arc<Mutex<Self>>) {
        while self.held.all < self.held.slots
            && let Some((holder, waiter)) = self.waiting.pop(|holder| self.held.has_room(holder))
        {
            match waiter.send(Permit {
                pool: shared.clone(),
                holder: Some(holder),
            }) {
                Ok(()) => self.held.count(holder, 1),
                Err(mut unwanted) => unwanted.holder = None,
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(holder) = self.holder {
            let mut pool = self.pool.lock();
            pool.held.count(holder, -1);
            pool.hand_out(&self.pool);
        }
    }
}

impl Permits {
    /// One of `slots` slots at once, or a place in the queue for one.
    pub(super) fn take(&self, slots: usize, tenant: Tenant, lane: Lane) -> Result<Permit, oneshot::Receiver<Permit>> {
        let (mut pool, holder) = (self.0.lock(), (tenant, lane));
        if std::mem::replace(&mut pool.held.slots, slots) != slots {
            pool.hand_out(&self.0);
        }
        if pool.held.has_room(holder) {
            pool.held.count(holder, 1);
            return Ok(Permit {
                pool: self.0.clone(),
                holder: Some(holder),
            });
        }
        let (waiter, permit) = oneshot::channel();
        pool.waiting.push(holder, waiter);
        Err(permit)
    }
}
