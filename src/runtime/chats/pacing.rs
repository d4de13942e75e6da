//! Keeps an account's sends within the platform's rates, so that it is seldom told to wait.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::{
    adapters::channels::{Pace, Rules},
    domain::{Address, PeerKind},
};

/// No platform counts over a longer time.
const MEMORY: Duration = Duration::from_secs(60);

/// When the latest sends were due, by peer. None stands for the whole account.
#[derive(Default)]
pub(super) struct Pacer(Mutex<HashMap<Option<String>, VecDeque<Instant>>>);

impl Pacer {
    /// Waits until the chat may be sent one more message.
    pub async fn wait(&self, rules: &Rules, chat: &Address) {
        let pace = if chat.kind == PeerKind::Direct {
            rules.direct_pace
        } else {
            rules.group_pace
        };
        // The account's slot is booked second, so that one slow chat takes none from the others.
        for (peer, pace) in [(Some(chat.peer.clone()), pace), (None, rules.account_pace)] {
            let slot = self.book(peer, pace);
            if slot > Instant::now() {
                sleep_until(slot).await;
            }
        }
    }

    fn book(&self, peer: Option<String>, pace: Pace) -> Instant {
        let (mut all, now) = (self.0.lock(), Instant::now());
        if all.len() == all.capacity() {
            all.retain(|_, sends| sends.back().is_some_and(|last| *last + MEMORY > now));
        }
        let sends = all.entry(peer).or_default();
        let oldest = if sends.len() >= pace.messages {
            sends.pop_front()
        } else {
            None
        };
        let slot = oldest.map_or(now, |oldest| (oldest + pace.per).max(now));
        sends.push_back(slot);
        slot
    }
}
