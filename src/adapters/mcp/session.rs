//! Opening a session in whichever transport and revision a server speaks, and reading rmcp's errors.

use std::{sync::Arc, time::Duration};

use rmcp::{
    ClientCacheConfig, ClientHandler, ClientLifecycleMode, ErrorData, Peer, RoleClient, ServiceError,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, SubscriptionFilter},
    service::{ClientInitializeError, NotificationContext, RunningService},
    transport::{DynamicTransportError, Transport},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    duplex::Duplex,
    endpoint::Endpoint,
    http::{self, HttpError},
    oauth::Tokens,
    wire::{Fault, Signals},
};
use crate::{
    config::{Config, McpHttp, McpServer, McpTransport, Program},
    launch,
};

const LISTEN_AGAIN: Duration = Duration::from_secs(10);

/// Dropping it ends the session.
pub(super) struct Session {
    pub client: RunningService<RoleClient, Handler>,
    pub signals: Arc<Signals>,
    _subscription: Option<AbortOnDropHandle<()>>,
}

pub(super) struct Handler(Arc<Signals>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let us = Implementation::new("clawcrew", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), us)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.note_change();
    }
}

/// The greeting of the revisions up to 2025-11-25 comes first. A newer server must answer it, if only with a refusal,
/// whereas older ones may ignore the request that replaced it, or die of it.
fn lifecycles() -> [ClientLifecycleMode; 2] {
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    [
        ClientLifecycleMode::Initialize,
        ClientLifecycleMode::Discover { preferred_versions },
    ]
}

impl Session {
    /// If nothing works, the fault is that of the first try.
    pub async fn open(settings: &McpServer, config: &Config, tokens: Option<Arc<Tokens>>) -> Result<Self, Fault> {
        match &settings.transport {
            McpTransport::Stdio(program) => Self::with_program(settings, program, config).await,
            McpTransport::Http(http) => {
                let endpoint = Endpoint::new(http, tokens).map_err(Fault::Undelivered)?;
                Self::with_endpoint(Arc::new(endpoint), http.kind).await
            }
        }
    }

    async fn with_program(settings: &McpServer, program: &Program, config: &Config) -> Result<Self, Fault> {
        let [older, newer] = lifecycles();
        let start = |lifecycle| async move {
            let process = spawn(settings, program, config).await.map_err(Fault::Undelivered)?;
            let signals = Arc::<Signals>::default();
            Self::begin(Duplex::stdio(process, signals.clone()), signals, lifecycle).await
        };
        match start(older).await {
            Err(first @ Fault::Refused(_)) => start(newer).await.map_err(|_| first),
            outcome => outcome,
        }
    }

    async fn with_endpoint(endpoint: Arc<Endpoint>, kind: McpHttp) -> Result<Self, Fault> {
        let mut first = None;
        for lifecycle in lifecycles().into_iter().filter(|_| kind != McpHttp::Sse) {
            let signals = Arc::<Signals>::default();
            match Self::begin(http::transport(endpoint.clone(), signals.clone()), signals, lifecycle).await {
                Ok(session) => return Ok(session),
                Err(fault @ (Fault::Undelivered(_) | Fault::Unauthorized(_))) => return Err(fault),
                Err(fault) => first = first.or(Some(fault)),
            }
        }
        let over_sse = async {
            let signals = Arc::<Signals>::default();
            Self::begin(
                Duplex::sse(endpoint, signals.clone()).await?,
                signals,
                ClientLifecycleMode::Initialize,
            )
            .await
        };
        match first {
            Some(first) if kind == McpHttp::Streamable => Err(first),
            first => over_sse.await.map_err(|fault| match fault {
                // It does speak SSE.
                Fault::Unauthorized(_) | Fault::Refused(_) => fault,
                _ => first.unwrap_or(fault),
            }),
        }
    }

    async fn begin<T>(transport: T, signals: Arc<Signals>, lifecycle: ClientLifecycleMode) -> Result<Self, Fault>
    where
        T: Transport<RoleClient> + 'static,
    {
        let begun = rmcp::serve_client_with_lifecycle(Handler(signals.clone()), transport, lifecycle).await;
        let client = begun.map_err(|error| match error {
            ClientInitializeError::TransportError { error, .. } => unsent(&error, &signals),
            ClientInitializeError::JsonRpcError(error) => Fault::Refused(words(&error)),
            ClientInitializeError::ConnectionClosed(_) => closed(&signals),
            ClientInitializeError::ExpectedInitResult(_) | ClientInitializeError::ResponseDecode { .. } => {
                Fault::Refused("its greeting names no version of MCP".into())
            }
            error => Fault::Refused(error.to_string()),
        })?;
        // `Server` keeps the list, and asks only when it must hear from the server itself.
        client.set_response_cache_config(ClientCacheConfig::disabled()).await;
        let announces_changes = client.peer_info().is_some_and(|server| {
            let tools = server.capabilities.tools.as_ref();
            !server.protocol_version.has_initialize() && tools.is_some_and(|tools| tools.list_changed == Some(true))
        });
        let listen = || AbortOnDropHandle::new(tokio::spawn(subscribe(client.peer().clone(), signals.clone())));
        Ok(Self {
            _subscription: announces_changes.then(listen),
            client,
            signals,
        })
    }

    pub fn is_alive(&self) -> bool {
        self.signals.why_ended().is_none() && !self.client.is_transport_closed()
    }

    pub fn fault(&self, error: ServiceError) -> Fault {
        match error {
            ServiceError::McpError(error) => match words(&error) {
                why if why.to_lowercase().contains("session id") => Fault::Rejected(why),
                why => Fault::Refused(why),
            },
            ServiceError::TransportSend(error) => unsent(&error, &self.signals),
            ServiceError::TransportClosed => closed(&self.signals),
            error => Fault::Refused(format!(
                "the request was answered and may have taken effect, but the answer cannot be used: {error}"
            )),
        }
    }
}

async fn spawn(settings: &McpServer, program: &Program, config: &Config) -> Result<crate::sandbox::Process, String> {
    let (command, folder) = launch::server(config, settings, program).map_err(|error| error.to_string())?;
    if program.cwd.is_none() {
        let made = tokio::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .await;
        made.map_err(|error| format!("cannot make {}: {error}", folder.display()))?;
    }
    command.spawn().await.map_err(|error| error.to_string())
}

/// Since 2026-07-28, a server tells of changes only those who have asked.
async fn subscribe(server: Peer<RoleClient>, signals: Arc<Signals>) {
    let mut filter = SubscriptionFilter::default();
    filter.tools_list_changed = Some(true);
    loop {
        if let Ok(mut changes) = server.listen(filter.clone()).await {
            // One may have come before the subscription.
            signals.note_change();
            while let Ok(Some(_)) = changes.next().await {
                signals.note_change();
            }
        }
        tokio::time::sleep(LISTEN_AGAIN).await;
    }
}

fn words(error: &ErrorData) -> String {
    match &error.data {
        Some(details) if !details.is_null() => format!("{} {details}", error.message),
        _ => error.message.to_string(),
    }
}

fn unsent(error: &DynamicTransportError, signals: &Signals) -> Fault {
    match (
        error.error.downcast_ref::<Fault>(),
        error.error.downcast_ref::<HttpError>(),
    ) {
        (Some(fault), _) | (_, Some(HttpError::Client(fault))) => fault.clone(),
        _ => closed(signals),
    }
}

fn closed(signals: &Signals) -> Fault {
    Fault::Lost(
        signals
            .why_ended()
            .map_or("its stream ended without an answer", String::as_str)
            .into(),
    )
}
