//! Commits the work of tasks in projects once they have ended, in whatever way, and removes their worktrees.

use std::collections::HashSet;

use ractor::ActorProcessingErr;
use tokio::{sync::broadcast::error::RecvError, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::{
    domain::{Event, Task, TaskId, TaskProject},
    ledger::{LedgerError, projects},
    projects::Worktree,
    sandbox::jobs,
    store::{
        StoreError,
        tables::{TASKS, WORKTREE_TASKS},
    },
};

/// Stopping a large plan ends all its tasks at once.
const AT_ONCE: usize = 4;

/// A team that has never had a project is spared a look at each of its tasks.
pub(super) fn is_needed(runtime: &Runtime) -> Result<bool, StoreError> {
    Ok(!runtime.config().projects.is_empty() || WORKTREE_TASKS.scan(&()).first(runtime.ledger().store())?.is_some())
}

pub(super) async fn run(runtime: Runtime, stop: CancellationToken) -> Result<(), ActorProcessingErr> {
    let store = runtime.ledger().store();
    // Listening starts before the rows are read, so that nothing falls between the two.
    let mut events = runtime.events();
    let mut changed = WORKTREE_TASKS.scan(&()).read(store)?;
    let mut closing = HashSet::new();
    let mut work = JoinSet::new();
    loop {
        while work.len() < AT_ONCE
            && let Some(id) = changed.pop()
        {
            if let Some(task) = TASKS.get(store, &id)?.filter(|task| !task.state.is_open())
                && let Some(project) = task.project.clone()
                && WORKTREE_TASKS
                    .get(store, &(project.worktree.name.clone(), id))?
                    .is_some()
                && closing.insert(id)
            {
                work.spawn(close(runtime.clone(), task, project));
            }
        }
        tokio::select! {
            Some(closed) = work.join_next() => {
                closing.remove(&closed??);
            }
            event = events.recv() => match event {
                Ok((_, Event::Task(id))) => changed.push(id),
                Ok(_) => {}
                Err(RecvError::Lagged(_)) => changed = WORKTREE_TASKS.scan(&()).read(store)?,
                Err(RecvError::Closed) => return Ok(()),
            },
            () = stop.cancelled() => break,
        }
    }
    // What the time to stop does not suffice for is done at the next start.
    while work.join_next().await.is_some() {}
    Ok(())
}

async fn close(runtime: Runtime, task: Task, project: TaskProject) -> Result<TaskId, LedgerError> {
    let (id, config, ledger) = (task.id, runtime.config(), runtime.ledger());
    // Nothing may go on writing there.
    jobs::end(&config.home, &[(task.session.clone(), task.job())]);
    let worktree = Worktree::lock(&config, &project.worktree).await;
    let changes = match project.changes {
        Some(changes) => changes,
        None => worktree.finish().await,
    };
    let is_saved = changes.error.is_none() && changes.changed_submodules.is_empty();
    let name = project.worktree.name.clone();
    let recorded = ledger.apply(move |txn| {
        projects::record_changes(txn, id, changes)?;
        projects::is_last_in(txn, &name, id)
    });
    if recorded.await? {
        if is_saved && let Err(error) = worktree.remove().await {
            tracing::warn!("the worktree of {id} was not removed: {error}");
        }
        let name = project.worktree.name;
        ledger.apply(move |txn| projects::forget(txn, &name, id)).await?;
    }
    Ok(id)
}
