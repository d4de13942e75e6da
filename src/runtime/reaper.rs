//! The reaper. It sleeps until the next timer in the durable index, and patrols for turns that nobody runs.

use std::{sync::atomic::Ordering, time::Duration};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio_util::task::AbortOnDropHandle;

use super::Runtime;

const PATROL: Duration = Duration::from_secs(30);

pub(super) enum ReaperMessage {
    Timers,
    Patrol,
}

#[derive(Clone)]
pub(super) struct Reaper(pub Runtime);

pub(super) struct Sleeps {
    timer: Option<AbortOnDropHandle<()>>,
    _patrol: AbortOnDropHandle<()>,
}

impl Actor for Reaper {
    type Msg = ReaperMessage;
    type State = Sleeps;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<ReaperMessage>, (): ()) -> Result<Sleeps, ActorProcessingErr> {
        *self.0.0.switchboard.reaper.lock() = Some(myself.clone());
        myself.cast(ReaperMessage::Timers)?;
        Ok(Sleeps {
            timer: None,
            _patrol: AbortOnDropHandle::new(myself.send_interval(PATROL, || ReaperMessage::Patrol)),
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<ReaperMessage>,
        message: ReaperMessage,
        sleeps: &mut Sleeps,
    ) -> Result<(), ActorProcessingErr> {
        let switchboard = &self.0.0.switchboard;
        if matches!(message, ReaperMessage::Patrol) {
            switchboard.patrol();
        }
        // From here until the next timer is known, every new one sends a message.
        switchboard.next_alarm.store(u64::MAX, Ordering::SeqCst);
        let fires_slots = self.0.keeps_schedules();
        let fired = self.0.ledger().apply(move |txn| {
            let slot = if fires_slots { txn.fire_schedules()? } else { None };
            Ok((txn.fire_timers()?.into_iter().chain(slot).min(), txn.now.uptime))
        });
        let (next, now) = fired.await?;
        sleeps.timer = next.map(|due| {
            switchboard.next_alarm.fetch_min(due, Ordering::SeqCst);
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(Duration::from_millis(due - now).min(PATROL)).await;
                _ = myself.cast(ReaperMessage::Timers);
            }))
        });
        Ok(())
    }
}
