//! Keeps the ledger and this machine's background commands in step.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::{
    ledger::{self, LedgerError},
    sandbox::jobs,
};

/// How long it rests while nothing runs here. A worker may have started something meanwhile.
const IDLE: Duration = Duration::from_secs(10);

pub(super) async fn run(runtime: Runtime, stop: CancellationToken) -> Result<(), LedgerError> {
    let home = runtime.config().home.clone();
    while !stop.is_cancelled() {
        let here = home.clone();
        let heard = runtime.ledger().apply(move |txn| {
            // Made here, the report has every command that the ledger knows to have started.
            let report = jobs::report(&here);
            Ok((
                ledger::background::apply_host_report(txn, &report, None)?,
                ledger::background::sweep_background(txn, &report)?,
            ))
        });
        let (over, any_left) = heard.await?;
        jobs::end(&home, &over);
        let rest = if any_left { IDLE / 10 } else { IDLE };
        stop.run_until_cancelled(tokio::time::timeout(rest, jobs::report_due(&home)))
            .await;
    }
    Ok(())
}
