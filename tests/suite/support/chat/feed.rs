//! What a platform that is polled keeps for one bot until a later poll confirms it.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, Semaphore};

use super::World;

/// How long a poll that its client has dropped may take to be noticed.
const LINGER: Duration = Duration::from_secs(10);
const MOST_PER_POLL: usize = 100;

/// By position, each with the id of its message.
type Entries = BTreeMap<u64, (u64, Value)>;

pub struct Feed {
    /// The next position, and what waits.
    entries: Mutex<(u64, Entries)>,
    news: Notify,
    time_is_up: Notify,
    poller: Semaphore,
}

impl Default for Feed {
    fn default() -> Self {
        Self {
            entries: Mutex::new((500, BTreeMap::new())),
            news: Notify::new(),
            time_is_up: Notify::new(),
            poller: Semaphore::new(1),
        }
    }
}

impl Feed {
    pub fn push(&self, message: u64, entry: Value) {
        let (next, entries) = &mut *self.entries.lock();
        entries.insert(*next, (message, entry));
        *next += 1;
        self.news.notify_one();
    }

    /// Ends the open poll as if it had been held for its full time.
    pub fn end_poll(&self) {
        self.time_is_up.notify_one();
    }

    pub fn renumber_from(&self, position: u64) {
        self.entries.lock().0 = position;
    }

    /// Confirms what is before `from` and waits for the rest. None if the world hangs up.
    pub async fn poll(&self, world: &World, bot: usize, from: u64, hold: Duration) -> Option<Vec<(u64, Value)>> {
        let _only = tokio::time::timeout(LINGER, self.poller.acquire())
            .await
            .expect("two open polls");
        // Listening from before the poll counts as open, so that no hang-up is missed.
        let hung_up = world.hung_up();
        let _open = world.connection(bot);
        let confirmed: Vec<_> = self.entries.lock().1.extract_if(..from, |_, _| true).collect();
        confirmed
            .into_iter()
            .for_each(|(_, (message, _))| world.ack(bot, message));
        let waiting = || -> Vec<_> {
            let entries = self.entries.lock();
            entries
                .1
                .range(from..)
                .take(MOST_PER_POLL)
                .map(|(at, (_, entry))| (*at, entry.clone()))
                .collect()
        };
        let arrival = async {
            while waiting().is_empty() {
                self.news.notified().await;
            }
        };
        tokio::select! {
            _ = tokio::time::timeout(hold, arrival) => Some(waiting()),
            () = self.time_is_up.notified() => Some(waiting()),
            () = hung_up => None,
        }
    }
}
