//! What a tool call comes to: its output, or a command for the ledger.

use serde::{Deserialize, Serialize};

use super::{FileRef, Report, SessionKey, TaskId};

/// How each [`JournalPath`] starts.
pub const JOURNAL_PATH: &str = "journal:";

/// A path under which `read` brings back what a request left out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JournalPath {
    /// `journal:12`: the text of one entry.
    Entry(u64),
    /// `journal:12-15`: these entries with their calls, both ends included.
    Range(u64, u64),
    /// `journal:t3`: the report of a task that the session gave.
    Task(TaskId),
}

impl JournalPath {
    pub fn parse(path: &str) -> Option<Self> {
        let name = path.trim().strip_prefix(JOURNAL_PATH)?;
        match name.split_once('-') {
            Some((first, last)) => Some(Self::Range(first.parse().ok()?, last.parse().ok()?)),
            None => name.parse().map(Self::Entry).ok().or(name.parse().map(Self::Task).ok()),
        }
    }
}

impl std::fmt::Display for JournalPath {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Entry(seq) => write!(out, "{JOURNAL_PATH}{seq}"),
            Self::Range(first, last) => write!(out, "{JOURNAL_PATH}{first}-{last}"),
            Self::Task(id) => write!(out, "{JOURNAL_PATH}{id}"),
        }
    }
}

/// The tools whose use counts as coordination in `usage`.
pub const COORDINATION_TOOLS: [&str; 3] = ["sessions_spawn", "sessions_send", "tasks"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(
    clippy::large_enum_variant,
    reason = "few exist at once, and a box could not be matched through"
)]
pub enum ToolOutput {
    Text(String),
    /// Text, and pinned pictures that go with it.
    Pictures(String, Vec<FileRef>),
    Error(String),
    /// The ledger decides, and commits the effect together with the call's result.
    Action(Action),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Delegate(Delegation),
    Report(Report),
    /// A report that breaks the worker contract, and how.
    BadReport(String),
    /// Something for the chat, before the answer.
    Remark(super::Speech),
    Ask(super::Ask),
    ListTasks,
    ShowTask {
        id: TaskId,
        offset: usize,
    },
    /// A page of what a request left out.
    ShowEntry {
        path: JournalPath,
        offset: usize,
    },
    CancelTask(TaskId),
    Run(Box<super::Run>),
    Schedule(super::ScheduleAction),
    Background(super::BackgroundAction),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delegation {
    pub to: Target,
    pub text: String,
    pub label: Option<String>,
    pub files: Vec<FileRef>,
    /// None leaves it to the config.
    pub timeout_seconds: Option<u64>,
    /// Nobody will wait for the answer.
    pub detached: bool,
    /// The caller has more to do in this turn.
    pub more: bool,
    /// Labels or ids of the caller's tasks that must complete first.
    #[serde(default)]
    pub after: Vec<String>,
    /// A command that must succeed before the result is accepted.
    #[serde(default)]
    pub check: Option<String>,
    /// An agent that must approve the result.
    #[serde(default)]
    pub review: Option<String>,
    /// The project to work in.
    #[serde(default)]
    pub project: Option<String>,
}

impl Delegation {
    pub fn new(to: Target, text: impl Into<String>) -> Self {
        Self {
            to,
            text: text.into(),
            label: None,
            files: Vec::new(),
            timeout_seconds: None,
            detached: false,
            more: false,
            after: Vec::new(),
            check: None,
            review: None,
            project: None,
        }
    }
}

/// Agents are named as the caller spelt them, so that a refusal can say what was wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// A fresh session of this agent.
    Spawn(String),
    /// The session that this agent keeps for the caller.
    Agent(String),
    Session(SessionKey),
    /// The session of one of the caller's tasks.
    Task(TaskId),
}

/// What an agent has changed in its own instructions and skills.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstructionChange {
    pub files: Vec<String>,
    /// The folder that holds their old text.
    pub kept: String,
}
