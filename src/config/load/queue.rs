//! `messages.queue`.

use crate::{
    config::{QueueModes, source::Field},
    domain::QueueMode,
};

const MODES: [(&str, QueueMode); 4] = [
    ("steer", QueueMode::Steer),
    ("followup", QueueMode::Followup),
    ("collect", QueueMode::Collect),
    ("interrupt", QueueMode::Interrupt),
];

pub fn queue_modes(root: Field<'_>) -> QueueModes {
    let queue = root.at("messages.queue");
    for key in ["cap", "drop"] {
        if queue.get(key).is_set() {
            queue
                .get(key)
                .unsupported("is ignored: no waiting message is ever dropped");
        }
    }
    let by_channel = queue.get("byChannel").entries().filter_map(|(channel, mode)| {
        // OpenClaw's name for the chat in a browser.
        let channel = if channel == "webchat" {
            crate::domain::WEB
        } else {
            channel
        };
        Some((channel.to_owned(), mode.choice(&MODES)?))
    });
    QueueModes {
        usual: queue.get("mode").choice(&MODES).unwrap_or_default(),
        by_channel: by_channel.collect(),
    }
}
