//! Requests, from their arrival to their outcome.

use crate::domain::*;

notices! {
    pub enum RequestNotice {
        // Why a message is not taken
        NotHandled { why: Notice },
        TooLong { limit: usize },
        RehearsalSession { session: SessionKey },
        QueueFull { count: u32, agent: AgentId },

        // On the way
        PassedOn { from: AgentId, to: AgentId, why: String },
        StillWorking { agent: AgentId, title: String, age: Notice, calls: u64 },
        Delayed { agent: AgentId, why: Notice },
        SlowModel,
        TryingNext { error: Notice, model: String },
        ChangedInstructions { agent: AgentId, files: String, kept: String },
        WaitsForWorker { what: Notice, agent: AgentId, why: Notice },
        YourMessage,
        NoWorkerOnline,

        // The outcome
        CouldNotAnswer { agent: AgentId, why: Notice },
        FileNotSent { why: Notice },
        Stopped { title: String, why: Notice },
        TaskStopped { id: TaskId, title: String, why: Notice },
        AskAgain,
        MessageLost,
        Unknown { id: RequestId },
        AlreadyEnded { id: RequestId },
    }
}
