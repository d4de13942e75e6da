//! JSON-RPC, as MCP servers and ACP agents speak it: its messages, and a child process that takes one a line.

use std::time::Duration;

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::ChildStdout, sync::mpsc};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    task::AbortOnDropHandle,
};

use crate::sandbox::Process;

pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// How long a program that has closed its output may take to end, so that its error output can say why.
const LAST_WORDS: Duration = Duration::from_secs(5);
const METHOD_NOT_FOUND: i32 = -32601;

/// What both protocols call `clientInfo`.
pub fn client_info() -> Value {
    json!({"name": "clawcrew", "version": env!("CARGO_PKG_VERSION")})
}

pub fn request(id: u64, method: &str, params: Value) -> Value {
    let mut request = notification(method, params);
    request["id"] = id.into();
    request
}

pub fn notification(method: &str, params: Value) -> Value {
    let mut notification = json!({"jsonrpc": "2.0", "method": method});
    notification["params"] = params;
    notification
}

pub fn answer(request: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

pub fn not_offered(request: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}})
}

/// Which of our requests a message answers. The other side numbers its own requests, so their ids mean nothing here.
pub fn answered(message: &Value) -> Option<u64> {
    let id = message.get("id").filter(|_| message.get("method").is_none())?;
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}

/// An answer's result, or the words of its error.
pub fn outcome(mut answer: Value) -> Result<Value, String> {
    let error = &answer["error"];
    if error.is_null() {
        return answer.get_mut("result").map(Value::take).ok_or_else(|| "its answer holds no result".into());
    }
    Err(match (error["message"].as_str(), &error["data"]) {
        (Some(why), Value::Null) => why.into(),
        (Some(why), details) => format!("{why} {details}"),
        (None, _) => error.to_string(),
    })
}

/// A program's input. Messages queue here, so a caller that is cancelled never leaves half a line behind.
#[derive(Clone)]
pub struct Input(mpsc::UnboundedSender<String>);

impl Input {
    /// If the program has ended, [`Peer::receive`] says so.
    pub fn send(&self, message: &Value) {
        self.0.send(format!("{message}\n")).ok();
    }
}

/// Dropping it ends the process.
pub struct Peer {
    pub input: Input,
    output: FramedRead<ChildStdout, AnyDelimiterCodec>,
    process: Option<AbortOnDropHandle<String>>,
}

impl Peer {
    pub fn new(Process { group, mut stdin, stdout, stderr }: Process) -> Self {
        let (input, mut queued) = mpsc::unbounded_channel::<String>();
        tokio::spawn(async move {
            while let Some(line) = queued.recv().await
                && stdin.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        let lines = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_MESSAGE_BYTES);
        let process = AbortOnDropHandle::new(tokio::spawn(group.last_words(stderr)));
        Self { input: Input(input), output: FramedRead::new(stdout, lines), process: Some(process) }
    }

    /// The next message, or why there will be no more. It skips whatever is not one, such as a banner.
    pub async fn receive(&mut self) -> Result<Value, String> {
        while let Some(line) = self.output.next().await {
            if let Some(message) = parse(&line.map_err(|_| too_large())?) {
                return Ok(message);
            }
        }
        let words = async { tokio::time::timeout(LAST_WORDS, self.process.take()?).await.ok()?.ok() };
        Err(words.await.unwrap_or_else(|| "it closed its output".into()))
    }
}

pub fn parse(bytes: &[u8]) -> Option<Value> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).ok().filter(Value::is_object)
}

pub fn too_large() -> String {
    format!("it sent a message of more than {} MB", MAX_MESSAGE_BYTES >> 20)
}
