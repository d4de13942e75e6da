//! Markdown reaches each platform in its own markup, in parts that fit, with nothing lost.

use clawcrew::channels::{
    Markup::{self, Discord, Feishu, Plain, Slack, TelegramHtml},
    Style, Unit,
    markdown::Document,
};

fn parts(markdown: &str, style: Style) -> Vec<String> {
    let document = Document::parse(markdown);
    std::iter::successors(document.part(0, style), |part| document.part(part.next, style)).map(|p| p.text).collect()
}

fn whole(markdown: &str, markup: Markup) -> String {
    parts(markdown, Style { markup, limit: 4000, unit: Unit::Chars }).concat()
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
        (table, Discord, "```\n| 品名 | n   |\n| ---- | --- |\n| a    | 12  |\n```"),
        (r"2 \* 3, C:\tmp, a\\b", Discord, r"2 \* 3, C:\tmp, a\\b"),
        (r"2 \* 3", Plain, "2 * 3"),
        ("[the report](out/report.md)", TelegramHtml, "the report (out/report.md)"),
        ("hi <!channel>", Slack, "hi &lt;!channel&gt;"),
        ("hi <at user_id=\"all\"></at>", Feishu, "hi &lt;at user_id=\"all\">&lt;/at>"),
        (" \n\n", Plain, ""),
    ];
    for (markdown, markup, expected) in cases {
        assert_eq!(whole(markdown, markup), expected, "{markup:?} of {markdown:?}");
    }
}

#[test]
fn long_code_is_cut_between_lines_and_fenced_again() {
    let code: Vec<String> = (0..300).map(|n| format!("    line({n});")).collect();
    let parts =
        parts(&format!("```js\n{}\n```", code.join("\n")), Style { markup: Discord, limit: 2000, unit: Unit::Utf16 });
    let inside = |part: &String| part.strip_prefix("```js\n").unwrap().strip_suffix("\n```").unwrap().to_owned();
    assert_eq!(parts.len(), 3);
    assert_eq!(parts.iter().map(inside).collect::<Vec<_>>().join("\n"), code.join("\n"));
}

#[test]
fn a_cut_table_repeats_its_head_on_feishu() {
    let rows: String = (0..200).map(|n| format!("|{n}|x|\n")).collect();
    let parts = parts(&format!("|n|v|\n|-|-|\n{rows}"), Style { markup: Feishu, limit: 1000, unit: Unit::Chars });
    assert!(parts.len() > 2 && parts.iter().all(|part| part.starts_with("| n   | v   |\n| --- | --- |\n| ")));
}

/// Markdown of every kind, well formed or not. What it says is Chinese characters and emoji, which markup never is.
fn random_markdown(random: &mut fastrand::Rng) -> String {
    const SYNTAX: &[&str] = &[
        " ",
        " ",
        "\n",
        "\n\n",
        "**",
        "*",
        "_",
        "~~",
        "`",
        "``",
        "\n```\n",
        "\n```rust\n",
        "\n````\n",
        "\n- ",
        "\n1. ",
        "\n  - ",
        "\n> ",
        "\n## ",
        "<",
        ">",
        "&",
        "\"",
        "\\",
        "[",
        "](https://a.example/b)",
        "\n---\n",
        "\t",
        "\r\n",
    ];
    let mut markdown = String::new();
    for _ in 0..random.usize(1..60) {
        let long = random.u8(..12) == 0;
        for _ in 0..random.usize(..if long { 900 } else { 12 }) {
            markdown.push(if random.bool() { random.char('一'..='龥') } else { random.char('😀'..='🙏') });
        }
        markdown.push_str(SYNTAX[random.usize(..SYNTAX.len())]);
    }
    markdown
}

#[test]
fn parts_fit_balance_and_lose_nothing_even_when_the_style_changes_midway() {
    let said = |text: &str| text.chars().filter(|&c| c >= '一').collect::<String>();
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let markdown = random_markdown(&mut random);
        let document = Document::parse(&markdown);
        let (mut at, mut heard) = (0, String::new());
        loop {
            let markup = [Feishu, Discord, Slack, TelegramHtml, Plain][random.usize(..5)];
            let unit = [Unit::Chars, Unit::Utf16, Unit::NestedJsonBytes][random.usize(..3)];
            let style = Style { markup, unit, limit: random.usize(400..1200) };
            let Some(part) = document.part(at, style) else { break };
            let text = &part.text;
            assert!(part.next > at && !text.trim().is_empty(), "seed {seed}");
            assert!(unit.measure(text) <= style.limit, "seed {seed}: {text}");
            match markup {
                Discord | Slack => assert_eq!(text.matches("```").count() % 2, 0, "seed {seed}: {text}"),
                TelegramHtml => assert_eq!(text.matches('<').count(), 2 * text.matches("</").count(), "seed {seed}"),
                Feishu | Plain => {}
            }
            heard.push_str(&said(text));
            at = part.next;
        }
        assert_eq!(heard, said(&markdown), "seed {seed}");
    }
}
