//! Everything that commands print goes through here, because much of it was written by models and strangers.

use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, ErrorKind, Write},
};

use super::{Failure, Result};

/// Prints a line or more on stdout.
pub fn say(text: impl Display) -> Result {
    write(format!("{}\n", harmless(text.to_string().trim_end_matches('\n'))).as_bytes())
}

/// Writes to stdout as it is. A reader that has left ends the command, quietly and well.
pub fn write(bytes: &[u8]) -> Result {
    let mut out = io::stdout().lock();
    out.write_all(bytes)
        .and_then(|()| out.flush())
        .map_err(|error| match error.kind() {
            ErrorKind::BrokenPipe => Failure::Quiet(0),
            _ => Failure::failed(format!("cannot write the output: {error}")),
        })
}

/// Prints a remark on stderr.
pub fn note(text: impl Display) {
    _ = writeln!(io::stderr(), "{}", harmless(&text.to_string()));
}

pub fn json(value: &impl serde::Serialize) -> Result {
    write_json(&serde_json::to_string_pretty(value)?)
}

pub fn json_line(value: &impl serde::Serialize) -> Result {
    write_json(&serde_json::to_string(value)?)
}

fn write_json(text: &str) -> Result {
    // JSON escapes only some of what a terminal obeys. The others can stand nowhere but in its strings.
    let mut escaped = String::with_capacity(text.len() + 1);
    for character in text.chars().chain(['\n']) {
        match character {
            obeyed if is_obeyed(obeyed) => escaped += &format!("\\u{:04x}", u32::from(obeyed)),
            plain => escaped.push(plain),
        }
    }
    write(escaped.as_bytes())
}

/// `text` with a visible stand-in for each character that a terminal would obey.
pub fn harmless(text: &str) -> Cow<'_, str> {
    if !text.contains(is_obeyed) {
        return text.into();
    }
    text.replace("\r\n", "\n").replace(is_obeyed, "\u{fffd}").into()
}

/// Control characters, and those that reverse the order in which text is shown.
fn is_obeyed(character: char) -> bool {
    (character.is_control() && !matches!(character, '\n' | '\t')) || matches!(character, '\u{202d}' | '\u{202e}')
}

pub fn colour_allowed() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
