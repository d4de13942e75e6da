//! `read`, `write` and `edit`.

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Safety, Scope, Tool, blocking};
use crate::domain::{Action, FileRef, JOURNAL_PATH, ToolOutput};

/// Files that one call may hand over.
const MAX_FILES: usize = 200;

pub struct Read;

#[async_trait]
impl Tool for Read {
    fn name(&self) -> &str {
        "read"
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        let properties = json!({"path": {"type": "string"}, "offset": {"type": "integer"}});
        Ok(Offer::new("Read a workspace file or list a folder.", properties, &["path"]))
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let (path, offset) = (args.content("path")?, args.number("offset")?.unwrap_or(0) as usize);
        if let Some(seq) = path.strip_prefix(JOURNAL_PATH).and_then(|seq| seq.parse().ok()) {
            return Ok(ToolOutput::Action(Action::ShowEntry { seq, offset }));
        }
        let copy = copy_of(scope, &path);
        let read = blocking(scope, move |workspace, _| match (workspace.read(&path, offset), copy) {
            (Err(error), Some(copy)) if error.is_not_found() => workspace.read(&copy, offset),
            (read, _) => read,
        });
        read.await.map(ToolOutput::Text)
    }
}

pub struct Write;

#[async_trait]
impl Tool for Write {
    fn name(&self) -> &str {
        "write"
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        let properties = json!({"path": {"type": "string"}, "content": {"type": "string"}});
        Ok(Offer::new("Create or replace a workspace file.", properties, &["path", "content"]))
    }

    fn safety(&self) -> Safety {
        Safety::Repeatable
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let (path, content) = (args.text("path")?, args.content("content")?);
        let done = format!("Wrote {path}.");
        blocking(scope, move |workspace, _| workspace.write(&path, &content)).await?;
        Ok(ToolOutput::Text(done))
    }
}

pub struct Edit;

#[async_trait]
impl Tool for Edit {
    fn name(&self) -> &str {
        "edit"
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        let text = json!({"type": "string"});
        let properties = json!({"path": text, "oldText": text, "newText": text});
        Ok(Offer::new("Replace one exact match in a file.", properties, &["path", "oldText", "newText"]))
    }

    /// An edit that adds to its own match would add twice.
    fn safety(&self) -> Safety {
        Safety::Unsafe
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let (path, old, new) = (args.text("path")?, args.content("oldText")?, args.content("newText")?);
        let done = format!("Edited {path}.");
        blocking(scope, move |workspace, _| workspace.edit(&path, &old, &new)).await?;
        Ok(ToolOutput::Text(done))
    }
}

/// Where the session's copy of a received file is. Reports speak of files by their authors' names for them.
fn copy_of(scope: &Scope, name: &str) -> Option<String> {
    scope.received.iter().rfind(|received| received.file.name == name).map(|received| received.path.clone())
}

/// Pins files that are handed to another agent. One that was received and is passed on unchanged keeps its name.
pub(super) async fn pin(scope: &Scope, paths: Vec<String>) -> Result<Vec<FileRef>, String> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    if paths.len() > MAX_FILES {
        return Err(format!("At most {MAX_FILES} files can be handed over at once."));
    }
    let paths: Vec<_> = paths.into_iter().map(|path| (copy_of(scope, &path), path)).collect();
    let pinned = blocking(scope, move |workspace, blobs| {
        let pin = |(copy, path): &(Option<String>, String)| match (workspace.pin(blobs, path), copy) {
            (Err(error), Some(copy)) if error.is_not_found() => workspace.pin(blobs, copy),
            (pinned, _) => pinned,
        };
        paths.iter().map(pin).collect::<Result<Vec<_>, _>>()
    });
    let original = |file: FileRef| {
        let same = scope.received.iter().find(|it| it.path == file.name && it.file.sha256 == file.sha256);
        same.map_or(file, |received| received.file.clone())
    };
    Ok(pinned.await?.into_iter().map(original).collect())
}
