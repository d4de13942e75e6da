//! Tasks: how they are going, how they ended, and why they could not start.

use crate::domain::*;

notices! {
    pub enum TaskNotice {
        // How tasks are going
        Took { agent: AgentId, id: TaskId, from: AgentId, title: String },
        Line { id: TaskId, agent: AgentId, state: TaskState, waits: Option<Notice>, title: String },
        WaitsFor { what: Notice },
        AndMore { count: usize },
        Completed { agent: AgentId, id: TaskId, took: Notice },
        EndedAs { agent: AgentId, id: TaskId, state: TaskState, why: Notice },
        NotTriedAgain { agent: AgentId, times: usize, failures: Notice },
        RetryTitle { id: TaskId, title: String },

        // Reports
        Result { id: TaskId, agent: AgentId, state: TaskState, report: Notice },
        Verdict { approved: bool, report: Notice },
        Missing { items: String },
        Anomalies { items: String },
        Evidence { items: String },
        Stats { stats: String },
        ReportNeverFixed,
        ResultsUnread { tasks: Vec<TaskId> },

        // Why a task cannot start
        IsARun { id: TaskId },
        NotGiven { id: TaskId },
        OwnSession,
        NoSession { key: SessionKey },
        GetsNoMore { agent: AgentId, times: usize, failures: Notice },
        TooDeep { limit: u32 },
        TooManyHops { limit: u32 },
        TooManyOpen { limit: usize },

        // Why a task cannot be cancelled or retried
        Unknown { id: TaskId },
        Archived { id: TaskId },
        AlreadyEnded { id: TaskId, state: TaskState },
        NothingToRetry { id: TaskId, state: TaskState },
        BelongsToARun { id: TaskId },
    }
}
