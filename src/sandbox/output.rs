//! What a command printed, and how it ended.

use std::{collections::VecDeque, fmt};

use tokio::io::{AsyncRead, AsyncReadExt};

#[derive(Debug)]
pub struct Output {
    pub exit: Exit,
    pub stdout: Captured,
    pub stderr: Captured,
    /// What the sandbox refused it, for programs that do not say.
    pub refusals: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
}

impl Exit {
    pub fn is_success(self) -> bool {
        self == Self::Code(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(signal) => write!(f, "was ended by signal {signal}"),
            Self::TimedOut => f.write_str("timed out"),
        }
    }
}

/// The start and the end of a stream, since errors and results tend to come last.
#[derive(Debug)]
pub struct Captured {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Captured {
    pub fn new(max_bytes: usize) -> Self {
        Self { half: max_bytes.div_ceil(2), head: Vec::new(), tail: VecDeque::new(), dropped: 0 }
    }

    /// Reads to the end of the stream.
    pub async fn fill(&mut self, stream: impl AsyncRead + Unpin) {
        drain(stream, |bytes| self.push(bytes)).await;
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(first);
        self.tail.extend(rest);
        self.dropped += self.tail.drain(..self.tail.len().saturating_sub(self.half)).len() as u64;
    }

    /// Whether its middle was left out.
    pub fn is_cut(&self) -> bool {
        self.dropped > 0
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.head.iter().chain(&self.tail).copied().collect()
    }

    /// With a note where something was left out.
    pub fn text(&self) -> String {
        if !self.is_cut() {
            return String::from_utf8_lossy(&self.bytes()).into();
        }
        let tail = Vec::from(self.tail.clone());
        let (head, tail) = (String::from_utf8_lossy(&self.head), String::from_utf8_lossy(&tail));
        // The cuts may fall inside characters.
        let (head, tail) = (head.trim_end_matches('\u{fffd}'), tail.trim_start_matches('\u{fffd}'));
        format!("{head}\n[{} bytes left out]\n{tail}", self.dropped)
    }
}

/// Hands on what a stream has, to its end.
pub(super) async fn drain(mut stream: impl AsyncRead + Unpin, mut keep: impl FnMut(&[u8])) {
    let mut chunk = Vec::with_capacity(1 << 16);
    while stream.read_buf(&mut chunk).await.is_ok_and(|read| read > 0) {
        keep(&chunk);
        chunk.clear();
    }
}
