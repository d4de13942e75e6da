//! What the runtime says to models, kept in the Markdown files of this folder so that a person can read and review it.
//!
//! A file is a row of parts, each under a `## name` heading. Text before the first heading is for the reviewer alone.

use std::fmt::{Display, Write};

/// The [`Page`] at `src/prompts/<path>.md`.
macro_rules! page {
    ($path:literal) => {
        $crate::prompts::Page(|| {
            const TEXT: &str = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/prompts/", $path, ".md"));
            static PARTS: std::sync::OnceLock<Vec<$crate::prompts::Part>> = std::sync::OnceLock::new();
            PARTS.get_or_init(|| $crate::prompts::split(TEXT))
        })
    };
}
pub(crate) use page;

/// A heading, and the text under it.
pub type Part = (&'static str, &'static str);

pub fn split(page: &'static str) -> Vec<Part> {
    let parts = page.split("\n## ").skip(1).filter_map(|part| part.split_once('\n'));
    parts.map(|(name, text)| (name.trim(), text.trim())).collect()
}

/// It is split when it is first used.
#[derive(Clone, Copy)]
pub struct Page(pub fn() -> &'static [Part]);

impl Page {
    pub fn parts(self) -> impl Iterator<Item = Part> {
        self.0().iter().copied()
    }

    /// A test checks that each part that the code names is there.
    pub fn part(self, name: &str) -> &'static str {
        self.parts()
            .find(|(heading, _)| *heading == name)
            .map_or("", |(_, text)| text)
    }

    /// A part with each `{blank}` filled in. Braces in a value, and those around any other word, stay as they are.
    pub fn fill(self, name: &str, values: &[(&str, &dyn Display)]) -> String {
        let mut pieces = self.part(name).split('{');
        let mut text = String::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let filled = piece
                .split_once('}')
                .and_then(|(blank, rest)| Some((values.iter().find(|(name, _)| *name == blank)?.1, rest)));
            _ = match filled {
                Some((value, rest)) => write!(text, "{value}{rest}"),
                None => write!(text, "{{{piece}"),
            };
        }
        text
    }
}
