//! Damage, repair and backups; freeing files; and uploads that stall.

mod damage;
mod freeing;
mod keeping;
mod repair;
mod uploads;

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::support::{model::*, service::*};

/// The worker hands in `result.md` from its own folder; for a task that says "hang" it hangs until the gate opens.
fn crew(gate: &Gate) -> FakeModel {
    let gate = gate.clone();
    FakeModel::start(move |request| match request.model.as_str() {
        "boss" if request.is_results() => Answer::text("Done."),
        "boss" if request.last().contains("Hello") => Answer::text("Hello."),
        "boss" => Answer::spawn("worker", request.last()),
        _ if request.contains("hang") => Answer::text("late").after(&gate),
        _ => {
            let id = regex::Regex::new(r"Task (t\d+)")
                .unwrap()
                .captures(request.last())
                .unwrap()[1]
                .to_owned();
            let path = format!("outbox/{id}/result.md");
            Answer::call("write", json!({"path": path, "content": format!("成果 {id}")})).and_call(
                "task_report",
                json!({"status": "completed", "summary": "Written.", "artifacts": [path]}),
            )
        }
    })
}

fn upload(service: &Service, name: &str, content: &str) -> Value {
    service
        .call("POST", &format!("/api/v1/files?name={name}"))
        .body(content.as_bytes().to_vec())
        .send()
        .expect(201)
}

fn pinned(file: &Value) -> String {
    format!("store/files/{}", file["sha256"].as_str().unwrap())
}

/// The names in a folder, in order.
fn names(folder: &Path) -> Vec<String> {
    let files = fs::read_dir(folder).into_iter().flatten();
    let mut names = Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// Flips a bit in the first place where a file has these words.
fn flip_at(path: &Path, words: &str) {
    let mut bytes = fs::read(path).unwrap();
    let at = memchr::memmem::find(&bytes, words.as_bytes()).unwrap_or_else(|| panic!("{words} is not in the file"));
    bytes[at + 1] ^= 1;
    fs::write(path, bytes).unwrap();
}
