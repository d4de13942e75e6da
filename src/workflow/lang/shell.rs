//! Hands values to a shell as data.
//!
//! A value never enters the script. Each reference becomes an environment variable, quoted to suit its place, and a
//! shell does not parse what a variable expands to. So misjudging a place can split a word but cannot run anything.
//! Arithmetic is the exception, because there a shell does evaluate what it expands: only integers may go in.

use std::borrow::Cow;

use super::reference::{JsonPlace, Reference, Scope, take, takes_json};
use crate::domain::text;

const MAX_DEPTH: usize = 64;
/// Linux refuses a longer environment entry.
const MAX_VALUE_BYTES: usize = 130_000;

#[derive(Debug, Default)]
pub struct Script {
    pub text: String,
    pub vars: Vec<(String, String)>,
    /// It has arithmetic, which a value may reach by way of a variable or another command.
    pub computes: bool,
}

impl Script {
    /// Refuses a variable that the script names and that bash would run, if it got into the script's arithmetic.
    pub fn admit(&self, name: &str, value: &str) -> Result<(), String> {
        if !self.computes || !self.text.contains(name) || !has_live_subscript(value) {
            return Ok(());
        }
        let shown = text::one_line(value, 60);
        Err(format!(
            "its command does arithmetic, where bash would run the [ ] in \"{shown}\"; pass that as stdin"
        ))
    }
}

/// Whether text holds something like `x[$(command)]`.
fn has_live_subscript(value: &str) -> bool {
    let Some(last_expansion) = value.rfind(['$', '`']) else {
        return false;
    };
    value
        .match_indices('[')
        .take_while(|(at, _)| *at < last_expansion)
        .any(|(at, _)| {
            let (before, subscript) = value.split_at(at);
            // Quotes and brackets can hide the `]` that seems to close it.
            let special = subscript.chars().skip(1).find(|c| "[]$`'\"\\".contains(*c));
            before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_') && special != Some(']')
        })
}

pub fn fits_variable(value: &str) -> bool {
    value.len() <= MAX_VALUE_BYTES && !value.contains('\0')
}

pub fn bind(command: &str, scope: &Scope) -> Result<Script, String> {
    let mut binder = Binder::new(command, scope);
    binder.commands(None)?;
    Ok(binder.script)
}

/// The words of a command that needs no shell: nothing in it expands, redirects or joins commands. References are
/// left in the words.
pub fn simple_words(command: &str) -> Option<Vec<String>> {
    let (mut rest, mut quote) = (command.trim(), None);
    while let Some(c) = rest.chars().next() {
        let mut skip = 1;
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (_, '\\') if !rest.starts_with("\\$") => skip = 2,
            (_, '$') => (rest, skip) = (Reference::at(rest)?.1, 0),
            (_, '`' | '\\') => return None,
            (None, _) if "|&;<>()*?[~#\n".contains(c) => return None,
            _ => {}
        }
        rest = text::split(rest, skip).1;
    }
    shlex::split(command)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Bare,
    Single,
    /// In double quotes or a here-document.
    Double,
    Arithmetic,
}

struct HereDoc {
    end: String,
    strips_tabs: bool,
    /// Its word was quoted, so nothing in it may expand but our variables.
    literal: bool,
    /// The word that ends it in the rewritten script.
    new_end: String,
}

struct Binder<'a> {
    rest: &'a str,
    scope: &'a Scope,
    script: Script,
    depth: usize,
    here_docs: Vec<HereDoc>,
    /// The start of the current word, unquoted.
    word: String,
    /// Set while the current word is the value of an option that takes JSON.
    json: Option<JsonPlace>,
    /// Inside arithmetic, however deeply quoted, or in a `[[ ]]` that compares numbers.
    numeric: bool,
}

impl<'a> Binder<'a> {
    fn new(rest: &'a str, scope: &'a Scope) -> Self {
        let script = Script::default();
        Self {
            rest,
            scope,
            script,
            depth: 0,
            here_docs: Vec::new(),
            word: String::new(),
            json: None,
            numeric: false,
        }
    }

    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    /// Moves one character to the script.
    fn copy(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let c = chars.next()?;
        self.rest = chars.as_str();
        self.script.text.push(c);
        Some(c)
    }

    fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(token) else {
            return false;
        };
        self.rest = rest;
        self.script.text.push_str(token);
        true
    }

    /// Copies a character that ends up in the current word.
    fn literal(&mut self) {
        let Some(c) = self.copy() else { return };
        self.json = self.json.map(|place| place.after(c));
        if c == '=' && self.names_json_option() {
            self.json = Some(JsonPlace::Between);
        }
        if self.word.len() < 32 {
            self.word.push(c);
        }
    }

    fn names_json_option(&self) -> bool {
        self.word.strip_prefix("--").is_some_and(takes_json)
    }

    fn opens_test(&self) -> bool {
        ["[ ", "[[ "].iter().any(|test| self.rest.starts_with(test))
    }

    /// Reads commands up to `close`, which it leaves unread.
    fn commands(&mut self, close: Option<char>) -> Result<(), String> {
        let (mut parens, mut cases) = (0usize, 0usize);
        let outer = self.numeric;
        while let Some(c) = self.peek() {
            let ends_word = c.is_ascii_whitespace() || "|&;<>()".contains(c);
            if ends_word && !self.word.is_empty() {
                // Looking ahead by words from anywhere else could cross the whole command each time.
                let at_space = c.is_ascii_whitespace();
                match self.word.as_str() {
                    "case" if at_space && self.rest.split_whitespace().take(4).any(|word| word == "in") => cases += 1,
                    "esac" => cases = cases.saturating_sub(1),
                    "[[" => self.numeric = outer || !at_space || compares_numbers(self.rest),
                    "]]" => self.numeric = outer,
                    "let" => self.script.computes = true,
                    "declare" | "typeset" | "local" => self.script.computes |= self.rest.trim_start().starts_with('-'),
                    _ => {}
                }
                self.script.computes |= self.numeric;
                self.json = self.names_json_option().then_some(JsonPlace::Between);
                self.word.clear();
            }
            match c {
                '`' if close == Some('`') => break,
                ')' if close == Some(')') && parens == 0 && cases == 0 => break,
                '#' if self.word.is_empty() => {
                    while self
                        .peek()
                        .is_some_and(|c| c != '\n' && (c != '`' || close != Some('`')))
                    {
                        self.copy();
                    }
                }
                '(' if self.eat("((") => self.nested(|binder| binder.arithmetic('(', ')', 2))?,
                '<' if self.eat("<<<") => {}
                '<' if self.eat("<<") => self.here_doc_word(),
                '\\' if self.eat("\\\n") => {}
                _ if ends_word => {
                    self.copy();
                    match c {
                        '(' => parens += 1,
                        ')' => parens = parens.saturating_sub(1),
                        '\n' => self.here_doc_bodies()?,
                        _ => {}
                    }
                }
                _ => {
                    // Any bare bracket but a test's may open a subscript.
                    let opens_test = self.word == "[" || self.word.is_empty() && self.opens_test();
                    self.script.computes |= c == '[' && !opens_test;
                    self.piece(Place::Bare)?;
                    // Quotes and expansions start a word even when they add no character to it.
                    if self.word.is_empty() {
                        self.word.push('"');
                    }
                }
            }
        }
        Ok(())
    }

    /// Reads one character, escape, quoted string or expansion.
    fn piece(&mut self, place: Place) -> Result<(), String> {
        match self.peek() {
            Some('\\') => {
                let escapes = place == Place::Bare || self.rest.chars().nth(1).is_some_and(|c| "$`\"\\".contains(c));
                if escapes {
                    self.copy();
                }
                self.literal();
            }
            Some('\'') if place == Place::Bare => {
                self.copy();
                while self.peek().is_some() && !self.eat("'") {
                    if !self.reference(Place::Single)? {
                        self.literal();
                    }
                }
            }
            Some('"') if place == Place::Bare => self.double_quoted()?,
            Some('`') => {
                self.copy();
                self.substitution('`')?;
            }
            Some('$') => self.dollar(place)?,
            _ => self.literal(),
        }
        Ok(())
    }

    fn double_quoted(&mut self) -> Result<(), String> {
        self.copy();
        while self.peek().is_some() && !self.eat("\"") {
            self.piece(Place::Double)?;
        }
        Ok(())
    }

    fn dollar(&mut self, place: Place) -> Result<(), String> {
        let before_reference = |rest| Reference::at(rest).is_some_and(|(found, _)| self.scope.text(found).is_some());
        if self.rest.strip_prefix('$').is_some_and(before_reference) {
            // `$${price}` is a dollar sign and a value, not the process id.
            self.script.text.push('\\');
            self.literal();
        } else if self.reference(place)? || self.eat("$$") {
        } else if self.eat("$((") {
            self.nested(|binder| binder.arithmetic('(', ')', 2))?;
        } else if self.eat("$[") {
            self.nested(|binder| binder.arithmetic('[', ']', 1))?;
        } else if self.eat("$(") {
            self.substitution(')')?;
        } else if self.eat("${") {
            self.nested(|binder| binder.parameter(place))?;
        } else {
            self.literal();
        }
        Ok(())
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Result<(), String>) -> Result<(), String> {
        if self.depth == MAX_DEPTH {
            return Err(format!("the command is nested more than {MAX_DEPTH} deep"));
        }
        let outer = (std::mem::take(&mut self.word), self.json.take(), self.numeric);
        self.depth += 1;
        read(self)?;
        self.depth -= 1;
        (self.word, self.json, self.numeric) = outer;
        Ok(())
    }

    fn substitution(&mut self, close: char) -> Result<(), String> {
        self.nested(|binder| {
            binder.numeric = false;
            binder.commands(Some(close))?;
            binder.copy();
            Ok(())
        })
    }

    fn arithmetic(&mut self, open: char, close: char, mut unclosed: usize) -> Result<(), String> {
        (self.numeric, self.script.computes) = (true, true);
        while let Some(c) = self.peek().filter(|_| unclosed > 0) {
            unclosed = unclosed + usize::from(c == open) - usize::from(c == close);
            self.piece(Place::Arithmetic)?;
        }
        Ok(())
    }

    /// The inside of `${NAME:-word}` and its kin.
    fn parameter(&mut self, outer: Place) -> Result<(), String> {
        let operator = self
            .rest
            .trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_@".contains(c));
        // bash evaluates subscripts and the offsets of `${NAME:1:2}` as arithmetic.
        let offset = operator
            .strip_prefix(':')
            .is_some_and(|rest| !rest.starts_with(['-', '=', '?', '+']));
        self.numeric |= offset || operator.starts_with('[');
        self.script.computes |= self.numeric;
        while self.peek().is_some() && !self.eat("}") {
            // Quoted even inside double quotes, or the value would be a pattern in `${NAME#…}`.
            if self.reference(if self.numeric { Place::Arithmetic } else { Place::Bare })? {
            } else if self.peek() == Some('"') {
                self.double_quoted()?;
            } else {
                self.piece(outer)?;
            }
        }
        Ok(())
    }

    /// Replaces the reference that comes next, if one does.
    fn reference(&mut self, place: Place) -> Result<bool, String> {
        let Some((reference, rest)) = Reference::at(self.rest) else {
            return Ok(false);
        };
        let Some(value) = self.scope.text(reference) else {
            return Ok(false);
        };
        let value: Cow<str> = match self.json {
            _ if self.numeric => match value.trim().parse::<i64>() {
                Ok(number) => number.to_string().into(),
                Err(_) => {
                    let shown = text::one_line(&value, 60);
                    return Err(format!(
                        "{reference} is used in arithmetic, but \"{shown}\" is not a whole number"
                    ));
                }
            },
            Some(json) => json.encode(&value).into(),
            None => value,
        };
        if !fits_variable(&value) {
            return Err(format!(
                "{reference} holds a NUL or more than {MAX_VALUE_BYTES} bytes, which no command line can; pass it as stdin"
            ));
        }
        let name = format!("CLAWCREW_VALUE_{}", self.script.vars.len() + 1);
        self.script.text += &match place {
            Place::Bare => format!("\"${{{name}}}\""),
            Place::Single => format!("'\"${{{name}}}\"'"),
            Place::Double | Place::Arithmetic => format!("${{{name}}}"),
        };
        self.script.vars.push((name, value.into_owned()));
        self.json = self.json.map(JsonPlace::after_value);
        self.rest = rest;
        Ok(true)
    }

    /// Reads the word after `<<`. A quoted one is swapped for a bare one, so that variables expand in its body.
    fn here_doc_word(&mut self) {
        let strips_tabs = self.eat("-");
        let start = self.rest.trim_start_matches([' ', '\t']);
        let quote = std::cell::Cell::new(None);
        let in_word = |c: char| match quote.get() {
            Some(open) => {
                quote.set((c != open).then_some(open));
                true
            }
            None => {
                quote.set("'\"".contains(c).then_some(c));
                !c.is_ascii_whitespace() && !"|&;<>()".contains(c)
            }
        };
        let Some((word, rest)) = take(start, in_word) else {
            return;
        };
        let end = word.replace(['\'', '"', '\\'], "");
        let literal = end != word;
        let new_end = if literal {
            "CLAWCREW_END_OF_TEXT".into()
        } else {
            end.clone()
        };
        self.script.text += &new_end;
        self.rest = rest;
        self.here_docs.push(HereDoc {
            end,
            strips_tabs,
            literal,
            new_end,
        });
    }

    fn here_doc_bodies(&mut self) -> Result<(), String> {
        for doc in std::mem::take(&mut self.here_docs) {
            let (mut length, mut end_length) = (0, 0);
            for line in self.rest.split_inclusive('\n') {
                let word = if doc.strips_tabs {
                    line.trim_start_matches('\t')
                } else {
                    line
                };
                if word.trim_end_matches('\n') == doc.end {
                    end_length = line.len();
                    break;
                }
                length += line.len();
            }
            let (body, tail) = self.rest.split_at(length);
            self.rest = body;
            self.nested(|binder| binder.here_doc_body(doc.literal))?;
            self.rest = tail.split_at(end_length).1;
            if end_length > 0 {
                self.script.text += &format!("{}\n", doc.new_end);
            }
        }
        Ok(())
    }

    fn here_doc_body(&mut self, literal: bool) -> Result<(), String> {
        while let Some(c) = self.peek() {
            if !literal {
                self.piece(Place::Double)?;
            } else if !self.reference(Place::Double)? {
                if "$`\\".contains(c) {
                    self.script.text.push('\\');
                }
                self.copy();
            }
        }
        Ok(())
    }
}

/// Whether the `[[ … ]]` whose inside starts here has an operator that bash evaluates both sides of.
fn compares_numbers(rest: &str) -> bool {
    let mut words = rest
        .split_whitespace()
        .take(64)
        .take_while(|word| !word.starts_with("]]"));
    words.any(|word| matches!(word, "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge"))
}
