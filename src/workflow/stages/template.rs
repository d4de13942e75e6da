//! `{{path | filter}}` placeholders.

use jiff::{Timestamp, civil, tz::TimeZone};
use serde_json::Value;

use super::size::check_bytes;
use crate::{
    domain::text,
    workflow::lang::reference::{Scope, dig, number, plain},
};

const FILTERS: &str = "upper lower trim truncate replace split first last length join json string default round date";

/// Placeholders are found before references are filled in, so braces in a value stay braces.
pub fn render(template: &str, item: &Value, scope: &Scope) -> Result<String, String> {
    let (mut out, mut rest) = (String::new(), template);
    while let Some((before, (inside, after))) = rest.split_once("{{").and_then(|(a, b)| Some((a, b.split_once("}}")?)))
    {
        out += &scope.fill(before);
        let mut chain = words(inside)
            .into_iter()
            .map(|words| Vec::from_iter(words.iter().map(|w| scope.fill(w))));
        let path = chain.next().unwrap_or_default().join(" ");
        let mut value = if path == "this" { Some(item) } else { dig(item, &path) }
            .cloned()
            .unwrap_or_default();
        for call in chain {
            value = filter(value, &call)?;
        }
        out += &plain(&value);
        check_bytes(out.len())?;
        rest = after;
    }
    Ok(out + &scope.fill(rest))
}

/// The words of each part of `a | b "c d"`.
fn words(inside: &str) -> Vec<Vec<String>> {
    let (mut parts, mut words) = (Vec::new(), Vec::new());
    let (mut word, mut quote) = (None::<String>, None);
    let mut chars = inside.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(_), '\\') => word.get_or_insert_default().extend(chars.next()),
            (Some(open), _) if c == open => quote = None,
            (None, '"' | '\'') if word.is_none() => (quote, word) = (Some(c), Some(String::new())),
            (None, ' ' | '|') => {
                words.extend(word.take());
                if c == '|' {
                    parts.push(std::mem::take(&mut words));
                }
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    parts.push(words);
    parts
}

fn filter(value: Value, call: &[String]) -> Result<Value, String> {
    let word = |at: usize| call.get(at).map(String::as_str);
    let count = word(1).and_then(|n| n.parse::<usize>().ok());
    let shown = plain(&value).into_owned();
    check_bytes(shown.len())?;
    Ok(match (word(0).unwrap_or_default(), value) {
        ("upper", _) => shown.to_uppercase().into(),
        ("lower", _) => shown.to_lowercase().into(),
        ("trim", _) => shown.trim().into(),
        ("truncate", _) => match text::split(&shown, count.unwrap_or(80)) {
            (all, "") => all.into(),
            (start, _) => format!("{start}...").into(),
        },
        ("replace", _) => {
            let (old, new) = (word(1).unwrap_or_default(), word(2).unwrap_or_default());
            check_bytes(shown.matches(old).count().saturating_mul(new.len()))?;
            shown.replace(old, new).into()
        }
        ("split", _) => shown.split(word(1).unwrap_or(",")).collect(),
        ("first", Value::Array(items)) => items.into_iter().next().unwrap_or_default(),
        ("last", Value::Array(mut items)) => items.pop().unwrap_or_default(),
        ("length", Value::Array(items)) => items.len().into(),
        ("length", Value::String(text)) => text.chars().count().into(),
        ("length", _) => 0.into(),
        ("join", Value::Array(items)) => {
            let between = word(1).unwrap_or(", ");
            check_bytes(items.len().saturating_mul(between.len()))?;
            Vec::from_iter(items.iter().map(plain)).join(between).into()
        }
        ("join" | "string", _) => shown.into(),
        ("json", value) => format!("{value:#}").into(),
        ("default", _) if shown.is_empty() => word(1).into(),
        ("round", value) => number(&value)
            .and_then(|n| round(n, count.unwrap_or(0)))
            .unwrap_or(value),
        ("date", _) => date(shown.trim(), word(1)).unwrap_or(shown).into(),
        ("first" | "last" | "default", value) => value,
        (name, _) => {
            let near = text::nearest(name, FILTERS.split(' ')).map(|near| format!("; did you mean \"{near}\"?"));
            return Err(format!(
                "there is no template filter \"{name}\"{}",
                near.unwrap_or_default()
            ));
        }
    })
}

/// Halves round away from zero, and a whole result has no decimal point.
fn round(n: f64, decimals: usize) -> Option<Value> {
    let scale = 10f64.powi(decimals.min(15) as i32);
    ((n * scale).round() / scale + 0.0).to_string().parse().ok()
}

fn date(text: &str, format: Option<&str>) -> Option<String> {
    let at = match text.parse::<i64>() {
        Ok(ms) => Timestamp::from_millisecond(ms),
        Err(_) => text
            .parse()
            .or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>()?)),
    };
    let at = at.ok()?;
    let Some(format) = format else {
        return Some(format!("{at:.3}"));
    };
    let fields = [
        ("YYYY", "%Y"),
        ("MM", "%m"),
        ("DD", "%d"),
        ("HH", "%H"),
        ("mm", "%M"),
        ("ss", "%S"),
    ];
    Some(fields.iter().fold(format.into(), |out: String, (mark, spec)| {
        out.replace(mark, &at.strftime(spec).to_string())
    }))
}
