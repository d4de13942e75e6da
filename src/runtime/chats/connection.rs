//! Keeps one account connected, and knows from the platform's heartbeats whether it really is.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{AccountState, account::RunningAccount, backoff};
use crate::{
    adapters::channels::Failure,
    ledger::{self, LedgerError},
};

/// For a new connection's first heartbeat. It is longer than any platform holds a poll.
const FIRST_HEARTBEAT: Duration = Duration::from_secs(90);
/// A connection that ends sooner counts as a failure, whatever it said, so that a flapping one is backed off too.
const STEADY: Duration = Duration::from_secs(10);

pub(super) async fn keep(running: Arc<RunningAccount>, stop: CancellationToken) -> Result<(), LedgerError> {
    stop.run_until_cancelled(reconnect(&running)).await;
    Ok(())
}

async fn reconnect(running: &RunningAccount) {
    let mut failures = 0;
    loop {
        running.context.deadline.send_replace(None);
        let began = Instant::now();
        let ended = tokio::select! {
            ended = connect(running) => ended,
            () = silence(running) => Err(Failure::Unavailable("the platform went silent".into())),
        };
        let steady = running.context.deadline.borrow().is_some() && began.elapsed() > STEADY;
        failures = if steady { 0 } else { failures + 1 };
        let (state, wait) = match &ended {
            Ok(()) if steady => (AccountState::Connecting, Duration::ZERO),
            Err(Failure::Fatal(_)) => (AccountState::Stopped, Duration::ZERO),
            Err(Failure::RetryAfter { wait, .. }) => (AccountState::Degraded, backoff(failures.max(1) - 1).max(*wait)),
            _ => (AccountState::Degraded, backoff(failures.max(1) - 1)),
        };
        let problem = ended
            .as_ref()
            .map_or_else(|failure| running.describe(failure), |()| "the connection ended".into());
        match state {
            AccountState::Stopped => tracing::error!("{running} has stopped: {problem}"),
            AccountState::Degraded => tracing::warn!("{running}: {problem}; connecting again in {wait:.1?}"),
            _ => {}
        }
        {
            let mut health = running.context.health.lock();
            (health.state, health.problem) = (state, Some(problem));
        }
        if state == AccountState::Stopped {
            return;
        }
        sleep(wait).await;
    }
}

async fn connect(running: &RunningAccount) -> Result<(), Failure> {
    let me = running.channel.identify().await?;
    let ((channel, account), bot) = (running.context.key(), me.clone());
    let stored = running
        .context
        .ledger
        .apply(move |txn| ledger::chats::arrivals::identify(txn, &channel, &account, bot))
        .await;
    stored.map_err(|error| Failure::Unavailable(error.to_string()))?;
    running.channel.listen(&me).await
}

/// Resolves when a heartbeat is overdue.
async fn silence(running: &RunningAccount) {
    let mut beats = running.context.deadline.subscribe();
    loop {
        let deadline = beats
            .borrow_and_update()
            .unwrap_or_else(|| Instant::now() + FIRST_HEARTBEAT);
        if timeout_at(deadline, beats.changed()).await.is_err() {
            return;
        }
    }
}
