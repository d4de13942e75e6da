//! The one decider. Every state change is a command: a method of [`Txn`], applied in order by one writer thread.
//!
//! A command reads no clock and no network. It changes rows and leaves [effects](crate::domain::Effect); its changes
//! commit together or not at all.

mod answers;
mod approvals;
mod audience;
mod background;
pub mod briefing;
mod budget;
mod calls;
mod chat_commands;
mod chats;
mod commands;
mod deadlines;
mod delegate;
mod direct;
mod gates;
mod guests;
mod intake;
mod leases;
mod memos;
mod outages;
mod reaping;
mod repair;
mod requests;
mod retention;
mod runs;
mod schedules;
mod sessions;
mod tasks;
mod turns;
mod txn;
mod writer;

pub use audience::{Audience, Reader};
pub use budget::Estimate;
pub use chats::{Fetched, pending_pairings};
pub use commands::{Command, News};
pub use direct::Invoked;
pub use intake::{MAX_MESSAGE_BYTES, Receipt};
pub use leases::Numbered;
pub use repair::{Mended, Readable, Transcript};
use requests::NewRequest;
pub use retention::{Expired, Sweep};
pub use turns::Claim;
pub use txn::{Moment, Txn};
pub use writer::Ledger;

use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    /// The turn was cancelled or claimed anew, so its old runner may write nothing more.
    #[error("the turn has ended or moved on")]
    Stale,
    #[error("{0}")]
    NotFound(String),
    /// The command makes no sense as given.
    #[error("{0}")]
    Invalid(String),
    /// The command came too late or too early for the state that it found.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Busy(String),
    #[error(
        "the disk is nearly full ({free_mb} MB free, {reserve_mb} MB needed), so new work is refused: free some space \
         or lower store.minFreeMb"
    )]
    DiskFull { free_mb: u64, reserve_mb: u64 },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("a bug in clawcrew stopped this command, and nothing was changed: see the log")]
    Bug,
}

pub type Result<T, E = LedgerError> = std::result::Result<T, E>;
