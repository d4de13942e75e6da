//! A claimed turn of a run: its log, and its way to the ledger.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::broadcast::error::RecvError;

use super::{Flow, Halt, bridge::Bridge};
use crate::{
    config::{Agent, Config},
    domain::*,
    ledger::{self, Claim, LedgerError, Txn, briefing},
    store::{
        Store,
        tables::{RUNS, STEPS, TASKS},
    },
    turn::{Services, Stop, Variables},
    workspace::Workspace,
};

/// Remarks that a run's report lists.
const MAX_REMARKS: usize = 20;

pub struct RunContext<'a> {
    pub services: &'a Services,
    pub config: Arc<Config>,
    /// The agent whose task the run is.
    pub agent: Arc<Agent>,
    pub token: Token,
    pub origin: Origin,
    pub task: Task,
    pub run: Run,
    pub variables: Variables,
    /// The last entry of each key. Those of this turn have no `seq` yet.
    log: Mutex<BTreeMap<String, Arc<StepEntry>>>,
    unsent: Mutex<Vec<StepEntry>>,
    remarks: Mutex<Vec<String>>,
    /// What each priced step cost, by key.
    pub costs: Mutex<BTreeMap<String, Value>>,
    workspace: OnceLock<Result<Workspace, String>>,
    pub bridge: OnceLock<Result<Bridge, String>>,
}

impl<'a> RunContext<'a> {
    pub fn open(services: &'a Services, claim: Claim, task: TaskId) -> Result<Self, Stop> {
        let (config, store) = (services.ledger.config(), services.ledger.store());
        let gone = || Stop::Failed(briefing::unknown_agent(&config, claim.session.agent.as_str()));
        let host = Self {
            agent: config.agents.get(&claim.session.agent).ok_or_else(gone)?.clone(),
            variables: services.environments.of(task),
            run: RUNS.need(store, &task)?,
            task: TASKS.need(store, &task)?,
            token: claim.token,
            origin: claim.origin,
            log: Mutex::default(),
            unsent: Mutex::default(),
            remarks: Mutex::default(),
            costs: Mutex::default(),
            workspace: OnceLock::new(),
            bridge: OnceLock::new(),
            services,
            config,
        };
        STEPS
            .scan(&task)
            .read(store)?
            .into_iter()
            .for_each(|entry| host.learn(entry));
        Ok(host)
    }

    pub fn store(&self) -> &Store {
        self.services.ledger.store()
    }

    pub fn is_confined(&self) -> bool {
        self.run.starter != Starter::Operator
    }

    pub fn workspace(&self) -> Result<&Workspace, String> {
        let open = || Workspace::open(&self.config, &self.agent, &self.origin, true).map_err(|it| it.to_string());
        self.workspace.get_or_init(open).as_ref().map_err(String::clone)
    }

