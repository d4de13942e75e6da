//! Environment variables as a value, so that loading a config depends on nothing global.

use std::{collections::HashMap, fmt};

#[derive(Clone, Default)]
pub struct Env(HashMap<String, String>);

impl Env {
    /// The variables of this process. Those that are not UTF-8 cannot be part of a config, and are left out.
    pub fn process() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        std::env::vars_os().filter_map(text).collect()
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(super) fn set_default(&mut self, name: &str, value: &str) {
        if self.get(name).is_none() {
            self.0.insert(name.into(), value.into());
        }
    }

    /// Adds the `NAME=value` lines of a `.env` file. What is already set stays.
    pub(super) fn add_dotenv(&mut self, text: &str) {
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        // Backwards, because the last line for a name wins.
        for (name, value) in lines.rev().filter_map(|line| line.split_once('=')) {
            let quoted = ['"', '\'']
                .into_iter()
                .find_map(|quote| value.trim_start().strip_prefix(quote)?.split_once(quote));
            let value = quoted
                .or_else(|| value.split_once(" #"))
                .map_or(value, |(value, _)| value);
            self.set_default(name.trim_start_matches("export ").trim(), value.trim());
        }
    }

    /// Fills in `${NAME}` and `${NAME:-default}`. `$${NAME}` is the text `${NAME}`.
    pub(super) fn substitute<'a>(&self, text: &'a str) -> Substituted<'a> {
        let mut done = Substituted::default();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            let Some((inside, tail)) = after.split_once('}') else {
                break;
            };
            let (name, default) = inside
                .split_once(":-")
                .map_or((inside, None), |(name, text)| (name, Some(text)));
            done.text.push_str(before);
            let value = if !is_variable_name(name) {
                None
            } else if before.ends_with('$') {
                done.text.pop();
                None
            } else {
                let value = self.get(name).or(default);
                if value.is_some() {
                    &mut done.used
                } else {
                    &mut done.unset
                }
                .push(name);
                value
            };
            match value {
                Some(value) => done.text.push_str(value),
                None => done.text.extend(["${", inside, "}"]),
            }
            rest = tail;
        }
        done.text.push_str(rest);
        done
    }
}

#[derive(Default)]
pub(super) struct Substituted<'a> {
    /// Unset variables stay in it as they were written.
    pub text: String,
    pub used: Vec<&'a str>,
    pub unset: Vec<&'a str>,
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(variables: I) -> Self {
        Self(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }
}

impl From<Env> for HashMap<String, String> {
    fn from(env: Env) -> Self {
        env.0
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
