//! One session with an MCP server. Nothing else in the program knows rmcp.

use std::{
    error::Error,
    iter,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::{
    ClientHandler, ErrorData, RoleClient, ServiceError, ServiceExt,
    model::{CallToolRequest, CallToolRequestParams, ClientConfig, Implementation, ProtocolVersion, Tool},
    service::{ClientInitializeError, NotificationContext, PeerRequestOptions, RequestHandle, RunningService},
    transport::{
        DynamicTransportError, StreamableHttpClientTransport,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use tokio_util::task::AbortOnDropHandle;

use super::{McpError, RemoteTool};
use crate::{
    config::{McpServer, McpTransport, Program, Secret},
    domain::{ToolSpec, text},
    net,
    sandbox::{Command, Process},
};

/// The longest tool name that every provider takes.
const MAX_NAME_CHARS: usize = 64;
/// How long a server that failed to greet us may take to end, so that its error output can say why.
const LAST_WORDS: Duration = Duration::from_secs(5);
const MAX_DESCRIPTION_CHARS: usize = 2000;

type Session = RunningService<RoleClient, Client>;

pub(super) struct Connection {
    settings: Arc<McpServer>,
    session: Session,
    /// Holds a stdio server's process, and ends when that does.
    process: Option<AbortOnDropHandle<String>>,
    /// A request could not be delivered.
    broken: AtomicBool,
}

#[derive(Default)]
struct Client {
    tools_changed: AtomicBool,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(Default::default(), Implementation::new("clawcrew", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::Relaxed);
    }
}

impl Connection {
    pub async fn open(settings: &Arc<McpServer>, home: &Path) -> Result<Self, String> {
        let (session, process) = match &settings.transport {
            McpTransport::Stdio(program) => over_stdio(program, home).await.map(|(session, it)| (session, Some(it)))?,
            McpTransport::Http { url, headers } => {
                (over_http(url, headers).await.map_err(|it| hide(settings, it))?, None)
            }
        };
        Ok(Self { settings: settings.clone(), session, process, broken: false.into() })
    }

    pub fn is_alive(&self) -> bool {
        let exited = self.process.as_ref().is_some_and(AbortOnDropHandle::is_finished);
        !exited && !self.session.is_transport_closed() && !self.broken.load(Ordering::Relaxed)
    }

    /// It is alive, and its tools are those that it last listed.
    pub fn is_current(&self) -> bool {
        self.is_alive() && !self.session.service().tools_changed.load(Ordering::Relaxed)
    }

    /// In an order that does not depend on the server's, so that the prompt stays cached.
    pub async fn list(&self) -> Result<Vec<RemoteTool>, String> {
        self.session.service().tools_changed.store(false, Ordering::Relaxed);
        let listed = self.session.list_all_tools().await.map_err(|error| self.explain(&error))?;
        let permitted = listed.into_iter().filter(|tool| self.settings.tools.permits(&tool.name));
        let mut tools: Vec<_> = permitted.map(|tool| offer(&self.settings.name, tool)).collect();
        tools.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        tools.dedup_by(|a, b| a.spec.name == b.spec.name);
        Ok(tools)
    }

    pub async fn call(&self, tool: &str, arguments: Map<String, Value>) -> Result<String, McpError> {
        let request = CallToolRequest::new(CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments));
        let answered = async {
            let sent = self.session.send_cancellable_request(request.into(), PeerRequestOptions::no_options()).await?;
            Pending(Some(sent)).answer().await
        };
        let (server, limit) = (self.settings.name.clone(), self.settings.request_timeout);
        match tokio::time::timeout(limit, answered).await {
            Ok(Ok(result)) if result["isError"] == true => Err(McpError::Tool(as_text(&result))),
            Ok(Ok(result)) => Ok(as_text(&result)),
            Ok(Err(ServiceError::McpError(refusal))) if self.process.is_some() || !is_about_session(&refusal) => {
                Err(McpError::Tool(refusal.message.into()))
            }
            Ok(Err(error)) => {
                self.broken.store(true, Ordering::Relaxed);
                let why = self.explain(&error);
                Err(if never_ran(&error) { McpError::Connect { server, why } } else { McpError::Lost { server, why } })
            }
            Err(_) => Err(McpError::TimedOut { server, limit }),
        }
    }

    fn explain(&self, error: &ServiceError) -> String {
        match error {
            ServiceError::TransportSend(failure) => hide(&self.settings, cause(failure)),
            _ => hide(&self.settings, error),
        }
    }
}

/// A server that has restarted should answer 404 to an old session, which rmcp handles. Many answer this instead.
fn is_about_session(refusal: &ErrorData) -> bool {
    matches!(refusal.code.0, -32000 | -32600) && refusal.message.to_lowercase().contains("session id")
}

/// Whether the request surely did not reach its tool.
fn never_ran(error: &ServiceError) -> bool {
    match error {
        ServiceError::McpError(refusal) => is_about_session(refusal),
        ServiceError::TransportSend(failure) => http_failure(failure).is_some_and(reqwest::Error::is_connect),
        _ => false,
    }
}

fn http_failure(failure: &DynamicTransportError) -> Option<&reqwest::Error> {
    match failure.error.downcast_ref()? {
        StreamableHttpError::<reqwest::Error>::Client(error) => Some(error),
        _ => None,
    }
}

/// What went wrong, without the names of rmcp's types.
fn cause(failure: &DynamicTransportError) -> String {
    let deepest = http_failure(failure).and_then(|error| iter::successors(error.source(), |&it| it.source()).last());
    deepest.map_or_else(|| failure.error.to_string(), ToString::to_string)
}

/// A request that the server is told to stop if nobody waits for it any more.
struct Pending(Option<RequestHandle<RoleClient>>);

impl Pending {
    async fn answer(mut self) -> Result<Value, ServiceError> {
        let answer = (&mut self.0.as_mut().ok_or(ServiceError::TransportClosed)?.rx).await;
        self.0 = None;
        let result = answer.map_err(|_| ServiceError::TransportClosed)??;
        serde_json::to_value(result).map_err(|_| ServiceError::UnexpectedResponse)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let (Some(request), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(request.cancel(None));
        }
    }
}

async fn over_stdio(program: &Program, home: &Path) -> Result<(Session, AbortOnDropHandle<String>), String> {
    let started = Command::configured(program, home).spawn().await;
    let Process { group, stdin, stdout, stderr } = started.map_err(|error| error.to_string())?;
    let process = AbortOnDropHandle::new(tokio::spawn(group.last_words(stderr)));
    match Client::default().serve((stdout, stdin)).await {
        Ok(session) => Ok((session, process)),
        Err(error) => {
            let last_words = tokio::time::timeout(LAST_WORDS, process).await.ok().and_then(Result::ok);
            let why = last_words.unwrap_or_else(|| error.to_string());
            Err(program.env.iter().fold(why, |why, (_, secret)| secret.redact(&why)))
        }
    }
}

async fn over_http(url: &str, headers: &[(String, Secret)]) -> Result<Session, String> {
    let mut settings = StreamableHttpClientTransportConfig::with_uri(url);
    for (name, value) in headers {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.expose()).ok());
        let (name, mut value) =
            header.ok_or_else(|| format!("its header {name} holds a character that HTTP forbids"))?;
        value.set_sensitive(true);
        settings.custom_headers.insert(name, value);
    }
    // rmcp leaves event streams unfinished, and reusing such a connection stalls.
    let client = net::builder(url).pool_max_idle_per_host(0).build().map_err(net::describe)?;
    let transport = StreamableHttpClientTransport::with_client(client, settings);
    Client::default().serve(transport).await.map_err(|error| match error {
        ClientInitializeError::TransportError { error, .. } => cause(&error),
        error => error.to_string(),
    })
}

