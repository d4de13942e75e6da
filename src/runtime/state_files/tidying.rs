//! What retention does to readable state files that stay.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, BufWriter, Write},
    path::Path,
};

use parking_lot::Mutex;
use serde::Deserialize;

use crate::{
    backup::{TASK_LOG, transcript_folder},
    config::Agent,
    domain::TaskId,
    store::{Result, private_folder},
};

/// Held by whoever changes the files.
pub(super) static WRITING: Mutex<()> = Mutex::new(());

/// Moves a transcript that an earlier release left in `transcripts/` itself.
pub fn move_to_its_folder(state_dir: &Path, number: u64, path: &Path) {
    let folder = transcript_folder(state_dir, number);
    if let Some(name) = path.file_name().filter(|_| path.parent() != Some(&folder)) {
        let _writing = WRITING.lock();
        _ = private_folder(&folder).and_then(|()| fs::rename(path, folder.join(name)));
    }
}

/// Takes the lines of tasks that are not kept out of an agent's `tasks.jsonl`. Gives their bytes.
pub fn trim_task_log(agent: &Agent, is_kept: impl Fn(TaskId) -> Result<bool>, dry_run: bool) -> Result<u64> {
    #[derive(Deserialize)]
    struct Named {
        id: TaskId,
    }
    let (path, _writing) = (agent.state_dir.join(TASK_LOG), WRITING.lock());
    let (Ok(log), Ok(draft)) = (File::open(&path), tempfile::NamedTempFile::new_in(&agent.state_dir)) else {
        return Ok(0);
    };
    let (mut kept, mut freed) = (BufWriter::new(draft.as_file()), 0);
    for line in BufReader::new(log).split(b'\n') {
        let line = line?;
        match serde_json::from_slice(&line) {
            Ok(Named { id }) if is_kept(id)? => kept.write_all(&[&line[..], b"\n"].concat())?,
            _ => freed += line.len() as u64 + 1,
        }
    }
    kept.flush()?;
    drop(kept);
    if freed > 0 && !dry_run {
        draft.persist(path).map_err(|failed| failed.error)?;
    }
    Ok(freed)
}