    /// A variable of the command that started the run.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    pub fn entry(&self, key: &str) -> Option<Arc<StepEntry>> {
        self.log.lock().get(key).cloned()
    }

    /// What an effect gave, if it has happened.
    pub fn recall(&self, key: &str) -> Option<Value> {
        self.entry(key)
            .filter(|entry| entry.state == StepState::Completed)
            .map(|entry| entry.value.clone())
    }

    /// Takes in an entry that the ledger has.
    pub fn learn(&self, entry: StepEntry) {
        if entry.key.ends_with("#cost") {
            self.costs.lock().insert(entry.key.clone(), entry.value.clone());
        }
        self.remarks.lock().extend(entry.remark());
        self.log.lock().insert(entry.key.clone(), entry.into());
    }

    /// Logs without waiting. The entry leaves with the next command, or as soon as the engine waits for anything.
    pub fn note(&self, entry: StepEntry) {
        self.learn(entry.clone());
        self.unsent.lock().push(entry);
    }

    /// Commands are applied in order, so these entries are in before any later one.
    pub fn send_notes(&self) {
        let (entries, token) = (std::mem::take(&mut *self.unsent.lock()), self.token.clone());
        if !entries.is_empty() {
            drop(
                self.services
                    .ledger
                    .apply(move |txn| ledger::runs::log_steps(txn, &token, entries)),
            );
        }
    }

    /// Logs, once, something that people should know.
    pub fn warn(&self, key: &str, warning: String) {
        let key = format!("{key}{WARNING_SUFFIX}");
        if self.entry(&key).is_none() {
            self.note(StepEntry {
                reason: warning,
                ..StepEntry::new(&key, StepState::Completed)
            });
        }
    }

    /// Once this resolves, the step may change the outside world. The last step's result shares its commit.
    pub async fn begin(&self, key: &str, failures: u64) -> Flow<()> {
        self.note(StepEntry {
            failures,
            ..StepEntry::new(key, StepState::InFlight)
        });
        let entries = std::mem::take(&mut *self.unsent.lock());
        Ok(self
            .write(|txn, token| ledger::runs::log_steps(txn, token, entries).map(|()| txn.sync()))
            .await?)
    }

    /// Applies a command that fills in `entry`, and logs the entry in the same commit. A refusal fails the step.
    pub async fn commit(
        &self,
        mut entry: StepEntry,
        command: impl FnOnce(&mut Txn, &Token, &mut StepEntry) -> Result<(), LedgerError> + Send + 'static,
    ) -> Flow<StepEntry> {
        let logged = self.write(move |txn, token| {
            command(txn, token, &mut entry)?;
            ledger::runs::log_steps(txn, token, vec![entry.clone()]).map(|()| entry)
        });
        let entry = logged.await.map_err(|stop| {
            if let Stop::Failed(why) = stop {
                Halt::from(why.to_string())
            } else {
                stop.into()
            }
        })?;
        self.learn(entry.clone());
        Ok(entry)
    }

    pub async fn write<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Txn, &Token) -> Result<T, LedgerError> + Send + 'static,
    ) -> Result<T, Stop> {
        self.send_notes();
        let token = self.token.clone();
        Ok(self.services.ledger.apply(move |txn| command(txn, &token)).await?)
    }

    /// Does file work once, off the async threads. A later turn gets the logged answer, whatever the files say by then.
    pub async fn once(&self, key: &str, work: impl FnOnce() -> Result<Value, String> + Send + 'static) -> Flow<Value> {
        if let Some(value) = self.recall(key) {
            return Ok(value);
        }
        let value = blocking(work).await?;
        self.note(StepEntry::done(key, value.clone()));
        Ok(value)
    }

    /// Ends all that a step and those inside it have left open.
    pub async fn abandon(&self, key: &str) -> Flow<()> {
        let open: Vec<Arc<StepEntry>> = {
            let log = self.log.lock();
            let inside = ['#', '/', '~'].into_iter().flat_map(|mark| {
                let prefix = format!("{key}{mark}");
                log.range(prefix.clone()..)
                    .take_while(move |(key, _)| key.starts_with(&prefix))
            });
            inside
                .map(|(_, entry)| entry)
                .filter(|entry| entry.state.is_open())
                .cloned()
                .collect()
        };
        for entry in open {
            let cancelled = StepEntry {
                seq: 0,
                state: StepState::Cancelled,
                ..(*entry).clone()
            };
            self.commit(cancelled, |txn, token, entry| {
                ledger::runs::drop_step(txn, token, entry)
            })
            .await?;
            // A task whose answer is not wanted has been paid for all the same.
            briefing::load(self.store(), entry.task)?
                .iter()
                .for_each(|task| self.price_task(&entry.key, task));
        }
        Ok(())
    }

    /// For a caller that cannot unwind, because a command or another branch is running: tries again at each change
    /// that could end the wait.
    pub async fn wait_here<T, F: Future<Output = Flow<T>>>(&self, attempt: impl Fn() -> F) -> Flow<T> {
        loop {
            let changed = self.change();
            match attempt().await {
                Err(Halt::Wait) => changed.await,
                done => return done,
            }
        }
    }

    /// Resolves when a task other than the run, or an approval, has changed since this call.
    pub fn change(&self) -> impl Future<Output = ()> + use<> {
        let (mut events, own) = (self.services.events.subscribe(), self.task.id);
        async move {
            loop {
                match events.recv().await {
                    Ok((_, Event::Task(id))) if id != own => return,
                    Ok((_, Event::Question(_))) | Err(RecvError::Lagged(_)) => return,
                    Ok(_) => {}
                    Err(RecvError::Closed) => std::future::pending().await,
                }
            }
        }
    }

    /// Sleeps once: a later turn does not sleep again.
    pub async fn sleep(&self, key: &str, ms: u64) -> Flow<()> {
        if ms > 0 && self.entry(key).is_none() {
            let sleep = tokio::time::sleep(Duration::from_millis(ms));
            self.services
                .drain
                .run_until_cancelled(sleep)
                .await
                .ok_or(Stop::Paused)?;
            self.note(StepEntry::done(key, Value::Null));
        }
        Ok(())
    }

    /// What was skipped, what failed and was passed over, and warnings.
    pub fn remarks(&self) -> Vec<String> {
        let remarks = self.remarks.lock();
        let more = (remarks.len() > MAX_REMARKS).then(|| format!("and {} more", remarks.len() - MAX_REMARKS));
        remarks
            .iter()
            .take(MAX_REMARKS)
            .map(|remark| text::one_line(remark, 400))
            .chain(more)
            .collect()
    }

    /// The files of its completed tasks, less those that were reworked or rejected.
    pub fn artifacts(&self) -> Result<Vec<FileRef>, Stop> {
        let mut tasks = Vec::from_iter(self.log.lock().values().filter_map(|entry| entry.task));
        tasks.sort_unstable();
        tasks.dedup();
        Ok(accepted_artifacts(&briefing::load(self.store(), tasks)?))
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|crash| Err(crash.to_string()))
}
