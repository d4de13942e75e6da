//! One turn: prompt, model, tools, and round again. Every step is journaled before the next, so a runner holds nothing
//! that another could not pick up.

mod bare;
mod calls;
mod compaction;
mod environments;
mod outside;
mod permits;
mod preview;
pub mod prompt;
mod think;

use std::sync::Arc;

pub use environments::{Environments, Variables};
use futures_util::future::BoxFuture;
pub use outside::Parked;
use permits::Permit;
pub use permits::Permits;
pub use preview::{Preview, preview};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    domain::*,
    ledger::{Claim, Ledger, LedgerError, Txn, briefing},
    store::{
        StoreError,
        tables::{JOURNAL, SESSIONS},
    },
    tools::{self, Scope, Tool, Toolbox},
    workspace::{Blobs, Workspace, WorkspaceError},
};

/// What all turns share.
pub struct Services {
    pub ledger: Ledger,
    pub blobs: Blobs,
    pub model_permits: Permits,
    pub tool_permits: Permits,
    pub parked: Parked,
    pub deltas: broadcast::Sender<Delta>,
    pub events: broadcast::Sender<(u64, Event)>,
    /// Drives a turn of a workflow run, in a model's place.
    pub engine: for<'a> fn(&'a Services, Claim, TaskId) -> BoxFuture<'a, Result<(), Stop>>,
    pub environments: Environments,
    /// Tools beyond the built-in ones.
    pub tools: Vec<Arc<dyn Tool>>,
    /// Real turns are left for a later start, so that a rehearsal costs nothing.
    pub rehearsal_only: bool,
    /// Tickets up to this number were issued before this process started.
    pub first_serial: u64,
    /// Start no further step.
    pub drain: CancellationToken,
    /// Give up the steps in flight.
    pub halt: CancellationToken,
}

impl Services {
    async fn toolbox(&self, scope: &Scope) -> Toolbox {
        let remote = tools::mcp_tools(scope).await;
        Toolbox::new(scope, self.tools.iter().cloned().chain(remote))
    }
}

/// Why a runner stops before its turn has come to an end.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    /// The turn was ended or taken over.
    #[error("the turn is over")]
    Over,
    /// The service is shutting down.
    #[error("the service is stopping")]
    Paused,
    /// The turn cannot go on, for this reason.
    #[error("{0}")]
    Failed(String),
}

