//! Which models are down, as all turns of this process see it. One turn finds out, and the others use a fallback.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::ModelError;
use crate::config::{Model, Provider};

/// How long a model is skipped after its first failure. That doubles with each further try, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub static HEALTH: Health = Health::new();

#[derive(Default)]
pub struct Health(Mutex<Vec<Down>>);

struct Down {
    model: String,
    /// A new key or address has not failed yet.
    provider: Arc<Provider>,
    pause: Duration,
    until: Instant,
}

impl Health {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Whether to pass the model over. When its pause has ended, one caller is let through to try it for all.
    pub fn skips(&self, model: &Model, now: Instant) -> bool {
        let mut all = self.0.lock();
        let is_it = |down: &&mut Down| down.model == model.name && down.provider == model.provider;
        let Some(down) = all.iter_mut().find(is_it) else {
            return false;
        };
        if now < down.until {
            return true;
        }
        down.pause = (down.pause * 2).min(LONGEST_PAUSE);
        down.until = now + down.pause;
        false
    }

    /// The model was given up on, with this error.
    pub fn failed(&self, model: &Model, error: &ModelError, now: Instant) {
        if error.outage().is_none() {
            return;
        }
        let mut all = self.0.lock();
        let known = all.extract_if(.., |down| down.model == model.name).last();
        let pause = known.map_or(FIRST_PAUSE, |down| down.pause);
        all.push(Down {
            model: model.name.clone(),
            provider: model.provider.clone(),
            pause,
            until: now + error.retry_after.unwrap_or_default().clamp(pause, LONGEST_PAUSE),
        });
    }

    pub fn answered(&self, model: &Model) {
        self.0.lock().retain(|down| down.model != model.name);
    }
}
