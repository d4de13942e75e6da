//! What to do after a failed call: wait and try again, move to a fallback, or give up. No I/O and no clock.

use std::{sync::Arc, time::Duration};

use super::{Fault, ModelError};
use crate::{config::Model, domain::OutageCause};

/// The longest `Retry-After` that is sat out while a fallback stands ready.
const PATIENCE_WITH_FALLBACK: Duration = Duration::from_secs(10);
/// The longest one that is sat out at all.
const PATIENCE: Duration = Duration::from_secs(120);

/// The attempts at one model call.
#[derive(Clone, Debug)]
pub struct Attempts {
    models: Vec<Arc<Model>>,
    /// The name of the first model in the config, which need not be the first to be tried.
    primary: String,
    current: usize,
    /// Of the current model.
    retries: u32,
    /// No model is called twice.
    once: bool,
    down: Option<(Arc<Model>, ModelError)>,
    refusal: Option<ModelError>,
    last_fallback: Option<ModelError>,
}

impl Attempts {
    /// `models` is the primary model, then its fallbacks, and is not empty.
    pub fn new(models: &[Arc<Model>]) -> Self {
        Self {
            models: models.to_vec(),
            primary: models[0].name.clone(),
            current: 0,
            retries: 0,
            once: false,
            down: None,
            refusal: None,
            last_fallback: None,
        }
    }

    /// For a probe, which is repeated anyway.
    pub fn once(models: &[Arc<Model>]) -> Self {
        Self {
            once: true,
            ..Self::new(models)
        }
    }

    /// Tries some models only after all the others.
    pub fn putting_last(mut self, mut is_down: impl FnMut(&Model) -> bool) -> Self {
        self.models.sort_by_cached_key(|model| is_down(model));
        self
    }

    /// The first error that was about the request's content.
    pub fn refusal(&self) -> Option<&ModelError> {
        self.refusal.as_ref()
    }

    /// The error with which the last fallback was given up on.
    pub fn last_fallback(&self) -> Option<&ModelError> {
        self.last_fallback.as_ref()
    }

    /// The model to wait for, with its last error: the primary if it is down, or else the first fallback that is.
    pub fn down(&self) -> Option<&(Arc<Model>, ModelError)> {
        self.down.as_ref()
    }

    /// The model to call next.
    pub fn model(&self) -> &Arc<Model> {
        &self.models[self.current]
    }

    /// How long to wait before calling [`Self::model`], which may now be another. None means give up.
    pub fn after(&mut self, error: &ModelError) -> Option<Duration> {
        // A model listed twice would be sent a request that it has already refused.
        let untried = |&at: &usize| {
            self.models[..at]
                .iter()
                .all(|earlier| earlier.name != self.models[at].name)
        };
        let fallback = (self.current + 1..self.models.len()).find(untried);
        if let Some(wait) = self.wait(error, fallback.is_some()).filter(|_| !self.once) {
            self.retries += 1;
            return Some(wait);
        }
        self.give_up(error);
        self.current = fallback?;
        self.retries = 0;
        Some(Duration::ZERO)
    }

    /// Notes why the current model is of no use.
    fn give_up(&mut self, error: &ModelError) {
        let is_primary = self.model().name == self.primary;
        // A fallback's dead key may go unnoticed for months, and must not hide why the primary model refused a request.
        let counts = |cause: OutageCause| is_primary || self.down.is_none() && !cause.needs_operator();
        if error.outage().is_some_and(counts) {
            self.down = Some((self.model().clone(), error.clone()));
        }
        if error.is_about_content() {
            self.refusal.get_or_insert_with(|| error.clone());
        }
        if !is_primary {
            self.last_fallback = Some(error.clone());
        }
    }

    fn wait(&self, error: &ModelError, has_fallback: bool) -> Option<Duration> {
        if error.is_overflow() || error.is_out_of_credit() || error.is_about_content() {
            return None;
        }
        let (with_fallback, alone, first_ms) = match error.fault {
            _ if error.is_about_a_call() => (1, 2, 500),
            Fault::Status(status) | Fault::Reported(Some(status)) => match status {
                429 => (2, 4, 1000),
                408 | 409 | 425 | 500 | 502.. => (2, 3, 500),
                _ => return None,
            },
            Fault::Unreachable | Fault::Cut | Fault::Reported(None) => (2, 3, 500),
            // Each further try would cost another whole timeout.
            Fault::Silent(_) | Fault::Slow(_) => (0, 1, 500),
            Fault::Garbled => (1, 1, 500),
            Fault::Setup | Fault::Refused | Fault::Length => return None,
        };
        let (retries, patience) = if has_fallback {
            (with_fallback, PATIENCE_WITH_FALLBACK)
        } else {
            (alone, PATIENCE)
        };
        if self.retries >= retries {
            return None;
        }
        // Jitter keeps the calls of one fan-out from coming back together.
        let backoff = Duration::from_millis(first_ms << self.retries).mul_f64(1.0 - fastrand::f64() / 4.0);
        let wait = error.retry_after.unwrap_or(backoff);
        (wait <= patience).then_some(wait)
    }
}
