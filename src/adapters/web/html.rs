//! The readable text of a page.

use std::{
    io::{self, Read},
    time::{Duration, Instant},
};

use html2text::{Element, Handle, RcDom};

/// Elements that hold a site's furniture, not what the page says.
const SKIPPED: [&str; 6] = ["nav", "noscript", "svg", "iframe", "template", "select"];
/// Furniture too, except within [`CONTENT`], where they hold warnings, footnotes and sources.
const MARGINS: [&str; 2] = ["footer", "aside"];
const CONTENT: [&str; 4] = ["main", "article", "section", "blockquote"];
/// How many empty cells a page gets for its merged ones, which could otherwise multiply its size.
const MAX_FILLERS: usize = 20_000;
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
    let style = html2text::config::plain_no_decorate()
        .raw_mode(true)
        .link_footnotes(true)
        .allow_width_overflow();
    let page = parse(html)?;
    // The library offers no way to make a text node but to parse one.
    let snippet = style.parse_html("<p>&nbsp;|&nbsp;".as_bytes())?;
    let bar = std::iter::successors(Some(snippet.document.clone()), |node| {
        node.children.borrow().last().cloned()
    })
    .last();
    let (mut open, mut fillers) = (vec![(page.document.clone(), 0, 0, false)], MAX_FILLERS);
    while let Some((node, depth, indents, in_content)) = open.pop() {
        if let Some(bar) = bar.as_ref().filter(|_| is_among(&node, &["thead", "tbody", "tfoot"])) {
            join_cells(&node, bar, &mut fillers);
        }
        let in_content = in_content || is_among(&node, &CONTENT);
        let mut left = Vec::from_iter(node.children.take().into_iter().rev());
        while let Some(child) = left.pop() {
            let indents = indents + usize::from(is_among(&child, &INDENTING));
            if indents > MAX_INDENTS {
                left.extend(child.children.take().into_iter().rev());
            } else if depth < MAX_DEPTH && !is_among(&child, &SKIPPED) && (in_content || !is_among(&child, &MARGINS)) {
                open.push((child.clone(), depth + 1, indents, in_content));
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
    let (style, part) = (
        html2text::config::plain_no_decorate().allow_width_overflow(),
        RcDom::default(),
    );
    part.document.children.replace(node.children.take());
    style
        .dom_to_render_tree(&part)
        .and_then(|tree| style.render_to_string(tree, WIDTH))
        .unwrap_or_default()
}

/// Makes one cell of each row, which then takes one line. Laid out in columns, a table is mostly padding. The places
/// that a merged cell covers stay empty, so that the cells after them keep their columns.
fn join_cells(rows: &Handle, bar: &Handle, fillers: &mut usize) {
    // For each column, the first row that no cell above reaches into.
    let mut free_from = Vec::<usize>::new();
    for (number, row) in rows
        .children
        .borrow()
        .iter()
        .filter(|row| is_among(row, &["tr"]))
        .enumerate()
    {
        let cells = Vec::from_iter(
            row.children
                .take()
                .into_iter()
                .filter(|cell| is_among(cell, &["td", "th"])),
        );
        let (mut line, mut column, mut bars) = (Vec::new(), 0, 0);
        for cell in &cells {
            while *fillers > 0 && free_from.get(column).is_some_and(|free| *free > number) {
                (column, *fillers) = (column + 1, *fillers - 1);
            }
            line.extend(std::iter::repeat_n(bar.clone(), column - bars).chain(cell.children.take()));
            let span = |name| {
                attribute(cell, name)
                    .and_then(|it| it.trim().parse::<u16>().ok())
                    .map_or(1, usize::from)
            };
            let more = span("colspan").saturating_sub(1).min(*fillers);
            (bars, column, *fillers) = (column, column + 1 + more, *fillers - more);
            free_from.resize(free_from.len().max(column), 0);
            free_from[bars..column].fill(number + span("rowspan"));
        }
        if let Some(first) = cells.into_iter().next() {
            first.children.replace(line);
            row.children.borrow_mut().push(first);
        }
    }
}

pub fn attribute(node: &Handle, name: &str) -> Option<String> {
    let Element { attrs, .. } = &node.data else { return None };
    attrs
        .borrow()
        .iter()
        .find(|attribute| &*attribute.name.local == name)
        .map(|attribute| attribute.value.to_string())
}

fn is_among(node: &Handle, names: &[&str]) -> bool {
    matches!(&node.data, Element { name, .. } if names.contains(&&*name.local))
}

struct Until<'a>(Instant, &'a [u8]);

impl Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() < self.0 {
            self.1.read(buffer)
        } else {
            Err(io::Error::other("it is nested too deeply"))
        }
    }
}
