//! How adapters reach their platform: JSON calls, downloads and WebSockets, through the account's proxy if it has one.
//!
//! Requests carry credentials, so they go only to the account's base URL or to a domain of the platform's own. That
//! holds for addresses that the platform names, and no redirect is followed unchecked.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use reqwest::{Client, Method, Proxy, RequestBuilder, Response, StatusCode, Upgraded, Url, header, redirect};
use serde_json::Value;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        handshake::{client::generate_key, derive_accept_key},
        protocol::{Role, WebSocketConfig},
    },
};

use super::Failure;
use crate::{
    config::Secret,
    net,
    store::incoming::{Incoming, IncomingError, PLACE, Place},
};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// For requests that carry a file.
pub const TRANSFER_TIMEOUT: Duration = Duration::from_secs(300);
/// The least time from one empty poll to the next, for servers that answer at once instead of holding it.
pub const POLL_SPACING: Duration = Duration::from_millis(250);
const MAX_ANSWER_BYTES: u64 = 16 << 20;
const MAX_REDIRECTS: usize = 3;

pub struct Wire {
    base: String,
    domains: &'static [&'static str],
    proxy: Option<Secret>,
}

impl Wire {
    /// `base` has no slash at its end. `domains` are the platform's own, each with its subdomains.
    pub fn new(base: impl Into<String>, domains: &'static [&'static str], proxy: Option<&Secret>) -> Self {
        Self {
            base: base.into(),
            domains,
            proxy: proxy.cloned(),
        }
    }

    /// A request for `path`, which starts with a slash, under the base URL.
    pub fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Failure> {
        Ok(self
            .client(&self.base)?
            .request(method, format!("{}{path}", self.base))
            .timeout(CALL_TIMEOUT))
    }

    /// A request for an address that the platform named.
    pub fn follow(&self, method: Method, url: &str) -> Result<RequestBuilder, Failure> {
        let url = self.trusted(url)?;
        Ok(self
            .client(url.as_str())?
            .request(method, url)
            .timeout(TRANSFER_TIMEOUT))
    }

    /// Starts to download from an address that the platform named. See [`read_file`].
    pub async fn fetch(&self, url: &str, bearer: Option<&Secret>) -> Result<Response, Failure> {
        let mut url = url.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.follow(Method::GET, &url)?;
            if let Some(token) = bearer {
                request = request.bearer_auth(token.expose());
            }
            let response = request.send().await.map_err(|error| Failure::from(error).harmless())?;
            let location = response
                .headers()
                .get(header::LOCATION)
                .filter(|_| response.status().is_redirection());
            match location.and_then(|location| response.url().join(location.to_str().ok()?).ok()) {
                Some(next) => url = next.into(),
                None => return Ok(response),
            }
        }
        Err(Failure::Refused("the download was redirected too often".into()))
    }

    /// Opens a WebSocket at an address that the platform named.
    pub async fn socket(&self, url: &str) -> Result<Socket, Failure> {
        let key = generate_key();
        let request = self
            .follow(Method::GET, url)?
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, &key)
            .timeout(CALL_TIMEOUT);
        let lost = |error: reqwest::Error| Failure::from(error).harmless();
        let response = request.send().await.map_err(lost)?;
        let accept = response.headers().get(header::SEC_WEBSOCKET_ACCEPT);
        if accept.is_none_or(|accept| *accept != derive_accept_key(key.as_bytes())) {
            return Err(Failure::Unavailable(format!(
                "the socket was refused: HTTP {}",
                response.status().as_u16()
            )));
        }
        let config = WebSocketConfig::default().read_buffer_size(16 << 10);
        let stream = response.upgrade().await.map_err(lost)?;
        Ok(Socket(
            WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await,
        ))
    }

    /// `url` as an HTTP address, if it is on the base URL's host and as well protected, or is the platform's over TLS.
    pub fn trusted(&self, url: &str) -> Result<Url, Failure> {
        let url = url
            .strip_prefix("ws")
            .map_or_else(|| url.to_owned(), |rest| format!("http{rest}"));
        let url = Url::parse(&url).map_err(|_| Failure::Refused("the platform named no usable address".into()))?;
        let host = url.host_str().unwrap_or_default();
        let secure = url.scheme() == "https";
        let under = |domain: &&str| {
            host.strip_suffix(domain)
                .is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
        };
        let configured = |base: Url| base.host() == url.host() && (secure || base.scheme() == url.scheme());
        if (secure && self.domains.iter().any(under)) || Url::parse(&self.base).is_ok_and(configured) {
            return Ok(url);
        }
        let named = format!("{}://{host}", url.scheme());
        Err(Failure::Refused(format!(
            "{named} is neither the platform's own nor the account's base URL"
        )))
    }

    /// Made on first use and shared among accounts, because each client for TLS holds the system's certificates.
    fn client(&self, url: &str) -> Result<Client, Failure> {
        type Route = (String, Option<Secret>);
        static CLIENTS: Mutex<Vec<(Route, Client)>> = Mutex::new(Vec::new());
        let like = match self.domains.first() {
            Some(domain) if url.starts_with("https:") && !self.base.starts_with("https:") => {
                format!("https://{domain}")
            }
            _ => self.base.clone(),
        };
        let route = (like, self.proxy.clone());
        let mut clients = CLIENTS.lock();
        if let Some((_, client)) = clients.iter().find(|(known, _)| *known == route) {
            return Ok(client.clone());
        }
        // A WebSocket cannot be opened on an HTTP/2 connection.
        let mut builder = net::builder(&route.0).http1_only().redirect(redirect::Policy::none());
        if let Some(proxy) = &self.proxy {
            let unusable = |_| Failure::Fatal("the account's proxy is not a usable URL".into());
            builder = builder.proxy(Proxy::all(proxy.expose()).map_err(unusable)?);
        }
        let client = builder.build()?;
        clients.push((route, client.clone()));
        Ok(client)
    }
}

