//! What a commit asks of the rest of the process, and what it tells the outside.

use serde::{Deserialize, Serialize};

use super::{Address, AgentId, Direction, QuestionId, RequestId, SessionKey, TaskId, TurnId, Upstream};

/// A hint, dispatched after its commit. Whatever it asks for can also be found in indexed rows after a crash.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// The agent has a turn to run.
    Wake(AgentId),
    /// The turn is over: drop its model call and end its commands.
    Abort(AgentId, TurnId),
    /// A timer was set for this uptime.
    Alarm(u64),
    /// A chat on a platform has something to take in or to send.
    Chat(Address, Direction),
    /// The session's journal grew.
    Journaled(SessionKey),
    /// The event was stored under this id.
    Event(u64, Event),
}

/// A durable, numbered pointer to something that changed. Readers look the thing up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Message(Address, u64),
    /// A task changed its state.
    Task(TaskId),
    /// A turn of the session ended, or the session was reset.
    Session(SessionKey),
    /// A request got its outcome.
    Request(RequestId),
    /// A question was asked or decided.
    #[serde(rename = "approval")]
    Question(QuestionId),
}

/// Something for the reaper to do at a given uptime.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timer {
    Deadline(TaskId),
    /// Tell the chat how a long request is going.
    Progress(RequestId),
    /// Find out whether a provider is back.
    Probe(Upstream),
    /// Ask a question again.
    Remind(QuestionId),
    /// A workflow run has slept long enough.
    Wake(TaskId),
}

impl Timer {
    /// Tells apart timers that are due at the same time.
    pub fn subject(&self) -> String {
        match self {
            Self::Deadline(task) => task.to_string(),
            Self::Progress(request) => request.to_string(),
            Self::Remind(question) => question.to_string(),
            Self::Probe(upstream) => format!("probe {upstream}"),
            Self::Wake(run) => format!("wake {run}"),
        }
    }
}

/// Part of a reply that is still being written. It is never stored.
#[derive(Clone, Debug)]
pub struct Delta {
    pub chat: Address,
    pub agent: AgentId,
    pub request: RequestId,
    /// None withdraws what was streamed so far: the call failed, or its text was not an answer.
    pub text: Option<String>,
}
