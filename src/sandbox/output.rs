//! What a command printed, and how it ended.

use std::{collections::VecDeque, fmt};

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{
    domain::Notice,
    encoding::{UNREADABLE, decode, decode_as, guess},
    notices::ShellNotice,
};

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
    Over(Limit),
}

/// A limit that a confined command has passed. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Memory(u64),
    Processes(u64),
    Disk(u64),
    /// One file may be no larger than the disk limit, or half of what is free.
    FileSize,
    /// What the store needs.
    FreeSpace,
}

impl Exit {
    pub fn is_success(self) -> bool {
        self == Self::Code(0)
    }
}

impl From<Exit> for Notice {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Code(code) => ShellNotice::Exited { code: code.to_string() },
            Exit::Signal(signal) => ShellNotice::Signalled {
                signal: signal.to_string(),
            },
            Exit::TimedOut => ShellNotice::TimedOut,
            Exit::Over(Limit::Memory(bytes)) => ShellNotice::OverMemory { megabytes: bytes >> 20 },
            Exit::Over(Limit::Processes(most)) => ShellNotice::OverProcesses { most },
            Exit::Over(Limit::Disk(bytes)) => ShellNotice::OverDisk { megabytes: bytes >> 20 },
            Exit::Over(Limit::FileSize) => ShellNotice::OverFileSize,
            Exit::Over(Limit::FreeSpace) => ShellNotice::OverFreeSpace,
        })
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Notice::from(*self))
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
        Self {
            half: max_bytes.div_ceil(2),
            head: Vec::new(),
            tail: VecDeque::new(),
            dropped: 0,
        }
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
            return decode(&self.bytes()).into();
        }
        // The cuts may fall inside characters. In GBK that garbles the rest of the line, so the tail starts at the next.
        let tail = Vec::from(self.tail.clone());
        let whole_lines = memchr::memchr(b'\n', &tail).map_or(&tail[..], |end| &tail[end + 1..]);
        let head_lines = memchr::memrchr(b'\n', &self.head).map_or(&self.head[..], |end| &self.head[..=end]);
        let is_utf8 = |bytes: &[u8]| {
            let start = bytes.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
            str::from_utf8(&bytes[start..])
                .err()
                .is_none_or(|error| error.error_len().is_none())
        };
        let (encoding, tail) = match is_utf8(&self.head) && is_utf8(&tail) {
            true => (encoding_rs::UTF_8, &tail[..]),
            false => (guess(&[head_lines, whole_lines].concat()), whole_lines),
        };
        let (head, tail) = (decode_as(encoding, &self.head), decode_as(encoding, tail));
        let (head, tail) = (head.trim_end_matches(UNREADABLE), tail.trim_start_matches(UNREADABLE));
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
