//! Plans: tasks that start after others. And what a result must pass before its task counts as completed.

use serde::{Deserialize, Serialize};

use super::{
    AgentId, Job, PendingResult, PendingState, Report, Session, Task, TaskId, TaskState, Timestamp, Verdict, WaitingOn,
    is_default,
};

/// How often a failed check, and how often a rejection, goes back to a task's agent.
pub const MAX_ROUNDS: usize = 3;

/// The steps of one job that wait for their inputs. They are rows of their own, so that a session's row stays small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenPlan {
    pub job: Job,
    pub waiting: u32,
    /// Open tasks that they wait for, and whose results are not owed to this job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outside: Vec<TaskId>,
}

/// What a task's result must pass, and how that has gone. Only the ledger writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Acceptance {
    /// A command that must succeed.
    #[serde(skip_serializing_if = "is_default")]
    pub check: Option<String>,
    /// An agent that must approve.
    #[serde(skip_serializing_if = "is_default")]
    pub reviewer: Option<AgentId>,
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Vec<CheckRun>,
    #[serde(skip_serializing_if = "is_default")]
    pub reviews: Vec<Review>,
    /// The report that is being checked or reviewed.
    #[serde(skip_serializing_if = "is_default")]
    pub submitted: Option<Box<Report>>,
}

impl Acceptance {
    /// The same demands, for a task that takes this one's place.
    pub fn anew(&self) -> Self {
        Self {
            check: self.check.clone(),
            reviewer: self.reviewer.clone(),
            ..Self::default()
        }
    }

    pub fn is_demanded(&self) -> bool {
        self.check.is_some() || self.reviewer.is_some()
    }
}

/// One run of a task's check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckRun {
    pub at: Timestamp,
    pub passed: bool,
    /// The start and the end of what the command printed.
    pub output: String,
}

/// One verdict on a task's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// The reviewer's task.
    pub task: TaskId,
    pub verdict: Verdict,
    pub summary: String,
}

impl Task {
    /// The job for which its owner gave it.
    pub fn owners_job(&self) -> Job {
        Job {
            request: self.request,
            task: self.parent,
        }
    }

    /// It has ended without completing.
    pub fn fell_short(&self) -> bool {
        !self.state.is_open() && self.state != TaskState::Completed
    }

    /// It is a step that was cancelled before its agent saw it.
    pub fn never_began(&self) -> bool {
        !self.after.is_empty() && self.opening == 0 && self.state == TaskState::Cancelled
    }

    /// Those of its inputs that it still waits for.
    pub fn missing_inputs(&self) -> Vec<TaskId> {
        match &self.waiting_on {
            Some(WaitingOn::Tasks { tasks }) if self.opening == 0 => tasks.clone(),
            _ => Vec::new(),
        }
    }

    /// The command that its result has passed. A task with a check completes in no other way.
    pub fn passed_check(&self) -> Option<&str> {
        self.acceptance
            .check
            .as_deref()
            .filter(|_| self.state == TaskState::Completed)
    }

    /// The agent that has approved its result.
    pub fn approver(&self) -> Option<&AgentId> {
        self.acceptance
            .reviewer
            .as_ref()
            .filter(|_| self.state == TaskState::Completed)
    }
}

impl Session {
    /// Adds a result that it is to be given, beside the others of its batch.
    pub fn expect(&mut self, result: PendingResult) {
        let last = self.pending.iter().rposition(|other| other.batch == result.batch);
        self.pending
            .insert(last.map_or(self.pending.len(), |last| last + 1), result);
    }

    /// Its open tasks, less the steps that have yet to start.
    pub fn tasks_at_work(&self) -> usize {
        let open = self.pending.iter().filter(|it| it.state == PendingState::Open);
        open.filter(|it| !it.needs_room).count()
    }
}