impl From<LedgerError> for Stop {
    fn from(error: LedgerError) -> Self {
        if matches!(error, LedgerError::Stale) { Self::Over } else { Self::Failed(error.to_string()) }
    }
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<WorkspaceError> for Stop {
    fn from(error: WorkspaceError) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Runs a turn until it ends or waits. An error means that it is still there and nobody runs it.
pub async fn run(services: Arc<Services>, ticket: Ticket) -> Result<(), LedgerError> {
    let fresh = ticket.number > services.first_serial;
    let Some(claim) = services.ledger.apply(move |txn| txn.claim(&ticket, fresh)).await? else { return Ok(()) };
    let token = claim.token.clone();
    let task = token.job.task.map(tracing::field::display);
    let span = tracing::info_span!("turn", request = %token.job.request, session = %token.session, task);
    let work = services.halt.run_until_cancelled(drive(&services, claim).instrument(span.clone()));
    let ended = match work.await.unwrap_or(Err(Stop::Paused)) {
        Ok(()) | Err(Stop::Over) => return Ok(()),
        Err(Stop::Paused) => services.ledger.apply(move |txn| txn.pause(&token)).await,
        Err(Stop::Failed(why)) => {
            span.in_scope(|| tracing::warn!("the turn failed: {}", services.ledger.config().redact(&why)));
            services.ledger.apply(move |txn| txn.fail(&token, &why)).await
        }
    };
    if matches!(ended, Err(LedgerError::Stale)) { Ok(()) } else { ended }
}

async fn drive(services: &Services, claim: Claim) -> Result<(), Stop> {
    if services.rehearsal_only && !claim.origin.rehearsal {
        return Err(Stop::Paused);
    }
    tracing::debug!(attempt = claim.token.attempt, "the turn runs");
    let (mut next, task) = (Some(claim.turn.clone()), claim.kind.zip(claim.token.job.task));
    if let Some((TaskKind::Run, run)) = task {
        return (services.engine)(services, claim, run).await;
    }
    let mut runner = Runner::open(services, claim).await?;
    if let Some((TaskKind::Prompt, task)) = task {
        return runner.answer_bare(task).await;
    }
    if let Some(program) = runner.scope.agent.runtime.program().filter(|_| !runner.scope.origin.rehearsal).cloned() {
        return runner.drive_program(&program, next).await;
    }
    let toolbox = services.toolbox(&runner.scope).await;
    let system = prompt::system(&runner.scope)?;
    while let Some(turn) = next {
        runner.catch_up()?;
        next = match &turn.calls {
            Some(open) => runner.run_calls(&toolbox, &turn, open).await?,
            None => runner.think(&toolbox, &system).await?,
        };
    }
    Ok(())
}

/// A claimed turn, and the part of its session that models still see.
struct Runner<'a> {
    services: &'a Services,
    token: Token,
    scope: Scope,
    session: Session,
    /// The journal from the session's window on.
    entries: Vec<Entry>,
    /// The entry that started the job. Compaction never hides it.
    opening: u64,
}

impl<'a> Runner<'a> {
    async fn open(services: &'a Services, claim: Claim) -> Result<Self, Stop> {
        let config = services.ledger.config();
        let Claim { token, session, turn, origin, reports, opening, .. } = claim;
        let gone = || Stop::Failed(briefing::no_such_agent(&config, session.agent.as_str()));
        let agent = config.agents.get(&session.agent).ok_or_else(gone)?.clone();
        let delegated = session.owner.is_some();
        let scope = Scope {
            workspace: Workspace::open(&config, &agent, &origin, delegated)?,
            blobs: services.blobs.clone(),
            session: session.key.clone(),
            received: Vec::new(),
            config,
            agent,
            origin,
            delegated,
            reports,
        };
        let mut runner = Self { services, token, scope, session, entries: Vec::new(), opening };
        runner.catch_up()?;
        runner.receive_files(&turn).await?;
        Ok(runner)
    }

    /// Notes the files that the session was handed, and puts those of this turn into its workspace.
    async fn receive_files(&mut self, turn: &Turn) -> Result<(), Stop> {
        let mut new = Vec::new();
        for entry in &self.entries {
            if let Body::Input(input) = &entry.body {
                self.scope.received.extend(input.files.iter().cloned());
                if entry.seq >= turn.first {
                    new.extend(input.files.iter().cloned());
                }
            }
        }
        if new.is_empty() {
            return Ok(());
        }
        let place =
            move |workspace: &Workspace, blobs: &Blobs| new.iter().try_for_each(|it| workspace.place(blobs, it));
        tools::blocking(&self.scope, place).await.map_err(Stop::Failed)
    }

    /// Reads what the ledger has added to the session.
    fn catch_up(&mut self) -> Result<(), Stop> {
        let store = self.services.ledger.store();
        self.session = SESSIONS.need(store, &self.token.session)?;
        let Session { number, window, entries, .. } = self.session;
        self.entries.retain(|entry| entry.seq >= window);
        let from = self.entries.last().map_or(window, |last| last.seq + 1);
        if from <= entries {
            self.entries.extend(JOURNAL.scan(&number).from(&from).before(&(entries + 1)).read(store)?);
        }
        Ok(())
    }

    /// Applies a command with this runner's token.
    async fn write<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Txn, &Token) -> Result<T, LedgerError> + Send + 'static,
    ) -> Result<T, Stop> {
        let token = self.token.clone();
        Ok(self.services.ledger.apply(move |txn| command(txn, &token)).await?)
    }

    /// Waits for a slot to start a step in. A wait is told to the ledger, so that it costs the task no time.
    async fn permit(&self, permits: &Permits) -> Result<Permit, Stop> {
        let (size, lane) = (self.services.ledger.config().limits.max_concurrent, self.token.job.lane());
        if self.services.drain.is_cancelled() {
            return Err(Stop::Paused);
        }
        if let Some(permit) = permits.try_take(size, lane) {
            return Ok(permit);
        }
        let (paused, permit) = tokio::join!(
            self.write(|txn, token| txn.pause(token)),
            self.services.drain.run_until_cancelled(permits.take(size, lane)),
        );
        paused?;
        permit.ok_or(Stop::Paused)
    }
}
