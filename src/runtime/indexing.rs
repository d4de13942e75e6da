//! Lets the search index catch up while nothing else is going on, so that a search seldom has much to wait for.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::search::SearchError;

/// How long nothing must have happened.
const QUIET: Duration = Duration::from_secs(10);
/// Fewer events than this are left to the next search, which they delay by little.
const BATCH: u64 = 500;

pub(super) async fn run(runtime: Runtime, stop: CancellationToken) -> Result<(), SearchError> {
    let search = runtime.search();
    let (mut seen, mut handled) = (search.last_event()?, 0);
    while stop.run_until_cancelled(tokio::time::sleep(QUIET)).await.is_some() {
        let before = std::mem::replace(&mut seen, search.last_event()?);
        if seen == before && seen != handled {
            handled = seen;
            match stop.run_until_cancelled(search.catch_up(BATCH)).await {
                None | Some(Ok(()) | Err(SearchError::Stopping)) => {}
                Some(Err(error)) => tracing::warn!("searches may be slow, because {error}"),
            }
        }
    }
    Ok(())
}
