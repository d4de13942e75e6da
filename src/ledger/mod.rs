//! The one decider. Every state change is a command: a function over a [`Txn`], applied in order by one writer thread.
//!
//! A command reads no clock and no network. It changes rows and leaves [effects](crate::domain::Effect); its changes
//! commit together or not at all.

mod amendments;
mod answers;
mod audience;
pub mod background;
pub mod briefing;
pub mod budget;
pub mod calls;
mod chat_commands;
pub mod chats;
mod checks;
mod choices;
pub mod commands;
mod deadlines;
mod delegate;
pub mod direct;
mod forward;
mod guests;
mod history;
pub mod intake;
pub mod invocations;
mod language;
pub mod leases;
mod limits;
pub mod memos;
pub mod outages;
mod plans;
pub mod projects;
pub mod questions;
pub mod reaping;
mod recovery;
mod refusals;
pub mod repair;
pub mod requests;
pub mod retention;
mod reviews;
pub mod run_timers;
pub mod runs;
pub mod schedules;
mod sessions;
pub mod steering;
pub mod tasks;
pub mod turns;
mod txn;
pub mod updates;
mod waiting;
mod writer;

pub use audience::{Audience, Reader};
pub use budget::Estimate;
pub use chats::{Fetched, pending_pairings};
pub use commands::{Command, Unread};
pub use intake::{MAX_MESSAGE_BYTES, Receipt};
pub use invocations::Invoked;
pub use language::language_of;
pub use leases::Numbered;
pub use repair::{Readable, RowRepairs, Transcript};
use requests::NewRequest;
pub use retention::{Expired, Sweep};
pub use turns::Claim;
pub use txn::{Moment, Txn};
pub use writer::Ledger;

use crate::{domain::Notice, notices::Cause, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    /// The turn was cancelled or claimed anew, so its old runner may write nothing more.
    #[error("the turn has ended or moved on")]
    Stale,
    /// The command cannot be carried out, and its sender can be told why.
    #[error("{1}")]
    Refused(RefusalKind, Notice),
    #[error("{}", self.notice())]
    DiskFull { free_mb: u64, reserve_mb: u64 },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{}", self.notice())]
    Bug,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    NotFound,
    /// The command makes no sense as given.
    Invalid,
    /// The command came too late or too early for the state that it found.
    Conflict,
    Busy,
}

impl LedgerError {
    pub fn not_found(why: impl Into<Notice>) -> Self {
        Self::Refused(RefusalKind::NotFound, why.into())
    }

    pub fn invalid(why: impl Into<Notice>) -> Self {
        Self::Refused(RefusalKind::Invalid, why.into())
    }

    pub fn conflict(why: impl Into<Notice>) -> Self {
        Self::Refused(RefusalKind::Conflict, why.into())
    }

    pub fn busy(why: impl Into<Notice>) -> Self {
        Self::Refused(RefusalKind::Busy, why.into())
    }

    /// What a chat is told of it.
    pub fn notice(&self) -> Notice {
        match self {
            Self::Refused(_, why) => why.clone(),
            Self::DiskFull { free_mb, reserve_mb } => Notice::from(Cause::DiskFull {
                free: *free_mb,
                needed: *reserve_mb,
            }),
            Self::Bug => Cause::Bug.into(),
            other => Notice::verbatim(other),
        }
    }
}

pub type Result<T, E = LedgerError> = std::result::Result<T, E>;
