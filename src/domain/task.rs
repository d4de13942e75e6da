//! Tasks and the worker contract.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Acceptance, AgentId, FileRef, Job, Notice, RequestId, SessionKey, SessionKind, Spend, TaskId, Timestamp, WaitingOn,
    is_default,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Queued,
    Running,
    /// For its own tasks, a person or a provider.
    Waiting,
    Completed,
    NeedsInput,
    OutOfScope,
    Failed,
    TimedOut,
    Cancelled,
}

impl TaskState {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Completed => "completed",
            Self::NeedsInput => "needs_input",
            Self::OutOfScope => "out_of_scope",
            Self::Failed => "failed",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
        }
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    /// `sessions_spawn`: a fresh session.
    Spawn,
    /// `sessions_send`: a session that goes on.
    Send,
    /// A workflow run: the step engine drives its turns.
    Run,
    /// A run's `llm.invoke`: one model call with no instructions and no tools.
    Prompt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    Rejected,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Approved {
            "approved"
        } else {
            "rejected"
        })
    }
}

/// What a worker hands back, or the runtime in its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub status: TaskState,
    pub summary: String,
    /// What its agent wrote beside its tool calls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub artifacts: Vec<FileRef>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stats: Option<serde_json::Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub anomalies: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub verdict: Option<Verdict>,
    /// Why the runtime ended the task. `summary` then says the same in English.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<Notice>,
    /// An operator ended the task, so its requester is not to start it again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_operator: bool,
}

impl Report {
    /// What an agent may say. Only the runtime says `timed_out` and `cancelled`.
    pub const STATUSES: [TaskState; 4] = [
        TaskState::Completed,
        TaskState::NeedsInput,
        TaskState::OutOfScope,
        TaskState::Failed,
    ];

    pub fn new(status: TaskState, summary: impl Into<String>) -> Self {
        Self {
            status,
            summary: summary.into(),
            notes: String::new(),
            artifacts: Vec::new(),
            evidence: Vec::new(),
            stats: None,
            anomalies: Vec::new(),
            missing: Vec::new(),
            verdict: None,
            cause: None,
            by_operator: false,
        }
    }

    /// The runtime's report in a worker's place.
    pub fn ended_by(status: TaskState, cause: impl Into<Notice>) -> Self {
        let cause = cause.into();
        let mut report = Self::new(status, cause.to_string());
        report.cause = Some(cause).filter(|cause| !matches!(cause, Notice::Verbatim(_)));
        report
    }

    /// Its summary, for a reader of any language.
    pub fn gist(&self) -> Notice {
        self.cause.clone().unwrap_or_else(|| Notice::verbatim(&self.summary))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub kind: TaskKind,
    pub request: RequestId,
    /// The task on whose behalf it was started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<TaskId>,
    /// The session that asked for it.
    pub owner: SessionKey,
    /// The agent that does it, and in which session.
    pub agent: AgentId,
    pub session: SessionKey,
    /// None in rows from before kinds were stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub session_kind: Option<SessionKind>,
    /// The entry of that session that gave it the task, or 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub opening: u64,
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<FileRef>,
    /// The messages that it has read, and the answers to its questions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub amendments: Vec<super::Amendment>,
    /// The task that did not complete, and in whose session it goes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub continues: Option<TaskId>,
    /// How many agents stand between it and a person.
    pub hops: u32,
    /// How many of those steps were spawns.
    pub depth: u32,
    /// Nobody waits for it, and it outlives its owner.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detached: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_of: Option<TaskId>,
    /// It starts when these have completed, and is given their results.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Vec<TaskId>,
    /// It never started, because its plan was left stuck. It comes back as a new task if the plan goes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped: bool,
    /// The task that took its place, after it had not completed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaced_by: Option<TaskId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub acceptance: Acceptance,
    /// The task whose submitted result it reviews. That is also its parent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub review_of: Option<TaskId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub project: Option<super::TaskProject>,
    pub state: TaskState,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_on: Option<WaitingOn>,
    pub clock: TaskClock,
    pub created: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub started: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spend: Spend,
    /// What happened on the way: waits, retries and restarts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub marks: Vec<Mark>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub report: Option<Report>,
    /// An answer that came after the task had ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub late: Option<String>,
}

impl Task {
    /// The job of doing this task.
    pub fn job(&self) -> Job {
        Job {
            request: self.request,
            task: Some(self.id),
        }
    }

    /// From its start to its end, or to `now`.
    pub fn duration_ms(&self, now: Timestamp) -> u64 {
        self.started.map_or(0, |started| {
            self.ended.unwrap_or(now).duration_since(started).as_millis().max(0) as u64
        })
    }

    /// Whether it is an agent's own piece of work, which its chat and the agent's notes are told of. A run, a bare
    /// model call and a hub turn are not.
    pub fn is_shown(&self) -> bool {
        matches!(self.kind, TaskKind::Spawn | TaskKind::Send) && !self.is_hub_turn()
    }

    /// Its label, or the start of its text.
    pub fn title(&self) -> String {
        super::text::one_line(self.label.as_deref().unwrap_or(&self.text), 80)
    }
}

/// A task's allowance of time. It runs on the service's uptime, so time asleep or shut down is free.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskClock {
    /// The whole allowance; none means no deadline.
    pub limit_ms: Option<u64>,
    /// What had been used when the clock last stopped.
    pub used_ms: u64,
    /// The uptime at which the clock last started, while it runs.
    pub since: Option<u64>,
    /// This task is in a queue, or waits for a person or a provider.
    pub held: bool,
    /// Held tasks in its subtree, itself included. The clock runs only while there are none.
    pub holds: u32,
}

impl TaskClock {
    /// The uptime at which time runs out, while the clock runs.
    pub fn deadline(&self) -> Option<u64> {
        Some(self.since?.saturating_add(self.limit_ms?.saturating_sub(self.used_ms)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub at: Timestamp,
    pub kind: MarkKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MarkKind {
    Running,
    Waiting,
    /// For a free model slot, or for a worker.
    Queued,
    /// A model call failed.
    Retry,
    /// Its turn was picked up again after a crash.
    Restart,
    /// It was given a message.
    Steered,
}

/// How an agent's tasks have ended so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub ended: std::collections::BTreeMap<TaskState, u64>,
    /// From start to end, added up.
    pub duration_ms: u64,
    pub spend: Spend,
}
