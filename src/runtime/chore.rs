//! An actor for work that comes round again and again.

use std::{marker::PhantomData, time::Duration};

use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::Runtime;

pub(super) trait Chore: Default + Send + 'static {
    /// Whether it runs once more at a shutdown.
    const AT_SHUTDOWN: bool;

    /// How long to rest before each round, the first one too.
    fn rest(&self, runtime: &Runtime) -> Duration;

    fn run(&mut self, runtime: &Runtime) -> impl Future<Output = Result<(), ActorProcessingErr>> + Send;
}

pub(super) struct Every<C>(Runtime, PhantomData<fn() -> C>);

impl<C> Every<C> {
    pub fn new(runtime: &Runtime) -> Self {
        Self(runtime.clone(), PhantomData)
    }
}

impl<C> Clone for Every<C> {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl<C: Chore> Actor for Every<C> {
    type Msg = ();
    type State = C;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<()>, (): ()) -> Result<C, ActorProcessingErr> {
        let chore = C::default();
        drop(myself.send_after(chore.rest(&self.0), || ()));
        Ok(chore)
    }

    async fn handle(&self, myself: ActorRef<()>, (): (), chore: &mut C) -> Result<(), ActorProcessingErr> {
        chore.run(&self.0).await?;
        drop(myself.send_after(chore.rest(&self.0), || ()));
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<()>, chore: &mut C) -> Result<(), ActorProcessingErr> {
        if C::AT_SHUTDOWN { chore.run(&self.0).await } else { Ok(()) }
    }
}
