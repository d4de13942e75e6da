//! Writes the ledger's memos into agents' daily notes, away from the turns that caused them.

use std::time::Duration;

use ractor::ActorProcessingErr;
use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::{domain::Event, ledger, store::tables::MEMOS, workspace};

/// Memos that one round takes.
const ROUND: usize = 1000;
/// The least time between rounds, so that under load many lines share one sync.
const REST: Duration = Duration::from_millis(50);

pub(super) async fn run(runtime: Runtime, stop: CancellationToken) -> Result<(), ActorProcessingErr> {
    loop {
        // Listening starts before the round, so that nothing falls between the two.
        let (mut events, is_last) = (runtime.events(), stop.is_cancelled());
        write_all(&runtime).await?;
        if is_last {
            return Ok(());
        }
        let news = async {
            tokio::time::sleep(REST).await;
            while events
                .recv()
                .await
                .is_ok_and(|(_, event)| !matches!(event, Event::Task(_) | Event::Request(_)))
            {}
        };
        stop.run_until_cancelled(news).await;
    }
}

async fn write_all(runtime: &Runtime) -> Result<(), ActorProcessingErr> {
    loop {
        let memos = MEMOS.scan(&()).limit(ROUND).read(runtime.ledger().store())?;
        if memos.is_empty() {
            return Ok(());
        }
        let (config, numbers) = (
            runtime.config(),
            memos.iter().map(|memo| memo.number).collect::<Vec<_>>(),
        );
        tokio::task::spawn_blocking(move || workspace::write_memos(&config, memos)).await?;
        let more = numbers.len() == ROUND;
        runtime
            .ledger()
            .apply(move |txn| ledger::memos::forget_memos(txn, &numbers))
            .await?;
        if !more {
            return Ok(());
        }
    }
}
