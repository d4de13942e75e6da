//! `write` and `edit`.

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Safety, Scope, Tool, Unlisted, blocking};
use crate::{
    domain::{ToolOutput, name_on_disk},
    prompts::{Page, page},
    workspace::Workspace,
};

const WRITE: Page = page!("tools/write");

pub struct Write;
super::register!(Write, "write", order: 70, groups: ["fs"]);

#[async_trait]
impl Tool for Write {
    fn name(&self) -> &str {
        "write"
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        let text = json!({"type": "string"});
        let properties = json!({"path": text, "content": text, "append": {"type": "boolean"}});
        Ok(Offer::from_page(WRITE, properties, &["path", "content"]))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[
            ("file_path", Unlisted::Means("path")),
            ("text", Unlisted::Means("content")),
            ("mode", Unlisted::Means("append")),
        ])
    }

    fn safety(&self, args: &Args) -> Safety {
        if args.flag("append") {
            Safety::Unsafe
        } else {
            Safety::Repeatable
        }
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let (path, content, appends) = (args.text("path")?, args.content("content")?, args.flag("append"));
        let mut done = if appends {
            WRITE.fill("added", &[("path", &path)])
        } else {
            WRITE.fill("wrote", &[("path", &path)])
        };
        let name = path.rsplit('/').next().unwrap_or_default();
        if name_on_disk(name) != name {
            done.extend([" ", &WRITE.fill("kept as", &[("name", &name_on_disk(name))])]);
        }
        let write = if appends {
            Workspace::append_text
        } else {
            Workspace::write
        };
        blocking(scope, move |workspace, _| write(workspace, &path, &content)).await?;
        Ok(ToolOutput::Text(done))
    }
}

pub struct Edit;
super::register!(Edit, "edit", order: 80, groups: ["fs"]);

#[async_trait]
impl Tool for Edit {
    fn name(&self) -> &str {
        "edit"
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        let text = json!({"type": "string"});
        let properties = json!({"path": text, "oldText": text, "newText": text});
        Ok(Offer::from_page(
            page!("tools/edit"),
            properties,
            &["path", "oldText", "newText"],
        ))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[
            ("file_path", Unlisted::Means("path")),
            ("old_string", Unlisted::Means("oldText")),
            ("new_string", Unlisted::Means("newText")),
            ("replace_all", Unlisted::Only(&["false"])),
        ])
    }

    /// An edit that adds to its own match would add twice.
    fn safety(&self, _: &Args) -> Safety {
        Safety::Unsafe
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let (path, old, new) = (args.text("path")?, args.content("oldText")?, args.content("newText")?);
        let done = WRITE.fill("edited", &[("path", &path)]);
        blocking(scope, move |workspace, _| workspace.edit(&path, &old, &new)).await?;
        Ok(ToolOutput::Text(done))
    }
}
