//! The long connection: discovery, pings, events and acks.

use std::time::Duration;

use futures_util::FutureExt;
use prost::Message;
use reqwest::{Method, Url};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::{
    Feishu, api, content,
    frame::{CONTROL, Fragments, Frame},
};
use crate::{
    adapters::channels::{
        Failure,
        wire::{self, Answer, Fields, Socket},
    },
    domain::{Batch, Identity},
};

const DEFAULT_PING: Duration = Duration::from_secs(120);
/// How long after a ping its pong may come.
const PONG_WAIT: Duration = Duration::from_secs(10);
/// Frames that are already there share one write to disk, up to this many.
const MOST_AT_ONCE: usize = 256;

impl Feishu {
    pub(super) async fn receive(&self, me: &Identity) -> Result<(), Failure> {
        let endpoint = self.discover().await?;
        let url = endpoint.text("URL");
        let service = Url::parse(url)
            .ok()
            .and_then(|url| url.query_pairs().find(|(key, _)| key == "service_id")?.1.parse().ok())
            .unwrap_or_default();
        let mut interval = ping_interval(&endpoint["ClientConfig"]).unwrap_or(DEFAULT_PING);
        let mut socket = self.api.wire.socket(url).await?;
        let mut fragments = Fragments::default();
        let mut pinged: Option<Instant> = None;
        loop {
            let first = tokio::select! {
                frame = socket.next() => frame?,
                () = sleep_until(pinged.map_or_else(Instant::now, |at| at + interval)) => {
                    socket.send_binary(Frame::ping(service).encode_to_vec()).await?;
                    pinged = Some(Instant::now());
                    continue;
                }
            };
            let mut events = Vec::new();
            let mut next = Some(first);
            while let Some(arrived) = next {
                let frame = match arrived {
                    wire::Frame::Binary(bytes) => Frame::decode(bytes).ok(),
                    wire::Frame::Closed(_) => return self.store(&mut socket, events, me).await,
                    wire::Frame::Json(_) | wire::Frame::Pulse => None,
                };
                if let Some(mut frame) = frame {
                    let payload = fragments
                        .join(&mut frame)
                        .map(|json| serde_json::from_slice(&json).unwrap_or_default());
                    match payload {
                        Some(config) if frame.method == CONTROL => {
                            interval = ping_interval(&config).unwrap_or(interval)
                        }
                        Some(event) => events.push((frame, event)),
                        None => {}
                    }
                    self.host.heartbeat(interval + PONG_WAIT);
                }
                next = (events.len() < MOST_AT_ONCE)
                    .then(|| socket.next().now_or_never())
                    .flatten()
                    .transpose()?;
            }
            self.store(&mut socket, events, me).await?;
        }
    }

    /// Commits the events' messages, then acks every event, also those of no interest.
    async fn store(&self, socket: &mut Socket, events: Vec<(Frame, Value)>, me: &Identity) -> Result<(), Failure> {
        let began = Instant::now();
        let messages: Vec<_> = events
            .iter()
            .filter_map(|(_, event)| content::received(event, &self.account, me))
            .collect();
        let stored = if messages.is_empty() {
            Ok(())
        } else {
            self.host.commit(Batch::of(messages)).await
        };
        for (frame, _) in events {
            socket
                .send_binary(frame.into_ack(stored.is_ok(), began.elapsed()).encode_to_vec())
                .await?;
        }
        stored
    }

    /// Where to connect. The address is good for one connection and is a credential.
    async fn discover(&self) -> Result<Value, Failure> {
        let app = json!({"AppID": self.api.app_id, "AppSecret": self.api.app_secret.expose()});
        let mut answer = Answer::to(self.api.wire.request(Method::POST, "/callback/ws/endpoint")?.json(&app)).await?;
        let why = |code| format!("code {code}: {}", answer.body.text("msg"));
        match answer.body["code"].as_i64() {
            Some(0) => Ok(answer.body["data"].take()),
            Some(code @ (403 | 514)) => Err(api::bad_credentials(&why(code))),
            Some(1_000_040_350) => Err(Failure::Unavailable(
                "the app has too many connections; close the others".into(),
            )),
            Some(code) => Err(Failure::Unavailable(format!(
                "no long connection was granted ({})",
                why(code)
            ))),
            None => Err(answer.failure("")),
        }
    }
}

fn ping_interval(config: &Value) -> Option<Duration> {
    config["PingInterval"]
        .as_u64()
        .map(|seconds| Duration::from_secs(seconds.clamp(1, 600)))
}
