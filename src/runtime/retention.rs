//! Moves finished work from the store to the archive: synced there first, removed here after.

use std::time::Duration;

use ractor::ActorProcessingErr;

use super::{Runtime, chore::Chore};
use crate::{domain::Timestamp, ledger::Sweep, store::Archive};

/// The first sweep leaves the first minutes to recovery.
const FIRST: Duration = Duration::from_secs(300);
const EVERY: Duration = Duration::from_secs(6 * 3600);

#[derive(Default)]
pub(super) struct Retention {
    swept: bool,
}

impl Chore for Retention {
    const AT_SHUTDOWN: bool = false;

    fn rest(&self, runtime: &Runtime) -> Duration {
        runtime.config().limits.retention.clamp(Duration::from_secs(1), if self.swept { EVERY } else { FIRST })
    }

    async fn run(&mut self, runtime: &Runtime) -> Result<(), ActorProcessingErr> {
        self.swept = true;
        let config = runtime.config();
        let Ok(cutoff) = Timestamp::now().checked_sub(config.limits.retention) else { return Ok(()) };
        let mut next = Some(Sweep::START);
        while let Some(sweep) = next.filter(|_| runtime.is_running()) {
            let (sweep, page) =
                runtime.ledger().apply(move |txn| txn.expired(&sweep, cutoff).map(|it| (sweep, it))).await?;
            next = page.next;
            let archive = Archive::new(config.home.archive());
            let archived = tokio::task::spawn_blocking(move || archive.add(&page.kept).map(|()| page.kept)).await??;
            runtime.ledger().apply(move |txn| txn.remove_expired(&sweep, cutoff, &archived)).await?;
        }
        Ok(())
    }
}
