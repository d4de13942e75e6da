//! One server as one agent knows it, through all its restarts.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::{Answer, McpError, RemoteTool, connection::Connection, oauth::Tokens};
use crate::{
    config::{Config, McpServer},
    domain::AgentId,
};

/// How long turns wait for a server's first start. A slower one joins the turns that begin once it is up.
const FIRST_WAIT: Duration = Duration::from_secs(10);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

/// From the best to the worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Starting,
    Ready {
        tools: usize,
    },
    /// Why the last attempt to start it failed.
    Failed(String),
}

pub struct Server {
    pub(super) agent: AgentId,
    pub(super) settings: Arc<McpServer>,
    /// The latest, which says where agents write when the server next starts.
    pub(super) config: ArcSwap<Config>,
    /// Locked while connecting, so that parallel sessions start one process.
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    listing: Mutex<Listing>,
}

#[derive(Default)]
struct Listing {
    /// Kept while the server is down, so that an agent's tools stay the same from call to call.
    tools: Option<Arc<[RemoteTool]>>,
    /// A background attempt to connect is under way.
    busy: bool,
    /// Turns wait until the first attempt has ended, or until this time.
    first: Option<(CancellationToken, Instant)>,
    failure: Option<Failure>,
}

struct Failure {
    why: String,
    in_a_row: u32,
    retry_at: Instant,
    /// The version of the login that it failed with.
    login: Option<SystemTime>,
}

impl Server {
    pub(super) fn new(agent: AgentId, settings: Arc<McpServer>, config: Arc<Config>) -> Self {
        Self {
            agent,
            settings,
            config: config.into(),
            connection: Default::default(),
            listing: Mutex::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.settings.name
    }

    /// None until it is first needed.
    pub fn health(&self) -> Option<Health> {
        let listing = self.listing.lock();
        match (&listing.failure, &listing.tools) {
            (Some(failure), _) => Some(Health::Failed(failure.why.clone())),
            (None, Some(tools)) => Some(Health::Ready { tools: tools.len() }),
            (None, None) => listing.busy.then_some(Health::Starting),
        }
    }

    pub fn has_listed(&self) -> bool {
        self.listing.lock().tools.is_some()
    }

    /// The tools that it last listed. A server that is down is started again in the background.
    pub async fn tools(self: &Arc<Self>) -> Arc<[RemoteTool]> {
        let sound = self
            .connection
            .try_lock()
            .is_ok_and(|it| it.as_ref().is_some_and(|it| it.is_current()));
        if !sound && let Some(ended) = self.take_attempt() {
            let server = self.clone();
            tokio::spawn(async move {
                if let Err(error) = server.connect().await {
                    tracing::warn!(agent = %server.agent, "{error}");
                }
                server.listing.lock().busy = false;
                ended.cancel();
            });
        }
        let first = self.listing.lock().first.clone();
        if let Some((ended, deadline)) = first {
            tokio::time::timeout_at(deadline.into(), ended.cancelled()).await.ok();
        }
        self.listing.lock().tools.clone().unwrap_or_default()
    }

    pub async fn call(&self, tool: &RemoteTool, arguments: Map<String, Value>) -> Result<Answer, McpError> {
        match self.connect().await?.call(tool, arguments.clone()).await {
            // The connection had died unnoticed, and the call never ran.
            Err(McpError::Connect { .. }) => self.connect().await?.call(tool, arguments).await,
            outcome => outcome,
        }
    }

    /// If an attempt to connect is due: what to cancel when it has ended.
    fn take_attempt(&self) -> Option<CancellationToken> {
        let mut listing = self.listing.lock();
        if listing.busy {
            return None;
        }
        match &listing.failure {
            // A new login is a fresh start, for which the next turn waits.
            Some(failure) if failure.login != self.login() => listing.first = None,
            Some(failure) if failure.retry_at > Instant::now() => return None,
            _ => {}
        }
        listing.busy = true;
        let first = listing
            .first
            .get_or_insert_with(|| (CancellationToken::new(), Instant::now() + FIRST_WAIT));
        Some(first.0.clone())
    }

    fn login(&self) -> Option<SystemTime> {
        Tokens::of(&self.settings, &self.config.load().home)?.version()
    }

    async fn connect(&self) -> Result<Arc<Connection>, McpError> {
        let mut slot = self.connection.lock().await;
        if let Some(current) = slot.as_ref().filter(|connection| connection.is_current()) {
            return Ok(current.clone());
        }
        let alive = slot.take().filter(|connection| connection.is_alive());
        let attempt = async {
            // One that seems alive may have lost its session since it said that its tools changed.
            if let Some(connection) = alive
                && let Ok(tools) = connection.list().await
            {
                return Ok((connection, tools));
            }
            let connection = Arc::new(Connection::open(&self.settings, &self.config.load_full()).await?);
            connection.list().await.map(|tools| (connection, tools))
        };
        let limit = self.settings.connect_timeout;
        let late = |_| Err(format!("it was not ready within {}s", limit.as_secs()));
        let outcome = tokio::time::timeout(limit, Box::pin(attempt))
            .await
            .unwrap_or_else(late);
        let mut listing = self.listing.lock();
        match outcome {
            Ok((connection, tools)) => {
                listing.tools = Some(tools.into());
                listing.failure = None;
                Ok(slot.insert(connection).clone())
            }
            Err(why) => {
                let in_a_row = listing.failure.as_ref().map_or(0, |last| last.in_a_row + 1);
                let retry_at = Instant::now() + MAX_BACKOFF.min(Duration::from_secs(1 << in_a_row.min(6)));
                listing.failure = Some(Failure {
                    why: why.clone(),
                    in_a_row,
                    retry_at,
                    login: self.login(),
                });
                Err(McpError::Connect {
                    server: self.name().into(),
                    why,
                })
            }
        }
    }
}
