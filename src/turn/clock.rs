//! The time, as a model learns it. It stands under messages and never changes there, so that requests can be cached.

use jiff::{SignedDuration, tz::TimeZone};

use super::{Runner, Stop, preamble::SYSTEM};
use crate::domain::*;

/// A model is told the time again once this much has passed.
const STALE: SignedDuration = SignedDuration::from_mins(5);

impl Runner<'_> {
    /// The ledger's tail, and the time if the turn goes on long after its last entry, as after an outage.
    pub(super) fn tail(&self) -> Result<Option<String>, Stop> {
        let mut clock = Clock {
            zone: &self.scope.config.timezone,
            told: self.entries.last().map(|last| last.at),
        };
        let now = clock
            .update(crate::clock::now())
            .map(|now| format!("[Runtime] [{now}]"));
        Ok(self
            .port
            .tail(&self.session)?
            .into_iter()
            .chain(now)
            .reduce(|first, second| format!("{first}\n{second}")))
    }
}

/// Goes through a session's entries in order.
pub(super) struct Clock<'a> {
    zone: &'a TimeZone,
    /// The time that the model was last told.
    told: Option<Timestamp>,
}

impl<'a> Clock<'a> {
    pub fn new(zone: &'a TimeZone) -> Self {
        Self { zone, told: None }
    }

    /// What goes under an entry: under each input, and under a result that comes much later.
    pub fn footer(&mut self, entry: &Entry, can_write: bool) -> Option<String> {
        let Body::Input(input) = &entry.body else {
            return matches!(entry.body, Body::Result(_))
                .then(|| self.update(entry.at))?
                .map(|now| format!("[{now}]"));
        };
        self.told = Some(entry.at);
        let now = text::moment(entry.at, self.zone);
        let mut footer = match input.written {
            Some(written) => SYSTEM.fill(
                "sent earlier",
                &[("time", &text::moment(written, self.zone)), ("now", &now)],
            ),
            None => SYSTEM.fill("sent", &[("time", &now)]),
        };
        if let Some(folder) = input.folder.as_ref().filter(|_| can_write) {
            footer.extend([" ", &SYSTEM.fill("own folder", &[("folder", folder)])]);
        }
        Some(format!(
            "{}[{footer}]",
            input
                .advice
                .as_ref()
                .map(|advice| format!("{advice}\n"))
                .unwrap_or_default()
        ))
    }

    /// The present, if the model no longer knows it.
    fn update(&mut self, now: Timestamp) -> Option<String> {
        if self.told.is_some_and(|told| now.duration_since(told).abs() < STALE) {
            return None;
        }
        self.told = Some(now);
        Some(SYSTEM.fill("now", &[("now", &text::moment(now, self.zone))]))
    }
}
