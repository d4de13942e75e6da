//! Slots for model calls and tool runs. Tasks never get all of them, so people are answered under any backlog.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::Lane;

#[derive(Default)]
pub struct Permits(Mutex<Option<Pool>>);

#[derive(Clone)]
struct Pool {
    size: usize,
    all: Arc<Semaphore>,
    /// The share that tasks may use.
    tasks: Arc<Semaphore>,
}

/// Frees its slot when dropped.
pub(super) struct Permit {
    _slot: OwnedSemaphorePermit,
    _share: Option<OwnedSemaphorePermit>,
}

/// How many of the slots a lane may use.
pub fn share(slots: usize, lane: Lane) -> usize {
    // Below four slots, keeping one would halve the tasks' throughput or worse. People are still next in line.
    if lane == Lane::People || slots < 4 { slots } else { slots - slots.div_ceil(8) }
}

impl Permits {
    /// A new size makes a new pool. Calls in flight finish in the old one.
    fn pool(&self, size: usize) -> Pool {
        let mut current = self.0.lock();
        current.take_if(|pool| pool.size != size);
        let make = || {
            let slots = size.clamp(1, Semaphore::MAX_PERMITS);
            Pool { size, all: Semaphore::new(slots).into(), tasks: Semaphore::new(share(slots, Lane::Tasks)).into() }
        };
        current.get_or_insert_with(make).clone()
    }

    pub(super) fn try_take(&self, size: usize, lane: Lane) -> Option<Permit> {
        let pool = self.pool(size);
        let share = if lane == Lane::Tasks { Some(pool.tasks.try_acquire_owned().ok()?) } else { None };
        Some(Permit { _share: share, _slot: pool.all.try_acquire_owned().ok()? })
    }

    pub(super) async fn take(&self, size: usize, lane: Lane) -> Permit {
        let pool = self.pool(size);
        let acquire = async |slots: Arc<Semaphore>| slots.acquire_owned().await.expect("pools are never closed");
        let share = if lane == Lane::Tasks { Some(acquire(pool.tasks).await) } else { None };
        Permit { _share: share, _slot: acquire(pool.all).await }
    }
}
