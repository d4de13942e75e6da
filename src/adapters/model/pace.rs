//! When a reply that is being streamed has taken too long. It goes by what the model writes, not by the bytes that come.

use std::time::Duration;

use tokio::time::Instant;

use super::Fault;

/// The least that a model must write in two timeouts: so many bytes a second, up to so many in all. With the default
/// timeout that is about a token in two seconds, and a longer one lets a model be slower still.
const LEAST_PER_SECOND: f64 = 8.0;
const LEAST: f64 = 400.0;
/// While a provider holds back what the model writes: the timeouts for which it may send nothing at all, and for which
/// it may send only keep-alives.
const UNSEEN_SILENCE: u32 = 3;
const UNSEEN_WORK: u32 = 16;

pub(super) struct Pace {
    timeout: Duration,
    /// The last sign of life.
    alive: Instant,
    /// When the model had last come far enough, and how much it had written by then.
    stride: (Instant, usize),
    written: usize,
    unseen: bool,
}

impl Pace {
    pub fn new(timeout: Duration) -> Self {
        let now = Instant::now();
        Self {
            timeout,
            alive: now,
            stride: (now, 0),
            written: 0,
            unseen: false,
        }
    }

    /// Bytes have come, after which the model has `written` so much, and works `unseen` or does not.
    pub fn heard(&mut self, written: usize, unseen: bool) {
        let now = Instant::now();
        let least = (2.0 * self.timeout.as_secs_f64() * LEAST_PER_SECOND).min(LEAST) as usize;
        if self.written == 0 || unseen != self.unseen || written - self.stride.1 >= least.max(1) {
            self.stride = (now, written);
        }
        if written > self.written || unseen || self.unseen {
            self.alive = now;
        }
        (self.written, self.unseen) = (written, unseen);
    }

    /// When to give up unless more comes, and for what.
    pub fn limit(&self) -> (Instant, Fault) {
        let (silence, stride) = if self.unseen {
            (UNSEEN_SILENCE, UNSEEN_WORK)
        } else {
            (1, 2)
        };
        let (silent, slow) = (
            self.alive + self.timeout * silence,
            self.stride.0 + self.timeout * stride,
        );
        if silent <= slow {
            (silent, Fault::Silent(self.timeout * silence))
        } else {
            (slow, Fault::Slow(self.timeout * stride))
        }
    }
}
