//! What an export and a daily backup both copy: the rows of one instant, and the files that those need.

use std::{
    collections::BTreeSet,
    io::{self, BufReader, Read, Write},
};

use memchr::memmem::Finder;
use serde_json::from_slice;

use crate::{
    config::Config,
    domain::*,
    store::{ArchivedRow, Seal, Store, StoreError, pinned, tables::*},
};

pub(super) struct Copied {
    pub seal: Seal,
    /// The hashes of the pinned files that the rows hold, less those that a repair has given up.
    pub files: BTreeSet<String>,
}

/// Writes every row as a line of JSON. Commits go on meanwhile.
pub(super) fn write(store: &Store, config: &Config, mut out: impl Write) -> Result<Copied, StoreError> {
    let reference = Finder::new(r#""sha256":""#);
    let (mut files, mut count) = (BTreeSet::new(), 0);
    let seal = store.snapshot(|key, json| {
        let held = reference
            .find(json)
            .and_then(|_| files_of(key, json).ok())
            .unwrap_or_default();
        files.extend(
            held.into_iter()
                .map(|file| file.sha256)
                .filter(|hash| pinned::is_hash(hash)),
        );
        out.write_all(b"{\"key\":")?;
        serde_json::to_writer(&mut out, &String::from_utf8_lossy(key)).map_err(io::Error::from)?;
        [b",\"value\":".as_slice(), json, b"}\n"]
            .iter()
            .try_for_each(|part| out.write_all(part))?;
        count += 1;
        if count % 256 == 0 {
            leave_room(store, config, 0)
        } else {
            Ok(())
        }
    })?;
    out.flush()?;
    GONE.get(store, &())?
        .unwrap_or_default()
        .files
        .iter()
        .for_each(|hash| _ = files.remove(hash));
    Ok(Copied { seal, files })
}

/// The pinned files that a row holds. It goes by the row's type, because a report or a workflow's step may hold any
/// JSON, also some that looks like a file's.
fn files_of(key: &[u8], json: &[u8]) -> serde_json::Result<Vec<FileRef>> {
    Ok(match key {
        _ if JOURNAL.has(key) => from_slice::<Entry>(json)?.body.pinned().cloned().collect(),
        _ if INBOX.has(key) => from_slice::<Queued>(json)?
            .input
            .files
            .into_iter()
            .map(|it| it.file)
            .collect(),
        _ if ASIDES.has(key) => from_slice::<Aside>(json)?.speech.files.unwrap_or_default(),
        _ if MESSAGES.has(key) => from_slice::<ChatMessage>(json)?.files,
        _ if OUTBOX.has(key) => from_slice::<OutboxItem>(json)?.files,
        _ if REQUESTS.has(key) => from_slice::<Request>(json).map(|it| [it.files, it.sent].concat())?,
        _ if TASKS.has(key) => from_slice::<Task>(json).map(|it| [it.artifacts(), it.files.as_slice()].concat())?,
        _ => Vec::new(),
    })
}

pub(super) fn read(lines: impl Read) -> impl Iterator<Item = serde_json::Result<ArchivedRow>> {
    serde_json::Deserializer::from_reader(BufReader::new(lines)).into_iter()
}

/// A copy shares the store's disk, and must leave it its reserve.
pub(super) fn leave_room(store: &Store, config: &Config, bytes: u64) -> Result<(), StoreError> {
    if store.free_bytes()? < config.limits.min_free_bytes + bytes {
        return Err(io::Error::new(
            io::ErrorKind::StorageFull,
            "the disk has no room for a copy of its rows",
        )
        .into());
    }
    Ok(())
}
