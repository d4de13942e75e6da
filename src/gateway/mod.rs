//! HTTP: the API, the OpenAI-compatible endpoint, and the checks in front of both.
//!
//! Every way to inspect or steer the team is written once, as a route. Commands call the same routes, over a socket
//! or in their own process. Routes read through [`Gateway::read`] and answer with views, never with stored rows.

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
pub mod presence;
mod prompts;
pub mod requests;
pub mod rooms;
mod routing;
pub mod run_views;
pub mod runs;
pub mod schedules;
mod schema;
mod server;
pub mod sessions;
pub mod sign_in;
pub mod status;
pub mod tasks;
pub mod usage;

use std::sync::Arc;

use axum::{Json, Router, extract::DefaultBodyLimit, middleware, routing::get};
pub use error::{ApiError, ErrorBody};
use parking_lot::Mutex;
pub use server::{ServeError, Server};
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;

use crate::{
    config::Config,
    domain::Timestamp,
    ledger::{LedgerError, Txn},
    runtime::Runtime,
    store::Store,
};

/// The body limit of a route that sets none: the longest message, with room for JSON's escapes.
const MAX_BODY_BYTES: usize = 8 << 20;
/// What chats and agents call a holder of the token.
const OPERATOR: &str = "an operator";

type Routes = OpenApiRouter<Gateway>;
type Result<T, E = ApiError> = std::result::Result<T, E>;

/// The routes that need the token. Each file adds one line.
fn routes() -> Routes {
    OpenApiRouter::with_openapi(schema::preamble())
        .merge(agent_files::routes())
        .merge(agents::routes())
        .merge(approvals::routes())
        .merge(channels::routes())
        .merge(events::routes())
        .merge(export::routes())
        .merge(files::routes())
        .merge(invoke::routes())
        .merge(hub::routes())
        .merge(metrics::routes())
        .merge(openai::routes())
        .merge(prompts::routes())
        .merge(requests::routes())
        .merge(rooms::routes())
        .merge(runs::routes())
        .merge(schedules::routes())
        .merge(routing::routes())
        .merge(sessions::routes())
        .merge(sign_in::routes())
        .merge(status::routes())
        .merge(tasks::routes())
        .merge(usage::routes())
}

/// The routes that need no token.
fn public_routes() -> Routes {
    OpenApiRouter::new().merge(console::public_routes()).merge(sign_in::public_routes()).merge(status::probes())
}

/// What every route is given.
#[derive(Clone)]
pub struct Gateway {
    pub runtime: Runtime,
    started: Timestamp,
    /// Why the config on disk is not the one in use.
    config_error: Arc<Mutex<Option<String>>>,
    codes: Arc<sign_in::Codes>,
    /// The listener has closed: endless responses must end.
    closing: CancellationToken,
    /// The runtime has stopped: nothing that is awaited will come.
    stopped: CancellationToken,
}

impl Gateway {
    pub fn new(runtime: Runtime) -> Self {
        let (closing, stopped) = (CancellationToken::new(), CancellationToken::new());
        Self {
            runtime,
            started: Timestamp::now(),
            config_error: Arc::default(),
            codes: Arc::default(),
            closing,
            stopped,
        }
    }

    /// Every route with no check in front, for callers in this process.
    pub fn local_router(&self) -> Router {
        self.router(|private| private)
    }

    fn router(&self, protect: impl FnOnce(Router<Self>) -> Router<Self>) -> Router {
        let (private, mut description) = routes().split_for_parts();
        let (public, more) = public_routes().split_for_parts();
        description.merge(more);
        let description = Arc::new(description);
        let describe = get(move || std::future::ready(Json(description.clone())));
        protect(private.route("/openapi.json", describe).fallback(error::no_such_route))
            .merge(public)
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(middleware::map_response(error::as_json))
            .with_state(self.clone())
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
