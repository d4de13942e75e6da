//! Clocks and gauges.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use crate::support::service::Service;

/// `/proc` counts CPU time in hundredths of a second, whatever the kernel's own tick.
const TICK_MS: f64 = 10.0;
/// Longer than the service waits before it writes its readable state.
const QUIET: Duration = Duration::from_millis(600);

pub fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub fn timed(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    ms(started.elapsed())
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The median time of `rounds` rounds of work, each of which is given its number.
pub fn median_ms(rounds: usize, mut work: impl FnMut(usize)) -> f64 {
    median((0..rounds).map(|round| timed(|| work(round))))
}

/// Their mean time, after one more that warms up. A median would leave out the rounds in which the store's log is
/// full, which are few for a small job and all for a large one.
pub fn mean_ms(rounds: usize, mut work: impl FnMut(usize)) -> f64 {
    work(rounds);
    timed(|| (0..rounds).for_each(work)) / rounds as f64
}

/// User and system time of all its threads so far.
fn cpu_ms(service: &Service) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", service.pid())).unwrap();
    let after_name = stat.rsplit_once(')').unwrap().1.split_whitespace();
    after_name
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() * TICK_MS)
        .sum()
}

/// Waits until the service has done what it does in the background too, and gives its CPU time in ms.
pub fn settle(service: &Service) -> f64 {
    let (started, mut before) = (Instant::now(), cpu_ms(service));
    loop {
        thread::sleep(QUIET);
        let now = cpu_ms(service);
        if now - before <= 2.0 * TICK_MS {
            return now;
        }
        assert!(started.elapsed().as_secs() < 120, "the service never came to rest");
        before = now;
    }
}

pub fn resident_mb(service: &Service) -> f64 {
    status_mb(service, "VmRSS:")
}

pub fn peak_mb(service: &Service) -> f64 {
    status_mb(service, "VmHWM:")
}

fn status_mb(service: &Service, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", service.pid())).unwrap();
    let kib = status.split_once(field).unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<f64>().unwrap() * 1024.0 / 1e6
}
