//! What a platform allows, as data for the code that all platforms share.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Richest first, and never empty. A refused part is tried again in the next.
    pub styles: &'static [Style],
    /// How long the platform posts at most one message for one key. None where it has no such keys.
    pub resend_window: Option<Duration>,
    /// Whether a posted message can be edited. Without that, progress notices are not sent.
    pub edits: bool,
    /// How often a sign of typing must be renewed. None where it stays until it is taken back.
    pub typing_every: Option<Duration>,
    pub direct_pace: Pace,
    pub group_pace: Pace,
    /// For all chats of an account together.
    pub account_pace: Pace,
    pub max_upload: u64,
    pub max_download: u64,
}

/// At most this many sends and edits in any such period.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub messages: usize,
    pub per: Duration,
}

impl Pace {
    pub const fn new(messages: usize, seconds: u64) -> Self {
        Self {
            messages,
            per: Duration::from_secs(seconds),
        }
    }
}

/// A way to write a message, and how much of it fits in one.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub markup: Markup,
    /// Counted on the text as it is sent, markup included.
    pub limit: usize,
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Markup {
    /// The Markdown of Feishu's posts and cards, with tables.
    Feishu,
    Discord,
    TelegramHtml,
    /// `mrkdwn`, with `&`, `<` and `>` escaped.
    Slack,
    /// No markup, and nothing escaped.
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Chars,
    Utf16,
    /// Bytes in a request that carries the text as JSON inside a JSON string.
    NestedJsonBytes,
}

impl Unit {
    pub fn measure(self, text: &str) -> usize {
        let size = |c: char| match (self, c) {
            (Self::Chars, _) => 1,
            (Self::Utf16, _) => c.len_utf16(),
            (Self::NestedJsonBytes, '"' | '\\') => 4,
            (Self::NestedJsonBytes, '\n' | '\r' | '\t') => 3,
            (Self::NestedJsonBytes, ..' ') => 7,
            (Self::NestedJsonBytes, _) => c.len_utf8(),
        };
        text.chars().map(size).sum()
    }
}
