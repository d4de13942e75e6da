//! Blocking HTTP, so that tests need not be async. It works in those that are, too.

use std::sync::{LazyLock, mpsc};

use bytes::Bytes;
use reqwest::{Client, Method, RequestBuilder, header::HeaderMap};
use serde_json::Value;
use tokio::{runtime::Runtime, task::AbortHandle};

use super::service::PATIENCE;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap()
});

pub fn client() -> Client {
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .tcp_nodelay(true)
        .build()
        .unwrap()
}

/// A request in the making.
#[must_use]
pub struct Call(RequestBuilder);

impl Call {
    pub fn new(client: &Client, method: &str, url: &str) -> Self {
        Self(client.request(Method::from_bytes(method.as_bytes()).unwrap(), url))
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.header(name, value))
    }

    pub fn json(self, body: &Value) -> Self {
        Self(self.0.json(body))
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self(self.0.body(body.into()))
    }

    #[track_caller]
    pub fn send(self) -> Reply {
        self.start().wait().unwrap()
    }

    /// Sends it without waiting for the answer.
    pub fn start(self) -> Pending {
        let (sender, receiver) = mpsc::channel();
        let exchange = async {
            let response = self.0.timeout(PATIENCE).send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(Reply {
                status,
                headers,
                body: response.bytes().await?,
            })
        };
        RUNTIME.spawn(async move { _ = sender.send(exchange.await) });
        Pending(receiver)
    }

    /// Opens a stream of server-sent events.
    pub fn events(self) -> Events {
        let (sender, chunks) = mpsc::channel();
        let reader = RUNTIME.spawn(async move {
            let mut response = self
                .0
                .send()
                .await
                .and_then(reqwest::Response::error_for_status)
                .unwrap();
            while let Ok(Some(chunk)) = response.chunk().await {
                _ = sender.send(chunk);
            }
        });
        Events {
            chunks,
            unread: Vec::new(),
            reader: reader.abort_handle(),
        }
    }
}

pub struct Pending(mpsc::Receiver<reqwest::Result<Reply>>);

impl Pending {
    /// An error if the connection failed.
    pub fn wait(self) -> reqwest::Result<Reply> {
        self.0.recv().unwrap()
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Its JSON, having checked its status.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Its error's message, having checked its status.
    #[track_caller]
    pub fn error(&self, status: u16) -> String {
        self.expect(status)["error"]["message"].as_str().unwrap().into()
    }
}

#[derive(Debug, Default)]
pub struct Event {
    pub id: Option<u64>,
    pub name: String,
    /// A string if it is not JSON, and null in a keep-alive.
    pub data: Value,
}

/// Ends when the server closes it. Dropping it hangs up.
pub struct Events {
    chunks: mpsc::Receiver<Bytes>,
    unread: Vec<u8>,
    reader: AbortHandle,
}

impl Iterator for Events {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let end = loop {
            if let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                break end + 2;
            }
            match self.chunks.recv_timeout(PATIENCE) {
                Ok(chunk) => self.unread.extend(chunk),
                Err(mpsc::RecvTimeoutError::Disconnected) => return None,
                Err(mpsc::RecvTimeoutError::Timeout) => panic!("no event came"),
            }
        };
        let mut event = Event::default();
        for line in String::from_utf8(self.unread.drain(..end).collect()).unwrap().lines() {
            match line.split_once(": ") {
                Some(("id", id)) => event.id = id.parse().ok(),
                Some(("event", name)) => event.name = name.into(),
                Some(("data", data)) => event.data = serde_json::from_str(data).unwrap_or_else(|_| data.into()),
                _ => {}
            }
        }
        Some(event)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.reader.abort();
    }
}
