//! Text helpers that count characters, never bytes.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// The first `max` characters.
pub fn head(text: &str, max: usize) -> &str {
    split(text, max).0
}

/// The first `max` characters, and the rest.
pub fn split(text: &str, max: usize) -> (&str, &str) {
    text.char_indices()
        .nth(max)
        .map_or((text, ""), |(at, _)| text.split_at(at))
}

/// All but the last `max` characters, and those.
pub fn split_end(text: &str, max: usize) -> (&str, &str) {
    split(text, text.chars().count().saturating_sub(max))
}

/// At most `max` characters, with `…` if more were cut.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    match split(text, max) {
        (all, "") => all.into(),
        (start, _) => format!("{start}…").into(),
    }
}

/// As [`clip`], on one line.
pub fn one_line(text: &str, max: usize) -> String {
    let words: Vec<&str> = head(text.trim_start(), max * 4).split_whitespace().collect();
    clip(&words.join(" "), max).into_owned()
}

/// A cautious guess at a token count: tokenizers give about one token to four ASCII characters, and up to one to
/// each other character.
pub fn estimate_tokens(text: &str) -> u64 {
    if text.is_ascii() {
        return text.len().div_ceil(4) as u64;
    }
    let ascii = text.bytes().filter(u8::is_ascii).count();
    (ascii.div_ceil(4) + text.chars().count() - ascii) as u64
}

/// The start of `text` that [`estimate_tokens`] puts at `tokens` or less, and the rest.
pub fn split_tokens(text: &str, tokens: u64) -> (&str, &str) {
    if text.len() as u64 <= tokens.saturating_mul(2) {
        return (text, "");
    }
    let mut quarters = 0;
    let end = text.char_indices().find(|(_, character)| {
        quarters += if character.is_ascii() { 1 } else { 4 };
        quarters > tokens * 4
    });
    end.map_or((text, ""), |(at, _)| text.split_at(at))
}

/// The name that `wrong` is most likely a misspelling of.
pub fn nearest<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = head(wrong, 100).to_lowercase();
    let distances = names
        .into_iter()
        .map(|name| (strsim::osa_distance(&wrong, &name.to_lowercase()), name));
    let (distance, name) = distances.min_by_key(|(distance, _)| *distance)?;
    (distance <= (wrong.chars().count() / 3).max(1) + 1).then_some(name)
}

/// `45s`, `3m 20s` or `2h 5m`.
pub fn duration(ms: u64) -> String {
    match ms / 1000 {
        0 => format!("{ms}ms"),
        s @ 1..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m {}s", s / 60, s % 60),
        s => format!("{}h {}m", s / 3600, s % 3600 / 60),
    }
}

/// `512 bytes`, `12 kB` or `3.4 MB`.
pub fn size(bytes: u64) -> String {
    match bytes {
        ..1000 => format!("{bytes} bytes"),
        1000..1_000_000 => format!("{} kB", bytes / 1000),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// `Mon 2030-05-06 15:04`.
pub fn moment(at: jiff::Timestamp, zone: &jiff::tz::TimeZone) -> String {
    zone.to_datetime(at).strftime("%a %Y-%m-%d %H:%M").to_string()
}

/// A digest of some texts that is the same in every release, so it may be stored.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> u64 {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize()
        .iter()
        .take(6)
        .fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

/// `size` characters from `offset` on, then how to get the rest if there is any.
pub fn page(text: &str, offset: usize, size: usize) -> String {
    match split(split(text, offset).1, size) {
        (part, "") => part.into(),
        (part, rest) => {
            format!(
                "{part}\n[{} more characters: go on with offset {}]",
                rest.chars().count(),
                offset + size
            )
        }
    }
}

/// Up to `size` characters, and the rest. It cuts after a line if one ends late enough, so that no row is torn.
pub fn split_page(text: &str, size: usize) -> (&str, &str) {
    let (page, rest) = split(text, size);
    let line_end = page
        .rfind('\n')
        .filter(|end| !rest.is_empty() && *end >= page.len() / 2);
    line_end.map_or((page, rest), |end| text.split_at(end + 1))
}

pub fn past_the_end(offset: usize) -> String {
    format!("[nothing at offset {offset}: the end comes before it]")
}

/// `1 task` or `3 tasks`.
pub fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// The first word of a command's arguments, and the rest.
pub fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (first, rest.trim_start())
}
