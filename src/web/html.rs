//! The readable text of a page.

use std::{
    io::{self, Read},
    time::{Duration, Instant},
};

use html2text::{Element, Handle, RcDom};

/// Elements that hold a site's furniture, not what the page says.
const SKIPPED: [&str; 8] = ["nav", "footer", "aside", "noscript", "svg", "iframe", "template", "select"];
const MAX_DEPTH: usize = 200;
/// Elements that put a mark or a margin before each of their lines.
const INDENTING: [&str; 11] = ["blockquote", "ul", "ol", "dl", "dd", "h1", "h2", "h3", "h4", "h5", "h6"];
/// Deeper ones are replaced by their content, or the text would grow as the page's lines times its nesting.
const MAX_INDENTS: usize = 6;
/// Parsing takes time that grows with the square of a page's nesting, so a page that takes longer is refused.
const PARSE_TIME: Duration = Duration::from_secs(5);
/// Wide enough that paragraphs are not wrapped.
const WIDTH: usize = 2000;

/// This blocks.
pub fn readable_text(html: &str) -> Result<String, html2text::Error> {
    let style = html2text::config::plain_no_decorate().raw_mode(true).link_footnotes(true).allow_width_overflow();
    let page = parse(html)?;
    // The library offers no way to make a text node but to parse one.
    let snippet = style.parse_html("<p>&nbsp;|&nbsp;".as_bytes())?;
    let bar =
        std::iter::successors(Some(snippet.document.clone()), |node| node.children.borrow().last().cloned()).last();
    let mut open = vec![(page.document.clone(), 0, 0)];
    while let Some((node, depth, indents)) = open.pop() {
        if let Some(bar) = bar.as_ref().filter(|_| is_among(&node, &["tr"])) {
            join_cells(&node, bar);
        }
        let mut left = Vec::from_iter(node.children.take().into_iter().rev());
        while let Some(child) = left.pop() {
            let indents = indents + usize::from(is_among(&child, &INDENTING));
            if indents > MAX_INDENTS {
                left.extend(child.children.take().into_iter().rev());
            } else if depth < MAX_DEPTH && !is_among(&child, &SKIPPED) {
                open.push((child.clone(), depth + 1, indents));
                node.children.borrow_mut().push(child);
            }
        }
    }
    let text = style.render_to_string(style.dom_to_render_tree(&page)?, WIDTH)?;
    let text = text.replace('\u{a0}', " ");
    let mut lines: Vec<_> = text.lines().map(str::trim_end).collect();
    lines.dedup_by(|line, previous| line.is_empty() && previous.is_empty());
    Ok(lines.join("\n").trim().into())
}

pub fn parse(html: &str) -> Result<RcDom, html2text::Error> {
    html2text::config::plain().parse_html(Until(Instant::now() + PARSE_TIME, html.as_bytes()))
}

/// The words of a line of HTML, without its tags and entities.
pub fn plain_text(html: &str) -> String {
    parse(html).map(|line| take_text(&line.document)).unwrap_or_default()
}

/// The words in an element, which is left empty.
pub fn take_text(node: &Handle) -> String {
    let (style, part) = (html2text::config::plain_no_decorate().allow_width_overflow(), RcDom::default());
    part.document.children.replace(node.children.take());
    style.dom_to_render_tree(&part).and_then(|tree| style.render_to_string(tree, WIDTH)).unwrap_or_default()
}

/// Makes one cell of a table's row, which then takes one line. Laid out in columns, a table is mostly padding.
fn join_cells(row: &Handle, bar: &Handle) {
    let mut cells = row.children.take().into_iter().filter(|cell| is_among(cell, &["td", "th"]));
    let Some(first) = cells.next() else { return };
    for cell in cells {
        first.children.borrow_mut().extend([bar.clone()].into_iter().chain(cell.children.take()));
    }
    row.children.borrow_mut().push(first);
}

fn is_among(node: &Handle, names: &[&str]) -> bool {
    matches!(&node.data, Element { name, .. } if names.contains(&&*name.local))
}

struct Until<'a>(Instant, &'a [u8]);

impl Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() < self.0 { self.1.read(buffer) } else { Err(io::Error::other("it is nested too deeply")) }
    }
}
