//! What a job needs from end to end: being told enough, having its words heard, and getting its files across.

mod files_out;
mod own_files;
mod told;
mod words;

use serde_json::{Value, json};

use crate::support::{
    model::{Answer, Request},
    service::Service,
};

/// The answer for the round that a turn has reached, each round having one call. The last one repeats.
fn step(request: &Request, steps: impl IntoIterator<Item = Answer>) -> Answer {
    steps.into_iter().take(request.tool_results().len() + 1).last().unwrap()
}

fn write(path: &str, content: &str) -> Answer {
    Answer::call("write", json!({"path": path, "content": content}))
}

fn exec(command: &str) -> Answer {
    Answer::call("exec", json!({"command": command}))
}

fn hand_back(paths: &[&str]) -> Answer {
    Answer::call(
        "task_report",
        json!({"status": "completed", "summary": "done", "artifacts": paths}),
    )
}

/// The folder that a task was told of.
fn own_folder(request: &Request) -> String {
    let footer = &request
        .messages
        .iter()
        .rfind(|said| said.role == "user")
        .unwrap()
        .footer;
    footer.rsplit(' ').next().unwrap().trim_end_matches("/.").into()
}

fn download(service: &Service, file: &Value) -> Vec<u8> {
    std::fs::read(service.home.path("store/files").join(file["sha256"].as_str().unwrap())).unwrap()
}

/// The last part of the name and the text of each file that has gone out with a reply.
fn delivered(service: &Service, room: &str) -> Vec<(String, String)> {
    let replies = service
        .messages(room)
        .into_iter()
        .filter(|message| message["kind"] == "reply");
    let files = replies.flat_map(|reply| reply["files"].as_array().cloned().unwrap_or_default());
    let name = |file: &Value| file["name"].as_str().unwrap().rsplit('/').next().unwrap().into();
    files
        .map(|file| (name(&file), String::from_utf8_lossy(&download(service, &file)).into()))
        .collect()
}

fn pairs(expected: &[(&str, &str)]) -> Vec<(String, String)> {
    expected
        .iter()
        .map(|(name, text)| (name.to_string(), text.to_string()))
        .collect()
}
