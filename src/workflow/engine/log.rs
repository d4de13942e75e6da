//! A run's log: what has happened, so that no later turn does it again.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

use super::{
    Flow, Halt,
    context::{RunContext, blocking},
    cost,
};
use crate::{
    domain::*,
    ledger::{self, LedgerError, Txn, briefing},
    notices::RunNotice,
    store::{Store, StoreError, tables::STEPS},
    turn::Stop,
};

/// Remarks that a run's report lists.
const MAX_REMARKS: usize = 20;

#[derive(Default)]
pub struct Log {
    /// The last entry of each key. Those of this turn have no `seq` yet.
    latest: Mutex<BTreeMap<String, Arc<StepEntry>>>,
    unsent: Mutex<Vec<StepEntry>>,
    /// What people should be told of even if the run completes, each with the state of its entry.
    remarks: Mutex<Vec<(StepState, Notice)>>,
    /// What each priced step cost, by key.
    pub costs: Mutex<BTreeMap<String, Value>>,
}

impl Log {
    pub fn read(store: &Store, run: TaskId) -> Result<Self, StoreError> {
        let log = Self::default();
        for entry in STEPS.scan(&run).read(store)? {
            log.learn(entry);
        }
        Ok(log)
    }

    pub fn entry(&self, key: &str) -> Option<Arc<StepEntry>> {
        self.latest.lock().get(key).cloned()
    }

    /// What an effect gave, if it has happened.
    pub fn recall(&self, key: &str) -> Option<Value> {
        self.entry(key)
            .filter(|entry| entry.state == StepState::Completed)
            .map(|entry| entry.value.clone())
    }

    /// The open entries whose keys start with `prefix`.
    pub fn open_under(&self, prefix: &str) -> Vec<Arc<StepEntry>> {
        let latest = self.latest.lock();
        let under = latest
            .range(prefix.to_string()..)
            .take_while(|(key, _)| key.starts_with(prefix));
        let open = under.map(|(_, entry)| entry).filter(|entry| entry.state.is_open());
        open.cloned().collect()
    }

    /// Logs without waiting. The entry leaves with the next command, or as soon as the engine waits for anything.
    pub fn note(&self, entry: StepEntry) {
        self.learn(entry.clone());
        self.unsent.lock().push(entry);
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

    pub fn take_unsent(&self) -> Vec<StepEntry> {
        std::mem::take(&mut *self.unsent.lock())
    }

    /// Takes in an entry that the ledger has.
    fn learn(&self, entry: StepEntry) {
        if entry.key.ends_with("#cost") {
            self.costs.lock().insert(entry.key.clone(), entry.value.clone());
        }
        self.remarks.lock().extend(remark(&entry).map(|it| (entry.state, it)));
        self.latest.lock().insert(entry.key.clone(), entry.into());
    }
}

fn remark(entry: &StepEntry) -> Option<Notice> {
    let step = || entry.key.clone();
    let why = || entry.reason.clone();
    Some(match entry.state {
        StepState::Skipped => RunNotice::Skipped {
            step: step(),
            why: why(),
        }
        .into(),
        StepState::Retrying => RunNotice::Retried {
            step: step(),
            why: why(),
        }
        .into(),
        StepState::Failed => RunNotice::PassedOver {
            step: step(),
            why: why(),
        }
        .into(),
        _ if entry.key.ends_with(WARNING_SUFFIX) => Notice::verbatim(entry.reason.as_str()),
        _ => return None,
    })
}

/// What was skipped, what failed and was passed over, and warnings. The summary of a failed run is its failure.
pub fn remarks(cx: &RunContext<'_>, ending: TaskState) -> Vec<String> {
    let remarks = cx.log.remarks.lock();
    let mut told = remarks
        .iter()
        .filter(|(state, _)| ending != TaskState::Failed || *state != StepState::Failed);
    let first = told.by_ref().take(MAX_REMARKS);
    let mut lines = Vec::from_iter(first.map(|(_, remark)| text::one_line(&cx.word(remark.clone()), 400)));
    if let count @ 1.. = told.count() {
        lines.push(cx.word(RunNotice::MoreRemarks { count }));
    }
    lines
}

/// The files of the run's completed tasks, less those that were reworked or rejected.
pub fn artifacts(cx: &RunContext<'_>) -> Result<Vec<FileRef>, Stop> {
    let mut tasks = Vec::from_iter(cx.log.latest.lock().values().filter_map(|entry| entry.task));
    tasks.sort_unstable();
    tasks.dedup();
    Ok(accepted_artifacts(&briefing::load(cx.store(), tasks)?))
}

/// Once this resolves, the step may change the outside world. The last step's result shares its commit.
pub async fn begin(cx: &RunContext<'_>, key: &str, failures: u64) -> Flow<()> {
    cx.log.note(StepEntry {
        failures,
        ..StepEntry::new(key, StepState::InFlight)
    });
    let entries = cx.log.take_unsent();
    let synced = cx.write(|txn, token| ledger::runs::log_steps(txn, token, entries).map(|()| txn.sync()));
    Ok(synced.await?)
}

/// Applies a command that fills in `entry`, and logs the entry in the same commit. A refusal fails the step.
pub async fn commit(
    cx: &RunContext<'_>,
    mut entry: StepEntry,
    command: impl FnOnce(&mut Txn, &Token, &mut StepEntry) -> Result<(), LedgerError> + Send + 'static,
) -> Flow<StepEntry> {
    let logged = cx.write(move |txn, token| {
        command(txn, token, &mut entry)?;
        ledger::runs::log_steps(txn, token, vec![entry.clone()]).map(|()| entry)
    });
    let entry = logged.await.map_err(|stop| {
        if let Stop::Failed(why) = stop {
            Halt::from(cx.word(why))
        } else {
            stop.into()
        }
    })?;
    cx.log.learn(entry.clone());
    Ok(entry)
}

/// Does file work once, off the async threads. A later turn gets the logged answer, whatever the files say by then.
pub async fn once(
    cx: &RunContext<'_>,
    key: &str,
    work: impl FnOnce() -> Result<Value, String> + Send + 'static,
) -> Flow<Value> {
    if let Some(value) = cx.log.recall(key) {
        return Ok(value);
    }
    let value = blocking(work).await?;
    cx.log.note(StepEntry::done(key, value.clone()));
    Ok(value)
}

/// Ends all that a step and those inside it have left open.
pub async fn abandon(cx: &RunContext<'_>, key: &str) -> Flow<()> {
    let open = ['#', '/', '~']
        .map(|mark| cx.log.open_under(&format!("{key}{mark}")))
        .concat();
    for entry in open {
        let cancelled = StepEntry {
            seq: 0,
            state: StepState::Cancelled,
            ..(*entry).clone()
        };
        commit(cx, cancelled, |txn, token, entry| {
            ledger::runs::drop_step(txn, token, entry)
        })
        .await?;
        // A task whose answer is not wanted has been paid for all the same.
        for task in briefing::load(cx.store(), entry.task)? {
            cost::price_task(cx, &entry.key, &task);
        }
    }
    Ok(())
}
