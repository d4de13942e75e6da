//! Why a call to a platform failed, in terms of what to do next.

use std::{error::Error, time::Duration};

use reqwest::{StatusCode, header::HeaderMap};
use tokio_tungstenite::tungstenite;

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
    /// The account cannot work until an operator mends it. Its messages wait.
    #[error("{0}")]
    Fatal(String),
}

impl Failure {
    /// What an HTTP status means where the platform's own error code says nothing more.
    pub fn of_status(status: StatusCode, headers: &HeaderMap, detail: &str) -> Self {
        let why = format!("HTTP {}: {detail}", status.as_u16());
        match status.as_u16() {
            401 => Self::Fatal(why),
            429 => {
                let seconds = headers.get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
                Self::retry_after(seconds, why)
            }
            408 | 503 => Self::Unavailable(why),
            500.. => Self::Unknown(why),
            _ => Self::Refused(why),
        }
    }

    /// A rate limit, with the wait that the platform named if it named a usable one.
    pub fn retry_after(seconds: Option<f64>, why: impl Into<String>) -> Self {
        let wait = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.min(86_400.0)).ok());
        Self::RetryAfter { wait: wait.unwrap_or(Duration::from_secs(1)), why: why.into() }
    }

    pub fn too_large(max: u64) -> Self {
        Self::Refused(format!("the file is larger than {} MB", max >> 20))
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
        // Some platforms put the token in the URL.
        let error = error.without_url();
        let mut cause: &dyn Error = &error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        if error.is_builder() {
            Self::Fatal(format!("the account's base URL or credentials cannot be used in a request: {cause}"))
        } else if error.is_connect() {
            Self::Unavailable(format!("cannot connect: {cause}"))
        } else {
            Self::Unknown(format!("no usable answer: {cause}"))
        }
    }
}

impl From<tungstenite::Error> for Failure {
    fn from(error: tungstenite::Error) -> Self {
        match error {
            // A socket's URL is a credential, and these errors quote it.
            tungstenite::Error::Url(_) => Self::Unavailable("cannot connect to the socket that was named".into()),
            error => Self::Unavailable(format!("the connection failed: {error}")),
        }
    }
}
