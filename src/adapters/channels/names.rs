//! People's names by their ids, for platforms whose events carry only ids.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// How long a name is believed where the app gets no event about a change.
pub const FRESH: Duration = Duration::from_secs(3600);
const MAX_NAMES: usize = 2000;

/// None stands for a person whom the app may not look up.
#[derive(Default)]
pub struct Names(Mutex<HashMap<String, (Option<String>, Instant)>>);

impl Names {
    /// What is known, unless it is time to ask again.
    pub fn known(&self, id: &str) -> Option<Option<String>> {
        self.0
            .lock()
            .get(id)
            .filter(|(_, at)| at.elapsed() < FRESH)
            .map(|(name, _)| name.clone())
    }

    pub fn remember(&self, id: &str, name: Option<&str>) -> Option<String> {
        let (mut names, name) = (self.0.lock(), name.map(String::from));
        if names.len() >= MAX_NAMES {
            names.clear();
        }
        names.insert(id.into(), (name.clone(), Instant::now()));
        name
    }
}
