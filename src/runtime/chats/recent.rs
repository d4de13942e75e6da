//! The latest messages from platforms and what was decided about them, in a file for `routing debug`.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::{domain::RoutingRecord, ledger::LedgerError};

const KEPT: usize = 100;
/// So that a busy group does not push out the one whose id somebody is looking for.
const KEPT_OF_ONE_CHAT: usize = 5;
const BETWEEN_WRITES: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Recent {
    unwritten: Mutex<Vec<RoutingRecord>>,
    changed: Notify,
}

impl Recent {
    pub fn add(&self, record: Vec<RoutingRecord>) {
        keep_latest(&mut self.unwritten.lock(), record);
        self.changed.notify_one();
    }
}

fn keep_latest(kept: &mut Vec<RoutingRecord>, new: Vec<RoutingRecord>) {
    for record in new {
        let same: Vec<usize> = (0..kept.len())
            .filter(|&at| kept[at].address.peer == record.address.peer)
            .collect();
        if same.len() >= KEPT_OF_ONE_CHAT {
            kept.remove(same[0]);
        }
        kept.push(record);
        kept.drain(..kept.len().saturating_sub(KEPT));
    }
}

pub(super) async fn write((recent, path): (Arc<Recent>, PathBuf), stop: CancellationToken) -> Result<(), LedgerError> {
    while !stop.is_cancelled() {
        stop.run_until_cancelled(recent.changed.notified()).await;
        let (new, file) = (std::mem::take(&mut *recent.unwritten.lock()), path.clone());
        if !new.is_empty()
            && let Ok(Err(error)) = tokio::task::spawn_blocking(move || append(&file, new)).await
        {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
        stop.run_until_cancelled(tokio::time::sleep(BETWEEN_WRITES)).await;
    }
    Ok(())
}

/// The file is replaced whole, by one that only its owner can read.
fn append(path: &Path, new: Vec<RoutingRecord>) -> io::Result<()> {
    let old = std::fs::read_to_string(path).unwrap_or_default();
    let mut kept = old
        .lines()
        .filter_map(|running| serde_json::from_str(running).ok())
        .collect();
    keep_latest(&mut kept, new);
    let lines: serde_json::Result<String> = kept
        .iter()
        .map(|record| Ok(serde_json::to_string(record)? + "\n"))
        .collect();
    crate::store::replace_file(path, lines?)
}
