//! Markdown as models write it, cut into messages in a platform's own markup and units.
//!
//! The source is parsed once into bare text with ranges that say how it looks. Any stretch of that text can be
//! rendered alone, so every part has balanced fences and tags, and one offset says how far a delivery has got,
//! whichever styles its parts went out in.

mod parse;
mod render;

use std::ops::Range;

use super::Style;

#[derive(Debug, Default)]
pub struct Document {
    text: String,
    blocks: Vec<Block>,
    /// In order, and together covering the text of every block.
    spans: Vec<Span>,
}

/// One message's worth of a document.
#[derive(Debug, PartialEq)]
pub struct Part {
    pub text: String,
    /// Where the next part starts.
    pub next: usize,
}

#[derive(Debug)]
struct Block {
    range: Range<usize>,
    kind: Kind,
    /// It follows the block before it without an empty line, as items of a list do.
    tight: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    Text,
    Quote,
    Heading(usize),
    Code {
        language: String,
    },
    /// Its text is its rows, with the columns lined up.
    Table,
}

#[derive(Debug)]
struct Span {
    range: Range<usize>,
    /// Outermost first.
    marks: Vec<Mark>,
    /// The author put a backslash before its first character.
    escaped: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Mark {
    Bold,
    Italic,
    Strike,
    Code,
    Link(String),
}

impl Document {
    pub fn parse(markdown: &str) -> Self {
        parse::document(markdown)
    }

    /// As much as fits in one message, from 0 or from an earlier part's `next`. None when nothing is left.
    pub fn part(&self, from: usize, style: Style) -> Option<Part> {
        let mut part = Part {
            text: String::new(),
            next: from,
        };
        let mut room = style.limit;
        let first = self.blocks.partition_point(|block| block.range.end <= from);
        for block in &self.blocks[first..] {
            let rest = block.range.start.max(from)..block.range.end;
            let gap = match (part.text.is_empty(), block.tight) {
                (true, _) => "",
                (false, true) => "\n",
                (false, false) => "\n\n",
            };
            let fits = room.saturating_sub(style.unit.measure(gap));
            let (text, end) = self.fit(block, rest.clone(), fits, style);
            let whole = end == rest.end;
            // A block is cut only if it is too long for any message, or would leave this one half empty.
            if !part.text.is_empty() && !whole && (room < style.limit / 2 || end == rest.start) {
                break;
            }
            if !text.is_empty() {
                room = fits.saturating_sub(style.unit.measure(&text));
                part.text.push_str(gap);
                part.text.push_str(&text);
            }
            part.next = end;
            if !whole {
                break;
            }
        }
        (!part.text.is_empty()).then_some(part)
    }

    /// The longest start of `rest` that takes at most `room`, rendered, and where it ends.
    fn fit(&self, block: &Block, rest: Range<usize>, room: usize, style: Style) -> (String, usize) {
        // Blank text renders as nothing, so it is passed over whatever its length.
        let start = self.skip_blank(block, rest.clone());
        let render = |end| render::block(self, block, start..end, style.markup);
        let fits = |end| style.unit.measure(&render(end)) <= room;
        // No unit counts a character as less than one, and none is longer than four bytes.
        let mut beyond = self.text.floor_char_boundary(rest.end.min(start + room * 4));
        if beyond == rest.end && fits(beyond) {
            return (render(beyond), beyond);
        }
        let mut end = start;
        loop {
            let middle = self.text.ceil_char_boundary(end + (beyond - end) / 2);
            match middle {
                _ if middle == end || middle == beyond => break,
                _ if fits(middle) => end = middle,
                _ => beyond = middle,
            }
        }
        let gentle = start + gentle_cut(self.slice(start..end));
        let end = if fits(gentle) { gentle } else { end };
        if end == start {
            (String::new(), rest.start)
        } else {
            (render(end), end)
        }
    }

    /// Where the first character worth sending is. In code, that is the start of its line, if that is near.
    fn skip_blank(&self, block: &Block, rest: Range<usize>) -> usize {
        const DEEPEST_INDENT: usize = 120;
        let text = self.slice(rest.clone());
        let (blank, _) = text.split_at(text.len() - text.trim_start().len());
        let indent = blank.rsplit('\n').next().map_or(0, str::len);
        let keeps = (matches!(block.kind, Kind::Code { .. }) || rest.start == block.range.start)
            && indent <= DEEPEST_INDENT
            && blank.len() < text.len();
        rest.start + blank.len() - if keeps { indent } else { 0 }
    }

    fn slice(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }
}

/// Where to end `text` so that it loses less than half: after a line, else a sentence, else a word, else anywhere
/// but inside an emoji sequence.
fn gentle_cut(text: &str) -> usize {
    let after = |ends: fn(char) -> bool| {
        let (at, end) = text.char_indices().rev().find(|&(_, c)| ends(c))?;
        (at >= text.len() / 2).then_some(at + end.len_utf8())
    };
    let before_last_cluster = || {
        let joins = |c: char| matches!(c, '\u{200d}' | '\u{fe0f}' | '\u{1f3fb}'..='\u{1f3ff}' | '\u{300}'..='\u{36f}');
        let mut pairs = text.char_indices().rev().zip(text.chars().rev().skip(1)).take(16);
        pairs
            .find(|&((_, c), before)| !joins(c) && before != '\u{200d}')
            .map(|((at, _), _)| at)
    };
    after(|c| c == '\n')
        .or_else(|| after(|c| "。！？；".contains(c)))
        .or_else(|| after(char::is_whitespace))
        .or_else(before_last_cluster)
        .unwrap_or(text.len())
}
