//! What an export and a daily backup both copy: the rows of one instant, and the files that those need.

use std::{
    collections::BTreeSet,
    io::{self, BufReader, Read, Write},
};

use regex::bytes::Regex;

use crate::{
    config::Config,
    store::{Line, Seal, Store, StoreError, tables::GONE},
};

pub(super) struct Copied {
    pub seal: Seal,
    /// The hashes of the pinned files that the rows hold, less those that a repair has given up.
    pub files: BTreeSet<String>,
}

/// Writes every row as a line of JSON. Commits go on meanwhile.
pub(super) fn write(store: &Store, config: &Config, mut out: impl Write) -> Result<Copied, StoreError> {
    // By its JSON, so that no record that gains a `FileRef` can be missed.
    let reference = Regex::new(r#""sha256":"([0-9a-f]{64})","bytes":"#).expect("it is a valid pattern");
    let (mut files, mut count) = (BTreeSet::new(), 0);
    let seal = store.snapshot(|key, json| {
        files.extend(reference.captures_iter(json).map(|found| String::from_utf8_lossy(&found[1]).into_owned()));
        out.write_all(b"{\"key\":")?;
        serde_json::to_writer(&mut out, &String::from_utf8_lossy(key)).map_err(io::Error::from)?;
        [b",\"value\":".as_slice(), json, b"}\n"].iter().try_for_each(|part| out.write_all(part))?;
        count += 1;
        if count % 256 == 0 { leave_room(store, config, 0) } else { Ok(()) }
    })?;
    out.flush()?;
    GONE.get(store, &())?.unwrap_or_default().files.iter().for_each(|hash| _ = files.remove(hash));
    Ok(Copied { seal, files })
}

pub(super) fn read(lines: impl Read) -> impl Iterator<Item = serde_json::Result<Line>> {
    serde_json::Deserializer::from_reader(BufReader::new(lines)).into_iter()
}

/// A copy shares the store's disk, and must leave it its reserve.
pub(super) fn leave_room(store: &Store, config: &Config, bytes: u64) -> Result<(), StoreError> {
    if store.free_bytes()? < config.limits.min_free_bytes + bytes {
        return Err(io::Error::new(io::ErrorKind::StorageFull, "the disk has no room for a copy of its rows").into());
    }
    Ok(())
}
