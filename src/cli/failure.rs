//! Why a command failed, and the exit code that says so.

use std::{fmt::Display, process::ExitCode};

use super::output;
use crate::config::ConfigError;

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub enum Failure {
    /// Exit code 1.
    Failed(String),
    /// Wrong usage or an invalid file: exit code 2.
    Invalid(String),
    /// The process that was called did not answer: exit code 1.
    Unreachable(String),
    /// There is nothing more to say, only this exit code.
    Quiet(u8),
}

impl Failure {
    pub fn failed(why: impl Display) -> Self {
        Self::Failed(why.to_string())
    }

    pub fn invalid(why: impl Display) -> Self {
        Self::Invalid(why.to_string())
    }

    pub fn message(&self) -> &str {
        match self {
            Self::Failed(why) | Self::Invalid(why) | Self::Unreachable(why) => why,
            Self::Quiet(_) => "",
        }
    }

    pub(super) fn report(self) -> ExitCode {
        let code = match self {
            Self::Quiet(code) => return code.into(),
            Self::Invalid(_) => 2,
            Self::Failed(_) | Self::Unreachable(_) => 1,
        };
        output::note(format_args!("error: {}", self.message()));
        code.into()
    }
}

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let error: &dyn std::error::Error = &error;
        if error.is::<ConfigError>() {
            Self::invalid(error)
        } else {
            Self::failed(error)
        }
    }
}
