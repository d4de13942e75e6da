//! JSON-RPC with a child process, one message a line.

use std::time::Duration;

use futures_util::StreamExt;
use serde_json::Value;
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    task::AbortOnDropHandle,
};

use super::OutsideError;
use crate::sandbox::Process;

const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// How long a program that has closed its output may take to end.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Dropping it ends the process.
pub(super) struct Peer {
    input: ChildStdin,
    output: FramedRead<ChildStdout, AnyDelimiterCodec>,
    process: Option<AbortOnDropHandle<String>>,
}

impl Peer {
    pub fn new(Process { group, stdin, stdout, stderr }: Process) -> Self {
        let lines = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_MESSAGE_BYTES);
        let process = AbortOnDropHandle::new(tokio::spawn(group.last_words(stderr)));
        Self { input: stdin, output: FramedRead::new(stdout, lines), process: Some(process) }
    }

    pub async fn send(&mut self, mut message: Value) -> Result<(), OutsideError> {
        message["jsonrpc"] = "2.0".into();
        match self.input.write_all(format!("{message}\n").as_bytes()).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.died().await),
        }
    }

    /// Skips whatever is not a message, such as a banner.
    pub async fn receive(&mut self) -> Result<Value, OutsideError> {
        while let Some(line) = self.output.next().await {
            let line = line.map_err(|error| OutsideError::Protocol(error.to_string()))?;
            if let Ok(message @ Value::Object(_)) = serde_json::from_slice(&line) {
                return Ok(message);
            }
        }
        Err(self.died().await)
    }

    async fn died(&mut self) -> OutsideError {
        let words = async { tokio::time::timeout(LAST_WORDS, self.process.take()?).await.ok()?.ok() };
        OutsideError::Died(words.await.unwrap_or_else(|| "it closed its pipes".into()))
    }
}
