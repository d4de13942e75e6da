//! Which library reads which document. This runs in the child.

use anydoc::Format;

use super::{COMPOUND, ConvertError, ZIP, pdf, sheets};
use crate::{encoding, prompts::page};

pub fn markdown(bytes: &[u8], claimed: bool) -> Result<String, ConvertError> {
    let markdown = match Format::from_bytes(bytes) {
        Some(Format::Pdf) => pdf::markdown(bytes)?,
        Some(Format::Excel) => sheets::markdown(bytes)?,
        Some(format) => with_anydoc(bytes, format)?,
        // An encrypted file does not show its kind, and the reader of any kind says that it is encrypted.
        None if bytes.starts_with(COMPOUND) => with_anydoc(bytes, Format::Docx)?,
        None if bytes.starts_with(ZIP) && !claimed => return Err(ConvertError::Archive),
        None if bytes.starts_with(ZIP) => {
            return Err(ConvertError::damaged(page!("documents").part("no list of parts")));
        }
        None => {
            return Err(ConvertError::damaged(page!("documents").part("misnamed")));
        }
    };
    if markdown.trim().is_empty() {
        return Ok(page!("documents").part("no text").into());
    }
    Ok(encoding::mark_unreadable(markdown.trim_end()) + &left_out(bytes))
}

/// Names what an Office file holds beside its text, going by the names of its parts, which a ZIP does not compress.
fn left_out(bytes: &[u8]) -> String {
    const PARTS: [(&str, &[&str]); 3] = [
        ("comments", &["word/comments.xml", "xl/comments", "ppt/comments/"]),
        ("pictures", &["word/media/image", "xl/media/image", "ppt/media/image"]),
        ("charts or text boxes", &["xl/drawings/drawing"]),
    ];
    let has = |name: &&str| bytes.starts_with(ZIP) && memchr::memmem::find(bytes, name.as_bytes()).is_some();
    let kinds = Vec::from_iter(
        PARTS
            .iter()
            .filter(|(_, names)| names.iter().any(has))
            .map(|(kind, _)| *kind),
    );
    if kinds.is_empty() {
        return String::new();
    }
    format!(
        "\n\n{}",
        page!("documents").fill("left out", &[("kinds", &kinds.join(", "))])
    )
}

fn with_anydoc(bytes: &[u8], format: Format) -> Result<String, ConvertError> {
    anydoc::to_markdown_bytes(bytes, format).map_err(|error| match error {
        anydoc::ConvertError::Encrypted => ConvertError::Encrypted,
        anydoc::ConvertError::ResourceLimit { detail, .. } => ConvertError::TooLarge(detail),
        anydoc::ConvertError::Unsupported(what) => ConvertError::Failed(what),
        error => ConvertError::damaged(error),
    })
}
