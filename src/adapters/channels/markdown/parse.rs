//! From Markdown to bare text, blocks and spans.

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use unicode_width::UnicodeWidthStr;

use super::{Block, Document, Kind, Mark, Span};
use crate::domain::text;

/// A longer address is written out as text, where it can be cut like any other.
const LONGEST_LINK: usize = 300;
const DEEPEST_INDENT: usize = 24;
/// Cells wider than this are not lined up.
const WIDEST_COLUMN: usize = 30;

pub(super) fn document(markdown: &str) -> Document {
    // The parser loses text after a carriage return that stands alone in code.
    let markdown = &markdown.replace("\r\n", "\n").replace('\r', "\n");
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut builder = Builder::default();
    let mut read = 0;
    for (event, range) in Parser::new_ext(markdown, options).into_offset_iter() {
        // The parser reports an escaped character without its backslash.
        let escaped = range.start > read && markdown.as_bytes()[range.start - 1] == b'\\';
        let reached = if matches!(event, Event::End(_)) {
            range.end
        } else {
            range.start
        };
        let unreported = markdown.get(read..reached).unwrap_or_default();
        match event {
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => builder.surplus_cells(unreported),
            Event::End(TagEnd::Link | TagEnd::Image) => {}
            _ => builder.definitions(unreported),
        }
        read = read.max(if matches!(event, Event::Start(_)) {
            range.start
        } else {
            range.end
        });
        match event {
            Event::Start(tag) => builder.start(tag),
            Event::End(tag) => builder.end(tag),
            Event::Text(text) => builder.write(&text, escaped),
            Event::Html(text) | Event::InlineHtml(text) => builder.write(&text, false),
            Event::Code(code) => {
                builder.marks.push(Mark::Code);
                builder.write(&code, false);
                builder.marks.pop();
            }
            Event::SoftBreak | Event::HardBreak => builder.line_break(),
            Event::Rule => {
                builder.close();
                builder.write("———", false);
                builder.close();
            }
            _ => {}
        }
    }
    builder.definitions(markdown.get(read..).unwrap_or_default());
    builder.close();
    builder.document
}

#[derive(Default)]
struct Builder {
    document: Document,
    /// Where the block being written began.
    start: usize,
    kind: Option<Kind>,
    /// The last block was inside a list, and the next one is too.
    tight: bool,
    quotes: usize,
    marks: Vec<Mark>,
    lists: Vec<List>,
    links: Vec<Link>,
    /// The rows so far, while inside a table.
    table: Option<Vec<Vec<String>>>,
}

struct List {
    number: Option<u64>,
    /// Where the text of its current item starts.
    indent: usize,
}

struct Link {
    /// Empty where the text is the address itself.
    url: String,
    marked: bool,
    text_at: usize,
}

