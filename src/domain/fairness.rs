//! How chats share slots, and what a guest chat has used.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
};

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Spend, is_default};

/// The chat that a turn takes its slots for, together with that chat's threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tenant {
    /// A digest of its channel and id.
    pub chat: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub guest: bool,
}

impl Tenant {
    /// How many of the slots it may hold. A slot is never taken back, so a guest must not get them all to begin with.
    pub fn share_of(self, slots: usize) -> usize {
        if self.guest { (slots / 4).max(1) } else { slots }
    }
}

/// A queue for each key. The keys take turns, so a long queue holds up no other.
pub struct FairQueue<K, T> {
    /// Those that have items, the next first.
    keys: VecDeque<K>,
    queues: HashMap<K, VecDeque<T>>,
}

impl<K, T> Default for FairQueue<K, T> {
    fn default() -> Self {
        Self {
            keys: VecDeque::new(),
            queues: HashMap::new(),
        }
    }
}

impl<K: Copy + Eq + Hash, T> FairQueue<K, T> {
    pub fn push(&mut self, key: K, item: T) {
        let queue = self.queues.entry(key).or_default();
        if queue.is_empty() {
            self.keys.push_back(key);
        }
        queue.push_back(item);
    }

    /// The oldest item of the next key that is `ready`. Keys that are not keep their places.
    pub fn pop(&mut self, ready: impl Fn(K) -> bool) -> Option<(K, T)> {
        let key = self.keys.remove(self.keys.iter().position(|key| ready(*key))?)?;
        let queue = self.queues.get_mut(&key)?;
        let item = queue.pop_front()?;
        if queue.is_empty() {
            self.queues.remove(&key);
        } else {
            self.keys.push_back(key);
        }
        Some((key, item))
    }
}

/// What counts against `budgets.guest`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GuestUsage {
    /// The last day on which it spent anything, and how much.
    pub day: Option<Date>,
    pub spend: Spend,
    /// The uptime at which its current minute began, and its messages since then, refused ones too.
    pub minute: u64,
    pub messages: u32,
    /// It knows that it writes too fast.
    pub told: bool,
}

impl GuestUsage {
    pub fn spent_on(&self, day: Date) -> Spend {
        if self.day == Some(day) {
            self.spend
        } else {
            Spend::default()
        }
    }
}
