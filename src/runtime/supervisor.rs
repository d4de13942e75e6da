//! The root of the actor tree. It restarts a child that dies, with backoff, and leaves the others alone.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::BoxFuture};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr, SupervisionEvent};

const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A child that lived this long was healthy, and its next restart is quick again.
const HEALTHY: Duration = Duration::from_secs(60);
/// How long a child may take to stop by itself.
const STOP: Duration = Duration::from_secs(3);

type Start = Box<dyn Fn(ActorCell) -> BoxFuture<'static, Result<ActorCell, SpawnErr>> + Send + Sync>;

pub(super) struct Supervisor(ActorRef<Message>);

impl Supervisor {
    pub async fn start() -> Self {
        // Actors are unnamed, because ractor's registry of names is shared by the whole process.
        Self(
            Actor::spawn(None, Root, ())
                .await
                .expect("the root's start cannot fail")
                .0,
        )
    }

    /// Keeps an actor running under this name, unless one already is.
    pub fn keep<A: Actor<Arguments = ()> + Clone>(&self, name: &str, actor: A) {
        let start: Start = Box::new(move |root| {
            let spawned = Actor::spawn_linked(None, actor.clone(), (), root);
            spawned
                .map(|spawned| spawned.map(|(child, _)| child.get_cell()))
                .boxed()
        });
        _ = self.0.cast(Message::Keep(name.into(), start));
    }

    /// Stops an actor for good. It is gone before any that is kept afterwards starts.
    pub fn dismiss(&self, name: &str) {
        _ = self.0.cast(Message::Dismiss(name.into()));
    }

    pub async fn stop(&self) {
        _ = self.0.drain_and_wait(None).await;
    }
}

enum Message {
    Keep(String, Start),
    Restart(String),
    Dismiss(String),
}

struct Child {
    start: Start,
    actor: Option<ActorCell>,
    started: Instant,
    wait: Duration,
}

impl Child {
    async fn launch(&mut self, name: String, root: &ActorRef<Message>) {
        self.started = Instant::now();
        match (self.start)(root.get_cell()).await {
            Ok(actor) => self.actor = Some(actor),
            Err(error) => self.died(name, root, &error.to_string()),
        }
    }

    fn died(&mut self, name: String, root: &ActorRef<Message>, why: &str) {
        self.actor = None;
        self.wait = if self.started.elapsed() > HEALTHY {
            FIRST_WAIT
        } else {
            (self.wait * 2).min(LONGEST_WAIT)
        };
        tracing::error!("{name} stopped ({why}) and restarts in {:?}", self.wait);
        drop(root.send_after(self.wait, move || Message::Restart(name)));
    }

    async fn stop(self) {
        if let Some(actor) = self.actor
            && actor.stop_and_wait(None, Some(STOP)).await.is_err()
        {
            actor.kill();
        }
    }
}

struct Root;

impl Actor for Root {
    type Msg = Message;
    type State = HashMap<String, Child>;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        Ok(HashMap::new())
    }

    async fn handle(
        &self,
        root: ActorRef<Message>,
        message: Message,
        children: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Keep(name, start) if !children.contains_key(&name) => {
                let child = Child {
                    start,
                    actor: None,
                    started: Instant::now(),
                    wait: FIRST_WAIT,
                };
                children.entry(name.clone()).or_insert(child).launch(name, &root).await;
            }
            Message::Keep(..) => {}
            Message::Restart(name) => {
                if let Some(child) = children.get_mut(&name).filter(|child| child.actor.is_none()) {
                    child.launch(name, &root).await;
                }
            }
            Message::Dismiss(name) => {
                if let Some(child) = children.remove(&name) {
                    child.stop().await;
                }
            }
        }
        Ok(())
    }

    /// ractor's default would stop the root, and with it every other child.
    async fn handle_supervisor_evt(
        &self,
        root: ActorRef<Message>,
        event: SupervisionEvent,
        children: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let (dead, why) = match event {
            SupervisionEvent::ActorFailed(actor, error) => (actor, error.to_string()),
            SupervisionEvent::ActorTerminated(actor, _, reason) => (actor, reason.unwrap_or_default()),
            _ => return Ok(()),
        };
        if let Some((name, child)) = children
            .iter_mut()
            .find(|(_, child)| child.actor.as_ref() == Some(&dead))
        {
            child.died(name.clone(), &root, &why);
        }
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<Message>, children: &mut Self::State) -> Result<(), ActorProcessingErr> {
        futures_util::future::join_all(children.drain().map(|(_, child)| child.stop())).await;
        Ok(())
    }
}
