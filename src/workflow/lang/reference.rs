//! `${arg}` and `$step.field`, and putting their values into text.

use std::{borrow::Cow, cmp::Ordering, fmt, sync::Arc};

use indexmap::IndexMap;
use serde_json::{Map, Number, Value};

/// What every step's result may hold.
pub const FIELDS: &[&str] = &[
    "id",
    "stdout",
    "json",
    "status",
    "skipped",
    "error",
    "errorMessage",
    "approved",
    "approvedBy",
    "initiatedBy",
    "subject",
    "response",
    "verdict",
    "summary",
    "notes",
    "artifacts",
    "taskId",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reference<'a> {
    Arg(&'a str),
    Step { id: &'a str, path: &'a str },
}

impl<'a> Reference<'a> {
    /// The reference that `text` starts with, and what follows it.
    pub fn at(text: &'a str) -> Option<(Self, &'a str)> {
        let rest = text.strip_prefix('$')?;
        if let Some(inner) = rest.strip_prefix('{') {
            let (name, rest) = take(inner, is_name)?;
            return Some((Self::Arg(name), rest.strip_prefix('}')?));
        }
        let (id, rest) = take(rest, is_name)?;
        let start = rest.strip_prefix('.')?;
        let ascii = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let (_, mut rest) = take(start, ascii)?;
        // Chinese has no spaces, so a key that starts in ASCII ends where the ASCII does.
        while let Some((_, after)) = rest
            .strip_prefix('.')
            .and_then(|key| take(key, ascii).or_else(|| take(key, char::is_alphanumeric)))
        {
            rest = after;
        }
        Some((
            Self::Step {
                id,
                path: start.strip_suffix(rest)?,
            },
            rest,
        ))
    }

    /// The reference that is all of `text`, spaces aside.
    pub fn whole(text: &'a str) -> Option<Self> {
        Self::at(text.trim())
            .filter(|(_, rest)| rest.is_empty())
            .map(|(reference, _)| reference)
    }

    pub fn all(text: &'a str) -> impl Iterator<Item = Self> {
        text.match_indices('$')
            .filter_map(|(at, _)| Some(Self::at(text.split_at(at).1)?.0))
    }
}

impl fmt::Display for Reference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Arg(name) => write!(f, "${{{name}}}"),
            Self::Step { id, path } => write!(f, "${id}.{path}"),
        }
    }
}

pub fn is_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-'
}

/// The longest non-empty start of `text` whose characters all pass, and the rest.
pub fn take(text: &str, passes: impl Fn(char) -> bool) -> Option<(&str, &str)> {
    let end = text.find(|c| !passes(c)).unwrap_or(text.len());
    (end > 0).then(|| text.split_at(end))
}

/// Follows a dotted path through objects and arrays.
pub fn dig<'v>(value: &'v Value, path: &str) -> Option<&'v Value> {
    path.split('.')
        .filter(|key| !key.is_empty())
        .try_fold(value, |value, key| match value {
            Value::Array(items) => items.get(key.parse::<usize>().ok()?),
            other => other.get(key),
        })
}

/// A string as it is, null as nothing, anything else as JSON.
pub fn plain(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
}

/// A number, or text that spells one.
pub fn number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok().filter(|n: &f64| n.is_finite()))
}

/// The order of two numbers, or of texts that spell them. Whole ones are exact: chat ids have more digits than a float.
pub fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    let whole = |value: &Value| {
        value
            .as_number()
            .and_then(Number::as_i128)
            .or_else(|| value.as_str()?.trim().parse().ok())
    };
    match whole(a).zip(whole(b)) {
        Some((a, b)) => Some(a.cmp(&b)),
        None => number(a)?.partial_cmp(&number(b)?),
    }
}

/// The values that a step can see.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub args: Arc<Map<String, Value>>,
    /// In the order in which the steps last ended.
    pub results: IndexMap<String, Arc<Value>>,
}

impl Scope {
    pub fn set(&mut self, id: &str, result: Arc<Value>) {
        self.results.shift_remove(id);
        self.results.insert(id.into(), result);
    }

    pub fn value(&self, reference: Reference<'_>) -> Option<&Value> {
        match reference {
            Reference::Arg(name) => self.args.get(name),
            Reference::Step { id, path } => dig(self.results.get(id)?, path),
        }
    }

