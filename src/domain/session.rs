//! Sessions, their turns and what they wait for.

use serde::{Deserialize, Serialize};

use super::{
    Address, AgentId, BatchId, Input, OpenPlan, PendingAnswer, Placement, ProviderWait, QuestionId, Recovery,
    RequestId, SessionKey, SessionKind, Spend, Steer, TaskId, Tenant, Timestamp, TurnId, WaitingOn, is_default,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    pub key: SessionKey,
    /// Stands for the key in rows that there are many of.
    pub number: u64,
    pub agent: AgentId,
    /// See [`Session::kind`]. None in rows from before kinds were stored.
    #[serde(rename = "kind", default, skip_serializing_if = "is_default")]
    pub stored_kind: Option<SessionKind>,
    /// The chat that it was opened for.
    pub chat: Address,
    /// The session whose task opened it. None for a session that people talk to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<SessionKey>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rehearsal: bool,
    pub created: Timestamp,
    pub updated: Timestamp,
    /// The `seq` of the last journal entry.
    pub entries: u64,
    /// The first entry that models still see.
    #[serde(default, skip_serializing_if = "is_default")]
    pub window: u64,
    /// The entry at which `/new` last reset it, or 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reset_at: u64,
    /// Entries that a provider has refused, and that models no longer see.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withheld: Vec<std::ops::Range<u64>>,
    /// Rows in its inbox.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queued: u32,
    /// Rows of what its jobs have said on the way, and not yet passed on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asides: u32,
    /// What it learns at its next turn, without being woken for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    /// Tasks that it started and whose results it has not been given.
    #[serde(rename = "owed", default, skip_serializing_if = "is_default")]
    pub pending: Vec<PendingResult>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plans: Vec<OpenPlan>,
    /// The last task that its owner gave it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_task: Option<TaskId>,
    /// Where its tasks work, if that is in a project.
    #[serde(default, skip_serializing_if = "is_default")]
    pub worktree: Option<super::WorktreeId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub background: Vec<super::BackgroundRow>,
    /// What its jobs have asked of people.
    #[serde(default, skip_serializing_if = "is_default")]
    pub questions: Vec<PendingAnswer>,
    /// Messages that its tasks have yet to read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steering: Vec<Steer>,
    /// Digests of its latest delegations with their requests, for the guard against loops that span turns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asked: Vec<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub turn: Option<Turn>,
    /// Set once a worker has had one of its turns.
    #[serde(rename = "away", default, skip_serializing_if = "is_default")]
    pub placement: Option<Placement>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub choices: super::Choices,
}

impl Session {
    /// Whether the job has tasks that the session has had no result for, or waits for a command or a person.
    pub fn awaits(&self, job: Job) -> bool {
        let mut plans = self.plans.iter();
        self.awaits_own(job) || plans.any(|plan| plan.job == job && !plan.outside.is_empty())
    }

    /// As [`Session::awaits`], less the tasks of other jobs that its steps come after.
    pub fn awaits_own(&self, job: Job) -> bool {
        self.pending.iter().any(|pending| pending.job == job)
            || self.background.iter().any(|it| it.awaited && it.job == job)
            || self.questions.iter().any(|it| it.job == job)
    }

    /// Whether the job's turn waits for a person and has made way. Nothing else wakes the job meanwhile.
    pub fn is_suspended(&self, job: Job) -> bool {
        self.questions.iter().any(|it| it.job == job && it.suspended.is_some())
    }

    pub fn has_steering(&self, job: Job) -> bool {
        self.steering.iter().any(|steer| steer.job == job)
    }
}

/// On whose behalf a turn runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub request: RequestId,
    /// None when the turn answers the chat.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: Option<TaskId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingResult {
    pub task: TaskId,
    pub job: Job,
    pub batch: BatchId,
    /// Of its agent, text and files, to notice a repeat.
    pub digest: u64,
    pub state: PendingState,
    /// A step whose inputs are ready, and that starts when its owner has fewer tasks open.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_room: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PendingState {
    Open,
    Completed,
    /// It ended in any other way, which wakes the owner early.
    #[serde(rename = "troubled")]
    Unsuccessful,
}

