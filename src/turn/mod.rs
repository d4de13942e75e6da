//! One turn: prompt, model, tools, and round again. Every step is journaled before the next, so a runner holds nothing
//! that another could not pick up.

mod attempt;
mod bare;
mod calls;
mod clock;
mod compaction;
mod environments;
pub mod executor;
mod gallery;
mod invocation;
mod media;
mod outages;
mod outside;
mod permits;
mod pictures;
mod port;
mod preamble;
mod preview;
pub mod prompt;
mod providers;
mod shrink;
mod think;

use std::sync::Arc;

pub use environments::{Environments, Variables};
use futures_util::future::BoxFuture;
pub use invocation::{Invocation, Invocations};
pub use outside::Parked;
pub use permits::{Permit, Permits, share};
pub use port::Port;
pub use preview::{Preview, preview};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    config::{Agent, Config},
    domain::*,
    ledger::{self, Audience, Claim, Command, Ledger, LedgerError, Unread, briefing},
    policy::{self, Grant},
    projects::{self, ProjectError},
    store::StoreError,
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
    pub invocations: Invocations,
    /// Tools beyond the built-in ones.
    pub tools: Vec<Arc<dyn Tool>>,
    /// Start no further step.
    pub drain: CancellationToken,
    /// Give up the steps in flight.
    pub halt: CancellationToken,
}

impl Services {
    /// Waits for a slot to run a command in, for a turn that has no model.
    pub async fn tool_slot(&self, turn: &Turn) -> Result<Permit, Stop> {
        let size = self.ledger.config().limits.max_concurrent;
        match self.tool_permits.take(size, turn.tenant, turn.job.lane()) {
            Ok(permit) => Ok(permit),
            Err(queued) => {
                let permit = self.drain.run_until_cancelled(queued).await;
                permit.and_then(Result::ok).ok_or(Stop::Paused)
            }
        }
    }
}

/// What a turn works with on the machine that runs it.
pub struct Machine<'a> {
    pub config: Arc<Config>,
    pub agent: Arc<Agent>,
    pub model_permits: &'a Permits,
    pub tool_permits: &'a Permits,
    pub parked: &'a Parked,
    /// Tools beyond the built-in ones.
    pub tools: &'a [Arc<dyn Tool>],
    /// Start no further step.
    pub drain: &'a CancellationToken,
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
    Failed(Notice),
}

impl Stop {
    pub fn failed(why: impl Into<Notice>) -> Self {
        Self::Failed(why.into())
    }
}

impl From<LedgerError> for Stop {
    fn from(error: LedgerError) -> Self {
        if matches!(error, LedgerError::Stale) {
            Self::Over
        } else {
            Self::Failed(error.notice())
        }
    }
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        Self::Failed(Notice::verbatim(error))
    }
}

impl From<WorkspaceError> for Stop {
    fn from(error: WorkspaceError) -> Self {
        Self::Failed(error.notice())
    }
}

/// Runs a turn until it ends or waits. An error means that it is still there and nobody runs it.
pub async fn run(services: Arc<Services>, ticket: Ticket) -> Result<(), LedgerError> {
    let Some(claim) = services
        .ledger
        .apply(move |txn| ledger::turns::claim(txn, &ticket))
        .await?
    else {
        return Ok(());
    };
    let token = claim.token.clone();
    let span = span(&token);
    let work = services
        .halt
        .run_until_cancelled(drive(&services, claim).instrument(span.clone()));
    let ended = match work.await.unwrap_or(Err(Stop::Paused)) {
        Ok(()) | Err(Stop::Over) => return Ok(()),
        Err(Stop::Paused) => {
            services
                .ledger
                .apply(move |txn| ledger::turns::pause(txn, &token))
                .await
        }
        Err(Stop::Failed(why)) => {
            span.in_scope(|| tracing::warn!("the turn failed: {why}"));
            services
                .ledger
                .apply(move |txn| ledger::turns::fail(txn, &token, &why))
                .await
        }
    };
    if matches!(ended, Err(LedgerError::Stale)) {
        Ok(())
    } else {
        ended
    }
}

