//! Why a turn, a task or a request ended early. Each is a clause, which another notice leads up to.

use crate::domain::*;

notices! {
    pub enum Cause {
        // Somebody stopped it
        CancelledBy { by: String },
        CancelledWith { by: String, task: TaskId },
        SentCommand { by: String, command: String },
        ParentEnded { id: TaskId, state: TaskState },
        RequesterFinished,
        PassedOn,
        AgentLeft { agent: AgentId },

        // It failed
        TimedOut { limit: Notice },
        NoProgress { times: u32 },
        EmptyAnswer,
        BadReport,
        Repeating { times: usize },
        UnofferedTool,
        OnlyThisRequest { error: Notice },
        FilesNotTaken,
        StoreDamaged,
        DiskFull { free: u64, needed: u64 },
        Bug,
        OutOfOrder,
        CallerGone,
        NoUsableModel { problem: String },

        // An agent that is another program
        ProgramNotStarted { why: String },
        ProgramDied { why: String },
        ProgramRefused { method: String, why: String },
        ProgramBrokeProtocol { why: String },
        ProgramUnfinished { why: String },
        NotJustOnce { question: String },
    }
}
