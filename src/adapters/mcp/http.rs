//! A server behind a URL: MCP's streamable HTTP.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::{
    Client, Method, RequestBuilder, Response, StatusCode,
    header::{ACCEPT, CONNECTION, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde_json::Value;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{
    events::Events,
    transport::{Fault, News, Transport},
};
use crate::{adapters::rpc, config::Secret, net};

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
/// The wait before a stream is resumed, where its server names none.
const USUAL_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// For messages that nobody waits for.
const ASIDE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Http {
    endpoint: Arc<Endpoint>,
    listener: Option<AbortOnDropHandle<()>>,
}

struct Endpoint {
    client: &'static Client,
    url: String,
    /// The greeting adds the session's id and the protocol's version.
    headers: Mutex<HeaderMap>,
    news: Arc<News>,
}

impl Http {
    pub fn new(url: &str, configured: &[(String, Secret)], news: Arc<News>) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in configured {
            let header = net::secret_header(name, value.expose());
            let (name, value) =
                header.ok_or_else(|| format!("its header {name} holds a character that HTTP forbids"))?;
            headers.insert(name, value);
        }
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        // A server may close an idle connection just as a call sets out on it, and nobody could say whether that ran.
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        let client = net::client(url).map_err(|error| error.to_string())?;
        let endpoint = Endpoint {
            client,
            url: url.into(),
            headers: headers.into(),
            news,
        };
        Ok(Self {
            endpoint: endpoint.into(),
            listener: None,
        })
    }
}

#[async_trait]
impl Transport for Http {
    async fn exchange(&self, id: u64, request: &Value) -> Result<Value, Fault> {
        let endpoint = &self.endpoint;
        let mut response = endpoint.post(request).await?;
        if let Some(session) = response
            .headers()
            .get(SESSION)
            .filter(|_| request["method"] == "initialize")
        {
            endpoint.headers.lock().insert(SESSION, session.clone());
        }
        if !is_stream(&response) {
            let status = response.status();
            let answer = rpc::messages(&body(response).await?)
                .into_iter()
                .find(|message| answers(message, id));
            return answer.ok_or_else(|| Fault::Lost(format!("its response (HTTP {status}) holds no answer")));
        }
        let mut events = Events::default();
        loop {
            while let Some(message) = events.next(&mut response).await.map_err(Fault::Lost)? {
                if answers(&message, id) {
                    return Ok(message);
                }
                endpoint.hear(&message).await;
            }
            // A server may hang up on a slow call, and expects us to come back for the answer.
            let cut = || Fault::Lost("its stream ended without an answer".into());
            events.last_id.as_ref().ok_or_else(cut)?;
            sleep(events.retry.unwrap_or(USUAL_PAUSE).max(SHORTEST_PAUSE)).await;
            response = endpoint.resume(&events).await.ok().filter(is_stream).ok_or_else(cut)?;
        }
    }

    async fn begin(&mut self, version: &str, initialized: &Value) -> Result<(), Fault> {
        if let Ok(version) = HeaderValue::try_from(version) {
            self.endpoint.headers.lock().insert(VERSION, version);
        }
        self.endpoint.post(initialized).await?;
        if self.endpoint.has_session() {
            self.listener = Some(AbortOnDropHandle::new(tokio::spawn(self.endpoint.clone().listen())));
        }
        Ok(())
    }

    fn notify(&self, notification: Value) {
        send_aside(self.endpoint.request(Method::POST).json(&notification));
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        if self.endpoint.has_session() {
            send_aside(self.endpoint.request(Method::DELETE));
        }
    }
}

impl Endpoint {
    fn has_session(&self) -> bool {
        self.headers.lock().contains_key(SESSION)
    }

    fn request(&self, method: Method) -> RequestBuilder {
        self.client
            .request(method, &self.url)
            .headers(self.headers.lock().clone())
    }

    /// The response, if its status says that the message was taken.
    async fn post(&self, message: &Value) -> Result<Response, Fault> {
        let request = self.request(Method::POST).json(message);
        let response = request.send().await.map_err(|error| match error.is_connect() {
            true => Fault::Undelivered(net::describe(error)),
            false => Fault::Lost(net::describe(error)),
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = body(response).await.unwrap_or_default();
        // Other bodies are left out: error pages repeat the URL, which often holds a key.
        let refusal = rpc::messages(&body)
            .pop()
            .filter(|body| body["error"].is_object())
            .map(rpc::outcome);
        let why = match (status, refusal) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => format!("HTTP {status}; check its headers"),
            (_, Some(Err(refusal))) => format!("HTTP {status}: {}", refusal.replace(&self.url, "its URL")),
            _ => format!("HTTP {status}"),
        };
        Err(match status {
            // A new session would only add to the load, and lose what the server remembers.
            StatusCode::TOO_MANY_REQUESTS => Fault::Refused(why),
            _ if status.is_client_error() => Fault::Rejected(why),
            _ => Fault::Lost(why),
        })
    }

    /// Asks for what follows the last of `events`, or else for what the server has to say unasked.
    async fn resume(&self, events: &Events) -> reqwest::Result<Response> {
        let last = events.last_id.iter();
        last.fold(self.request(Method::GET), |request, id| {
            request.header("last-event-id", id)
        })
        .send()
        .await
    }

    /// Hears what belongs to no request, such as a change of tools, until the server declines to say any.
    async fn listen(self: Arc<Self>) {
        let (mut events, mut pause) = (Events::default(), USUAL_PAUSE);
        loop {
            let began = Instant::now();
            match self.resume(&events).await {
                Ok(mut stream) if is_stream(&stream) => loop {
                    match events.next(&mut stream).await {
                        Ok(Some(message)) => self.hear(&message).await,
                        Ok(None) => break,
                        Err(_) => return,
                    }
                },
                Ok(refusal) if !refusal.status().is_server_error() => return,
                _ => {}
            }
            pause = if began.elapsed() > LONGEST_PAUSE {
                USUAL_PAUSE
            } else {
                LONGEST_PAUSE.min(pause * 2)
            };
            sleep(pause.max(events.retry.unwrap_or_default())).await;
        }
    }

    /// Waits for its reply to be taken, so that a stream of requests cannot open connections without end.
    async fn hear(&self, message: &Value) {
        if let Some(reply) = self.news.hear(message) {
            self.request(Method::POST)
                .json(&reply)
                .timeout(ASIDE_TIMEOUT)
                .send()
                .await
                .ok();
        }
    }
}

/// For a message in the response to request `id`. A server that could not read the request cannot name its id.
fn answers(message: &Value, id: u64) -> bool {
    rpc::answered(message).map_or(message["error"].is_object(), |answered| answered == id)
}

fn send_aside(request: RequestBuilder) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async { request.timeout(ASIDE_TIMEOUT).send().await.ok().map(drop) });
    }
}

fn is_stream(response: &Response) -> bool {
    let kind = response
        .headers()
        .get(CONTENT_TYPE)
        .map(|kind| kind.as_bytes().to_ascii_lowercase());
    response.status().is_success() && kind.is_some_and(|kind| kind.starts_with(b"text/event-stream"))
}

async fn body(mut response: Response) -> Result<Vec<u8>, Fault> {
    let read = net::read_up_to(&mut response, rpc::MAX_MESSAGE_BYTES).await;
    let body = read.map_err(|error| Fault::Lost(net::describe(error)))?;
    if body.len() > rpc::MAX_MESSAGE_BYTES {
        Err(Fault::Lost(rpc::too_large()))
    } else {
        Ok(body)
    }
}
