//! The protobuf frames of the long connection, as Feishu's own SDK reads and writes them.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

/// Fragments of an event that is still incomplete after this long are dropped. Feishu then sends it again.
const FRAGMENT_LIFE: Duration = Duration::from_secs(10);
const MOST_FRAGMENTS: usize = 256;
const MOST_PARTIAL_EVENTS: usize = 256;

pub const CONTROL: i32 = 0;

#[derive(Clone, prost::Message)]
pub struct Frame {
    #[prost(uint64, required, tag = "1")]
    pub seq_id: u64,
    #[prost(uint64, required, tag = "2")]
    pub log_id: u64,
    #[prost(int32, required, tag = "3")]
    pub service: i32,
    #[prost(int32, required, tag = "4")]
    pub method: i32,
    #[prost(message, repeated, tag = "5")]
    pub headers: Vec<Header>,
    #[prost(string, optional, tag = "6")]
    pub payload_encoding: Option<String>,
    #[prost(string, optional, tag = "7")]
    pub payload_type: Option<String>,
    #[prost(bytes = "vec", optional, tag = "8")]
    pub payload: Option<Vec<u8>>,
    #[prost(string, optional, tag = "9")]
    pub log_id_new: Option<String>,
}

#[derive(Clone, prost::Message)]
pub struct Header {
    #[prost(string, required, tag = "1")]
    pub key: String,
    #[prost(string, required, tag = "2")]
    pub value: String,
}

impl Frame {
    pub fn ping(service: i32) -> Self {
        Self {
            service,
            headers: vec![Header {
                key: "type".into(),
                value: "ping".into(),
            }],
            ..Self::default()
        }
    }

    pub fn header(&self, key: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|header| header.key == key)
            .map(|header| header.value.as_str())
    }

    /// The answer to the frame that completed an event. After a failure, Feishu sends the event again.
    pub fn into_ack(mut self, stored: bool, took: Duration) -> Self {
        self.headers.push(Header {
            key: "biz_rt".into(),
            value: took.as_millis().to_string(),
        });
        self.payload = Some(format!(r#"{{"code":{}}}"#, if stored { 200 } else { 500 }).into());
        self
    }
}

/// Events that arrive in several frames, in any order.
#[derive(Default)]
pub struct Fragments(HashMap<String, Partial>);

struct Partial {
    began: Instant,
    parts: Vec<Option<Vec<u8>>>,
}

impl Fragments {
    /// Takes the frame's payload, and returns the whole event if this frame completes it.
    pub fn join(&mut self, frame: &mut Frame) -> Option<Vec<u8>> {
        let payload = frame.payload.take().unwrap_or_default();
        let number = |key| frame.header(key).and_then(|value| value.parse::<usize>().ok());
        let (sum, seq) = (number("sum").unwrap_or(1), number("seq").unwrap_or(0));
        if sum <= 1 {
            return Some(payload);
        }
        self.0.retain(|_, partial| partial.began.elapsed() < FRAGMENT_LIFE);
        let id = frame.header("message_id")?;
        if sum > MOST_FRAGMENTS || (self.0.len() >= MOST_PARTIAL_EVENTS && !self.0.contains_key(id)) {
            return None;
        }
        let partial = self.0.entry(id.into()).or_insert_with(|| Partial {
            began: Instant::now(),
            parts: vec![None; sum],
        });
        if partial.parts.len() != sum {
            return None;
        }
        *partial.parts.get_mut(seq)? = Some(payload);
        if partial.parts.contains(&None) {
            return None;
        }
        Some(self.0.remove(id)?.parts.into_iter().flatten().flatten().collect())
    }
}
