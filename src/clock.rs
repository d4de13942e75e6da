//! The time of day, for whatever acts on it.
//!
//! A system clock can be wrong for a moment, as when a virtual machine wakes or a time server errs. Acting on that
//! would use up reminders and archive everything, so a jump is believed only once it has lasted.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// A smaller step is an ordinary correction.
pub const JUMP: Duration = Duration::from_secs(5);
const LASTING: Duration = Duration::from_secs(10);

pub fn now() -> Timestamp {
    static CLOCK: Mutex<Clock> = Mutex::new(Clock::new());
    CLOCK.lock().read(Timestamp::now(), since_boot())
}

#[derive(Default)]
pub struct Clock {
    /// The last reading that was believed, and when it was made.
    believed: Option<(Timestamp, Duration)>,
    /// The first reading after a jump that has not lasted yet.
    doubted: Option<(Timestamp, Duration)>,
}

impl Clock {
    const fn new() -> Self {
        Self {
            believed: None,
            doubted: None,
        }
    }

    /// The time, if the system says `system` when a clock that cannot jump says `steady`.
    pub fn read(&mut self, system: Timestamp, steady: Duration) -> Timestamp {
        let by_now = |(at, then): (Timestamp, Duration)| at.checked_add(steady.saturating_sub(then)).unwrap_or(at);
        let agrees = |reading| SignedDuration::unsigned_abs(system.duration_since(by_now(reading))) < JUMP;
        if let Some(believed) = self.believed.filter(|believed| !agrees(*believed)) {
            let doubted = self
                .doubted
                .filter(|doubted| agrees(*doubted))
                .unwrap_or((system, steady));
            if steady.saturating_sub(doubted.1) < LASTING {
                self.doubted = Some(doubted);
                return by_now(believed);
            }
        }
        (self.believed, self.doubted) = (Some((system, steady)), None);
        system
    }
}

/// Unlike `Instant`, it goes on while the machine sleeps, so waking up is no jump.
fn since_boot() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = libc::CLOCK_BOOTTIME;
    #[cfg(not(target_os = "linux"))]
    let clock = libc::CLOCK_MONOTONIC;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only to the value that it is given.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
