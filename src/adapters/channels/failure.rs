//! Why a call to a platform failed, in terms of what to do next.

use std::time::Duration;

use tokio_tungstenite::tungstenite;

use crate::{domain::Notice, net, notices::ChatNotice};

/// The text is shown in `status` and logs, so it names the cause and the remedy, and never a secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// Nothing happened; try again after this long.
    #[error("{why}")]
    RetryAfter { wait: Duration, why: String },
    /// Nothing happened; try again with backoff.
    #[error("{0}")]
    Unavailable(String),
    /// It may or may not have happened.
    #[error("{0}")]
    Unknown(String),
    /// The content was refused; a plainer style may pass.
    #[error("{0}")]
    Format(String),
    /// The message to reply to or to edit no longer exists.
    #[error("{0}")]
    TargetGone(String),
    /// The platform takes nothing for this chat until its person writes again.
    #[error("{0}")]
    Held(String),
    /// This call will never succeed, though others may.
    #[error("{0}")]
    Refused(String),
    /// As `Refused`, for a file that the platform is not even offered.
    #[error("{0}")]
    Unsendable(Notice),
    /// The account cannot work until an operator fixes it. Its messages wait.
    #[error("{0}")]
    Fatal(String),
}

impl Failure {
    /// A rate limit, with the wait that the platform named if it named a usable one.
    pub fn retry_after(seconds: Option<f64>, why: impl Into<String>) -> Self {
        let wait = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.min(86_400.0)).ok());
        Self::RetryAfter {
            wait: wait.unwrap_or(Duration::from_secs(1)),
            why: why.into(),
        }
    }

    pub fn too_large(max: u64) -> Self {
        Self::Refused(ChatNotice::too_large(max).to_string())
    }

    /// For a step that people cannot see, such as fetching a token or uploading: repeating it repeats no message.
    pub fn harmless(self) -> Self {
        match self {
            Self::Unknown(why) => Self::Unavailable(why),
            other => other,
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        if error.is_builder() {
            Self::Fatal(format!(
                "check the account's base URL and credentials: {}",
                net::describe(error)
            ))
        } else if error.is_connect() {
            Self::Unavailable(net::describe(error))
        } else {
            Self::Unknown(format!("no usable answer: {}", net::describe(error)))
        }
    }
}

impl From<tungstenite::Error> for Failure {
    fn from(error: tungstenite::Error) -> Self {
        Self::Unavailable(format!("the connection failed: {error}"))
    }
}