/// Gives a turn's log lines their ids.
pub fn span(token: &Token) -> tracing::Span {
    let task = token.job.task.map(tracing::field::display);
    tracing::info_span!("turn", request = %token.job.request, session = %token.session, task)
}

async fn drive(services: &Services, claim: Claim) -> Result<(), Stop> {
    if services.ledger.config().holds_back(&claim.origin) {
        return Err(Stop::Paused);
    }
    tracing::debug!(attempt = claim.token.attempt, "the turn runs");
    if claim.turn.on_behalf_of.is_some() {
        return invocation::drive(services, claim).await;
    }
    let task = claim.kind.zip(claim.token.job.task);
    if let Some((TaskKind::Run, run)) = task {
        return (services.engine)(services, claim, run).await;
    }
    let (config, id) = (services.ledger.config(), &claim.session.agent);
    let gone = || Stop::Failed(briefing::unknown_agent(&config, id.as_str()));
    let agent = config.agents.get(id).ok_or_else(gone)?.clone();
    let Services {
        model_permits,
        tool_permits,
        parked,
        tools,
        drain,
        ..
    } = services;
    let machine = Machine {
        config,
        agent,
        model_permits,
        tool_permits,
        parked,
        tools,
        drain,
    };
    let (token, opening, chat) = (claim.token.clone(), claim.opening, claim.origin.address.clone());
    let port = port::Local {
        services,
        token,
        opening,
        chat,
    };
    match task {
        Some((TaskKind::Prompt, task)) => {
            Runner::open(machine, &port, claim)
                .await?
                .answer_bare(services.ledger.store(), task)
                .await
        }
        _ => work(machine, &port, claim).await,
    }
}

/// Works on a claimed turn until it ends or waits. This is all that a worker runs of it, too.
pub async fn work(machine: Machine<'_>, port: &dyn Port, claim: Claim) -> Result<(), Stop> {
    let mut next = Some(claim.turn.clone());
    let mut runner = Runner::open(machine, port, claim).await?;
    let program = runner.scope.agent.runtime.program().cloned();
    if let Some(program) = program.filter(|_| runner.scope.origin.uses_services()) {
        let Scope {
            config, agent, origin, ..
        } = &runner.scope;
        policy::may_grant(config, origin.access, Grant::OutsideAgent(agent.id.as_str())).map_err(Stop::failed)?;
        return runner.drive_program(&program, next).await;
    }
    let toolbox = toolbox(&runner.scope, runner.machine.tools).await;
    let system = prompt::system(&runner.scope, &runner.audience, &toolbox)?;
    while let Some(turn) = next {
        runner.catch_up()?;
        next = match &turn.calls {
            Some(open) => runner.run_calls(&toolbox, &turn, open).await?,
            None => runner.think(&toolbox, &system).await?,
        };
    }
    Ok(())
}

async fn toolbox(scope: &Scope, extra: &[Arc<dyn Tool>]) -> Toolbox {
    let served = tools::mcp_tools(scope).await;
    Toolbox::new(scope, extra.iter().cloned().chain(served)).with_search(scope)
}

/// A claimed turn, and the part of its session that models still see.
struct Runner<'a> {
    machine: Machine<'a>,
    port: &'a dyn Port,
    job: Job,
    tenant: Tenant,
    scope: Scope,
    audience: Audience,
    session: Session,
    /// The journal from the session's window on.
    entries: Vec<Entry>,
    /// The entry that started the job. Compaction never hides it.
    opening: u64,
    /// That entry, once it lies before the window.
    dropped_opening: Option<Entry>,
}

