//! The readable text of a page.

use std::{
    io::{self, Read},
    time::{Duration, Instant},
};

use html2text::{Element, Handle};

/// Elements that hold a site's furniture, not what the page says.
const SKIPPED: [&str; 8] = ["nav", "footer", "aside", "noscript", "svg", "iframe", "template", "select"];
const MAX_DEPTH: usize = 200;
/// Parsing takes time that grows with the square of a page's nesting, so a page that takes longer is refused.
const PARSE_TIME: Duration = Duration::from_secs(5);
/// Wide enough that paragraphs are not wrapped.
const WIDTH: usize = 2000;

/// This blocks.
pub fn readable_text(html: &str) -> Result<String, html2text::Error> {
    let style = html2text::config::plain_no_decorate().raw_mode(true).link_footnotes(true).allow_width_overflow();
    let page = style.parse_html(Until(Instant::now() + PARSE_TIME, html.as_bytes()))?;
    let mut open = vec![(page.document.clone(), 0)];
    while let Some((node, depth)) = open.pop() {
        let mut children = node.children.borrow_mut();
        children.retain(|child| depth < MAX_DEPTH && !is_furniture(child));
        open.extend(children.iter().map(|child| (child.clone(), depth + 1)));
    }
    let text = style.render_to_string(style.dom_to_render_tree(&page)?, WIDTH)?;
    let mut lines: Vec<_> = text.lines().map(str::trim_end).collect();
    lines.dedup_by(|line, previous| line.is_empty() && previous.is_empty());
    Ok(lines.join("\n").trim().into())
}

fn is_furniture(node: &Handle) -> bool {
    matches!(&node.data, Element { name, .. } if SKIPPED.contains(&&*name.local))
}

struct Until<'a>(Instant, &'a [u8]);

impl Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() < self.0 { self.1.read(buffer) } else { Err(io::Error::other("it is nested too deeply")) }
    }
}
