//! A PDF's text, page by page. anydoc uses the same library, but refuses a whole report for a picture on its cover.

use std::collections::BTreeSet;

use pdf_inspector::{MarkdownOptions, PdfError, PdfOptions};

use super::ConvertError;

/// What the library puts before the number of each page on which it found text.
const PAGE_MARK: &str = "<!-- Page ";

pub fn markdown(bytes: &[u8]) -> Result<String, ConvertError> {
    // What looks like a running head or a page number may be a row or an amount.
    let markdown = MarkdownOptions {
        include_page_numbers: true,
        strip_headers_footers: false,
        remove_page_numbers: false,
        ..MarkdownOptions::default()
    };
    let options = PdfOptions { markdown, ..PdfOptions::default() };
    let whole = pdf_inspector::process_pdf_mem_with_options(bytes, options).map_err(explain)?;
    if whole.page_count == 0 {
        return Err(ConvertError::damaged("no page was found"));
    }
    let (text, mut lacking) = match whole.markdown.filter(|text| !text.trim().is_empty()) {
        Some(text) => (text, BTreeSet::from_iter(whole.pages_needing_ocr)),
        // It was taken for a scan from a sample of its pages.
        None => (page_by_page(bytes)?, BTreeSet::new()),
    };
    let number = |line: &str| line.strip_prefix(PAGE_MARK)?.strip_suffix(" -->")?.parse::<u32>().ok();
    let found = BTreeSet::from_iter(text.lines().filter_map(number));
    lacking.extend((1..=whole.page_count).filter(|page| !found.contains(page)));
    if lacking.is_empty() {
        return Ok(text);
    }
    Ok(format!(
        "[of {} pages, these are blank, pictures or in an unreadable font, so what they show may be missing: {}]\n\n{text}",
        whole.page_count,
        ranges(&Vec::from_iter(lacking))
    ))
}

fn page_by_page(bytes: &[u8]) -> Result<String, ConvertError> {
    let pages = pdf_inspector::extract_pages_markdown_mem(bytes, None).map_err(explain)?.pages;
    let pages = pages.iter().filter(|page| !page.needs_ocr);
    let pages = Vec::from_iter(pages.map(|page| format!("{PAGE_MARK}{} -->\n\n{}", page.page + 1, page.markdown)));
    if pages.is_empty() { Err(ConvertError::Scan) } else { Ok(pages.join("\n")) }
}

/// `2, 5-7`.
fn ranges(pages: &[u32]) -> String {
    let runs = pages.chunk_by(|page, next| page + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    Vec::from_iter(runs).join(", ")
}

fn explain(error: PdfError) -> ConvertError {
    match error {
        PdfError::Encrypted => ConvertError::Encrypted,
        error => ConvertError::damaged(error),
    }
}
