//! The reaper. It sleeps until the next timer in the durable index, and patrols for turns that nobody runs.

use std::{sync::atomic::Ordering, time::Duration};

use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};
use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::ledger::{self, LedgerError};

const PATROL: Duration = Duration::from_secs(30);

pub(super) async fn run(runtime: Runtime, stop: CancellationToken) -> Result<(), LedgerError> {
    let dispatcher = &runtime.0.dispatcher;
    let mut patrols = interval_at(Instant::now() + PATROL, PATROL);
    patrols.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !stop.is_cancelled() {
        // From here until the next timer is known, every new one rings.
        dispatcher.next_alarm.store(u64::MAX, Ordering::SeqCst);
        let fires_slots = runtime.keeps_schedules();
        let fired = runtime.ledger().apply(move |txn| {
            let slot = if fires_slots {
                ledger::schedules::fire_schedules(txn)?
            } else {
                None
            };
            Ok((
                ledger::reaping::fire_timers(txn)?
                    .into_iter()
                    .chain(slot)
                    .min()
                    .unwrap_or(u64::MAX),
                txn.now.uptime,
            ))
        });
        let (due, now) = fired.await?;
        dispatcher.next_alarm.fetch_min(due, Ordering::SeqCst);
        tokio::select! {
            () = sleep(Duration::from_millis(due - now).min(PATROL)) => {}
            () = dispatcher.alarm.notified() => {}
            () = stop.cancelled() => {}
            _ = patrols.tick() => dispatcher.patrol(),
        }
    }
    Ok(())
}
