//! Splits a response body into JSON events, whether it holds server-sent events, one JSON value a line, or a single
//! value. The bytes decide, because servers mislabel their answers and some ignore `stream`.

use serde_json::Value;

use super::{Fault, error::Failure};

const BOM: &[u8] = b"\xEF\xBB\xBF";

pub enum Frame {
    Event(Value),
    /// `data: [DONE]`.
    Done,
}

#[derive(Default)]
pub struct Frames {
    /// The line so far.
    line: Vec<u8>,
    after_cr: bool,
    /// The `data` lines of an event that spans several.
    data: Vec<u8>,
    /// The event was named `error`.
    failed: bool,
    /// Lines that are no event on their own: parts of one indented JSON value, or something else altogether.
    rest: Vec<u8>,
    seen_event: bool,
    seen_data: bool,
}

impl Frames {
    /// The next frame that `chunk` completes. It takes what it reads off the front of `chunk`.
    pub fn next(&mut self, chunk: &mut &[u8]) -> Result<Option<Frame>, Failure> {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', chunk) {
            let (line, ending) = (&chunk[..end], chunk[end]);
            *chunk = &chunk[end + 1..];
            let ends_crlf = self.after_cr && ending == b'\n' && line.is_empty() && self.line.is_empty();
            self.after_cr = ending == b'\r';
            if !ends_crlf {
                self.line.extend_from_slice(line);
                if let Some(frame) = self.end_line()? {
                    return Ok(Some(frame));
                }
            }
        }
        self.line.extend_from_slice(std::mem::take(chunk));
        Ok(None)
    }

    /// What the end of the body completes.
    pub fn finish(&mut self) -> Result<Vec<Frame>, Failure> {
        if let Some(frame) = self.end_line()? {
            return Ok(vec![frame]);
        }
        if let Ok(event) = serde_json::from_slice(&self.data) {
            return Ok(vec![Frame::Event(event)]);
        }
        match serde_json::from_slice(&self.rest) {
            Ok(Value::Array(events)) => Ok(events.into_iter().map(Frame::Event).collect()),
            Ok(event) => Ok(self.event(event)?.into_iter().collect()),
            Err(error) if error.is_eof() || self.seen_event => Ok(Vec::new()),
            Err(_) => Err(Failure::new(Fault::Garbled, String::from_utf8_lossy(&self.rest))),
        }
    }

    /// Bytes that are held until their event is whole.
    pub fn pending(&self) -> usize {
        self.line.len() + self.data.len() + self.rest.len()
    }

    /// The body held JSON, but no server-sent events.
    pub fn is_bare_json(&self) -> bool {
        self.seen_event && !self.seen_data
    }

    fn end_line(&mut self) -> Result<Option<Frame>, Failure> {
        let mut line = std::mem::take(&mut self.line);
        let frame = self.read_line(line.strip_prefix(BOM).unwrap_or(&line));
        line.clear();
        self.line = line;
        frame
    }

    fn read_line(&mut self, line: &[u8]) -> Result<Option<Frame>, Failure> {
        if let Some(data) = line.strip_prefix(b"data:") {
            self.seen_data = true;
            let data = data.trim_ascii();
            if self.data.is_empty() {
                if data == b"[DONE]" {
                    return Ok(Some(Frame::Done));
                }
                // Not every server puts a blank line after an event, so a whole value counts at once.
                if let Ok(event) = serde_json::from_slice(data) {
                    return self.event(event);
                }
            }
            self.data.extend_from_slice(data);
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.failed = name.trim_ascii() == b"error";
        } else if line.is_empty() && !self.data.is_empty() {
            let data = std::mem::take(&mut self.data);
            return match serde_json::from_slice(&data) {
                Ok(event) => self.event(event),
                Err(_) if self.failed => Err(Failure::new(Fault::Reported(None), String::from_utf8_lossy(&data))),
                // The text is left out: it may be reasoning.
                Err(error) => Err(Failure::new(Fault::Garbled, format!("an event is not JSON: {error}"))),
            };
        } else if ![&b":"[..], b"id:", b"retry:"]
            .iter()
            .any(|field| line.starts_with(field))
        {
            match serde_json::from_slice(line) {
                Ok(event @ Value::Object(_)) if self.rest.is_empty() => return self.event(event),
                _ if line.trim_ascii().is_empty() => {}
                _ => self.rest.extend_from_slice(line),
            }
        }
        Ok(None)
    }

    fn event(&mut self, event: Value) -> Result<Option<Frame>, Failure> {
        self.seen_event = true;
        if self.failed {
            Err(Failure::reported(&event))
        } else {
            Ok(Some(Frame::Event(event)))
        }
    }
}
