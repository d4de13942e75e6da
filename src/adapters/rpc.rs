//! JSON-RPC, as MCP servers and ACP agents speak it: its messages, and a child process that takes one a line.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::StreamExt;
use serde::{Deserialize, de::IgnoredAny};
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
/// How long a program that has closed its input may go on, so that one that is ending anyway is heard out.
const DEAF_GRACE: Duration = Duration::from_secs(1);
const METHOD_NOT_FOUND: i32 = -32601;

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
        return answer
            .get_mut("result")
            .map(Value::take)
            .ok_or_else(|| "its answer holds no result".into());
    }
    Err(match (error["message"].as_str(), &error["data"]) {
        (Some(why), Value::Null) => why.into(),
        (Some(why), details) => format!("{why} {details}"),
        (None, _) => error.to_string(),
    })
}

/// A program's input. Messages queue here, so a caller that is cancelled never leaves half a line behind.
#[derive(Clone)]
pub struct Input {
    queue: mpsc::UnboundedSender<String>,
    /// The bytes in the queue.
    unread: Arc<AtomicUsize>,
}

impl Input {
    /// If the program has ended, [`Peer::receive`] says so.
    pub fn send(&self, message: &Value) {
        let line = format!("{message}\n");
        self.unread.fetch_add(line.len(), Ordering::Relaxed);
        self.queue.send(line).ok();
    }
}

/// Dropping it ends the process.
pub struct Peer {
    pub input: Input,
    output: FramedRead<ChildStdout, AnyDelimiterCodec>,
    /// What is left of the last line.
    batch: VecDeque<Value>,
    process: Option<AbortOnDropHandle<String>>,
}

impl Peer {
    pub fn new(
        Process {
            group,
            mut stdin,
            stdout,
            stderr,
        }: Process,
    ) -> Self {
        let (queue, mut queued) = mpsc::unbounded_channel::<String>();
        let input = Input {
            queue,
            unread: Arc::default(),
        };
        let unread = input.unread.clone();
        let feed = async move {
            while let Some(line) = queued.recv().await {
                unread.fetch_sub(line.len(), Ordering::Relaxed);
                if stdin.write_all(line.as_bytes()).await.is_err() {
                    break;
                }
            }
            tokio::time::sleep(DEAF_GRACE).await;
        };
        let process = AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::select! {
                biased;
                words = group.last_words(stderr) => words,
                () = feed => "it closed its input".into(),
            }
        }));
        let lines = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_MESSAGE_BYTES);
        Self {
            input,
            output: FramedRead::new(stdout, lines),
            batch: VecDeque::new(),
            process: Some(process),
        }
    }

    /// The next message, or why there will be no more. It skips whatever is not one, such as a banner.
    pub async fn receive(&mut self) -> Result<Value, String> {
        if self.input.unread.load(Ordering::Relaxed) > MAX_MESSAGE_BYTES {
            return Err("it has stopped reading its input".into());
        }
        while self.batch.is_empty()
            && let Some(line) = self.output.next().await
        {
            self.batch = messages(&line.map_err(|_| too_large())?).into();
        }
        if let Some(message) = self.batch.pop_front() {
            return Ok(message);
        }
        let words = async { tokio::time::timeout(LAST_WORDS, self.process.take()?).await.ok()?.ok() };
        Err(words.await.unwrap_or_else(|| "it closed its output".into()))
    }
}

/// The messages in a line, an event or a body: one, a batch of them, or none if it is something else.
pub fn messages(bytes: &[u8]) -> Vec<Value> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    let mut messages = match serde_json::from_str(text) {
        Ok(Value::Array(batch)) => batch,
        Ok(message) => vec![message],
        Err(error) => Vec::from_iter(unreadable(text, &error)),
    };
    messages.retain(Value::is_object);
    messages
}

/// Stands in for JSON that no [`Value`] can hold, such as half an emoji or very deep nesting, so that neither side
/// waits in vain: an answer becomes an error, and a request becomes one that is not offered.
fn unreadable(text: &str, error: &serde_json::Error) -> Option<Value> {
    #[derive(Deserialize)]
    struct Envelope {
        #[serde(rename = "jsonrpc")]
        _version: IgnoredAny,
        id: Value,
        method: Option<IgnoredAny>,
    }
    let Envelope { id, method, .. } = serde_json::from_str(text).ok()?;
    let why = format!("the call was answered and may have taken effect, but the answer cannot be read: {error}");
    Some(if method.is_some() {
        json!({"id": id, "method": ""})
    } else {
        json!({"id": id, "error": {"message": why}})
    })
}

pub fn too_large() -> String {
    format!("it sent a message of more than {} MB", MAX_MESSAGE_BYTES >> 20)
}
