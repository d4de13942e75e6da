//! Moves finished work from the store to the archive: synced there first, removed here after.

use std::time::Duration;

use ractor::ActorProcessingErr;
use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::{domain::Timestamp, ledger::Sweep, store::Archive};

/// The first sweep leaves the first minutes to recovery.
const FIRST: Duration = Duration::from_secs(300);
const EVERY: Duration = Duration::from_secs(6 * 3600);

pub(super) async fn run(runtime: Runtime, stop: CancellationToken) -> Result<(), ActorProcessingErr> {
    let rest = |longest| tokio::time::sleep(runtime.config().limits.retention.clamp(Duration::from_secs(1), longest));
    let mut longest = FIRST;
    while stop.run_until_cancelled(rest(longest)).await.is_some() {
        sweep(&runtime).await?;
        longest = EVERY;
    }
    Ok(())
}

async fn sweep(runtime: &Runtime) -> Result<(), ActorProcessingErr> {
    let (config, ledger) = (runtime.config(), runtime.ledger());
    let Ok(cutoff) = Timestamp::now().checked_sub(config.limits.retention) else { return Ok(()) };
    let mut next = Some(Sweep::START);
    while let Some(sweep) = next.filter(|_| runtime.is_running()) {
        let (sweep, page) = ledger.apply(move |txn| txn.expired(&sweep, cutoff).map(|it| (sweep, it))).await?;
        next = page.next;
        let archive = Archive::new(config.home.archive());
        let archived = tokio::task::spawn_blocking(move || archive.add(&page.kept).map(|()| page.kept)).await??;
        for mishap in ledger.apply(move |txn| txn.remove_expired(&sweep, cutoff, &archived)).await? {
            tracing::warn!("a message in {} is given up: {}", mishap.chat, mishap.why);
        }
    }
    Ok(())
}
