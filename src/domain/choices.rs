//! What people choose for a conversation with `/model`, `/think` and `/compact`.

use serde::{Deserialize, Serialize};

/// How hard a model thinks before it replies, from the cheapest up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Thinking {
    Off,
    Minimal,
    Low,
    Medium,
    /// The provider decides for each request.
    Adaptive,
    High,
    Xhigh,
    Max,
}

impl Thinking {
    /// OpenClaw's names. A level's own comes before its synonyms.
    pub const NAMES: [(&str, Self); 14] = [
        ("off", Self::Off),
        ("minimal", Self::Minimal),
        ("low", Self::Low),
        ("medium", Self::Medium),
        ("adaptive", Self::Adaptive),
        ("high", Self::High),
        ("xhigh", Self::Xhigh),
        ("max", Self::Max),
        ("on", Self::Low),
        ("highest", Self::High),
        ("x-high", Self::Xhigh),
        ("x_high", Self::Xhigh),
        ("extra-high", Self::Xhigh),
        ("ultra", Self::Max),
    ];

    pub fn parse(name: &str) -> Option<Self> {
        let found = Self::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, level)| *level)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// This level's name and those of all below it.
    pub fn names_up_to(self) -> impl Iterator<Item = &'static str> {
        Self::NAMES[..=self as usize].iter().map(|(name, _)| *name)
    }
}

/// They hold for one session, and for none of the tasks that it gives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// `provider/id`.
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub compact: Option<CompactRequest>,
}

/// It is met once the session's window has passed `through`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CompactRequest {
    pub through: u64,
    /// What the summary should attend to, in the person's words.
    pub focus: String,
}
