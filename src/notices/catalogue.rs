//! Puts notices into words.

use std::{borrow::Cow, fmt, sync::OnceLock};

use fluent_bundle::{FluentArgs, FluentResource, FluentValue, concurrent::FluentBundle};

use super::{Language, Notice, SUBJECTS};
use crate::domain::Separator;

type Arguments = Vec<(Cow<'static, str>, Notice)>;

/// The notices of one enum, and their catalogues.
pub struct Subject {
    pub name: &'static str,
    /// Each variant, and its fields.
    pub variants: &'static [(&'static str, &'static [&'static str])],
    /// In the order of [`Language::ALL`].
    pub catalogues: [&'static str; 2],
    /// Each is parsed when it is first needed.
    bundles: [OnceLock<FluentBundle<FluentResource>>; 2],
}

impl Subject {
    pub(super) const fn new(
        name: &'static str,
        variants: &'static [(&'static str, &'static [&'static str])],
        catalogues: [&'static str; 2],
    ) -> Self {
        Self {
            name,
            variants,
            catalogues,
            bundles: [OnceLock::new(), OnceLock::new()],
        }
    }

    pub(super) fn notice(&self, id: &'static str, args: Arguments) -> Notice {
        Notice::Entry {
            subject: self.name.into(),
            id: id.into(),
            args,
        }
    }

    fn bundle(&self, language: Language) -> &FluentBundle<FluentResource> {
        self.bundles[language as usize].get_or_init(|| {
            let locale: unic_langid::LanguageIdentifier = language.tag().parse().unwrap_or_default();
            let mut bundle = FluentBundle::new_concurrent(vec![locale]);
            // Isolation marks would end up in the ids and commands that people copy from a chat.
            bundle.set_use_isolating(false);
            // A test keeps the catalogues free of errors.
            let parsed = FluentResource::try_new(self.catalogues[language as usize].into());
            bundle.add_resource_overriding(parsed.unwrap_or_else(|(rest, _)| rest));
            bundle
        })
    }

    fn word(&self, id: &str, args: &Arguments, language: Language) -> Option<String> {
        let bundle = self.bundle(language);
        let pattern = bundle.get_message(id)?.value()?;
        let mut values = FluentArgs::with_capacity(args.len());
        for (name, argument) in args {
            let value = match argument {
                Notice::Number(number) => FluentValue::from(*number),
                Notice::Verbatim(text) => FluentValue::from(text.as_str()),
                nested => FluentValue::from(nested.word(language)),
            };
            values.set(&**name, value);
        }
        let text = bundle.format_pattern(pattern, Some(&values), &mut Vec::new());
        Some(text.into_owned())
    }
}

impl Notice {
    pub fn word(&self, language: Language) -> String {
        match self {
            Self::Verbatim(text) => text.clone(),
            Self::Number(number) => number.to_string(),
            Self::Entry { subject, id, args } => {
                let known = SUBJECTS.iter().find(|it| it.name == &**subject);
                known.and_then(|it| it.word(id, args, language)).unwrap_or_else(|| {
                    // Another release stored it, or sent it from a worker.
                    let values = Self::list(args.iter().map(|(_, value)| value.clone()));
                    format!("{id} ({})", values.word(language))
                })
            }
            Self::Joined { by, parts } => {
                let worded = parts.iter().map(|part| part.word(language));
                let worded: Vec<String> = worded.filter(|part| !part.is_empty()).collect();
                worded.join(separator(*by, language))
            }
        }
    }
}

fn separator(by: Separator, language: Language) -> &'static str {
    match (by, language) {
        (Separator::Line, _) => "\n",
        (Separator::Paragraph, _) => "\n\n",
        (Separator::Sentence, Language::English) => " ",
        (Separator::Sentence, Language::Chinese) => "",
        (Separator::Item, Language::English) => ", ",
        (Separator::Item, Language::Chinese) => "、",
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.word(Language::English))
    }
}
