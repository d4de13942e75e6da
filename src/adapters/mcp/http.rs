//! Streamable HTTP. rmcp keeps the session and resumes streams; this makes the requests that it asks for, because its
//! own client drops the status that tells whether a call ran, and puts URLs and error pages into its errors.

use std::{collections::HashMap, sync::Arc};

use futures_util::{StreamExt, stream};
use reqwest::{
    Method, RequestBuilder, Response,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use rmcp::{
    model::ClientJsonRpcMessage,
    transport::{
        common::client_side_sse::{BoxedSseResponse, ExponentialBackoff},
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
            StreamableHttpError, StreamableHttpPostResponse,
        },
    },
};
use serde_json::{Value, json};
use sse_stream::Sse;

use super::{
    endpoint::{self, Endpoint},
    events::Events,
    wire::{self, Fault, Signals},
};
use crate::adapters::rpc;

const SESSION: &str = "mcp-session-id";
/// Before a stream is resumed, whatever its server asks for.
const SHORTEST_PAUSE_MS: u64 = 50;
const RESUME_ATTEMPTS: usize = 3;

type Headers = HashMap<HeaderName, HeaderValue>;
pub(super) type HttpError = StreamableHttpError<Fault>;

#[derive(Clone)]
pub(super) struct Http {
    endpoint: Arc<Endpoint>,
    signals: Arc<Signals>,
}

pub(super) fn transport(endpoint: Arc<Endpoint>, signals: Arc<Signals>) -> StreamableHttpClientTransport<Http> {
    let mut backoff = ExponentialBackoff::default();
    backoff.max_times = Some(RESUME_ATTEMPTS);
    // rmcp never learns the URL. Nor may it send a call again after a 404, which can also come from the tool.
    let mut config = StreamableHttpClientTransportConfig::with_uri("").reinit_on_expired_session(false);
    config.retry_config = Arc::new(backoff);
    StreamableHttpClientTransport::with_client(Http { endpoint, signals }, config)
}

impl Http {
    fn request(&self, method: Method, session: Option<Arc<str>>, headers: Headers) -> RequestBuilder {
        let request = self
            .endpoint
            .request(method, &self.endpoint.url)
            .headers(HeaderMap::from_iter(headers));
        session
            .iter()
            .fold(request, |request, session| request.header(SESSION, &**session))
    }

    async fn post(&self, request: RequestBuilder, id: Option<Value>) -> Result<StreamableHttpPostResponse, Fault> {
        let response = self.endpoint.send(request).await?;
        let Some(id) = id else {
            return Ok(StreamableHttpPostResponse::Accepted);
        };
        let session = response
            .headers()
            .get(SESSION)
            .and_then(|id| id.to_str().ok())
            .map(String::from);
        if Events::are_in(&response) {
            return Ok(StreamableHttpPostResponse::Sse(
                self.events(response, Some(id)),
                session,
            ));
        }
        let status = response.status();
        let answer = rpc::messages(&endpoint::body(response).await?)
            .into_iter()
            .map(|message| attributed(message, Some(&id)))
            .find(|message| rpc::answered(message) == id.as_u64())
            .and_then(wire::read)
            .ok_or_else(|| Fault::Lost(format!("its response (HTTP {status}) holds no answer")))?;
        Ok(StreamableHttpPostResponse::Json(answer, session))
    }

    /// The events of the response to request `id`, each with at most one message, in a form that rmcp takes.
    fn events(&self, response: Response, id: Option<Value>) -> BoxedSseResponse {
        let events = stream::unfold(
            (Events::new(response), self.signals.clone()),
            |(mut events, signals)| async move {
                let event = events.next().await.map_err(|why| signals.end(why)).ok()??;
                // Some servers of the older transport open their stream whatever the method.
                (event.event.as_deref() != Some("endpoint")).then_some((event, (events, signals)))
            },
        );
        let split = move |event: Sse| {
            let data = rpc::messages(event.data.unwrap_or_default().as_bytes())
                .into_iter()
                .filter_map(|message| serde_json::to_string(&wire::read(attributed(message, id.as_ref()))?).ok());
            let position = Sse {
                id: event.id,
                retry: event.retry.map(|ms| ms.max(SHORTEST_PAUSE_MS)),
                ..Sse::default()
            };
            let messages = data.map(|data| Sse {
                data: Some(data),
                ..Sse::default()
            });
            stream::iter(Vec::from_iter(messages.chain([position]).map(Ok)))
        };
        events.flat_map(split).boxed()
    }
}

/// A server that could not read a request cannot name its id in the error.
fn attributed(mut message: Value, id: Option<&Value>) -> Value {
    if let Some(id) = id.filter(|_| message["id"].is_null() && message["error"].is_object()) {
        message["id"] = id.clone();
    }
    message
}

impl StreamableHttpClient for Http {
    type Error = Fault;

    async fn post_message(
        &self,
        _uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let id = match &message {
            ClientJsonRpcMessage::Request(request) => Some(json!(request.id)),
            _ => None,
        };
        let request = self.request(Method::POST, session, headers).json(&message);
        self.post(request, id).await.map_err(HttpError::Client)
    }

    async fn delete_session(
        &self,
        _uri: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let request = self.request(Method::DELETE, Some(session), headers);
        self.endpoint.send(request).await.map(drop).map_err(HttpError::Client)
    }

    async fn get_stream(
        &self,
        _uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let request = self.request(Method::GET, session, headers);
        let request = last_event
            .iter()
            .fold(request, |request, id| request.header("last-event-id", id));
        match self.endpoint.send(request).await {
            Ok(response) if Events::are_in(&response) => Ok(self.events(response, None)),
            Err(fault @ (Fault::Undelivered(_) | Fault::Lost(_))) => {
                // We may miss the news of a change.
                self.signals.note_change();
                Err(HttpError::Client(fault))
            }
            _ => Err(HttpError::ServerDoesNotSupportSse),
        }
    }
}
