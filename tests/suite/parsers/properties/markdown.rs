//! Markdown, cut into messages in each platform's markup.

use clawcrew::adapters::channels::{
    Markup::{self, Discord, Feishu, Plain, Slack, TelegramHtml},
    Style, Unit,
    markdown::Document,
};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

use super::{Target, choices, holds_in_order};

const MARKUPS: [Markup; 5] = [Feishu, Discord, Slack, TelegramHtml, Plain];

pub const MARKDOWN: Target = Target {
    name: "markdown",
    samples: &[
        "# 标题\n**粗 *斜* ~~删~~** `码<at>` ``一`二`` \\* \\` \\\\ &lt;&#96; 句。👨‍👩‍👧\n\n> 引\n> - 项\n\n---",
        "1. 甲\n   - 乙\n     ```rust\n     let 丙 = \"<&>\";\n     ```\n\n````\n```\n````\n~~~\n丁\n~~~\n\n    戊",
        "[链](https://a.example/b?c&d \"题\") ![图](a.png) <https://a.example> [引][名]\n\n[名]: 址",
        "|品|数|\n|-|:-:|\n|`甲`|**乙** \\| 丙|\n\n<div>\n<at user_id=\"all\">众</at> <!channel>\n</div>",
    ],
    nests: &[
        ("", "> ", ""),
        ("", "- ", ""),
        ("", "**a *", "* b**"),
        ("", "![", "](u)"),
    ],
    check,
};

pub fn check(source: &str) {
    let (document, mut random) = (Document::parse(source), choices(source));
    let source = &source.replace("\r\n", "\n").replace('\r', "\n");
    // Links and a table's head are repeated in each part that needs them. They and indents need a real platform's room.
    let repeats = source.contains("](") || source.contains("]:") || source.contains('|');
    let roomy = repeats || source.split(|c: char| !c.is_whitespace()).any(|blank| blank.len() > 12);
    let least = if roomy { 2000 } else { 150 };
    let whole = document.part(
        0,
        Style {
            markup: Plain,
            unit: Unit::Chars,
            limit: 1 << 28,
        },
    );
    let whole = whole.map(|part| part.text).unwrap_or_default();
    nothing_is_left_out(source, &whole);
    let words = String::from_iter(parser(source).filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => Some(text.to_string()),
        _ => None,
    }));

    // Each markup in turn starts, and any may take over, as when a platform refuses a part.
    for mut markup in MARKUPS {
        let (mut at, mut heard) = (0, String::new());
        loop {
            let (unit, limit) = match markup {
                Feishu => (
                    Unit::NestedJsonBytes,
                    random.usize(least..least * 2) * if roomy { 5 } else { 1 },
                ),
                _ => (Unit::Utf16, random.usize(least..least * 2)),
            };
            let Some(part) = document.part(at, Style { markup, unit, limit }) else {
                break;
            };
            assert!(part.next > at && !part.text.trim().is_empty(), "{markup:?} {part:?}");
            assert!(unit.measure(&part.text) <= limit, "{markup:?} {part:?} is too long");
            assert!(
                is_well_formed(&part.text, markup),
                "{markup:?} {part:?} is not well formed"
            );
            heard += &part.text;
            (at, markup) = (part.next, MARKUPS[random.usize(..MARKUPS.len())]);
        }
        let letters = words.chars().filter(|c| c.is_alphanumeric() || is_said(*c));
        assert!(holds_in_order(heard.chars(), letters), "{heard:?} lacks some text");
        assert!(repeats || said(&heard) == said(&whole), "{heard:?} repeats some text");
    }
}

/// Chinese characters and emoji, which markup never is.
fn is_said(c: char) -> bool {
    c >= '一'
}

fn said(text: &str) -> Vec<char> {
    let mut said = Vec::from_iter(text.chars().filter(|c| is_said(*c)));
    said.sort_unstable();
    said
}

fn parser(markdown: &str) -> Parser<'_> {
    Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
}

/// Only what Markdown itself never shows may go: titles, the labels of references, and the rest of a fence's line.
fn nothing_is_left_out(source: &str, whole: &str) {
    let mut kept = whole.to_owned();
    for event in parser(source) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => kept += &info,
            Event::Start(Tag::Link { title, id, .. } | Tag::Image { title, id, .. }) => kept.extend([&*title, &*id]),
            _ => {}
        }
    }
    assert!(
        holds_in_order(said(&kept).into_iter(), said(source).into_iter()),
        "{whole:?} lacks some of the source"
    );
}

fn is_well_formed(text: &str, markup: Markup) -> bool {
    match markup {
        // An open fence would take the last paragraph in, and a tag could mention everyone.
        Feishu => {
            let text = format!("{text}\n\nend");
            let events = Vec::from_iter(parser(&text));
            events.ends_with(&[Event::Text("end".into()), Event::End(Tag::Paragraph.to_end())])
                && !events
                    .iter()
                    .any(|event| matches!(event, Event::Html(tag) | Event::InlineHtml(tag) if tag.contains("<at")))
        }
        Discord => fences_pair_up(&text.replace("\\\\", "..").replace("\\`", "..")),
        Slack => {
            fences_pair_up(text)
                && text
                    .split('<')
                    .skip(1)
                    .all(|link| link.starts_with("http") && link.contains('>'))
        }
        TelegramHtml => tags_pair_up(text),
        Plain => true,
    }
}

fn fences_pair_up(text: &str) -> bool {
    let fences = Vec::from_iter(text.split('\n').filter(|line| line.contains("```")));
    fences
        .chunks(2)
        .all(|pair| matches!(pair, [open, "```"] if open.starts_with("```")))
}

fn tags_pair_up(text: &str) -> bool {
    let mut open = Vec::new();
    let paired = text.split('<').skip(1).all(|piece| {
        let name = piece.split([' ', '>']).next().unwrap_or_default();
        if let Some(name) = name.strip_prefix('/') {
            return open.pop() == Some(name);
        }
        let allowed = ["b", "i", "s", "a", "code", "pre", "blockquote"].contains(&name) && !open.contains(&name);
        open.push(name);
        allowed
    });
    let is_entity = |rest: &str| ["amp;", "lt;", "gt;"].iter().any(|entity| rest.starts_with(entity));
    paired
        && open.is_empty()
        && text.matches('<').count() == text.matches('>').count()
        && text.split('&').skip(1).all(is_entity)
}
