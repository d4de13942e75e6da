//! What the runtime says to models, kept in the Markdown files of this folder so that a person can read and review it.
//!
//! A file is a row of parts, each under a `## name` heading. Text before the first heading is for the reviewer alone.

use std::fmt::{Display, Write};

/// The [`Page`] at `src/prompts/<path>.md`.
macro_rules! page {
    ($path:literal) => {
        $crate::prompts::Page(include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/src/prompts/",
            $path,
            ".md"
        )))
    };
}
pub(crate) use page;

#[derive(Clone, Copy)]
pub struct Page(pub &'static str);

impl Page {
    /// Each heading, and the text under it.
    pub fn parts(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let parts = self.0.split("\n## ").skip(1).filter_map(|part| part.split_once('\n'));
        parts.map(|(name, text)| (name.trim(), text.trim()))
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
