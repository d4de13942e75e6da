//! A claimed turn of a run: whose it is, and its way to the ledger.

use std::sync::{Arc, OnceLock};

use super::{bridge::Bridge, log::Log, timers::Alarms};
use crate::{
    config::{Agent, Config},
    domain::*,
    ledger::{self, Claim, LedgerError, Txn, briefing},
    store::{
        Store,
        tables::{RUNS, TASKS},
    },
    turn::{Services, Stop, Variables},
    workspace::Workspace,
};

pub struct RunContext<'a> {
    pub services: &'a Services,
    pub config: Arc<Config>,
    /// The agent whose task the run is.
    pub agent: Arc<Agent>,
    pub token: Token,
    pub turn: Turn,
    pub origin: Origin,
    pub task: Task,
    pub run: Run,
    pub variables: Variables,
    pub log: Log,
    pub alarms: Alarms,
    pub bridge: OnceLock<Result<Bridge, String>>,
    workspace: OnceLock<Result<Workspace, String>>,
    /// Of its chat.
    pub language: Language,
}

impl<'a> RunContext<'a> {
    pub fn open(services: &'a Services, claim: Claim, task: TaskId) -> Result<Self, Stop> {
        let config = services.ledger.config();
        let store = services.ledger.store();
        let gone = || Stop::Failed(briefing::unknown_agent(&config, claim.session.agent.as_str()));
        let language = ledger::language_of(store, &config, &claim.origin.address)?;
        Ok(Self {
            agent: config.agents.get(&claim.session.agent).ok_or_else(gone)?.clone(),
            variables: services.environments.of(task),
            run: RUNS.need(store, &task)?,
            task: TASKS.need(store, &task)?,
            token: claim.token,
            turn: claim.turn,
            origin: claim.origin,
            log: Log::read(store, task)?,
            alarms: Alarms::default(),
            bridge: OnceLock::new(),
            workspace: OnceLock::new(),
            language,
            services,
            config,
        })
    }

    pub fn store(&self) -> &Store {
        self.services.ledger.store()
    }

    pub fn is_confined(&self) -> bool {
        self.run.starter != Starter::Operator
    }

    pub fn workspace(&self) -> Result<&Workspace, String> {
        let open =
            || Workspace::open(&self.config, &self.agent, &self.origin, true).map_err(|it| self.word(it.notice()));
        self.workspace.get_or_init(open).as_ref().map_err(String::clone)
    }

    /// A variable of the command that started the run.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    /// A notice in the language of the run's chat. The log holds text, since later steps can read it.
    pub fn word(&self, notice: impl Into<Notice>) -> String {
        notice.into().word(self.language)
    }

    /// Applies a command, after the log's entries that have not been sent.
    pub async fn write<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Txn, &Token) -> Result<T, LedgerError> + Send + 'static,
    ) -> Result<T, Stop> {
        self.send_notes();
        let token = self.token.clone();
        Ok(self.services.ledger.apply(move |txn| command(txn, &token)).await?)
    }

    /// Commands are applied in order, so these entries are in before any later one.
    pub fn send_notes(&self) {
        let entries = self.log.take_unsent();
        if !entries.is_empty() {
            let token = self.token.clone();
            let send = move |txn: &mut Txn| ledger::runs::log_steps(txn, &token, entries);
            drop(self.services.ledger.apply(send));
        }
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|crash| Err(crash.to_string()))
}
