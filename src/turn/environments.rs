//! The environments of the commands that started workflow runs. They hold keys, so they are never stored.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use crate::{domain::TaskId, ledger::Txn, store::tables::TASKS};

pub type Variables = Arc<HashMap<String, String>>;

#[derive(Default)]
pub struct Environments(Mutex<HashMap<TaskId, Variables>>);

impl Environments {
    /// Called within the command that makes the run runnable, so that its turn cannot start without them.
    pub fn keep(&self, txn: &Txn, run: TaskId, variables: HashMap<String, String>) {
        let mut kept = self.0.lock();
        kept.retain(|id, _| {
            TASKS
                .get(txn, id)
                .is_ok_and(|task| task.is_some_and(|task| task.state.is_open()))
        });
        kept.insert(run, variables.into());
    }

    pub fn of(&self, run: TaskId) -> Variables {
        self.0.lock().get(&run).cloned().unwrap_or_default()
    }

    pub fn forget(&self, run: TaskId) {
        self.0.lock().remove(&run);
    }
}
