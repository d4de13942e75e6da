//! Markdown reaches each platform in its own markup, and is cut where it reads best.

use clawcrew::adapters::channels::{
    Markup::{self, Discord, Feishu, Plain, Slack, TelegramHtml},
    Style, Unit,
    markdown::Document,
};

fn parts(markdown: &str, style: Style) -> Vec<String> {
    let document = Document::parse(markdown);
    std::iter::successors(document.part(0, style), |part| document.part(part.next, style))
        .map(|p| p.text)
        .collect()
}

fn whole(markdown: &str, markup: Markup) -> String {
    parts(
        markdown,
        Style {
            markup,
            limit: 4000,
            unit: Unit::Chars,
        },
    )
    .concat()
}

#[test]
fn each_platform_gets_its_own_markup() {
    let inline = "**a *b*** ~~c~~ `x<y` [d](https://e.example/?f=1&g)";
    let table = "|品名|n|\n|-|-|\n|a|**12**|";
    let cases = [
        (inline, Feishu, inline),
        (inline, Discord, inline),
        (inline, Slack, "*a _b_* ~c~ `x&lt;y` <https://e.example/?f=1&amp;g|d>"),
        (inline, Plain, "a b c x<y d (https://e.example/?f=1&g)"),
        (
            inline,
            TelegramHtml,
            "<b>a <i>b</i></b> <s>c</s> <code>x&lt;y</code> <a href=\"https://e.example/?f=1&amp;g\">d</a>",
        ),
        ("# Plan\none\ntwo", Feishu, "### Plan\n\none  \ntwo"),
        ("# Plan\r\none\r\ntwo", Slack, "*Plan*\n\none\ntwo"),
        ("3. a\n   - b\n4. c\n\nend", Plain, "3. a\n   - b\n4. c\n\nend"),
        ("> said\n\n```rs\n  a < b\n```", TelegramHtml, {
            "<blockquote>said</blockquote>\n\n<pre><code class=\"language-rs\">  a &lt; b</code></pre>"
        }),
        (table, Feishu, "| 品名 | n   |\n| ---- | --- |\n| a    | 12  |"),
        (
            table,
            Discord,
            "```\n| 品名 | n   |\n| ---- | --- |\n| a    | 12  |\n```",
        ),
        (r"2 \* 3, C:\tmp, a\\b", Discord, r"2 \* 3, C:\tmp, a\\b"),
        (r"2 \* 3", Plain, "2 * 3"),
        (
            "[the report](out/report.md)",
            TelegramHtml,
            "the report (out/report.md)",
        ),
        ("hi <!channel>", Slack, "hi &lt;!channel&gt;"),
        (
            "hi <at user_id=\"all\"></at>",
            Feishu,
            "hi &lt;at user_id=\"all\">&lt;/at>",
        ),
        (" \n\n", Plain, ""),
    ];
    for (markdown, markup, expected) in cases {
        assert_eq!(whole(markdown, markup), expected, "{markup:?} of {markdown:?}");
    }
}

#[test]
fn long_code_is_cut_between_lines_and_fenced_again() {
    let code: Vec<String> = (0..300).map(|n| format!("    line({n});")).collect();
    let parts = parts(
        &format!("```js\n{}\n```", code.join("\n")),
        Style {
            markup: Discord,
            limit: 2000,
            unit: Unit::Utf16,
        },
    );
    let inside = |part: &String| {
        part.strip_prefix("```js\n")
            .unwrap()
            .strip_suffix("\n```")
            .unwrap()
            .to_owned()
    };
    assert_eq!(parts.len(), 3);
    assert_eq!(parts.iter().map(inside).collect::<Vec<_>>().join("\n"), code.join("\n"));
}

#[test]
fn a_cut_table_repeats_its_head_on_feishu() {
    let rows: String = (0..200).map(|n| format!("|{n}|x|\n")).collect();
    let parts = parts(
        &format!("|n|v|\n|-|-|\n{rows}"),
        Style {
            markup: Feishu,
            limit: 1000,
            unit: Unit::Chars,
        },
    );
    assert!(
        parts.len() > 2
            && parts
                .iter()
                .all(|part| part.starts_with("| n   | v   |\n| --- | --- |\n| "))
    );
}