/// A platform's answer, whatever its status.
pub struct Answer {
    pub status: StatusCode,
    pub headers: header::HeaderMap,
    /// Null unless it was JSON.
    pub body: Value,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Result<Self, Failure> {
        Self::read(request.send().await?).await
    }

    pub async fn read(mut response: Response) -> Result<Self, Failure> {
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let body = read_body(response, MAX_ANSWER_BYTES).await?;
        Ok(Self {
            status,
            headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// A header that says how long to wait.
    pub fn seconds(&self, name: &str) -> Option<f64> {
        self.header(name)?.parse().ok()
    }

    /// What a failed call means where the platform's own error code says nothing more.
    pub fn failure(&self, detail: &str) -> Failure {
        if self.status.is_success() && !self.body.is_object() {
            return Failure::Unknown("the answer was not the platform's JSON; check the account's base URL".into());
        }
        let status = self.status.as_u16();
        let why = format!(
            "HTTP {status}: {}",
            if detail.is_empty() { "no reason given" } else { detail }
        );
        match status {
            401 => Failure::Fatal(why),
            429 => Failure::retry_after(self.seconds("retry-after"), why),
            408 | 503 => Failure::Unavailable(why),
            500.. => Failure::Unknown(why),
            _ => Failure::Refused(why),
        }
    }
}

/// The body of a download, given up as soon as it exceeds `max` bytes.
pub async fn read_file(response: Response, max: u64) -> Result<Bytes, Failure> {
    if !response.status().is_success() {
        return Err(Answer::read(response).await?.failure("the download failed").harmless());
    }
    let Ok(place) = PLACE.try_with(Place::clone) else {
        return read_body(response, max).await;
    };
    let file = Incoming::receive(response.bytes_stream(), max, &place)
        .await
        .map_err(|error| match error {
            IncomingError::TooLarge => Failure::too_large(max),
            IncomingError::Cut(error) => error.into(),
            IncomingError::Stalled => Failure::Unavailable("the download stalled".into()),
            IncomingError::DiskFull => Failure::Refused("the disk is nearly full".into()),
            IncomingError::Disk(error) => Failure::Refused(format!("it could not be stored: {error}")),
        })?;
    file.into_memory()
        .await
        .map(Bytes::from)
        .map_err(|error| Failure::Refused(format!("it cannot be read: {error}")))
}

async fn read_body(mut response: Response, max: u64) -> Result<Bytes, Failure> {
    let max_bytes = usize::try_from(max).unwrap_or(usize::MAX);
    let body = net::read_up_to(&mut response, max_bytes).await?;
    if body.len() > max_bytes {
        Err(Failure::too_large(max))
    } else {
        Ok(body.into())
    }
}

/// Dropping it sends no close frame, so a platform keeps the session for a resume.
pub struct Socket(WebSocketStream<Upgraded>);

pub enum Frame {
    /// A text frame. Null unless it was JSON.
    Json(Value),
    Binary(Bytes),
    /// A WebSocket ping, which is answered for the caller, or a pong.
    Pulse,
    /// With the close code, if the other end gave one.
    Closed(Option<u16>),
}

impl Socket {
    /// Loses nothing when it is cancelled.
    pub async fn next(&mut self) -> Result<Frame, Failure> {
        Ok(match self.0.next().await.transpose()? {
            Some(Message::Text(text)) => Frame::Json(serde_json::from_str(&text).unwrap_or_default()),
            Some(Message::Binary(bytes)) => Frame::Binary(bytes),
            Some(Message::Ping(_) | Message::Pong(_) | Message::Frame(_)) => Frame::Pulse,
            Some(Message::Close(frame)) => Frame::Closed(frame.map(|frame| frame.code.into())),
            None => Frame::Closed(None),
        })
    }

    pub async fn send_json(&mut self, value: &Value) -> Result<(), Failure> {
        Ok(self.0.send(Message::text(value.to_string())).await?)
    }

    pub async fn send_binary(&mut self, bytes: impl Into<Bytes>) -> Result<(), Failure> {
        Ok(self.0.send(Message::binary(bytes)).await?)
    }

    pub async fn ping(&mut self) -> Result<(), Failure> {
        Ok(self.0.send(Message::Ping(Bytes::new())).await?)
    }
}

/// Reads a platform's JSON leniently, so that one odd field does not cost a whole message.
pub trait Fields {
    /// Empty unless it is a string.
    fn text(&self, key: &str) -> &str;
    /// A number, or a string that is not empty.
    fn id(&self, key: &str) -> Option<String>;
    /// Empty unless it is an array.
    fn list(&self, key: &str) -> &[Value];
    /// A number or a string that counts since 1970, in `units` a second.
    fn time(&self, key: &str, units: f64) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_second((self.id(key)?.parse::<f64>().ok()? / units) as i64).ok()
    }
    /// The first of these that has any text.
    fn first_text(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().map(|key| self.text(key)).find(|text| !text.is_empty())
    }
}

impl Fields for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn id(&self, key: &str) -> Option<String> {
        match &self[key] {
            Value::Number(number) => Some(number.to_string()),
            Value::String(text) if !text.is_empty() => Some(text.clone()),
            _ => None,
        }
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }
}

/// A file as a part of a form.
pub fn file_part(name: &str, mime: &str, bytes: &Bytes) -> Result<reqwest::multipart::Part, Failure> {
    let part = reqwest::multipart::Part::stream_with_length(bytes.clone(), bytes.len() as u64);
    part.file_name(name.to_owned())
        .mime_str(mime)
        .map_err(|_| Failure::Refused(format!("{mime} is not a media type")))
}
