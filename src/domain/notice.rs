//! What people are told, before it is put into the words of any language. `notices` declares and words it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    #[default]
    #[serde(rename = "en")]
    English,
    /// Simplified Chinese.
    #[serde(rename = "zh-CN")]
    Chinese,
}

impl Language {
    pub const ALL: [Self; 2] = [Self::English, Self::Chinese];

    pub fn tag(self) -> &'static str {
        match self {
            Self::English => "en",
            Self::Chinese => "zh-CN",
        }
    }
}

/// A notice of any subject, or one of its arguments. It can be stored, and sent to or from a worker.
///
/// A stored string reads as [`Notice::Verbatim`], so text from before a field held notices still shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Notice {
    /// Words that are not ours: a person's, a model's, another program's, or a name.
    Verbatim(String),
    Number(u64),
    Entry {
        subject: Cow<'static, str>,
        id: Cow<'static, str>,
        args: Vec<(Cow<'static, str>, Notice)>,
    },
    Joined {
        by: Separator,
        parts: Vec<Notice>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Separator {
    Line,
    Paragraph,
    Sentence,
    Item,
}

impl Notice {
    pub fn verbatim(text: impl ToString) -> Self {
        Self::Verbatim(text.to_string())
    }

    /// One below the other. Here and in the three that follow, empty parts are left out.
    pub fn lines(parts: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::joined(Separator::Line, parts)
    }

    pub fn paragraphs(parts: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::joined(Separator::Paragraph, parts)
    }

    pub fn sentences(parts: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::joined(Separator::Sentence, parts)
    }

    /// `a, b, c`.
    pub fn list(parts: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::joined(Separator::Item, parts)
    }

    fn joined(by: Separator, parts: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        let parts = parts.into_iter().map(Into::into).collect();
        Self::Joined { by, parts }
    }

    /// The same notice with each piece of verbatim text changed, such as to hide secrets before it is stored.
    pub fn map_text(self, change: &dyn Fn(&str) -> String) -> Self {
        match self {
            Self::Verbatim(text) => Self::Verbatim(change(&text)),
            Self::Number(_) => self,
            Self::Entry { subject, id, args } => {
                let args = args.into_iter().map(|(name, it)| (name, it.map_text(change))).collect();
                Self::Entry { subject, id, args }
            }
            Self::Joined { by, parts } => Self::joined(by, parts.into_iter().map(|it| it.map_text(change))),
        }
    }
}

impl From<&Notice> for Notice {
    fn from(notice: &Notice) -> Self {
        notice.clone()
    }
}

/// No words at all.
impl Default for Notice {
    fn default() -> Self {
        Self::Verbatim(String::new())
    }
}
