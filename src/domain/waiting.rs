//! What work waits for while it is only a row, and the outages of providers.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use super::{AgentId, QuestionId, SessionKey, Timestamp, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum WaitingOn {
    Provider(ModelDown),
    /// A step's inputs that have not completed, or the review of a task's result.
    Tasks {
        tasks: Vec<super::TaskId>,
    },
    Person {
        question: QuestionId,
        /// It needs an answer in words, not an approval.
        takes_text: bool,
        /// The start of the question.
        summary: String,
    },
}

/// A model that failed in a way that would fail any request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelDown {
    /// `provider/id`.
    pub model: String,
    pub cause: OutageCause,
}

impl ModelDown {
    pub fn provider(&self) -> &str {
        provider_of(&self.model)
    }
}

pub fn provider_of(model: &str) -> &str {
    model.split_once('/').map_or(model, |(provider, _)| provider)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutageCause {
    /// It cannot be reached, or says that it is down or overloaded.
    Unavailable,
    RateLimited,
    /// It fails in a way that one bad request could cause as well.
    Failing,
    KeyRefused,
    NoCredit,
}

impl OutageCause {
    /// It will not pass by itself.
    pub fn needs_operator(self) -> bool {
        matches!(self, Self::KeyRefused | Self::NoCredit)
    }
}

/// A provider as seen from where its calls are made. Workers have keys and networks of their own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Upstream {
    pub provider: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub workers_of: Option<AgentId>,
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.provider)?;
        self.workers_of
            .iter()
            .try_for_each(|agent| write!(f, " (on the workers of {agent})"))
    }
}

/// A provider that work waits for, or did a short while ago. Times other than `since` are uptimes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outage {
    pub upstream: Upstream,
    /// The latest failure.
    pub cause: OutageCause,
    pub error: super::Notice,
    pub failed_at: u64,
    /// Those that have failed. An answer from another of the provider's models says nothing about them.
    pub models: BTreeSet<String>,
    pub since: Timestamp,
    pub began: u64,
    /// When the next probe is due, and how many came before it.
    pub probe_at: u64,
    pub probes: u32,
    /// Until then, only a probe can end it.
    pub trusts_others_at: u64,
    pub told_operators: bool,
}

/// A turn in an outage's queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiter {
    pub session: SessionKey,
    /// The uptime from which `outageMinutes` counts.
    pub since: u64,
    /// Orders the last failures of all waiters, so that they probe in turn.
    pub tried: u64,
    /// Its turn has a ticket, to find out for all whether the provider is back.
    pub probing: bool,
}

/// What a turn remembers from its first wait for a provider until a model answers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderWait {
    pub upstream: Upstream,
    /// See [`Waiter::since`].
    pub since: u64,
}
