//! Writes the ledger's memos into agents' daily notes, away from the turns that caused them.

use std::{sync::Arc, time::Duration};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio_util::task::AbortOnDropHandle;

use super::Runtime;
use crate::{
    config::Config,
    domain::{Event, Reach},
    store::tables::{MEMOS, Memo},
    workspace::Workspace,
};

/// Memos that one round takes.
const ROUND: usize = 1000;
/// The least time between rounds, so that under load many lines share one sync.
const REST: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(super) struct Scribe(pub Runtime);

impl Actor for Scribe {
    /// Write what is due, then answer.
    type Msg = ractor::RpcReplyPort<()>;
    type State = AbortOnDropHandle<()>;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Self::Msg>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        let runtime = self.0.clone();
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                // Listening starts before the round, so that nothing falls between the two.
                let mut events = runtime.events();
                _ = myself.call(|reply| reply, None).await;
                tokio::time::sleep(REST).await;
                while events.recv().await.is_ok_and(|(_, event)| !matches!(event, Event::Task(_) | Event::Request(_))) {
                }
            }
        })))
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        done: Self::Msg,
        _: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        self.write_all().await?;
        _ = done.send(());
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<Self::Msg>, _: &mut Self::State) -> Result<(), ActorProcessingErr> {
        self.write_all().await
    }
}

impl Scribe {
    async fn write_all(&self) -> Result<(), ActorProcessingErr> {
        loop {
            let memos = MEMOS.scan(&()).limit(ROUND).read(self.0.ledger().store())?;
            if memos.is_empty() {
                return Ok(());
            }
            let (config, numbers) = (self.0.config(), memos.iter().map(|memo| memo.number).collect::<Vec<_>>());
            tokio::task::spawn_blocking(move || write(&config, memos)).await?;
            let more = numbers.len() == ROUND;
            self.0.ledger().apply(move |txn| txn.forget_memos(&numbers)).await?;
            if !more {
                return Ok(());
            }
        }
    }
}

/// A line that cannot be written is logged and dropped: the task is still in the ledger, and the next line must not wait.
fn write(config: &Arc<Config>, memos: Vec<Memo>) {
    let mut files = indexmap::IndexMap::<_, (_, Vec<_>)>::new();
    for Memo { agent, origin, at, line, .. } in memos {
        let guest = (origin.access.reach == Reach::Guest).then(|| origin.address.clone());
        files.entry((agent, guest)).or_insert((origin, Vec::new())).1.push((at, line));
    }
    for ((id, _), (origin, lines)) in files {
        let Some(agent) = config.agents.get(&id) else { continue };
        if let Err(error) = Workspace::open(config, agent, &origin, true).and_then(|it| it.remember(&lines)) {
            tracing::warn!(agent = %id, "{} lines were not added to its notes: {error}", lines.len());
        }
    }
}
