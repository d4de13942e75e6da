//! A stream of server-sent events that hold JSON-RPC messages, through all the connections that carry it.

use std::{collections::VecDeque, mem::take, time::Duration};

use reqwest::{Response, header::HeaderValue};
use serde_json::Value;

use crate::adapters::rpc;

#[derive(Default)]
pub(super) struct Events {
    /// The id of the last whole event, after which the stream can be resumed.
    pub last_id: Option<HeaderValue>,
    /// How long the server wants us to wait before that.
    pub retry: Option<Duration>,
    messages: VecDeque<Value>,
    unfinished: Unfinished,
}

#[derive(Default)]
struct Unfinished {
    line: Vec<u8>,
    after_cr: bool,
    data: Vec<u8>,
    id: Option<HeaderValue>,
}

impl Events {
    /// The next message, or None when this connection has ended or broken.
    pub async fn next(&mut self, connection: &mut Response) -> Result<Option<Value>, String> {
        while self.messages.is_empty() {
            let Ok(Some(chunk)) = connection.chunk().await else {
                self.unfinished = Unfinished::default();
                break;
            };
            chunk
                .split_inclusive(|byte| matches!(byte, b'\r' | b'\n'))
                .for_each(|piece| self.add(piece));
            if self.unfinished.line.len() + self.unfinished.data.len() > rpc::MAX_MESSAGE_BYTES {
                return Err(rpc::too_large());
            }
        }
        Ok(self.messages.pop_front())
    }

    /// `piece` holds no line break, unless that is its last byte.
    fn add(&mut self, piece: &[u8]) {
        let event = &mut self.unfinished;
        let after_cr = std::mem::replace(&mut event.after_cr, piece.ends_with(b"\r"));
        match piece {
            b"\n" if after_cr => {}
            [rest @ .., b'\r' | b'\n'] => {
                event.line.extend(rest);
                let line = take(&mut event.line);
                self.end_line(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line));
            }
            _ => event.line.extend(piece),
        }
    }

    fn end_line(&mut self, line: &[u8]) {
        let event = &mut self.unfinished;
        let field = |name: &str| line.strip_prefix(name.as_bytes()).map(<[u8]>::trim_ascii);
        if line.is_empty() {
            self.messages.extend(rpc::messages(&take(&mut event.data)));
            self.last_id = event.id.take().or(self.last_id.take()).filter(|id| !id.is_empty());
        } else if let Some(data) = field("data:") {
            event.data.extend(data);
        } else if let Some(id) = field("id:") {
            event.id = HeaderValue::from_bytes(id).ok();
        } else if let Some(ms) = field("retry:").and_then(|ms| str::from_utf8(ms).ok()?.parse().ok()) {
            self.retry = Some(Duration::from_millis(ms));
        }
    }
}
