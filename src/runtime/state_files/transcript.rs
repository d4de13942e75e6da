//! A session's transcript file. Its own last line says how far it has got, so it heals after any crash.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{PAGE, render};
use crate::{
    backup::{TRANSCRIPTS, transcript_folder, transcript_name},
    domain::Session,
    store::{Result, Store, private_folder, tables::JOURNAL},
};

pub(super) fn update(store: &Store, state_dir: &Path, session: &Session) -> Result<()> {
    #[derive(Deserialize)]
    struct Written {
        seq: u64,
    }
    // The session of an invocation is gone in a moment, and nothing would remove its file.
    if session.turn.as_ref().is_some_and(|turn| turn.on_behalf_of.is_some()) {
        return Ok(());
    }
    let (mut file, last) = open_lines(&place(state_dir, session)?)?;
    let written = serde_json::from_slice(&last).ok().map(|line: Written| line.seq);
    let mut written = match written.filter(|seq| *seq <= session.entries) {
        Some(seq) => seq,
        // The file is new, damaged, or ahead of a store that a power cut set back.
        None if last.is_empty() => 0,
        None => file.set_len(0).map(|()| 0)?,
    };
    while written < session.entries {
        let entries = JOURNAL.scan(&session.number).after(&written).limit(PAGE).read(store)?;
        let Some(last) = entries.last() else { break };
        written = last.seq;
        file.write_all(entries.iter().map(render::entry).collect::<String>().as_bytes())?;
    }
    Ok(())
}

/// Where a session's file is, or is to be. Before there were folders, all lay in `transcripts/` itself.
fn place(state_dir: &Path, session: &Session) -> io::Result<PathBuf> {
    let (folder, name) = (
        transcript_folder(state_dir, session.number),
        transcript_name(&session.key, session.number),
    );
    if !folder.join(&name).exists() {
        private_folder(&folder)?;
        _ = fs::rename(state_dir.join(TRANSCRIPTS).join(&name), folder.join(&name));
    }
    Ok(folder.join(name))
}

/// Opens a file of lines to add to it, less a line that was cut short. Gives its last line too.
pub(super) fn open_lines(path: &Path) -> io::Result<(File, Vec<u8>)> {
    let file = OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?;
    let length = file.metadata()?.len();
    let mut size = 2048;
    loop {
        let start = length.saturating_sub(size);
        let mut tail = vec![0; (length - start) as usize];
        file.read_exact_at(&mut tail, start)?;
        let mut starts = memchr::memrchr_iter(b'\n', &tail).map(|at| at + 1);
        let (end, begin) = (starts.next(), starts.next());
        if begin.is_some() || start == 0 {
            let end = end.unwrap_or(0);
            if end < tail.len() {
                file.set_len(start + end as u64)?;
            }
            return Ok((file, tail[begin.unwrap_or(0)..end].to_vec()));
        }
        size *= 8;
    }
}
