//! Typed reads from one mapping of the file. A wrong value is recorded and reading goes on, so one check finds all.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::{Severity, problem::Findings};
use crate::{
    domain::text,
    workflow::lang::{
        condition::Condition,
        reference::{plain, slip},
    },
};

const HARMLESS: &str = "description name title label note notes comment comments version author tags meta metadata doc";

/// What other workflow languages call our keys. Ignoring one would change what runs.
const FOREIGN: [(&str, &str); 9] = [
    ("if", "when"),
    ("unless", "when"),
    ("timeout", "timeout_ms"),
    ("retries", "retry"),
    ("approve", "approval"),
    ("cmd", "run"),
    ("continue_on_error", "on_error"),
    ("inputs", "args"),
    ("attempts", "max"),
];

pub struct Fields<'a, 'f> {
    map: &'a Map<String, Value>,
    pub at: String,
    /// How messages name this mapping, such as `step "build": retry.`.
    pub prefix: String,
    pub findings: &'f mut Findings,
}

impl<'a, 'f> Fields<'a, 'f> {
    pub fn new(map: &'a Map<String, Value>, at: String, prefix: String, findings: &'f mut Findings) -> Self {
        Self {
            map,
            at,
            prefix,
            findings,
        }
    }

    /// `message` continues the key's name.
    pub fn error(&mut self, key: &str, message: &str) {
        self.findings
            .error(&format!("{}/{key}", self.at), format!("{}{key} {message}", self.prefix));
    }

    pub fn warning(&mut self, key: &str, message: &str) {
        let (at, message) = (format!("{}/{key}", self.at), format!("{}{key} {message}", self.prefix));
        self.findings.add(Severity::Warning, &at, "", message);
    }

    /// Reports the keys that are not among the space-separated `known`.
    pub fn only(&mut self, known: &str) {
        let listed = |list: &str, key: &str| list.split_whitespace().any(|name| name == key);
        for key in self
            .map
            .keys()
            .filter(|key| !listed(known, key) && !listed(HARMLESS, key) && !key.starts_with("x-"))
        {
            let foreign = FOREIGN
                .iter()
                .find(|(theirs, ours)| theirs == key && listed(known, ours));
            match foreign
                .map(|(_, ours)| *ours)
                .or_else(|| slip(key, known.split_whitespace()))
            {
                Some(near) => self.error(key, &format!("is not a key; did you mean \"{near}\"?")),
                None => self.warning(key, "is not a key here and has no effect"),
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        self.map.get(key).filter(|value| !value.is_null())
    }

    /// Whichever spelling the file uses.
    pub fn spelt(&self, first: &'static str, second: &'static str) -> &'static str {
        if self.get(first).is_none() && self.get(second).is_some() {
            second
        } else {
            first
        }
    }

    fn typed<T>(&mut self, key: &str, wanted: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Option<T> {
        let value = self.get(key)?;
        read(value).or_else(|| {
            self.error(
                key,
                &format!("must be {wanted}, not {}", text::clip(&value.to_string(), 40)),
            );
            None
        })
    }

    pub fn require(&mut self, key: &str) {
        if self.get(key).is_none() {
            self.error(key, "is missing");
        }
    }

    /// Reports keys that are there with no value, where leaving them out would run more than was meant.
    pub fn not_empty(&mut self, keys: &[&str]) {
        for key in keys
            .iter()
            .filter(|key| self.map.get(**key).is_some_and(Value::is_null))
            .collect::<Vec<_>>()
        {
            self.error(key, "is empty; give it a value, or remove it");
        }
    }

    pub fn text(&mut self, key: &str) -> Option<String> {
        self.typed(key, "text", |value| value.as_str().map(String::from))
    }

    /// Text that must be there and say something.
    pub fn needed_text(&mut self, key: &str) -> String {
        self.require(key);
        let read = |value: &Value| value.as_str().filter(|text| !text.trim().is_empty()).map(String::from);
        self.typed(key, "text that is not blank", read).unwrap_or_default()
    }

    pub fn flag(&mut self, key: &str) -> Option<bool> {
        self.typed(key, "true or false", Value::as_bool)
    }

    pub fn count(&mut self, key: &str) -> Option<u64> {
        let read = |value: &Value| value.as_u64().filter(|n| (1..=i32::MAX as u64).contains(n));
        self.typed(key, "a whole number from 1 to 2147483647", read)
    }

    pub fn amount(&mut self, key: &str) -> Option<f64> {
        self.typed(key, "a number, 0 or more", |value| value.as_f64().filter(|n| *n >= 0.0))
    }

    pub fn choice(&mut self, key: &str, choices: &[&'static str]) -> Option<&'static str> {
        let wanted = format!("one of {}", choices.join(", "));
        self.typed(key, &wanted, |value| {
            choices.iter().copied().find(|choice| value == choice)
        })
    }

    pub fn list(&mut self, key: &str) -> Option<&'a Vec<Value>> {
        self.typed(key, "a list", Value::as_array)
    }

    pub fn object(&mut self, key: &str) -> Option<&'a Map<String, Value>> {
        self.typed(key, "a mapping", Value::as_object)
    }

    /// A mapping of names to text. Numbers and flags count as text.
    pub fn texts(&mut self, key: &str) -> IndexMap<String, String> {
        self.object(key)
            .into_iter()
            .flatten()
            .map(|(name, value)| (name.clone(), plain(value).into()))
            .collect()
    }

    /// The mapping under `key`, which takes only the `known` keys.
    pub fn inner(&mut self, key: &str, known: &str) -> Option<Fields<'a, '_>> {
        let map = self.object(key)?;
        let mut inner = Fields::new(
            map,
            format!("{}/{key}", self.at),
            format!("{}{key}.", self.prefix),
            self.findings,
        );
        inner.only(known);
        Some(inner)
    }

    pub fn condition(&mut self, key: &str) -> Option<Condition> {
        let read = |value: &'a Value| (value.is_string() || value.is_boolean()).then(|| plain(value));
        let source = self.typed(key, "an expression such as $step.status == \"completed\"", read)?;
        let why = match Condition::parse(&source) {
            Ok(condition) => return Some(condition),
            Err(why) => why,
        };
        self.error(key, &format!("is not a valid condition: {why}"));
        None
    }
}
