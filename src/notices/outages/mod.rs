//! Model providers that are down.

use super::Argument;
use crate::domain::*;

notices! {
    pub enum OutageNotice {
        /// What a provider says of a key or an account is not for strangers, so guests get this instead.
        NoModel,
        Kept { limit: Notice },
        Down { provider: Notice, cause: OutageCause, error: Notice, limit: Notice },
        GoesOnByItself,
        AddCredit,
        SaveAKey,
        NotBack { provider: Notice, limit: Notice },
        SessionWaits { what: Notice },
        Provider { provider: String, cause: OutageCause },
        OnWorkers { provider: String, agent: AgentId },

        // What is wrong with a provider
        Unavailable,
        RateLimited,
        Failing,
        KeyRefused,
        NoCredit,

        // With a fallback
        BothFailed { first: Notice, last: Notice },
    }
}

impl Argument for OutageCause {
    fn into_notice(self) -> Notice {
        Notice::from(match self {
            Self::Unavailable => OutageNotice::Unavailable,
            Self::RateLimited => OutageNotice::RateLimited,
            Self::Failing => OutageNotice::Failing,
            Self::KeyRefused => OutageNotice::KeyRefused,
            Self::NoCredit => OutageNotice::NoCredit,
        })
    }
}

impl From<&Upstream> for Notice {
    fn from(upstream: &Upstream) -> Self {
        let provider = upstream.provider.clone();
        match upstream.workers_of.clone() {
            Some(agent) => OutageNotice::OnWorkers { provider, agent }.into(),
            None => Self::Verbatim(provider),
        }
    }
}

impl From<&WaitingOn> for Notice {
    fn from(on: &WaitingOn) -> Self {
        match on {
            WaitingOn::Person { question, takes_text, summary } => Self::from(super::QuestionNotice::Awaited {
                id: *question,
                words: *takes_text,
                summary: summary.clone(),
            }),
            WaitingOn::Tasks { tasks } => super::PlanNotice::WaitsForTasks { tasks: tasks.clone() }.into(),
            WaitingOn::Provider(down) => Self::from(OutageNotice::Provider {
                provider: down.provider().into(),
                cause: down.cause,
            }),
        }
    }
}

impl std::fmt::Display for WaitingOn {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Notice::from(self).fmt(f)
    }
}

impl std::fmt::Display for OutageCause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.into_notice().fmt(f)
    }
}
