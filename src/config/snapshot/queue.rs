//! What becomes of a message while its agent is at work.

use std::collections::BTreeMap;

use crate::domain::QueueMode;

/// `messages.queue`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueModes {
    pub usual: QueueMode,
    pub by_channel: BTreeMap<String, QueueMode>,
}

impl QueueModes {
    pub fn of(&self, channel: &str) -> QueueMode {
        self.by_channel.get(channel).copied().unwrap_or(self.usual)
    }
}
