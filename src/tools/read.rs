//! `read`: a file, a folder or a journal entry, a page at a time.

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Scope, Tool, blocking, handover::copy_of};
use crate::domain::{Action, JOURNAL_PATH, ToolOutput};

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
