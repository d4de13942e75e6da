//! Documents as Markdown, for `read` and `web_fetch`.
//!
//! Anybody may have made a document, so the libraries that parse them run only in a confined child: this program again.

mod cache;
mod child;
mod confine;
mod document;
mod numbers;
mod paged;
mod pdf;
pub mod picture;
mod sheets;
mod xls;

use crate::prompts::page;
pub use cache::Cache;
pub use child::{Job, as_child, run};
pub use paged::Paged;
use serde::{Deserialize, Serialize};

/// As large as an upload may be.
pub const MAX_INPUT_BYTES: u64 = 100 << 20;
/// How much of a file [`is_document`] looks at.
pub const START_BYTES: usize = 1024;

const ZIP: &[u8] = b"PK\x03\x04";
/// Office's older formats, and the newer ones once they are encrypted.
const COMPOUND: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
const PDF: &[u8] = b"%PDF-";

/// Each reads on from a file's name.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum ConvertError {
    #[error("{}", page!("documents").part("scan"))]
    Scan,
    #[error("{}", page!("documents").part("fonts"))]
    Fonts,
    #[error("{}", page!("documents").part("encrypted"))]
    Encrypted,
    #[error("{}", page!("documents").fill("damaged", &[("why", .0)]))]
    Damaged(String),
    #[error("{}", page!("documents").part("archive"))]
    Archive,
    #[error("{}", page!("documents").fill("too large", &[("why", .0)]))]
    TooLarge(String),
    #[error("{}", page!("documents").fill("failed", &[("why", .0)]))]
    Failed(String),
}

impl ConvertError {
    fn damaged(why: impl ToString) -> Self {
        Self::Damaged(crate::domain::text::one_line(&why.to_string(), 200))
    }

    pub fn over(limit: u64) -> Self {
        Self::TooLarge(format!("over {} MB", limit >> 20))
    }
}

/// Whether a file is for [`document`], by its first bytes and the media type that its name or its server claims. The
/// bytes decide, since many an exported `.xls` is plain text.
pub fn is_document(start: &[u8], claimed: &str) -> bool {
    let start = &start[..start.len().min(START_BYTES)];
    [ZIP, COMPOUND, PDF, b"{\\rtf"]
        .iter()
        .any(|mark| start.trim_ascii_start().starts_with(mark))
        || claimed.contains("pdf") && memchr::memmem::find(start, PDF).is_some()
        || claims_document(claimed) && crate::encoding::is_binary(start)
}

fn claims_document(media_type: &str) -> bool {
    [
        "pdf",
        "msword",
        "ms-excel",
        "ms-powerpoint",
        "officedocument",
        "opendocument",
    ]
    .iter()
    .any(|word| media_type.contains(word))
}

/// The whole of a document as Markdown.
pub async fn document(bytes: Vec<u8>, claimed: &str) -> Result<String, ConvertError> {
    let markdown = run(
        Job::Document {
            claimed: claims_document(claimed),
        },
        bytes,
    )
    .await?;
    String::from_utf8(markdown).map_err(|error| ConvertError::Failed(error.to_string()))
}
