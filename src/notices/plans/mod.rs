//! Plans, checks and reviews.

use crate::domain::*;

notices! {
    pub enum PlanNotice {
        NeverStarted,
        NotInWorkflows,
        CannotCheck { agent: AgentId, why: Notice },
        NoCommands,
        CannotReview { why: Notice },
        StepsDropped { count: usize, steps: Vec<TaskId>, blockers: Vec<TaskId> },
        Submitted { id: TaskId },
        CheckFailed { id: TaskId, agent: AgentId, command: String, round: usize, most: usize },
        CheckKeptFailing { command: String, rounds: usize },
        CheckNotRun { why: String },
        Reviewing { reviewer: AgentId, id: TaskId, of: TaskId, title: String },
        Rejected { id: TaskId, agent: AgentId, reviewer: AgentId, round: usize, most: usize, why: String },
        KeptRejected { reviewer: AgentId, rounds: usize, why: String },
        NoVerdict { reviewer: AgentId, review: TaskId, why: Notice },
        WorksAgain { id: TaskId },
        WaitsForTasks { tasks: Vec<TaskId> },
        RetryOfReview { id: TaskId, of: TaskId },
        Checked { ending: Notice, command: String },
        Approved { ending: Notice, reviewer: AgentId },
        CheckedAndApproved { ending: Notice, command: String, reviewer: AgentId },
    }
}
