//! The one decider. Every state change is a command: a function over a [`Txn`], applied in order by one writer thread.
//!
//! A command reads no clock and no network. It changes rows and leaves [effects](crate::domain::Effect); its changes
//! commit together or not at all.

mod answers;
pub mod approvals;
mod audience;
pub mod background;
pub mod briefing;
pub mod budget;
pub mod calls;
mod chat_commands;
pub mod chats;
pub mod commands;
mod deadlines;
mod delegate;
pub mod direct;
pub mod gates;
mod guests;
pub mod intake;
pub mod invocations;
pub mod leases;
pub mod memos;
pub mod outages;
pub mod reaping;
pub mod repair;
pub mod requests;
pub mod retention;
pub mod run_timers;
pub mod runs;
pub mod schedules;
mod sessions;
pub mod tasks;
pub mod turns;
mod txn;
mod writer;

pub use audience::{Audience, Reader};
pub use budget::Estimate;
pub use chats::{Fetched, pending_pairings};
pub use commands::{Command, Unread};
pub use intake::{MAX_MESSAGE_BYTES, Receipt};
pub use invocations::Invoked;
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
