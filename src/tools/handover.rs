//! Files that a session hands to another agent or to its chat.

use super::{Scope, blocking};
use crate::{domain::FileRef, prompts::page, workspace::WorkspaceError};

/// Files that one call may hand over.
pub const MAX_FILES: usize = 200;

/// Where the session's copy of a received file is. Reports speak of files by their authors' names for them.
pub(super) fn copy_of(scope: &Scope, name: &str) -> Option<String> {
    scope
        .received
        .iter()
        .rfind(|received| received.file.name == name || received.file.own_name() == name)
        .map(|received| received.path.clone())
}

/// Pins files that are handed over. One that was received and is passed on unchanged keeps its name.
pub async fn pin(scope: &Scope, paths: Vec<String>) -> Result<Vec<FileRef>, String> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    if paths.len() > MAX_FILES {
        return Err(page!("tools/refusals").fill("too many files", &[("limit", &MAX_FILES)]));
    }
    try_pin(scope, paths).await?.map_err(|error| error.to_string())
}

/// As [`pin`], for a caller that needs to know what is wrong with a file. The outer error is a crash.
pub async fn try_pin(scope: &Scope, paths: Vec<String>) -> Result<Result<Vec<FileRef>, WorkspaceError>, String> {
    let paths: Vec<_> = paths.into_iter().map(|path| (copy_of(scope, &path), path)).collect();
    let given = scope.received.clone();
    let pinned = blocking(scope, move |workspace, blobs| {
        let pin = |(copy, path): &(Option<String>, String)| match (workspace.hand_over(blobs, path, &given), copy) {
            (Err(error), Some(copy)) if error.is_not_found() => workspace.hand_over(blobs, copy, &given),
            (pinned, _) => pinned.map_err(|error| workspace.explain(error)),
        };
        Ok::<_, String>(paths.iter().map(pin).collect::<Result<Vec<_>, _>>())
    });
    let original = |file: FileRef| {
        let same = scope
            .received
            .iter()
            .find(|it| it.path == file.name.trim_end_matches('/') && it.file.sha256 == file.sha256);
        same.map_or(file, |received| received.file.clone())
    };
    Ok(pinned.await?.map(|files| files.into_iter().map(original).collect()))
}
