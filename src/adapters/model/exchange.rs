//! One HTTP exchange with a provider: the connection, the clock, and whether the reply is whole.

use std::time::Duration;

use reqwest::{
    RequestBuilder, Response,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde::Serialize;
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    Fault, Prompt,
    draft::{Draft, Stage},
    error::Failure,
    frames::{Frame, Frames},
    pace::Pace,
    quirks,
};
use crate::{
    config::{Model, Provider},
    domain::Reply,
    net,
};

/// Framing makes a stream up to a hundred times the size of its text.
const MAX_STREAM_BYTES: usize = 128 << 20;
const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long to wait for what is only nice to have: usage after the model has stopped, or an error's text.
const GRACE: Duration = Duration::from_secs(5);
/// How long to wait for the body to close after its last event. Only then can the connection be used again.
const LINGER: Duration = Duration::from_millis(50);

/// One API's wire format. The value is its state while it reads a reply.
pub(super) trait Adapter: Default {
    fn request(model: &Model, prompt: &Prompt) -> Request;

    fn read(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure>;

    /// Takes `data: [DONE]`.
    fn done(&self, draft: &mut Draft) -> Result<(), Failure> {
        draft.stage = Stage::Ended;
        Ok(())
    }

    /// What must go back to the model with this reply.
    fn native(self) -> Option<Value>;
}

pub(super) struct Request {
    pub url: String,
    /// The provider's configured headers replace these.
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

pub(super) fn encode(body: &impl Serialize) -> Vec<u8> {
    let mut json = Vec::with_capacity(8 << 10);
    serde_json::to_writer(&mut json, body).expect("a request has string keys and no failing serializers");
    json
}

/// The `Authorization` header, if the provider has a key.
pub(super) fn bearer(provider: &Provider) -> Vec<(&'static str, String)> {
    provider
        .api_key
        .iter()
        .map(|key| ("authorization", format!("Bearer {}", key.expose().trim())))
        .collect()
}

/// The base URL, changed by `path` and with its query kept: Azure wants an `api-version` there.
pub(super) fn endpoint(provider: &Provider, path: impl FnOnce(&str) -> String) -> String {
    let (base, query) = provider.base_url.split_once('?').unwrap_or((&provider.base_url, ""));
    let url = path(base.trim_end_matches('/'));
    match query {
        "" => url,
        _ if url.contains('?') => format!("{url}&{query}"),
        _ => format!("{url}?{query}"),
    }
}

pub(super) async fn run<A: Adapter>(
    model: &Model,
    prompt: &Prompt,
    on_text: &mut (dyn FnMut(&str) + Send),
) -> Result<Reply, Failure> {
    let idle = model.provider.idle_timeout;
    let pace = Pace::new(idle);
    let request = prepare(&model.provider, A::request(model, prompt))?;
    let response = send(request, idle).await?;
    quirks::note_server(&model.provider, response.headers());
    let mut adapter = A::default();
    let mut draft = Draft::new(prompt, on_text);
    match read(response, idle, pace, &mut adapter, &mut draft).await {
        Ok(()) => Ok(draft.finish(model, prompt, adapter.native())),
        Err(failure) => Err(failure.after_writing(draft.usage.output.max(draft.written.div_ceil(4) as u64))),
    }
}

/// Reads a whole reply into `draft`.
async fn read(
    mut response: Response,
    idle: Duration,
    mut pace: Pace,
    adapter: &mut impl Adapter,
    draft: &mut Draft<'_>,
) -> Result<(), Failure> {
    let (mut frames, mut received) = (Frames::default(), 0);
    let mut stopped = None;
    let broke_off = loop {
        let (limit, fault) = pace.limit();
        let limit = match draft.stage {
            Stage::Writing => limit,
            Stage::Stopped => *stopped.get_or_insert_with(Instant::now) + GRACE.min(idle),
            Stage::Ended => {
                let _ = timeout(LINGER, async { while let Ok(Some(_)) = response.chunk().await {} }).await;
                break None;
            }
        };
        let chunk = match timeout_at(limit, response.chunk()).await {
            Ok(Ok(Some(chunk))) => chunk,
            Ok(Ok(None)) => {
                frames
                    .finish()?
                    .into_iter()
                    .try_for_each(|frame| take(frame, adapter, draft))?;
                let foreign = frames.is_bare_json() && draft.written == 0;
                break Some(Failure::new(if foreign { Fault::Garbled } else { Fault::Cut }, ""));
            }
            Ok(Err(error)) => break Some(Failure::new(Fault::Cut, net::describe(error))),
            Err(_) => break Some(Failure::new(fault, "")),
        };
        let mut rest = &chunk[..];
        while let Some(frame) = frames.next(&mut rest)? {
            take(frame, adapter, draft)?;
        }
        pace.heard(draft.written, draft.unseen);
        received += chunk.len();
        if received > MAX_STREAM_BYTES || draft.written.max(frames.pending()) > MAX_REPLY_BYTES {
            return Err(Failure::new(Fault::Length, "the reply is too large to hold"));
        }
    };
    match broke_off {
        Some(failure) if draft.stage == Stage::Writing => Err(failure),
        _ => Ok(()),
    }
}

fn take(frame: Frame, adapter: &mut impl Adapter, draft: &mut Draft) -> Result<(), Failure> {
    match frame {
        _ if draft.stage == Stage::Ended => Ok(()),
        Frame::Done => adapter.done(draft),
        Frame::Event(event) => Failure::from_event(&event).map_or_else(|| adapter.read(&event, draft), Err),
    }
}

fn prepare(provider: &Provider, request: Request) -> Result<RequestBuilder, Failure> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let ours = request.headers.iter().map(|(name, value)| (*name, value.as_str()));
    for (name, value) in ours.chain(
        provider
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.expose())),
    ) {
        let Some((key, value)) = net::secret_header(name, value) else {
            return Err(Failure::new(
                Fault::Setup,
                format!("the header \"{name}\" holds a character that HTTP forbids"),
            ));
        };
        headers.insert(key, value);
    }
    let client = net::client(&request.url).map_err(|error| Failure::new(Fault::Setup, error.to_string()))?;
    Ok(client.post(request.url).headers(headers).body(request.body))
}

async fn send(request: RequestBuilder, idle: Duration) -> Result<Response, Failure> {
    let mut response = match timeout(idle, request.send()).await {
        Ok(Ok(response)) if response.status().is_success() => return Ok(response),
        Ok(Ok(response)) => response,
        Ok(Err(error)) if error.is_builder() => return Err(Failure::new(Fault::Setup, net::describe(error))),
        Ok(Err(error)) if error.is_connect() => return Err(Failure::new(Fault::Unreachable, net::describe(error))),
        Ok(Err(error)) => return Err(Failure::new(Fault::Cut, net::describe(error))),
        Err(_) => return Err(Failure::new(Fault::Silent(idle), "")),
    };
    let mut body = Vec::new();
    let read = async {
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    let _ = timeout(GRACE.min(idle), read).await;
    Err(Failure::from_response(
        response.status().as_u16(),
        response.headers(),
        &String::from_utf8_lossy(&body),
    ))
}
