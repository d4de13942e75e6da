//! `read`: a file, a document, a folder or a journal entry, a page at a time.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Scope, Tool, Unlisted, blocking, handover::copy_of};
use crate::{
    convert::{self, Cache, Paged, picture},
    domain::{Action, FileRef, JournalPath, ToolCall, ToolOutput, ToolSpec},
    prompts::{Page, page},
    workspace::{Blobs, OpenFile, PAGE_CHARS, Version, Workspace, WorkspaceError},
};

const PROMPT: Page = page!("tools/read");
const KEPT_FOR: Duration = Duration::from_secs(15 * 60);

static CONVERTED: Cache<Version, Paged> = Cache::new(64 << 20, Paged::bytes);

pub struct Read;
super::register!(Read, "read", order: 60, groups: ["fs"]);

enum Found {
    Page(String),
    Document(OpenFile),
    Picture(FileRef),
}

#[async_trait]
impl Tool for Read {
    fn name(&self) -> &str {
        "read"
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        Ok(offer())
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[("file_path", Unlisted::Means("path")), ("limit", Unlisted::Taken)])
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        // OpenClaw's `offset` counts lines from 1. With `limit` a model surely means that, and so it does with 1 alone.
        if args.number("limit")?.is_some_and(|limit| limit > 0) {
            return Err(PROMPT.part("limit").into());
        }
        let offset = args.number("offset")?.filter(|offset| *offset != 1).unwrap_or(0) as usize;
        let path = args.content("path")?;
        if let Some(path) = JournalPath::parse(&path) {
            return Ok(ToolOutput::Action(Action::ShowEntry { path, offset }));
        }
        let (asked, copy) = (path.clone(), copy_of(scope, &path));
        let found = blocking(scope, move |workspace, blobs| {
            match (find(workspace, blobs, &asked, offset), copy) {
                (Err(error), Some(copy)) if error.is_not_found() => find(workspace, blobs, &copy, offset),
                (found, _) => found.map_err(|error| workspace.explain(error)),
            }
        });
        Ok(ToolOutput::Text(match found.await? {
            Found::Page(page) => page,
            Found::Picture(file) => return Ok(ToolOutput::Pictures(file.name.clone(), vec![file])),
            Found::Document(file) => {
                let converted = CONVERTED.get(file.version.clone(), KEPT_FOR, markdown(scope, &path, file));
                converted.await?.page(offset, PAGE_CHARS)
            }
        }))
    }
}

fn offer() -> Offer {
    let properties = json!({"path": {"type": "string"}, "offset": {"type": "integer"}});
    Offer::from_page(PROMPT, properties, &["path"])
}

/// `read` as it is offered to an agent that may read no files.
pub fn journal_reader() -> ToolSpec {
    ToolSpec {
        name: Read.name().into(),
        description: page!("history").part("read").into(),
        parameters: offer().parameters,
    }
}

/// No policy refuses such a call: it shows a session only what its own requests have left out.
pub(super) fn reads_journal(call: &ToolCall) -> bool {
    let path = || Args::parse(&call.arguments)?.content("path");
    call.name == Read.name() && path().is_ok_and(|path| JournalPath::parse(&path).is_some())
}

fn find(workspace: &Workspace, blobs: &Blobs, path: &str, offset: usize) -> Result<Found, WorkspaceError> {
    match workspace.open_file(path)? {
        Some(file) if picture::format_of(&file.start).is_some() => workspace.pin(blobs, path).map(Found::Picture),
        Some(file) if convert::is_document(&file.start, file.media_type) => Ok(Found::Document(file)),
        _ => workspace.read(path, offset).map(Found::Page),
    }
}

async fn markdown(scope: &Scope, path: &str, file: OpenFile) -> Result<Paged, String> {
    if file.size > convert::MAX_INPUT_BYTES {
        return Err(format!(
            "{path} {}.",
            convert::ConvertError::over(convert::MAX_INPUT_BYTES)
        ));
    }
    let media_type = file.media_type;
    let bytes = blocking(scope, move |_, _| file.bytes(convert::MAX_INPUT_BYTES)).await?;
    convert::document(bytes, media_type)
        .await
        .map(Paged::new)
        .map_err(|error| format!("{path} {error}."))
}
