//! Writes the ledger's memos into agents' daily notes, away from the turns that caused them.

use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio_util::task::AbortOnDropHandle;

use super::Runtime;
use crate::{domain::Event, store::tables::MEMOS, workspace};

/// Memos that one round takes.
const ROUND: usize = 1000;
/// The least time between rounds, so that under load many lines share one sync.
const REST: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(super) struct Scribe(pub Runtime);

impl Actor for Scribe {
    /// Write what is due, then answer.
    type Msg = ractor::RpcReplyPort<()>;
    type State = AbortOnDropHandle<()>;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Self::Msg>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        let runtime = self.0.clone();
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                // Listening starts before the round, so that nothing falls between the two.
                let mut events = runtime.events();
                _ = myself.call(|reply| reply, None).await;
                tokio::time::sleep(REST).await;
                while events.recv().await.is_ok_and(|(_, event)| !matches!(event, Event::Task(_) | Event::Request(_))) {
                }
            }
        })))
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        done: Self::Msg,
        _: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        self.write_all().await?;
        _ = done.send(());
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<Self::Msg>, _: &mut Self::State) -> Result<(), ActorProcessingErr> {
        self.write_all().await
    }
}

impl Scribe {
    async fn write_all(&self) -> Result<(), ActorProcessingErr> {
        loop {
            let memos = MEMOS.scan(&()).limit(ROUND).read(self.0.ledger().store())?;
            if memos.is_empty() {
                return Ok(());
            }
            let (config, numbers) = (self.0.config(), memos.iter().map(|memo| memo.number).collect::<Vec<_>>());
            tokio::task::spawn_blocking(move || workspace::write_memos(&config, memos)).await?;
            let more = numbers.len() == ROUND;
            self.0.ledger().apply(move |txn| txn.forget_memos(&numbers)).await?;
            if !more {
                return Ok(());
            }
        }
    }
}
