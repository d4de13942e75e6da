//! Why a file could not be used, in words that a model can act on.

use std::io;

use crate::{domain::Notice, notices::FileNotice, policy::Refusal};

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("{0} does not exist; read its folder to see what does")]
    NotFound(String),
    #[error(
        "{0} is outside the workspace; use a path relative to it. For a file from elsewhere, ask for it to be sent, or \
         copy it with exec from a folder that an operator has put in tools.exec.readPaths"
    )]
    Outside(String),
    #[error("{0} belongs to another agent or to the service, and is not part of this workspace")]
    Hidden(String),
    #[error(transparent)]
    SkillDenied(Refusal),
    #[error(
        "{0} holds instructions or a skill, which only an operator (commands.ownerAllowFrom) may have changed. \
         Keep lasting facts in MEMORY.md, and other files elsewhere"
    )]
    Protected(String),
    #[error(
        "{0} holds instructions or a skill. No command may change those here, even for an operator, since others' \
         requests have run commands or written files in this workspace. Use write or edit. An operator can let \
         commands do it with tools.exec.changeInstructions: true"
    )]
    UsedByOthers(String),
    #[error("{0} is in a shared skill or in the HOME of commands, and this tool writes only in the workspace")]
    ReadOnly(String),
    #[error("{0} is in a project, which only a task can change: use sessions_spawn with `project`")]
    NeedsTask(String),
    #[error("{0} is private to the project's owner. A task in the project can use git and read all that is committed")]
    PrivateToProject(String),
    #[error(
        "{0} is, or would become, git's own data, whose hooks and settings run programs. Only git commands in a \
         task's own checkout may change that"
    )]
    GitData(String),
    #[error("{0} is a folder; name a file")]
    Folder(String),
    #[error("{0} is a pipe, socket or device, not a file")]
    Special(String),
    #[error("{0} is not UTF-8 text, so it cannot be edited")]
    NotText(String),
    #[error("{path} is larger than the limit of {} MB", limit >> 20)]
    TooLarge { path: String, limit: u64 },
    #[error("{0} has changed since you saw it; read it again, or use edit")]
    Changed(String),
    #[error("{path} exists, and you have not read it. Read it first, append to it, or write a new file in {own}/")]
    Unread { path: String, own: String },
    #[error("{path} was written, or may have been, by another task that ran beside yours. Make your own in {own}/")]
    ParallelWork { path: String, own: String },
    #[error(
        "{0} was written by an earlier task or conversation. Read it first, to be sure that it is the file you mean"
    )]
    EarlierWork(String),
    #[error(
        "{path} is in the encoding {encoding}, which lacks a character of the new text; write it anew to make it UTF-8"
    )]
    Unencodable { path: String, encoding: &'static str },
    #[error("{0} is still being written; hand it over when it is finished")]
    BeingWritten(String),
    #[error("{0} is a folder with no file in it")]
    EmptyFolder(String),
    #[error("{path} holds more than {limit} files; pack it with a command, or name fewer")]
    TooManyFiles { path: String, limit: usize },
    #[error("oldText is not in {0}; read the file and copy the text exactly")]
    NoMatch(String),
    #[error("oldText must match exactly one place in {0}; include more of the text around it")]
    Ambiguous(String),
    #[error("cannot use {path}: {source}")]
    Io { path: String, source: io::Error },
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
