//! One server as one agent knows it, through all its restarts.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::{Answer, McpError, RemoteTool, connection::Connection};
use crate::{
    config::{Config, McpServer},
    domain::AgentId,
};

/// How long turns wait for a server's first start. A slower one joins the turns that begin once it is up.
const FIRST_WAIT: Duration = Duration::from_secs(10);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

pub struct Server {
    pub(super) agent: AgentId,
    pub(super) settings: Arc<McpServer>,
    /// The latest, which says where agents write when the server next starts.
    pub(super) config: ArcSwap<Config>,
    /// Locked while connecting, so that parallel sessions start one process.
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    listing: Mutex<Listing>,
    /// Fires when the first attempt to connect has ended, one way or the other.
    tried: CancellationToken,
    first_needed: Instant,
}

#[derive(Default)]
struct Listing {
    /// Kept while the server is down, so that an agent's tools stay the same from call to call.
    tools: Option<Arc<[RemoteTool]>>,
    /// A background attempt to connect is under way.
    busy: bool,
    failures: u32,
    retry_at: Option<Instant>,
}

impl Server {
    pub(super) fn new(agent: AgentId, settings: Arc<McpServer>, config: Arc<Config>) -> Self {
        let (connection, listing, tried) = Default::default();
        Self {
            agent,
            settings,
            config: config.into(),
            connection,
            listing,
            tried,
            first_needed: Instant::now(),
        }
    }

    pub fn name(&self) -> &str {
        &self.settings.name
    }

    /// The tools that it last listed. A server that is down is started again in the background.
    pub async fn tools(self: &Arc<Self>) -> Arc<[RemoteTool]> {
        let sound = self
            .connection
            .try_lock()
            .is_ok_and(|it| it.as_ref().is_some_and(|it| it.is_current()));
        if !sound && self.take_attempt() {
            let server = self.clone();
            tokio::spawn(async move {
                if let Err(error) = server.connect().await {
                    tracing::warn!(agent = %server.agent, "{error}");
                }
                server.listing.lock().busy = false;
                server.tried.cancel();
            });
        }
        tokio::time::timeout_at((self.first_needed + FIRST_WAIT).into(), self.tried.cancelled())
            .await
            .ok();
        self.listing.lock().tools.clone().unwrap_or_default()
    }

    pub async fn call(&self, tool: &RemoteTool, arguments: Map<String, Value>) -> Result<Answer, McpError> {
        match self.connect().await?.call(&tool.name, &arguments).await {
            // The connection had died unnoticed, and the call never ran.
            Err(McpError::Connect { .. }) => self.connect().await?.call(&tool.name, &arguments).await,
            outcome => outcome,
        }
    }

    fn take_attempt(&self) -> bool {
        let mut listing = self.listing.lock();
        let due = !listing.busy && listing.retry_at.is_none_or(|at| at <= Instant::now());
        listing.busy |= due;
        due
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
        let outcome = tokio::time::timeout(limit, attempt).await.unwrap_or_else(late);
        let mut listing = self.listing.lock();
        match outcome {
            Ok((connection, tools)) => {
                (listing.tools, listing.failures, listing.retry_at) = (Some(tools.into()), 0, None);
                Ok(slot.insert(connection).clone())
            }
            Err(why) => {
                listing.retry_at =
                    Some(Instant::now() + MAX_BACKOFF.min(Duration::from_secs(1 << listing.failures.min(6))));
                listing.failures += 1;
                Err(McpError::Connect {
                    server: self.name().into(),
                    why,
                })
            }
        }
    }
}
