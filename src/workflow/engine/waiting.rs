//! Waiting without unwinding, while a command or another branch is running.

use tokio::sync::broadcast::error::RecvError;

use super::{Flow, Halt, context::RunContext};
use crate::domain::*;

/// For a caller that cannot unwind, because a command or another branch is running: tries again at each change
/// that could end the wait.
pub async fn wait_here<T, F: Future<Output = Flow<T>>>(cx: &RunContext<'_>, attempt: impl Fn() -> F) -> Flow<T> {
    loop {
        let changed = change(cx);
        match attempt().await {
            Err(Halt::Wait) => changed.await,
            done => return done,
        }
    }
}

/// Resolves when a task other than the run, or an approval, has changed since this call.
pub fn change(cx: &RunContext<'_>) -> impl Future<Output = ()> + use<> {
    let (mut events, own) = (cx.services.events.subscribe(), cx.task.id);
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
