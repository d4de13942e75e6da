//! YAML or JSON text to a tree, and places in the tree back to lines.

use std::collections::HashMap;

use serde_json::Value;
use serde_saphyr::{
    UserMessageFormatter,
    granit_parser::{Event, Parser},
};

use super::{Problem, Severity};

pub fn parse(text: &str) -> Result<Value, Problem> {
    if let Ok(tree) = serde_json::from_str(text) {
        return Ok(tree);
    }
    if let Some(line) = dropped_negation(text) {
        let message = "YAML takes a leading `!` for a tag and drops it. Put the whole value in quotes".into();
        return Err(Problem {
            severity: Severity::Error,
            line,
            message,
        });
    }
    // YAML 1.2, as Lobster reads it: `no` and `on` are words.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error.location().map_or(1, |place| place.line() as usize).max(1);
        let invalid = format!(
            "this is not valid YAML: {}",
            error.render_with_formatter(&UserMessageFormatter)
        );
        let (line, message) = explain(text, line).unwrap_or((line, invalid));
        Problem {
            severity: Severity::Error,
            line,
            message,
        }
    })
}

/// The line of a value such as `!$step.error`, which would parse as no condition, or as its opposite.
fn dropped_negation(text: &str) -> Option<usize> {
    text.contains(": !").then_some(())?;
    let mut key_line = 1;
    Parser::new_from_str(text)
        .map_while(Result::ok)
        .find_map(|(event, span)| {
            let line = std::mem::replace(&mut key_line, span.start.line());
            event
                .tag()
                .is_some_and(|tag| !tag.is_yaml_core_schema())
                .then_some(line)
        })
}

/// The usual causes of a parser's error, in words that say what to do.
fn explain(text: &str, line: usize) -> Option<(usize, String)> {
    let has_steps = text
        .lines()
        .any(|line| line.contains("steps:") || line.contains("\"steps\""));
    if !has_steps {
        return Some((
            1,
            "this is not a workflow: it is not one YAML document, and it has no `steps:` list".into(),
        ));
    }
    if let Some(index) = text.lines().take(line).position(|line| line.contains(":\u{a0}")) {
        return Some((
            index + 1,
            "this is not valid YAML: a no-break space follows the colon. Type a plain one".into(),
        ));
    }
    if let Some(index) = text.lines().position(|line| line.contains("steps: - ")) {
        let message = "this is not valid YAML: its line breaks are lost. Put each key on a line of its own, and write \
                       `command: >` before a command that holds JSON";
        return Some((index + 1, message.into()));
    }
    // The parser may notice only some lines after the value began.
    let lines = Vec::from_iter(text.lines().take(line));
    for (index, source) in lines.iter().enumerate().rev().take(20) {
        let Some((key, value)) = source.trim_start_matches([' ', '-']).split_once(": ") else {
            continue;
        };
        if !key.chars().all(|c| c.is_ascii_lowercase() || c == '_') {
            continue;
        }
        let rest = Vec::from_iter(lines.iter().skip(index + 1).copied()).join(" ");
        if value.trim_start().starts_with(['"', '\'', '>', '|', '{', '[']) {
            return None;
        }
        let runs_on = ["{", "'", "\"", "\\"].iter().any(|end| value.trim_end().ends_with(end)) && rest.contains("\": ");
        return (value.contains(": ") || runs_on).then(|| {
            let message = format!(
                "this is not valid YAML: the value of `{key}` holds \": \", which YAML takes for the start of another \
                 key. Write `{key}: >` and put the value on the following lines, indented"
            );
            (index + 1, message)
        });
    }
    None
}

enum Open {
    List { at: String, next: usize },
    Map { at: String, key: Option<(String, usize)> },
}

/// The first and last line of each value, by JSON pointer. A value starts at its key.
pub fn lines(text: &str) -> HashMap<String, (usize, usize)> {
    let (mut spans, mut open) = (HashMap::new(), Vec::new());
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
            open.pop();
        }
        if !event.is_node() {
            continue;
        }
        let line = span.start.line().max(1);
        let (at, first) = match open.last_mut() {
            None => (String::new(), line),
            Some(Open::List { at, next }) => {
                *next += 1;
                (format!("{at}/{}", *next - 1), line)
            }
            Some(Open::Map { at, key }) => match (key.take(), event.scalar()) {
                (Some((name, line)), _) => (format!("{at}/{name}"), line),
                (None, Some((name, _))) => {
                    *key = Some((name.into(), line));
                    continue;
                }
                (None, None) => break,
            },
        };
        spans.insert(at.clone(), (first, span.end.line().max(first)));
        match event {
            Event::SequenceStart { .. } => open.push(Open::List { at, next: 0 }),
            Event::MappingStart { .. } => open.push(Open::Map { at, key: None }),
            _ => {}
        }
    }
    spans
}
