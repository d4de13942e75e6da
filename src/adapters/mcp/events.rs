//! A response's server-sent events. The parser that rmcp uses has no limit on size, and gives up at an unknown field.

use std::{collections::VecDeque, mem::take};

use reqwest::{Response, header::CONTENT_TYPE};
use sse_stream::Sse;

use crate::adapters::rpc;

pub(super) struct Events {
    response: Response,
    whole: VecDeque<Sse>,
    event: Sse,
    line: Vec<u8>,
    after_cr: bool,
}

impl Events {
    pub fn are_in(response: &Response) -> bool {
        let kind = response.headers().get(CONTENT_TYPE);
        let kind = kind.map(|kind| kind.as_bytes().to_ascii_lowercase());
        response.status().is_success() && kind.is_some_and(|kind| kind.starts_with(b"text/event-stream"))
    }

    pub fn new(response: Response) -> Self {
        Self {
            response,
            whole: VecDeque::new(),
            event: Sse::default(),
            line: Vec::new(),
            after_cr: false,
        }
    }

    /// The next event, or None when the connection has ended or broken.
    pub async fn next(&mut self) -> Result<Option<Sse>, String> {
        while self.whole.is_empty()
            && let Ok(Some(chunk)) = self.response.chunk().await
        {
            chunk
                .split_inclusive(|byte| matches!(byte, b'\r' | b'\n'))
                .for_each(|piece| self.add(piece));
            if self.line.len() + self.event.data.as_ref().map_or(0, String::len) > rpc::MAX_MESSAGE_BYTES {
                return Err(rpc::too_large());
            }
        }
        Ok(self.whole.pop_front())
    }

    /// `piece` holds no line break, unless that is its last byte.
    fn add(&mut self, piece: &[u8]) {
        let after_cr = std::mem::replace(&mut self.after_cr, piece.ends_with(b"\r"));
        match piece {
            b"\n" if after_cr => {}
            [rest @ .., b'\r' | b'\n'] => {
                self.line.extend(rest);
                let line = take(&mut self.line);
                self.end_line(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}'));
            }
            _ => self.line.extend(piece),
        }
    }

    fn end_line(&mut self, line: &str) {
        match line.split_once(':').map(|(field, value)| (field, value.trim_ascii())) {
            None if line.is_empty() => self.whole.push_back(take(&mut self.event)),
            Some(("data", data)) => self.event.data.get_or_insert_default().push_str(data),
            Some(("event", name)) => self.event.event = Some(name.into()),
            Some(("id", id)) => self.event.id = Some(id.into()),
            Some(("retry", ms)) => self.event.retry = ms.parse().ok(),
            _ => {}
        }
    }
}
