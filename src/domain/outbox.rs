//! Messages on their way to a chat platform.

use serde::{Deserialize, Serialize};

use super::{Address, AgentId, FileRef, RequestId, TaskId, Timestamp, is_default};

/// A message that a platform has not yet taken in full. A chat's items go out in the order of their numbers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutboxItem {
    pub number: u64,
    pub chat: Address,
    pub kind: OutboxKind,
    /// Markdown.
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<FileRef>,
    pub queued: Timestamp,
    /// The idempotency keys of its parts are made from this.
    pub seed: uuid::Uuid,
    #[serde(default)]
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutboxKind {
    Reply {
        request: RequestId,
        author: AgentId,
    },
    Notice,
    /// A notice that asks this.
    Question(super::QuestionId),
    /// The new text of a request's one status message.
    Status(RequestId),
}

/// How far an item has got: through its text part by part, then file by file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The message that the next part replies to.
    pub reply_to: Option<String>,
    /// Where the next part of the text starts.
    pub offset: usize,
    /// How many of the platform's styles it has refused.
    pub style: usize,
    pub files_sent: usize,
    /// The platform's id for the latest part.
    pub posted: Option<String>,
    /// Set before each attempt at the next part, and taken back if the attempt surely failed.
    #[serde(rename = "doubt")]
    pub unconfirmed: Option<Unconfirmed>,
    /// Why it is still here, after an attempt that failed.
    pub waiting: Option<Waiting>,
}

/// A part may have been posted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unconfirmed {
    pub since: Timestamp,
    /// So may its one marked repeat.
    pub repeated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Waiting {
    /// Until the chat's person writes again.
    Held(String),
    Retrying(String),
}

/// A delivery that ended in some other way than posted once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeliveryFailure {
    pub at: Timestamp,
    pub chat: Address,
    pub kind: DeliveryFailureKind,
    pub why: String,
    /// The start of the message.
    pub preview: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryFailureKind {
    /// Nobody knows how many times it arrived.
    Uncertain,
    Refused,
}

/// A request's status message on a chat platform.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatusMessage {
    /// The latest word on each task, then perhaps one on the whole request.
    pub lines: Vec<(Option<TaskId>, String)>,
    /// The platform's id for it, once it is posted.
    pub id: Option<String>,
}

/// Into the runtime from a platform, or out to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    In,
    Out,
}
