//! Why a file could not be used, in words that a model can act on.

use std::{fmt, io};

use crate::{
    domain::Notice,
    notices::FileNotice,
    policy::Refusal,
    prompts::{Page, page},
};

const WORDS: Page = page!("files");

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    NotFound(String),
    Outside(String),
    Hidden(String),
    SkillDenied(Refusal),
    Protected(String),
    UsedByOthers(String),
    ReadOnly(String),
    NeedsTask(String),
    PrivateToProject(String),
    GitData(String),
    Folder(String),
    Special(String),
    NotText(String),
    TooLarge { path: String, limit: u64 },
    Changed(String),
    Unread { path: String, own: String },
    ParallelWork { path: String, own: String },
    EarlierWork(String),
    Unencodable { path: String, encoding: &'static str },
    BeingWritten(String),
    EmptyFolder(String),
    TooManyFiles { path: String, limit: usize },
    NoMatch(String),
    Ambiguous(String),
    Io { path: String, source: io::Error },
}

impl fmt::Display for WorkspaceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match self {
            Self::SkillDenied(refusal) => refusal.to_string(),
            Self::NotFound(path) => WORDS.fill("not found", &[("path", path)]),
            Self::Outside(path) => WORDS.fill("outside", &[("path", path)]),
            Self::Hidden(path) => WORDS.fill("hidden", &[("path", path)]),
            Self::Protected(path) => WORDS.fill("protected", &[("path", path)]),
            Self::UsedByOthers(path) => WORDS.fill("used by others", &[("path", path)]),
            Self::ReadOnly(path) => WORDS.fill("read only", &[("path", path)]),
            Self::NeedsTask(path) => WORDS.fill("needs task", &[("path", path)]),
            Self::PrivateToProject(path) => WORDS.fill("private to project", &[("path", path)]),
            Self::GitData(path) => WORDS.fill("git data", &[("path", path)]),
            Self::Folder(path) => WORDS.fill("folder", &[("path", path)]),
            Self::Special(path) => WORDS.fill("special", &[("path", path)]),
            Self::NotText(path) => WORDS.fill("not text", &[("path", path)]),
            Self::TooLarge { path, limit } => WORDS.fill("too large", &[("path", path), ("megabytes", &(limit >> 20))]),
            Self::Changed(path) => WORDS.fill("changed", &[("path", path)]),
            Self::Unread { path, own } => WORDS.fill("unread", &[("path", path), ("own", own)]),
            Self::ParallelWork { path, own } => WORDS.fill("parallel work", &[("path", path), ("own", own)]),
            Self::EarlierWork(path) => WORDS.fill("earlier work", &[("path", path)]),
            Self::Unencodable { path, encoding } => {
                WORDS.fill("unencodable", &[("path", path), ("encoding", encoding)])
            }
            Self::BeingWritten(path) => WORDS.fill("being written", &[("path", path)]),
            Self::EmptyFolder(path) => WORDS.fill("empty folder", &[("path", path)]),
            Self::TooManyFiles { path, limit } => WORDS.fill("too many files", &[("path", path), ("limit", limit)]),
            Self::NoMatch(path) => WORDS.fill("no match", &[("path", path)]),
            Self::Ambiguous(path) => WORDS.fill("ambiguous", &[("path", path)]),
            Self::Io { path, source } => WORDS.fill("io", &[("path", path), ("source", source)]),
        })
    }
}

impl WorkspaceError {
    /// What a person is told, of a file that was to be sent or of a workspace that cannot be opened.
    pub fn notice(&self) -> Notice {
        Notice::from(match self {
            Self::NotFound(path) => FileNotice::NotFound { path: path.clone() },
            Self::Outside(path) | Self::Hidden(path) => FileNotice::Outside { path: path.clone() },
            Self::Folder(path) | Self::Special(path) => FileNotice::NoFile { path: path.clone() },
            Self::BeingWritten(path) => FileNotice::BeingWritten { path: path.clone() },
            Self::EmptyFolder(path) => FileNotice::EmptyFolder { path: path.clone() },
            Self::TooLarge { path, limit } => FileNotice::TooLarge {
                path: path.clone(),
                megabytes: limit >> 20,
            },
            Self::TooManyFiles { path, limit } => FileNotice::TooManyFiles {
                path: path.clone(),
                limit: *limit,
            },
            Self::Io { path, source } => FileNotice::Unusable {
                path: path.clone(),
                error: source.to_string(),
            },
            Self::SkillDenied(refusal) => return refusal.clone().into(),
            // The rest come of a tool's writing, and go to the model that called it.
            other => return Notice::verbatim(other),
        })
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::NotFound(_))
    }

    /// Names the file that an I/O error is about.
    pub(super) fn at(path: &str) -> impl Fn(io::Error) -> Self {
        move |source| match source.kind() {
            io::ErrorKind::NotFound => Self::NotFound(path.into()),
            // cap-std makes this error up, with no code from the system, for a path that leaves its folder.
            io::ErrorKind::PermissionDenied if source.raw_os_error().is_none() => Self::Outside(path.into()),
            _ => Self::Io {
                path: path.into(),
                source,
            },
        }
    }
}
