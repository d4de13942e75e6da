//! Pictures that a tool got from elsewhere.

use crate::{
    convert::picture::format_of,
    domain::{Attachment, FileRef, INBOX_FOLDER, PICTURES_FOLDER, ToolOutput, text},
    prompts::{Page, page},
    workspace::{Blobs, Result, Workspace},
};

const WORDS: Page = page!("pictures");

/// `text` with the pictures pinned, and copied to the workspace, from where the agent can send them or hand them over.
/// Their names start with `source`. It blocks.
pub fn keep(
    workspace: &Workspace,
    blobs: &Blobs,
    mut text: String,
    source: &str,
    contents: &[Vec<u8>],
) -> Result<ToolOutput> {
    let mut pinned = Vec::new();
    for content in contents {
        let file = blobs.put(source, content)?;
        // By its content, so that no later picture takes the place of an earlier one.
        let format = format_of(content).unwrap_or("bin");
        let path = format!(
            "{INBOX_FOLDER}/{PICTURES_FOLDER}/{source}-{}.{format}",
            text::head(&file.sha256, 10)
        );
        let copy = Attachment {
            file: FileRef {
                name: path.clone(),
                ..file
            },
            path,
        };
        text.push('\n');
        text += &match workspace.place(blobs, &copy) {
            Ok(()) => WORDS.fill("saved", &[("path", &copy.path)]),
            Err(why) => WORDS.fill("not saved", &[("why", &why)]),
        };
        pinned.push(copy.file);
    }
    Ok(ToolOutput::Pictures(text.trim_start().into(), pinned))
}
