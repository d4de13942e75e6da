//! Keeps one account connected, and knows from the platform's heartbeats whether it really is.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{AccountState, backoff, line::Line};
use crate::{channels::Failure, ledger::LedgerError};

/// For a new connection's first heartbeat. It is longer than any platform holds a poll.
const FIRST_HEARTBEAT: Duration = Duration::from_secs(90);
/// A connection that ends sooner counts as a failure, whatever it said, so that a flapping one is backed off too.
const STEADY: Duration = Duration::from_secs(10);

pub(super) async fn keep(line: Arc<Line>, stop: CancellationToken) -> Result<(), LedgerError> {
    stop.run_until_cancelled(reconnect(&line)).await;
    Ok(())
}

async fn reconnect(line: &Line) {
    let mut failures = 0;
    loop {
        line.desk.deadline.send_replace(None);
        let began = Instant::now();
        let ended = tokio::select! {
            ended = connect(line) => ended,
            () = silence(line) => Err(Failure::Unavailable("the platform went silent".into())),
        };
        let steady = line.desk.deadline.borrow().is_some() && began.elapsed() > STEADY;
        failures = if steady { 0 } else { failures + 1 };
        let (state, wait) = match &ended {
            Ok(()) if steady => (AccountState::Connecting, Duration::ZERO),
            Err(Failure::Fatal(_)) => (AccountState::Stopped, Duration::ZERO),
            Err(Failure::RetryAfter { wait, .. }) => (AccountState::Degraded, backoff(failures.max(1) - 1).max(*wait)),
            _ => (AccountState::Degraded, backoff(failures.max(1) - 1)),
        };
        let problem = ended.as_ref().map_or_else(|failure| line.describe(failure), |()| "the connection ended".into());
        match state {
            AccountState::Stopped => tracing::error!("{line} has stopped: {problem}"),
            AccountState::Degraded => tracing::warn!("{line}: {problem}; connecting again in {wait:.1?}"),
            _ => {}
        }
        {
            let mut health = line.desk.health.lock();
            (health.state, health.problem) = (state, Some(problem));
        }
        if state == AccountState::Stopped {
            return;
        }
        sleep(wait).await;
    }
}

async fn connect(line: &Line) -> Result<(), Failure> {
    let me = line.channel.identify().await?;
    let ((channel, account), bot) = (line.desk.key(), me.clone());
    let stored = line.desk.ledger.apply(move |txn| txn.identify(&channel, &account, bot)).await;
    stored.map_err(|error| Failure::Unavailable(error.to_string()))?;
    line.channel.listen(&me).await
}

/// Resolves when a heartbeat is overdue.
async fn silence(line: &Line) {
    let mut beats = line.desk.deadline.subscribe();
    loop {
        let deadline = beats.borrow_and_update().unwrap_or_else(|| Instant::now() + FIRST_HEARTBEAT);
        if timeout_at(deadline, beats.changed()).await.is_err() {
            return;
        }
    }
}