impl<'a> Runner<'a> {
    async fn open(machine: Machine<'a>, port: &'a dyn Port, claim: Claim) -> Result<Self, Stop> {
        let Claim {
            token,
            session,
            turn,
            origin,
            reports,
            opening,
            audience,
            checkout,
            ..
        } = claim;
        let (config, agent, delegated) = (machine.config.clone(), machine.agent.clone(), session.owner.is_some());
        let scope = Scope {
            workspace: Workspace::open(&config, &agent, &origin, delegated)?,
            blobs: port.blobs().clone(),
            session: session.key.clone(),
            session_kind: session.kind(),
            job: Some(token.job),
            received: Vec::new(),
            config,
            agent,
            origin,
            delegated,
            reports,
        };
        if let Some(checkout) = checkout {
            // Few turns need it, and every turn would carry its size.
            let prepared = Box::pin(projects::prepare(
                &scope.config,
                &scope.agent,
                scope.origin.access,
                &checkout,
            ));
            let failed = |error: ProjectError| Stop::failed(error.notice(&checkout.worktree.project));
            scope.workspace.enter(prepared.await.map_err(failed)?)?;
        }
        let (job, tenant, entries) = (token.job, turn.tenant, Vec::new());
        let mut runner = Self {
            machine,
            port,
            job,
            tenant,
            scope,
            audience,
            session,
            entries,
            opening,
            dropped_opening: None,
        };
        runner.catch_up()?;
        runner.begin_job();
        runner.receive_files(&turn).await?;
        Ok(runner)
    }

    /// Sets the workspace and the model by the entry that started the job.
    fn begin_job(&mut self) {
        let mut entries = self.dropped_opening.iter().chain(&self.entries);
        let began = entries.find(|entry| entry.seq == self.opening);
        let since = began.map_or(self.session.updated, |entry| entry.at);
        self.scope.workspace.work_for(&self.session, self.job, since);
        self.scope.agent = prompt::agent(&self.scope.agent, &self.session, began);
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
        let place = move |workspace: &Workspace, blobs: &Blobs| {
            Ok::<_, String>(new.iter().try_for_each(|it| workspace.place(blobs, it)))
        };
        let placed = tools::blocking(&self.scope, place).await;
        Ok(placed.map_err(|crash| Stop::Failed(Notice::Verbatim(crash)))??)
    }

    /// Reads what the ledger has added to the session.
    fn catch_up(&mut self) -> Result<(), Stop> {
        let Unread {
            session,
            entries,
            opening,
        } = self.port.unread(self.entries.last().map_or(0, |last| last.seq))?;
        self.entries.extend(entries);
        self.entries.retain(|entry| entry.seq >= session.window);
        (self.session, self.dropped_opening) = (session, opening);
        let entries = self.dropped_opening.iter_mut().chain(&mut self.entries);
        self.session.withhold(entries, think::WORDS.part("withheld"));
        Ok(())
    }

    /// Applies a command after which the turn must go on.
    async fn write(&self, command: Command) -> Result<(), Stop> {
        self.port.apply(vec![command]).await?.map(drop).ok_or(Stop::Over)
    }

    /// Waits for a slot to start a step in. A wait is told to the ledger, so that it costs the task no time.
    async fn permit(&self, permits: &Permits) -> Result<Permit, Stop> {
        self.permit_among(permits, self.scope.config.limits.max_concurrent)
            .await
    }

    async fn permit_among(&self, permits: &Permits, size: usize) -> Result<Permit, Stop> {
        if self.machine.drain.is_cancelled() {
            return Err(Stop::Paused);
        }
        let queued = match permits.take(size, self.tenant, self.job.lane()) {
            Ok(permit) => return Ok(permit),
            Err(queued) => queued,
        };
        let (paused, permit) = tokio::join!(
            self.write(Command::Pause),
            self.machine.drain.run_until_cancelled(queued)
        );
        paused?;
        permit.and_then(Result::ok).ok_or(Stop::Paused)
    }
}