/// The input of a turn, kept while the session is busy with another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queued {
    pub number: u64,
    pub job: Job,
    pub input: Input,
}

/// A turn that its agent may run. Numbers only grow, so a chat's turns start in the order that they became ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub number: u64,
    pub session: SessionKey,
    pub turn: TurnId,
    #[serde(default, rename = "party")]
    pub tenant: Tenant,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub id: TurnId,
    pub job: Job,
    #[serde(default, rename = "party")]
    pub tenant: Tenant,
    /// Its row in the index of runnable turns. None while it waits for a person or a provider.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ticket: Option<u64>,
    /// The journal entry that it started with.
    pub first: u64,
    /// It was woken by the results of tasks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reviews: bool,
    /// It is one call of `exec`, which runs its task's check.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checks: bool,
    /// Counts claims. Only the latest claimant may write.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// A runner was at work on it when it was last heard of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub active: bool,
    /// Times that it died at work since its last journaled step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deaths: u32,
    /// Model replies so far.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: u32,
    /// Budget set aside for the model call in flight.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reserved: Option<Reservation>,
    /// The last reply's tool calls, while some have no result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls: Option<OpenCalls>,
    /// Reports that were sent back for repair.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repairs: u32,
    /// Digests of its latest tool rounds, calls and results together, for the guard against loops.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rounds: Vec<u64>,
    /// Digests of unsafe calls whose outcome is unknown. Repeating one needs a person's approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub doubtful: Vec<u64>,
    /// Only ever a provider. With a ticket as well, it runs only to find out whether the wait is over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_on: Option<WaitingOn>,
    #[serde(default, skip_serializing_if = "is_default", rename = "stall")]
    pub provider_wait: Option<ProviderWait>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub recovery: Recovery,
    /// It is the one call of a `/tools/invoke`, made in this session's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_behalf_of: Option<SessionKey>,
}

impl Turn {
    /// The question that its next call waits for.
    pub fn asked(&self) -> Option<QuestionId> {
        match self.calls.as_ref()?.next {
            CallState::Asked(id) => Some(id),
            _ => None,
        }
    }

    pub fn new(id: TurnId, job: Job, tenant: Tenant, first: u64, reviews: bool) -> Self {
        Self {
            id,
            job,
            tenant,
            ticket: None,
            first,
            reviews,
            checks: false,
            attempt: 0,
            active: false,
            deaths: 0,
            steps: 0,
            reserved: None,
            calls: None,
            repairs: 0,
            rounds: Vec::new(),
            doubtful: Vec::new(),
            waiting_on: None,
            provider_wait: None,
            recovery: Recovery::default(),
            on_behalf_of: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub day: jiff::civil::Date,
    pub spend: Spend,
}

/// Tool calls are answered in order, so a count says which remain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenCalls {
    /// The journal entry that holds them.
    pub entry: u64,
    pub answered: usize,
    /// Every result so far started a task and asked for nothing more, so the turn may end with the last.
    pub yields: bool,
    /// Digest of the calls and results so far.
    pub digest: u64,
    pub next: CallState,
}

/// Where the first unanswered call stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallState {
    Ready,
    Asked(QuestionId),
    Approved,
    /// It may have changed the outside world.
    InFlight,
}

/// People's messages have their own queue, so a backlog of tasks cannot starve them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    People,
    Tasks,
}

impl Job {
    pub fn lane(&self) -> Lane {
        if self.task.is_some() { Lane::Tasks } else { Lane::People }
    }
}

/// The right to write a turn's next step. Cancelling or claiming the turn anew makes it worthless.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub session: SessionKey,
    pub turn: TurnId,
    pub job: Job,
    pub attempt: u32,
}

impl Token {
    /// Whether it still has the right to write this turn.
    pub fn holds(&self, turn: &Turn) -> bool {
        turn.id == self.turn && turn.attempt == self.attempt && turn.ticket.is_some()
    }
}