    /// What stands for the reference in text. None if it names nothing of ours, such as a shell variable.
    pub fn text(&self, reference: Reference<'_>) -> Option<Cow<'_, str>> {
        match (self.value(reference), reference) {
            (Some(value), _) => Some(plain(value)),
            (None, Reference::Step { id, path }) if self.results.contains_key(id) => Some(
                if matches!(path, "approved" | "skipped") {
                    "false"
                } else {
                    ""
                }
                .into(),
            ),
            (None, _) => None,
        }
    }

    /// `text` with its references replaced. A value is never searched for further references.
    pub fn fill(&self, text: &str) -> String {
        self.replace(text, |_| {}, |value| value.into())
    }

    /// As [`Self::fill`] for text that is JSON, where a value must not end the string that it stands in.
    pub fn fill_json(&self, text: &str) -> String {
        let place = std::cell::Cell::new(JsonPlace::default());
        self.replace(
            text,
            |literal| place.set(literal.chars().fold(place.get(), JsonPlace::after)),
            |value| place.replace(place.get().after_value()).encode(value),
        )
    }

    /// The value itself if `value` is one reference to a step, else `value` with the references in it replaced.
    pub fn input(&self, value: &Value) -> Value {
        let Value::String(text) = value else {
            return value.clone();
        };
        match Reference::whole(text) {
            Some(step @ Reference::Step { .. }) => self.value(step).cloned().unwrap_or_default(),
            _ => self.fill(text).into(),
        }
    }

    fn replace(&self, text: &str, saw: impl Fn(&str), encode: impl Fn(&str) -> String) -> String {
        let (mut out, mut rest) = (String::new(), text);
        while let Some(at) = rest.find('$') {
            let (literal, tail) = rest.split_at(at);
            saw(literal);
            out.push_str(literal);
            match Reference::at(tail).and_then(|(reference, after)| Some((self.text(reference)?, after))) {
                Some((value, after)) => {
                    out.push_str(&encode(&value));
                    rest = after;
                }
                None => {
                    out.push('$');
                    rest = tail.strip_prefix('$').unwrap_or_default();
                }
            }
        }
        out + rest
    }
}

/// Where JSON text stands after the characters read so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum JsonPlace {
    #[default]
    Between,
    InString,
    Escaped,
}

impl JsonPlace {
    pub fn after(self, c: char) -> Self {
        match (self, c) {
            (Self::Between, '"') | (Self::Escaped, _) => Self::InString,
            (Self::InString, '"') => Self::Between,
            (Self::InString, '\\') => Self::Escaped,
            (same, _) => same,
        }
    }

    /// A value uses up the backslash before it.
    pub fn after_value(self) -> Self {
        self.after(' ')
    }

    /// `value` as part of the open string, or as exactly one JSON value.
    pub fn encode(self, value: &str) -> String {
        if self == Self::Between && serde_json::from_str::<serde::de::IgnoredAny>(value).is_ok() {
            return value.into();
        }
        let mut quoted = Value::from(value).to_string();
        if self != Self::Between {
            quoted.pop();
            quoted.remove(0);
        }
        // An odd backslash before the value would otherwise undo the escape of its first character.
        if self == Self::Escaped {
            quoted.insert(0, '\\');
        }
        quoted
    }
}

/// Options whose value is JSON text.
pub fn takes_json(option: &str) -> bool {
    matches!(
        option,
        "args-json" | "artifacts-json" | "metadata-json" | "output-schema" | "schema"
    )
}

/// The name that `wrong` is a slip of the hand away from. Stricter than `text::nearest`, because it decides whether
/// something that might be meant is an error.
pub fn slip<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |name: &str| {
        crate::domain::text::head(name, 100)
            .to_lowercase()
            .replace(['_', '-'], "")
    };
    let folded = fold(wrong);
    let allowed = match folded.chars().count() {
        0..3 => 0,
        3..8 => 1,
        _ => 2,
    };
    let others = names.into_iter().filter(|name| *name != wrong);
    let (distance, name) = others
        .map(|name| (strsim::osa_distance(&folded, &fold(name)), name))
        .min()?;
    (distance <= allowed).then_some(name)
}
