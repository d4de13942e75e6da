//! Copies of what clawcrew keeps, and the way back from them: daily backups and `repair`, `export` and `import`.
//!
//! An export is one tar file that does not depend on sled's own format.
//!
//! | Member | What |
//! |---|---|
//! | `rows.jsonl` | every row of the store |
//! | `home/…` | pinned files, the archive, the hub, workflows and guests' folders |
//! | `workspaces/<agent>/…` | each agent's workspace |
//! | `sum` | a checksum of the rows, since format 3 |
//! | `end` | the number of rows; a file that was cut short lacks it |
//!
//! The config and the gateway token are left out, as they hold secrets.

mod daily;
mod export;
mod import;
mod readable;
mod repair;
mod rows;

use std::{io, path::PathBuf, sync::Arc};

pub use daily::Backup;
pub use export::Export;
pub use import::{Imported, import};
pub use readable::{TASK_LOG, TRANSCRIPTS, transcript_folder, transcript_name, transcripts};
pub use repair::{Repaired, repair};

use crate::{
    config::Config,
    domain::Timestamp,
    ledger::{LedgerError, Moment, Txn},
    store::{Store, StoreError, tables::COUNTERS},
};

const ROWS: &str = "rows.jsonl";
const HOME: &str = "home";
const WORKSPACES: &str = "workspaces";
const SUM: &str = "sum";
const END: &str = "end";
/// The folders of the home that go into an export.
const FOLDERS: [&str; 5] = ["store/files", "archive", "hub", "workflows", "guests"];

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("this is not a whole clawcrew export: {0}")]
    Invalid(String),
    #[error("{} already holds work, which an import would overwrite: import into a new home, or move it away", .0.display())]
    NotEmpty(PathBuf),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error("{}: {source}", .path.display())]
    File { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Applies a command to a store that no service has.
fn apply<T>(
    store: &Store,
    config: &Arc<Config>,
    command: impl FnOnce(&mut Txn) -> Result<T, LedgerError>,
) -> Result<T, BackupError> {
    let uptime = COUNTERS.get(store, &())?.unwrap_or_default().uptime;
    let mut txn = Txn::begin(
        store,
        config.clone(),
        Moment {
            at: Timestamp::now(),
            uptime,
        },
    )?;
    let output = txn.apply(command)?;
    txn.commit()?;
    store.sync()?;
    Ok(output)
}

impl BackupError {
    fn at(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::File {
            path: path.into(),
            source,
        }
    }
}
