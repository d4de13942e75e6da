//! A PDF's text, page by page. anydoc uses the same library, but refuses a whole report for a picture on its cover.

use std::collections::BTreeSet;

use lopdf::{Dictionary, Document, Object, Stream};
use pdf_inspector::{MarkdownOptions, PdfError, PdfOptions};

use super::ConvertError;
use crate::prompts::page;

/// What the library puts before the number of each page on which it found text outside a table.
const PAGE_MARK: &str = "<!-- Page ";

pub fn markdown(bytes: &[u8]) -> Result<String, ConvertError> {
    let repaired = with_unicode_maps(bytes);
    let bytes = repaired.as_deref().unwrap_or(bytes);
    // What looks like a running head or a page number may be a row or an amount.
    let markdown = MarkdownOptions {
        include_page_numbers: true,
        strip_headers_footers: false,
        remove_page_numbers: false,
        ..MarkdownOptions::default()
    };
    let options = PdfOptions {
        markdown,
        ..PdfOptions::default()
    };
    let whole = pdf_inspector::process_pdf_mem_with_options(bytes, options).map_err(explain)?;
    if whole.page_count == 0 {
        return Err(ConvertError::damaged(page!("documents").part("no page")));
    }
    let text = match whole.markdown.filter(|text| !text.trim().is_empty()) {
        Some(text) => text,
        // It was taken for a scan from a sample of its pages.
        None => page_by_page(bytes)?,
    };
    let number = |line: &str| line.strip_prefix(PAGE_MARK)?.strip_suffix(" -->")?.parse::<u32>().ok();
    let marked = BTreeSet::from_iter(text.lines().filter_map(number));
    let unmarked = (1..=whole.page_count).filter(|page| !marked.contains(page));
    if text.matches('\u{fffd}').count() > text.chars().filter(|it| it.is_alphabetic()).count() {
        return Err(ConvertError::Fonts);
    }
    let lacking = confirm(bytes, unmarked.chain(whole.pages_needing_ocr).collect())?;
    if lacking.is_empty() {
        return Ok(text);
    }
    Ok(page!("documents").fill(
        "blank pages",
        &[
            ("count", &whole.page_count),
            ("pages", &ranges(&lacking)),
            ("text", &text),
        ],
    ))
}

/// Chinese invoices and statements often name a standard font whose codes are UTF-16, and so bring no map to Unicode.
/// The library needs one all the same. None if no font lacks it.
fn with_unicode_maps(bytes: &[u8]) -> Option<Vec<u8>> {
    const SAME: &[u8] =
        b"1 begincodespacerange\n<0000> <FFFF>\nendcodespacerange\n1 beginbfrange\n<0000> <FFFF> <0000>\nendbfrange\n";
    let lacks_map = |font: &&mut Dictionary| {
        let name = font.get(b"Encoding").and_then(Object::as_name).unwrap_or_default();
        let is_utf16 = |name: &str| name.starts_with("Uni") && (name.contains("-UCS2-") || name.contains("-UTF16-"));
        str::from_utf8(name).is_ok_and(is_utf16) && !font.has(b"ToUnicode")
    };
    let mut document = Document::load_mem(bytes)
        .ok()
        .filter(|document| !document.is_encrypted())?;
    let map = document.add_object(Stream::new(Dictionary::new(), SAME.into()));
    let fonts = document
        .objects
        .values_mut()
        .filter_map(|object| object.as_dict_mut().ok())
        .filter(lacks_map);
    let (count, mut repaired) = (fonts.map(|font| font.set("ToUnicode", map)).count(), Vec::new());
    (count > 0 && document.save_to(&mut repaired).is_ok()).then_some(repaired)
}

/// Those of the `suspects` that really give no text. Among them are also short pages, and pages that are all table.
fn confirm(bytes: &[u8], suspects: BTreeSet<u32>) -> Result<Vec<u32>, ConvertError> {
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let from_zero = Vec::from_iter(suspects.iter().map(|page| page.saturating_sub(1)));
    Ok(pdf_inspector::extract_pages_markdown_mem(bytes, Some(&from_zero))
        .map_err(explain)?
        .pages_needing_ocr)
}

fn page_by_page(bytes: &[u8]) -> Result<String, ConvertError> {
    let pages = pdf_inspector::extract_pages_markdown_mem(bytes, None)
        .map_err(explain)?
        .pages;
    let pages = pages.iter().filter(|page| !page.needs_ocr);
    let pages = Vec::from_iter(pages.map(|page| format!("{PAGE_MARK}{} -->\n\n{}", page.page + 1, page.markdown)));
    if pages.is_empty() {
        Err(ConvertError::Scan)
    } else {
        Ok(pages.join("\n"))
    }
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
