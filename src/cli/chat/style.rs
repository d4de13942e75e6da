//! How messages look. Text is made harmless before any escape code of ours goes into it.

use pulldown_cmark::{Event, Parser, Tag};

use unicode_width::UnicodeWidthStr;

use super::screen;
use crate::{
    cli::output::{colour_allowed, harmless},
    domain::{MessageKind, text},
    gateway::rooms::MessageView,
};

/// The escape codes that turn a look on and off.
#[derive(Clone, Copy)]
pub struct Look(&'static str, &'static str);

pub const BOLD: Look = Look("\x1b[1m", "\x1b[22m");
pub const DIM: Look = Look("\x1b[2m", "\x1b[22m");
pub const ALERT: Look = Look("\x1b[33m", "\x1b[39m");
const CODE: Look = Look("\x1b[36m", "\x1b[39m");
const SPEAKERS: [&str; 4] = ["\x1b[1;32m", "\x1b[1;34m", "\x1b[1;35m", "\x1b[1;36m"];

impl Look {
    /// Each agent keeps its colour.
    pub fn of_agent(name: &str) -> Self {
        Self(SPEAKERS[text::digest([name]) as usize % SPEAKERS.len()], "\x1b[0m")
    }

    pub fn paint(self, text: &str) -> String {
        let text = harmless(text);
        if colour_allowed() {
            format!("{}{text}{}", self.0, self.1)
        } else {
            text.into()
        }
    }
}

pub fn message(message: &MessageView, files: &[String]) -> String {
    let said = message.text.trim_end();
    let mut shown = match message.kind {
        MessageKind::User => format!("\n{} {}", BOLD.paint(&format!("{} ›", message.sender)), harmless(said)),
        MessageKind::Reply => {
            format!(
                "\n{}\n{}",
                Look::of_agent(&message.sender).paint(&message.sender),
                markdown(&fold(said))
            )
        }
        MessageKind::Notice if message.progress => DIM.paint(&format!("  · {}", said.replace('\n', "\n    "))),
        MessageKind::Notice if message.request_id.is_some() => {
            ALERT.paint(&format!("  ! {}", said.replace('\n', "\n    ")))
        }
        MessageKind::Notice => format!("  {}", harmless(said).replace('\n', "\n  ")),
    };
    shown.extend(files.iter().map(|file| format!("\n  ↳ {}", CODE.paint(file))));
    shown
}

/// Breaks long lines between words. Code, tables, paths and text with no spaces are left for the terminal to break, so
/// that they can be copied whole.
pub fn fold(text: &str) -> String {
    let (width, mut in_code) = (screen::size().0, false);
    let lines = text.lines().map(|line| {
        in_code ^= line.trim_start().starts_with("```");
        if in_code || line.starts_with('|') {
            return line.into();
        }
        let (mut folded, mut column) = (String::new(), 0);
        for word in line.split_inclusive(' ') {
            if column + word.width() >= width && word.width() < width / 3 {
                folded.push('\n');
                column = 0;
            }
            folded += word;
            column = (column + word.width()) % width;
        }
        folded
    });
    lines.collect::<Vec<String>>().join("\n")
}

/// Markdown stays as it was written, since it reads well and can be copied, but headings, bold and code stand out.
pub fn markdown(source: &str) -> String {
    let source = harmless(source);
    if !colour_allowed() {
        return source.into();
    }
    // Where, how many bytes of markup to drop there, and what to put in.
    let mut edits = Vec::new();
    for (event, span) in Parser::new(&source).into_offset_iter() {
        let (Look(on, off), markup) = match event {
            Event::Start(Tag::Strong) => (BOLD, 2),
            Event::Start(Tag::Heading { .. }) => (BOLD, 0),
            Event::Start(Tag::CodeBlock(_)) | Event::Code(_) => (CODE, 0),
            _ => continue,
        };
        edits.extend([(span.start, markup, on), (span.end - markup, markup, off)]);
    }
    edits.sort_by_key(|(at, ..)| *at);
    let (mut shown, mut done) = (String::new(), 0);
    for (at, markup, code) in edits {
        shown.extend([source.get(done..at).unwrap_or_default(), code]);
        done = at + markup;
    }
    shown + source.get(done..).unwrap_or_default()
}
