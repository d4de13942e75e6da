//! What is wrong with a config, or worth knowing about it.

use std::{fmt, path::PathBuf};

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The config cannot be used.
    Error,
    /// Something is off or does not do what it seems to. The rest works.
    Warning,
    /// A key that we do not implement. It is ignored.
    Unsupported,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub file: PathBuf,
    /// From 1. None if it is about the whole file.
    pub line: Option<u32>,
    /// Such as `agents.list[2].model`. Empty if it is about no key.
    pub key: String,
    /// What is wrong, and how to fix it.
    pub message: String,
}

impl Finding {
    pub(super) fn about_file(severity: Severity, file: PathBuf, message: String) -> Self {
        Self {
            severity,
            file,
            line: None,
            key: String::new(),
            message,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))?;
        if !self.key.is_empty() {
            write!(f, ": {}", self.key)?;
        }
        write!(f, ": {}", self.message)
    }
}

/// A config that cannot be used. It shows as its errors, one a line.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigError {
    /// Everything that was found, at least one error among it.
    pub findings: Vec<Finding>,
    /// The files that were read, or that could not be.
    pub sources: Vec<PathBuf>,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = self
            .findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error);
        f.write_str(&errors.map(Finding::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for ConfigError {}
