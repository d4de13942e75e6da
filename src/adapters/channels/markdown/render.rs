//! A stretch of one block in one platform's markup.

use std::ops::Range;

use super::{Block, Document, Kind, Mark};
use crate::adapters::channels::Markup::{self, Discord, Feishu, Plain, Slack, TelegramHtml};

/// A longer head is not repeated above the later parts of a table.
const LONGEST_TABLE_HEAD: usize = 1000;

pub(super) fn block(document: &Document, block: &Block, range: Range<usize>, markup: Markup) -> String {
    let text = document.slice(range.clone()).trim_end();
    if text.is_empty() {
        return String::new();
    }
    let range = range.start..range.start + text.len();
    let lines = |prefix: &str, outer: &[Mark]| {
        let mut at = range.start;
        let lines = text.split('\n').map(|line| {
            let range = at..at + line.trim_end().len();
            at += line.len() + 1;
            format!("{prefix}{}", inline(document, range, outer, markup))
        });
        // Feishu follows CommonMark, where a bare line break is a space.
        lines
            .collect::<Vec<_>>()
            .join(if markup == Feishu { "  \n" } else { "\n" })
    };
    match (&block.kind, markup) {
        (Kind::Text, _) => lines("", &[]),
        (Kind::Quote, TelegramHtml) => format!("<blockquote>{}</blockquote>", lines("", &[])),
        (Kind::Quote, _) => lines("> ", &[]),
        // Feishu's first levels are far too large for a chat, and Discord has only three.
        (Kind::Heading(level), Feishu) => lines(&format!("{} ", "#".repeat((level + 2).min(5))), &[]),
        (Kind::Heading(level), Discord) => lines(&format!("{} ", "#".repeat(*level.min(&3))), &[]),
        (Kind::Heading(_), _) => lines("", &[Mark::Bold]),
        (Kind::Table, Feishu) => {
            let before = document.slice(block.range.start..range.start);
            let head: String = before.split_inclusive('\n').take(2).collect();
            let head = if head.len() <= LONGEST_TABLE_HEAD { &head } else { "" };
            escape(&format!("{head}{text}"), markup)
        }
        (Kind::Table, _) => code_block(text, "", markup),
        (Kind::Code { language }, _) => code_block(text, language, markup),
    }
}

fn code_block(code: &str, language: &str, markup: Markup) -> String {
    match markup {
        Feishu => {
            let fence = "`".repeat(longest_ticks(code).max(2) + 1);
            format!("{fence}{language}\n{code}\n{fence}")
        }
        Discord => format!("```{language}\n{}\n```", part_ticks(code)),
        Slack => format!("```\n{}\n```", escape(code, markup)),
        TelegramHtml if language.is_empty() => format!("<pre>{}</pre>", entities(code)),
        TelegramHtml => format!(
            "<pre><code class=\"language-{language}\">{}</code></pre>",
            entities(code)
        ),
        Plain => code.into(),
    }
}

/// One line. Its marks close at its end, because not every platform carries them across lines.
fn inline(document: &Document, line: Range<usize>, outer: &[Mark], markup: Markup) -> String {
    let mut out = String::new();
    let mut open: Vec<&Mark> = Vec::new();
    let first = document.spans.partition_point(|span| span.range.end <= line.start);
    for span in document.spans[first..]
        .iter()
        .take_while(|span| span.range.start < line.end)
    {
        let text = document.slice(span.range.start.max(line.start)..span.range.end.min(line.end));
        let inner = span
            .marks
            .iter()
            .filter(|mark| !outer.contains(mark) && **mark != Mark::Code);
        let wanted: Vec<&Mark> = outer.iter().chain(inner).collect();
        let kept = open
            .iter()
            .zip(&wanted)
            .take_while(|(open, wanted)| open == wanted)
            .count();
        open.drain(kept..)
            .rev()
            .for_each(|mark| out.push_str(&edges(mark, markup).1));
        wanted[kept..]
            .iter()
            .for_each(|mark| out.push_str(&edges(mark, markup).0));
        open = wanted;
        if span.marks.contains(&Mark::Code) {
            out.push_str(&code_span(text, markup));
            continue;
        }
        let escaped = span.escaped && span.range.start >= line.start;
        out.push_str(&escape(&backslashed(text, escaped, markup), markup));
    }
    open.iter().rev().for_each(|mark| out.push_str(&edges(mark, markup).1));
    // Spans that are harmless apart can make a fence together.
    let before_tildes = out.trim_start_matches(|c: char| c.is_whitespace() || "0123456789.)-+*>".contains(c));
    match markup {
        Slack => part_ticks(&out),
        Feishu if before_tildes.starts_with("~~~") => out.replacen('~', "\u{200b}~", 1),
        _ => out,
    }
}

