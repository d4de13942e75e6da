//! `write` and `edit`.

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Safety, Scope, Tool, blocking};
use crate::domain::ToolOutput;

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
