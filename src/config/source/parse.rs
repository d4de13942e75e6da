//! JSON5 text to nodes with line numbers.

use std::{borrow::Cow, cell::Cell, fmt};

use indexmap::IndexMap;
use json5::ErrorCode;
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
};

use super::{Node, Value};
use crate::config::{Severity, env::is_variable_name};

const MAX_DEPTH: usize = 64;

/// The tree; or the line of the fault, and what it is.
pub fn parse(text: &str, file: usize) -> Result<Node, (u32, String)> {
    let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let source = Source {
        text,
        file,
        breaks,
        line: Cell::new(1),
    };
    let tree = Builder {
        source: &source,
        depth: 0,
    }
    .deserialize(&mut json5::Deserializer::from_str(text));
    // Only `from_str` notices text after the value. It has no limit on depth, so it goes second.
    let tree = tree.and_then(|tree| json5::from_str::<de::IgnoredAny>(text).map(|_| tree));
    tree.map_err(|error| {
        let line = error
            .position()
            .map_or(text.lines().count().max(1), |position| position.line + 1);
        let culprit = error
            .position()
            .and_then(|at| text.lines().nth(at.line)?.chars().nth(at.column));
        (
            line as u32,
            format!("not valid JSON5: {error}. {}", fix(error.code(), culprit)),
        )
    })
}

fn fix(code: Option<ErrorCode>, culprit: Option<char>) -> &'static str {
    use ErrorCode::*;
    match code {
        _ if culprit.is_some_and(|c| "，：“”‘’｛｝【】".contains(c)) => {
            "Replace the full-width or curly punctuation with its ASCII form"
        }
        _ if culprit == Some('`') => "Remove the Markdown fence around the config",
        Some(ExpectedComma) => "Add a comma after the value before this, or close its bracket",
        Some(ExpectedColon) => "Put a colon after the key, and quotes around a key that holds `-`, `.` or a space",
        Some(ExpectedIdentifier) => "A key belongs here: quote it, or remove the stray character",
        Some(EofParsingValue) => "A value is missing. The smallest config is {}",
        Some(EofParsingArray | EofParsingObject) => "A closing bracket or brace is missing",
        Some(EofParsingComment) => "Close the comment with */",
        Some(EofParsingString | LineTerminatorInString) => "Close the quote, and write a line break as \\n",
        Some(TrailingCharacters) => "Remove what follows the last brace, or the brace that closes too early",
        Some(InvalidEscapeSequence) => "Write a backslash as \\\\",
        Some(_) => "Put text in quotes, and start a comment with //",
        None => "Fix the value there",
    }
}

struct Source<'de> {
    text: &'de str,
    file: usize,
    /// The offset of each line's end.
    breaks: Vec<usize>,
    /// The line of the last key or string.
    line: Cell<u32>,
}

impl Source<'_> {
    /// The parser tells no positions, but it lends out slices of the text, and a slice's address gives its line.
    fn reach(&self, slice: &str) {
        let offset = slice.as_ptr().addr().saturating_sub(self.text.as_ptr().addr());
        self.line
            .set(self.breaks.partition_point(|&end| end < offset) as u32 + 1);
    }
}

#[derive(Clone, Copy)]
struct Builder<'a, 'de> {
    source: &'a Source<'de>,
    depth: usize,
}

impl Builder<'_, '_> {
    fn node<E>(self, value: Value) -> Result<Node, E> {
        Ok(Node::new(value, self.source.file, self.source.line.get()))
    }

    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format!("nested more than {MAX_DEPTH} deep")));
        }
        Ok(Self {
            depth: self.depth + 1,
            ..self
        })
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_, 'de> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Builder<'_, 'de> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON5 value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        self.node(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        self.node(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        self.node(Value::Integer(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        self.node(Value::Integer(value.into()))
    }

    fn visit_i128<E>(self, value: i128) -> Result<Node, E> {
        self.node(Value::Integer(value))
    }

    fn visit_u128<E>(self, value: u128) -> Result<Node, E> {
        self.node(i128::try_from(value).map_or(Value::Float(value as f64), Value::Integer))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        self.node(Value::Float(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        self.node(Value::Text(value.into()))
    }

    fn visit_borrowed_str<E: de::Error>(self, value: &'de str) -> Result<Node, E> {
        self.source.reach(value);
        self.visit_str(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let (inner, line) = (self.deeper()?, self.source.line.get());
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(inner)? {
            list.push(item);
        }
        Ok(Node::new(Value::List(list), self.source.file, line))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let inner = self.deeper()?;
        let mut object = IndexMap::<String, Node>::new();
        while let Some(Key(key)) = entries.next_key()? {
            if let Cow::Borrowed(slice) = key {
                self.source.reach(slice);
            }
            let line = self.source.line.get();
            let node = Node {
                line,
                ..entries.next_value_seed(inner)?
            };
            if is_comment(&key, &node.value) {
                continue;
            }
            if let Some(earlier) = object.get(&*key) {
                let message = format!("replaces the same key on line {}. Merge the two", earlier.line);
                node.remark(Severity::Warning, message);
            }
            object.insert(key.into(), node);
        }
        let line = object.first().map_or(self.source.line.get(), |(_, first)| first.line);
        Ok(Node::new(Value::Object(object), self.source.file, line))
    }
}

/// Plain JSON has no comments, so people write them as keys. A `#channel` or a `_VARIABLE` is not one.
fn is_comment(key: &str, value: &Value) -> bool {
    let marked = key.starts_with(['_', '#', '$']) && key != "$include" && !is_variable_name(key) || key == "comment";
    ["//", "_comment", "$comment"].iter().any(|mark| key.starts_with(mark))
        || marked && matches!(value, Value::Text(_) | Value::List(_) | Value::Null)
}
