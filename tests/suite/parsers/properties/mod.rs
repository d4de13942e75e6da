//! What each parser must do with any text at all. The test suite and the fuzzer both compile this folder, so it uses
//! nothing from `support`.

mod chat;
mod config;
pub mod markdown;
mod model;
mod platforms;
mod workflow;
mod workspace;

use std::path::Path;

use clawcrew::config::{Config, ConfigError, Env};
use fastrand::Rng;
use serde::de::IgnoredAny;

pub struct Target {
    pub name: &'static str,
    /// Panics where a property does not hold.
    pub check: fn(&str),
    /// Inputs that show the whole syntax. Pieces of them are what gets put into other inputs.
    pub samples: &'static [&'static str],
    /// Ways to nest without end: what comes first, what opens a level, and what closes it.
    pub nests: &'static [(&'static str, &'static str, &'static str)],
}

pub const TARGETS: &[Target] = &[
    chat::COMMANDS,
    chat::HUB,
    chat::SESSION_KEYS,
    chat::TIMES,
    config::CONFIG,
    config::GLOBS,
    config::VARIABLES,
    markdown::MARKDOWN,
    model::FRAMES,
    model::REPLIES,
    model::THINKING,
    platforms::EVENTS,
    platforms::FEISHU_FRAMES,
    platforms::MENTIONS,
    workflow::CONDITIONS,
    workflow::FILES,
    workflow::PIPELINES,
    workflow::REFERENCES,
    workflow::SCHEMAS,
    workflow::SHELL,
    workspace::ALLOWLIST,
    workspace::SKILLS,
];

const ODD_CHARACTERS: &str = " \n\r\t\0\\\"'`$中é😀İ\u{200d}\u{3000}\u{feff}";
const ODD_VALUES: [&str; 9] = [
    "null",
    "true",
    "-1",
    "0",
    "18446744073709551615",
    "1e308",
    "\"\"",
    "[]",
    "{}",
];

impl Target {
    /// `input` with one change that is likely to mean something to the parser, in at most `max` bytes.
    pub fn alter(&self, input: &str, max: usize, random: &mut Rng) -> String {
        let sample = self.samples[random.usize(..self.samples.len())];
        let (before, middle, after) = thirds(input, random);
        let mut altered = match random.u8(..12) {
            _ if input.is_empty() => sample.into(),
            0 => [input, sample].concat(),
            1 | 2 => [before, after].concat(),
            3 => [
                before,
                &middle.repeat(random.usize(..=max) / middle.len().max(1)),
                after,
            ]
            .concat(),
            4 | 5 => {
                let odd = random.choice(Vec::from_iter(ODD_CHARACTERS.chars())).unwrap();
                format!("{before}{odd}{middle}{after}")
            }
            6 | 7 => with_odd_value(input, random).unwrap_or_else(|| [before, middle].concat()),
            _ => [before, thirds(sample, random).1, middle, after].concat(),
        };
        altered.truncate(altered.floor_char_boundary(max));
        altered
    }
}

/// `text` cut around a short stretch.
fn thirds<'a>(text: &'a str, random: &mut Rng) -> (&'a str, &'a str, &'a str) {
    let (before, rest) = text.split_at(text.floor_char_boundary(random.usize(..=text.len())));
    let longest = if random.bool() { 4 } else { 24 };
    let (middle, after) = rest.split_at(rest.ceil_char_boundary(random.usize(1..=longest)));
    (before, middle, after)
}

/// `text` with one JSON value in it swapped for one of another kind.
fn with_odd_value(text: &str, random: &mut Rng) -> Option<String> {
    let (at, _) = random.choice(Vec::from_iter(text.match_indices([':', '['])))?;
    let (before, rest) = text.split_at(at + 1);
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    Some(
        [
            before,
            random.choice(ODD_VALUES)?,
            rest.split_at(values.byte_offset()).1,
        ]
        .concat(),
    )
}

/// The source of a check's own choices, which must be the same whenever an input is tried again.
fn choices(input: &str) -> Rng {
    Rng::with_seed(input.len() as u64)
}

/// A config in a home that does not exist.
fn load(text: &str, variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let env: Env = variables
        .iter()
        .copied()
        .chain([("HOME", "/nonexistent/user")])
        .collect();
    Config::parse(text, Path::new("/nonexistent/home/openclaw.json"), &env)
}

/// Whether `whole` gives all of `part` in order, with anything in between.
fn holds_in_order(mut whole: impl Iterator<Item = char>, mut part: impl Iterator<Item = char>) -> bool {
    part.all(|wanted| whole.any(|c| c == wanted))
}
