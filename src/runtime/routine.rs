//! A long-running function as a supervised actor. Every actor but the agents and the root is one.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// How long it may take to finish what it is doing, such as a send, once it is told to stop.
const GRACE: Duration = Duration::from_secs(2);

type Work = dyn Fn(CancellationToken) -> BoxFuture<'static, Result<(), ActorProcessingErr>> + Send + Sync;

#[derive(Clone)]
pub(super) struct Routine(Arc<Work>);

impl Routine {
    /// `work` runs until its token is cancelled. If it fails or panics before, the actor dies and is restarted.
    pub fn new<T, F, E>(input: T, work: fn(T, CancellationToken) -> F) -> Self
    where
        T: Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<ActorProcessingErr> + 'static,
    {
        Self(Arc::new(move |stop| {
            work(input.clone(), stop).map(|ended| ended.map_err(Into::into)).boxed()
        }))
    }
}

impl Actor for Routine {
    /// Why the work failed.
    type Msg = String;
    type State = (CancellationToken, AbortOnDropHandle<()>);
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<String>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        let stop = CancellationToken::new();
        let work = std::panic::AssertUnwindSafe(self.0(stop.clone())).catch_unwind();
        let task = tokio::spawn(async move {
            match work.await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => _ = myself.cast(error.to_string()),
                Err(_) => _ = myself.cast("a panic".into()),
            }
        });
        Ok((stop, AbortOnDropHandle::new(task)))
    }

    async fn handle(&self, _: ActorRef<String>, why: String, _: &mut Self::State) -> Result<(), ActorProcessingErr> {
        Err(why.into())
    }

    async fn post_stop(&self, _: ActorRef<String>, (stop, task): &mut Self::State) -> Result<(), ActorProcessingErr> {
        stop.cancel();
        if tokio::time::timeout(GRACE, &mut *task).await.is_err() {
            task.abort();
            _ = task.await;
        }
        Ok(())
    }
}
