//! What a job waits for, stored on the task or request by which people see it.

use super::{Result, Txn};
use crate::{
    domain::*,
    store::tables::{REQUESTS, TASKS},
};

pub(super) fn get(txn: &Txn, job: Job) -> Result<Option<WaitingOn>> {
    Ok(match job.task {
        Some(id) => TASKS.need(txn, &id)?.waiting_on,
        None => REQUESTS.need(txn, &job.request)?.waiting_on,
    })
}

pub(super) fn set(txn: &mut Txn, job: Job, on: Option<WaitingOn>) -> Result<()> {
    if get(txn, job)? == on {
        return Ok(());
    }
    let Some(id) = job.task else {
        return txn.edit(&REQUESTS, &job.request, |request| request.waiting_on = on);
    };
    txn.emit(Event::Task(id));
    txn.edit(&TASKS, &id, |task| task.waiting_on = on)
}
