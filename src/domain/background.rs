//! Commands that run on after the call that started them.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Job, SessionKey, is_default};

/// A background command, from its start until its session has been told of its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackgroundRow {
    pub id: BackgroundId,
    pub job: Job,
    /// The start of the command.
    pub title: String,
    /// The uptime at which its host last reported.
    pub heard: u64,
    /// The job stays open for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaited: bool,
    /// What the session is to be told.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ending: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackgroundId {
    /// One run of the service or of a worker. The command cannot outlive it.
    pub host: Uuid,
    pub number: u64,
}

impl std::fmt::Display for BackgroundId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "p{}", self.number)
    }
}

/// What a tool call did with a background command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackgroundAction {
    pub id: BackgroundId,
    pub change: BackgroundChange,
    /// The call's result.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackgroundChange {
    Started {
        title: String,
    },
    Awaited,
    /// The result tells of its end, so nothing else need.
    SeenEnded,
}

/// What a host says of the jobs that have run commands on it. The ledger answers with those that are over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostReport {
    pub host: Uuid,
    pub jobs: Vec<JobReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobReport {
    pub session: SessionKey,
    pub job: Job,
    /// The numbers of its background commands that have ended, and how they did.
    pub endings: Vec<(u64, String)>,
}