/// An error's words without the server's URL, which often holds a key.
fn hide(settings: &McpServer, error: impl ToString) -> String {
    let mut words = error.to_string();
    if let McpTransport::Http { url, .. } = &settings.transport {
        words = words.replace(url::Url::parse(url).as_ref().map_or(url.as_str(), url::Url::as_str), "its URL");
    }
    text::one_line(&words, 500)
}

fn offer(server: &str, tool: Tool) -> RemoteTool {
    let exact = format!("{server}__{}", tool.name);
    let mut name = exact.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    // Names that lost more than punctuation would collide.
    if !exact.is_ascii() || name.len() > MAX_NAME_CHARS {
        let digest = format!("{:x}", Sha256::digest(&exact));
        name = format!("{}-{}", text::head(&name, MAX_NAME_CHARS - 9), text::head(&digest, 8));
    }
    let mut parameters = Map::clone(&tool.input_schema);
    parameters.shift_remove("$schema");
    parameters.insert("type".into(), "object".into());
    parameters.entry("properties").or_insert_with(|| Map::new().into());
    let description = text::clip(tool.description.as_deref().unwrap_or(&tool.name), MAX_DESCRIPTION_CHARS).into();
    RemoteTool {
        spec: ToolSpec { name, description, parameters: parameters.into() },
        read_only: tool.annotations.is_some_and(|hints| hints.read_only_hint == Some(true)),
        name: tool.name.into(),
    }
}

fn as_text(result: &Value) -> String {
    let part = |part: &Value| {
        let body = part.get("resource").unwrap_or(part);
        let field = |name| body[name].as_str();
        match (field("text"), field("uri")) {
            (Some(text), _) => text.into(),
            (None, Some(uri)) => format!("[resource {uri}]"),
            (None, None) => {
                format!("[{} content, which cannot be shown as text]", field("mimeType").unwrap_or("binary"))
            }
        }
    };
    let parts: Vec<String> = result["content"].as_array().into_iter().flatten().map(part).collect();
    match result.get("structuredContent") {
        _ if !parts.is_empty() => parts.join("\n"),
        Some(structured) => structured.to_string(),
        None => "[no output]".into(),
    }
}