impl Builder {
    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { level, .. } => self.open(Kind::Heading(level as usize)),
            Tag::CodeBlock(kind) => {
                let info = if let CodeBlockKind::Fenced(info) = &kind {
                    info
                } else {
                    ""
                };
                let name = info
                    .split(|c: char| !c.is_ascii_alphanumeric() && !"+#-".contains(c))
                    .next();
                self.open(Kind::Code {
                    language: text::head(name.unwrap_or_default(), 20).into(),
                });
            }
            Tag::Table(_) => {
                self.open(Kind::Table);
                self.table = Some(Vec::new());
            }
            Tag::TableHead | Tag::TableRow => self.table.iter_mut().for_each(|rows| rows.push(Vec::new())),
            Tag::TableCell => self.row().into_iter().for_each(|row| row.push(String::new())),
            Tag::BlockQuote(_) => {
                self.close();
                self.quotes += 1;
            }
            Tag::List(number) => {
                self.close();
                self.lists.push(List { number, indent: 0 });
            }
            Tag::Item => self.item(),
            Tag::Strong => self.marks.push(Mark::Bold),
            Tag::Emphasis => self.marks.push(Mark::Italic),
            Tag::Strikethrough => self.marks.push(Mark::Strike),
            Tag::Link {
                link_type, dest_url, ..
            }
            | Tag::Image {
                link_type, dest_url, ..
            } => {
                let bare = matches!(link_type, LinkType::Autolink | LinkType::Email);
                let url = if bare { String::new() } else { dest_url.to_string() };
                let on_the_web = url.starts_with("https://") || url.starts_with("http://");
                let marked = on_the_web && url.len() <= LONGEST_LINK && self.links.is_empty() && self.table.is_none();
                if marked {
                    self.marks.push(Mark::Link(url.clone()));
                }
                self.links.push(Link {
                    url,
                    marked,
                    text_at: self.document.text.len(),
                });
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::CodeBlock | TagEnd::HtmlBlock | TagEnd::Item => {
                self.close();
            }
            TagEnd::Table => {
                let rows = self.table.take().unwrap_or_default();
                self.write(&line_up(&rows), false);
                self.close();
            }
            TagEnd::BlockQuote(_) => {
                self.close();
                self.quotes -= 1;
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.tight &= !self.lists.is_empty();
            }
            TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough => drop(self.marks.pop()),
            TagEnd::Link | TagEnd::Image => {
                let Some(link) = self.links.pop() else { return };
                if link.marked {
                    self.marks.pop();
                }
                let untitled = self
                    .document
                    .slice(link.text_at..self.document.text.len())
                    .trim()
                    .is_empty();
                if !link.url.is_empty() && (untitled || !link.marked) {
                    self.write(&format!(" ({})", link.url), false);
                }
            }
            _ => {}
        }
    }

    /// The parser takes `[name]: word` for a link's definition and leaves it out, though it may be all that was said.
    fn definitions(&mut self, unreported: &str) {
        let Some(start) = unreported
            .find('[')
            .filter(|_| self.kind.is_none() && unreported.contains("]:"))
        else {
            return;
        };
        let lines = unreported
            .split_at(start)
            .1
            .lines()
            .map(|line| line.trim_start_matches([' ', '\t', '>']));
        for (index, line) in lines.filter(|line| !line.is_empty()).enumerate() {
            if index > 0 {
                self.line_break();
            }
            self.write(line, line.starts_with('['));
        }
        self.close();
    }

    /// The parser leaves out the cells that a row has beyond the table's columns, as when a `|` stands in code.
    fn surplus_cells(&mut self, unreported: &str) {
        let cells = unreported.trim_matches(|c: char| c == '|' || c.is_whitespace());
        if !cells.is_empty() {
            self.write(&format!(" | {cells}"), false);
        }
    }

    fn item(&mut self) {
        self.close();
        let Some((list, outer)) = self.lists.split_last_mut() else {
            return;
        };
        let indent = outer.last().map_or(0, |outer| outer.indent);
        let marker = list.number.map_or("- ".into(), |number| format!("{number}. "));
        list.number = list.number.map(|number| number + 1);
        list.indent = (indent + marker.len()).min(DEEPEST_INDENT);
        self.write(&format!("{:indent$}{marker}", ""), false);
    }

    fn line_break(&mut self) {
        let indent = self.lists.last().map_or(0, |list| list.indent);
        let marks = std::mem::take(&mut self.marks);
        self.write(&format!("\n{:indent$}", ""), false);
        self.marks = marks;
    }

    fn row(&mut self) -> Option<&mut Vec<String>> {
        self.table.as_mut()?.last_mut()
    }

    fn write(&mut self, text: &str, escaped: bool) {
        if let Some(cell) = self.row().and_then(|row| row.last_mut()) {
            return cell.push_str(&text.replace('|', "\\|").replace('\n', " "));
        }
        // A mark inside the same mark adds nothing, and some platforms refuse it.
        let mut marks = Vec::new();
        for mark in self.marks.iter().take(8) {
            if !marks.contains(mark) {
                marks.push(mark.clone());
            }
        }
        let Document { text: all, spans, .. } = &mut self.document;
        let start = all.len();
        // An entity can still spell one, and it would start a line unseen.
        all.push_str(&text.replace('\r', " "));
        match spans.last_mut() {
            Some(last) if !escaped && last.marks == marks && last.range.end == start => last.range.end = all.len(),
            _ => spans.push(Span {
                range: start..all.len(),
                marks,
                escaped,
            }),
        }
    }

    fn open(&mut self, kind: Kind) {
        self.close();
        self.kind = Some(kind);
    }

    fn close(&mut self) {
        let end = self.document.text.len();
        let kind = self
            .kind
            .take()
            .unwrap_or(if self.quotes > 0 { Kind::Quote } else { Kind::Text });
        if end > self.start {
            let flows = matches!(kind, Kind::Text | Kind::Quote);
            self.document.blocks.push(Block {
                range: self.start..end,
                kind,
                tight: self.tight && flows,
            });
            self.tight = flows && !self.lists.is_empty();
        }
        self.start = end;
    }
}

/// A table as lines that read well in a fixed font and are still a table to a Markdown parser.
fn line_up(rows: &[Vec<String>]) -> String {
    let columns = rows.first().map_or(0, Vec::len);
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &String| cell.width())
            .max()
    };
    let widths: Vec<usize> = (0..columns)
        .map(|column| width(column).unwrap_or(0).clamp(3, WIDEST_COLUMN))
        .collect();
    let line = |row: &Vec<String>| {
        let pad =
            |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())));
        format!(
            "| {} |",
            row.iter().zip(&widths).map(pad).collect::<Vec<_>>().join(" | ")
        )
    };
    let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
    let rows = rows.iter().take(1).chain([&rule]).chain(rows.iter().skip(1));
    rows.map(line).collect::<Vec<_>>().join("\n")
}
