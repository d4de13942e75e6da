//! HTTP: the API, the OpenAI-compatible endpoint, and the checks in front of both.
//!
//! Every way to inspect or steer the team is written once, as a route. Commands call the same routes, over a socket
//! or in their own process. Routes read through [`Gateway::read`] and answer with views, never with stored rows.

pub mod acceptance;
mod agent_files;
pub mod agents;
pub mod approvals;
pub mod channels;
mod console;
mod error;
pub mod events;
mod export;
mod extract;
pub mod files;
mod guard;
mod hub;
mod invoke;
mod metrics;
mod openai;
pub mod outages;
pub mod presence;
mod prompts;
pub mod prune;
pub mod requests;
pub mod rooms;
mod route;
mod routing;
pub mod run_views;
pub mod runs;
pub mod schedules;
mod schema;
pub mod search;
mod server;
pub mod sessions;
pub mod sign_in;
pub mod status;
pub mod steering;
pub mod tasks;
pub mod usage;

use std::{ops::Deref, sync::Arc};

use axum::Router;
pub use error::{ApiError, ErrorBody};
use parking_lot::Mutex;
pub use server::{ServeError, Server};
use tokio_util::sync::CancellationToken;

use self::{extract::Json, route::Routes};
use crate::{
    config::{Config, Secret},
    domain::Timestamp,
    ledger::{LedgerError, Txn},
    runtime::Runtime,
    store::Store,
};

/// The body limit of a route that sets none: the longest message, with room for JSON's escapes.
const MAX_BODY_BYTES: usize = 8 << 20;
/// What chats and agents call a holder of the token.
const OPERATOR: &str = "an operator";
/// The name that stands for `agent:<id>:main`.
const MAIN_SESSION: &str = "main";

type Result<T, E = ApiError> = std::result::Result<T, E>;

/// The routes that need the token. Each file adds one line.
const PRIVATE: &[Routes] = &[
    agent_files::ROUTES,
    agents::ROUTES,
    approvals::ROUTES,
    channels::ROUTES,
    events::ROUTES,
    export::ROUTES,
    files::ROUTES,
    hub::ROUTES,
    invoke::ROUTES,
    metrics::ROUTES,
    openai::ROUTES,
    prompts::ROUTES,
    prune::ROUTES,
    requests::ROUTES,
    rooms::ROUTES,
    routing::ROUTES,
    runs::ROUTES,
    schedules::ROUTES,
    schema::ROUTES,
    search::ROUTES,
    sessions::ROUTES,
    sign_in::ROUTES,
    status::ROUTES,
    steering::ROUTES,
    tasks::ROUTES,
    usage::ROUTES,
];
/// The routes that need no token.
const PUBLIC: &[Routes] = &[console::PUBLIC, sign_in::PUBLIC, status::PUBLIC];

/// What every route is given.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

pub struct Shared {
    pub runtime: Runtime,
    started: Timestamp,
    /// Why the config on disk is not the one in use.
    config_error: Mutex<Option<String>>,
    /// The operators' token while the config names none.
    generated_token: Mutex<Option<Secret>>,
    codes: sign_in::Codes,
    /// The listener has closed: endless responses must end.
    closing: CancellationToken,
    /// The runtime has stopped: nothing that is awaited will come.
    stopped: CancellationToken,
}

impl Deref for Gateway {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Gateway {
    pub fn new(runtime: Runtime) -> Self {
        Self(Arc::new(Shared {
            runtime,
            started: Timestamp::now(),
            config_error: Mutex::default(),
            generated_token: Mutex::default(),
            codes: sign_in::Codes::default(),
            closing: CancellationToken::new(),
            stopped: CancellationToken::new(),
        }))
    }

    /// Every route with no check in front, for callers in this process.
    pub fn local_router(&self) -> Router {
        route::router(self, None)
    }

    /// Has `status` say why a saved config was not applied, or stop saying so.
    pub fn set_config_error(&self, error: Option<String>) {
        *self.config_error.lock() = error;
    }

    /// Lets the runtime's steps in flight finish, then tells whoever still waits for an answer.
    pub async fn shutdown(&self) {
        self.runtime.shutdown().await;
        self.stopped.cancel();
    }

    fn config(&self) -> Arc<Config> {
        self.runtime.config()
    }

    /// Rows that may not be synced yet: for decisions, and for what is known to be on disk.
    fn store(&self) -> &Store {
        self.runtime.ledger().store()
    }

    /// Reads rows that are about to leave the process.
    async fn read<T>(&self, read: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        self.runtime.ledger().read(read).await
    }

    /// As [`Gateway::read`], with the rows that retention has archived.
    async fn read_history<T>(&self, read: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        self.read(|_| read(&self.runtime.history())).await
    }

    /// Applies an operator's command, and resolves once it is on disk.
    async fn steer<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Txn) -> Result<T, LedgerError> + Send + 'static,
    ) -> Result<T> {
        let synced = |txn: &mut Txn| {
            txn.sync();
            command(txn)
        };
        Ok(self.runtime.ledger().apply(synced).await?)
    }
}
