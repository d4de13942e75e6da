//! Content that a provider has refused. It stays in the journal, and models get a line in its place.

use super::{Body, Entry, Reply, Session};

impl Session {
    /// Replaces what is withheld among `entries` with `placeholder`. Calls and results still pair up.
    pub fn withhold<'a>(&self, entries: impl IntoIterator<Item = &'a mut Entry>, placeholder: &str) {
        let on_trial = self.turn.iter().flat_map(|turn| &turn.recovery.suspects);
        let ranges = Vec::from_iter(self.withheld.iter().chain(on_trial));
        if ranges.is_empty() {
            return;
        }
        for entry in entries {
            // A summary stands for the whole start of the session, so it goes only when all of that does.
            let is_summary = matches!(entry.body, Body::Summary(_));
            if ranges
                .iter()
                .any(|range| range.contains(&entry.seq) && (!is_summary || range.start == 0))
            {
                blank_out(&mut entry.body, placeholder);
            }
        }
    }
}

fn blank_out(body: &mut Body, placeholder: &str) {
    match body {
        Body::Input(input) => *input = String::from(placeholder).into(),
        Body::Reply(reply) => {
            let mut calls = std::mem::take(&mut reply.calls);
            calls.iter_mut().for_each(|call| call.arguments = "{}".into());
            *reply = Reply {
                text: placeholder.into(),
                calls,
                ..Reply::default()
            };
        }
        Body::Result(result) => {
            result.text = placeholder.into();
            result.pictures.clear();
        }
        Body::Summary(text) => *text = placeholder.into(),
        Body::Picture(_) | Body::Reset => {}
    }
}