/// Puts the author's backslash back, and keeps one that is text from escaping what follows it.
fn backslashed(text: &str, mut escaped: bool, markup: Markup) -> String {
    let (mut out, mut chars) = (String::new(), text.chars().peekable());
    while let Some(c) = chars.next() {
        let has_own_escape = matches!((c, markup), ('&' | '`', _) | ('<', Feishu));
        let authors = std::mem::take(&mut escaped) && c.is_ascii_punctuation() && !has_own_escape;
        let live = c == '\\' && chars.peek().is_none_or(|next| next.is_ascii_punctuation());
        if (authors || live) && matches!(markup, Feishu | Discord) {
            out.push('\\');
        }
        out.push(c);
    }
    out
}

/// What opens and what closes a mark.
fn edges(mark: &Mark, markup: Markup) -> (String, String) {
    let pair = |edge: &str| (edge.to_owned(), edge.to_owned());
    let tag = |name: &str| (format!("<{name}>"), format!("</{name}>"));
    match (mark, markup) {
        (Mark::Link(url), Plain) => (String::new(), format!(" ({url})")),
        (Mark::Link(url), Feishu | Discord) => ("[".into(), format!("]({})", encode(url))),
        (Mark::Link(url), Slack) => (format!("<{}|", entities(&encode(url))), ">".into()),
        (Mark::Link(url), TelegramHtml) => (format!("<a href=\"{}\">", entities(&encode(url))), "</a>".into()),
        (Mark::Code, _) | (_, Plain) => pair(""),
        (Mark::Bold, Feishu | Discord) => pair("**"),
        (Mark::Italic, Feishu | Discord) | (Mark::Bold, Slack) => pair("*"),
        (Mark::Strike, Feishu | Discord) => pair("~~"),
        (Mark::Italic, Slack) => pair("_"),
        (Mark::Strike, Slack) => pair("~"),
        (Mark::Bold, TelegramHtml) => tag("b"),
        (Mark::Italic, TelegramHtml) => tag("i"),
        (Mark::Strike, TelegramHtml) => tag("s"),
    }
}

fn code_span(code: &str, markup: Markup) -> String {
    match (markup, longest_ticks(code)) {
        (Plain, _) => code.into(),
        (TelegramHtml, _) => format!("<code>{}</code>", entities(code)),
        (Slack, 0) => format!("`{}`", entities(code)),
        (Slack, _) => escape(code, markup),
        // What stands before a span can undo it, and this tag would then mention people.
        (Feishu, _) if code.contains("<at") => escape(code, markup),
        (Feishu | Discord, 0) => format!("`{code}`"),
        (Feishu | Discord, _) => format!("`` {} ``", part_ticks(code)),
    }
}

/// Keeps text from opening a fence or a tag, and from mentioning everyone.
fn escape(text: &str, markup: Markup) -> String {
    match markup {
        Feishu => text.replace('`', "\\`").replace('<', "&lt;"),
        Discord => text.replace('`', "\\`"),
        Slack => part_ticks(&entities(text)),
        TelegramHtml => entities(text),
        Plain => text.into(),
    }
}

fn entities(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// An address without the characters that would end a link early.
fn encode(url: &str) -> String {
    let safe = |c: char| {
        if " ()<>|\"`\\".contains(c) || c.is_ascii_control() {
            format!("%{:02X}", c as u32)
        } else {
            c.into()
        }
    };
    url.chars().map(safe).collect()
}

/// Puts a zero-width space between backticks, for platforms that have no longer fence to put around them.
fn part_ticks(text: &str) -> String {
    text.replace("``", "`\u{200b}`").replace("``", "`\u{200b}`")
}

fn longest_ticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
