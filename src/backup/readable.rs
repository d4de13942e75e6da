//! Where an agent's readable state lies, and reading it back for a repair.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::{
    config::Config,
    domain::*,
    ledger::{Readable, Transcript},
};

pub const TASK_LOG: &str = "tasks.jsonl";
pub const TRANSCRIPTS: &str = "transcripts";
/// Session numbers in one folder. Turns and messages draw on the same numbers, so a folder has far fewer files.
const IN_A_FOLDER: u64 = 4000;

/// The key for people to recognise, and the number to keep two sessions apart.
pub fn transcript_name(key: &SessionKey, number: u64) -> String {
    let rest = key.as_str().splitn(3, ':').last().unwrap_or_default();
    let safe = text::head(rest, 56)
        .chars()
        .map(|it| if it.is_alphanumeric() || it == '_' { it } else { '-' });
    format!("{}.{number}.jsonl", safe.collect::<String>())
}

/// The first transcripts lie in `transcripts/` itself, and later ones in folders named for their first number.
pub fn transcript_folder(state_dir: &Path, number: u64) -> PathBuf {
    match number / IN_A_FOLDER * IN_A_FOLDER {
        0 => state_dir.join(TRANSCRIPTS),
        first => state_dir.join(TRANSCRIPTS).join(first.to_string()),
    }
}

/// An agent's transcripts, with their sessions' numbers.
pub fn transcripts(state_dir: &Path) -> Vec<(u64, PathBuf)> {
    let list = |folder: PathBuf| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let is_folder = |path: &PathBuf| path.extension().is_none();
    let (folders, files): (Vec<_>, Vec<_>) = list(state_dir.join(TRANSCRIPTS)).partition(is_folder);
    let number = |path: &Path| path.to_str()?.strip_suffix(".jsonl")?.rsplit('.').next()?.parse().ok();
    let files = files.into_iter().chain(folders.into_iter().flat_map(list));
    files.filter_map(|path| Some((number(&path)?, path))).collect()
}

/// All that the files hold. A line that cannot be read is passed over.
pub(super) fn read(config: &Config) -> Readable {
    let (mut tasks, mut found) = (BTreeMap::<TaskId, Task>::new(), Vec::new());
    for agent in config.agents.values() {
        for task in lines(&agent.state_dir.join(TASK_LOG)).into_iter().filter_map(task) {
            if tasks.get(&task.id).is_none_or(|known| known.state.is_open()) {
                tasks.insert(task.id, task);
            }
        }
        for (number, path) in transcripts(&agent.state_dir) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let entries = lines(&path).into_iter().filter_map(entry).collect();
            found.push(Transcript {
                agent: agent.id.clone(),
                number,
                name,
                entries,
            });
        }
    }
    Readable {
        tasks: tasks.into_values().collect(),
        transcripts: found,
        name_of: transcript_name,
    }
}

fn lines(path: &Path) -> Vec<Value> {
    let bytes = fs::read(path).unwrap_or_default();
    bytes
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}

/// The line names only the requester's agent, so the ledger finds its session.
fn task(line: Value) -> Option<Task> {
    serde_json::from_value(json!({
        "id": line["id"], "kind": TaskKind::Spawn, "request": line["requestId"], "parent": line["parentId"],
        "owner": SessionKey::new(&line["requester"].as_str()?.into(), "recovered"), "agent": line["agentId"],
        "session": line["sessionKey"], "text": line["task"], "hops": 1, "depth": 1, "state": line["state"],
        "clock": {"used_ms": 0, "held": false, "holds": 0}, "created": line["createdAt"], "ended": line["endedAt"],
        "report": line["report"],
    }))
    .ok()
}

fn entry(line: Value) -> Option<Entry> {
    let text = &line["text"];
    let body = match line["role"].as_str()? {
        "user" => json!({"input": {"text": text}}),
        "assistant" => {
            let calls = line.get("toolCalls").cloned().unwrap_or(json!([]));
            json!({"reply": {"text": text, "model": line["model"], "calls": calls}})
        }
        "tool" => {
            json!({"result": {"call_id": line["toolCallId"], "name": line["tool"], "text": text, "is_error": line["isError"]}})
        }
        "picture" => json!({"picture": {"entry": line["ofSeq"], "sha256": "", "model": line["model"], "text": text}}),
        "summary" => json!({"summary": text}),
        "reset" => json!("reset"),
        _ => return None,
    };
    serde_json::from_value(json!({"seq": line["seq"], "at": line["at"], "request": line["requestId"], "body": body}))
        .ok()
}
