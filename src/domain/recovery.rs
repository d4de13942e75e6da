//! What can be wrong with a reply that did arrive, and what a turn remembers of putting it right.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Spend, is_default};

/// A continuation that starts with a cut line of this many characters has written it again. A shorter one may be chance.
const REPEATED_LINE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    /// It reached the length limit in its text, which can be continued.
    CutText,
    /// It reached the length limit in a tool call, or before it had said anything.
    CutCall,
    CallAsText,
    Blank,
}

/// What makes work stop before it is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Steps,
    Time,
    Budget,
    /// Of a reply that was continued as often as it may be.
    Length,
}

/// It is part of the stored turn, so a restart or another worker grants no further tries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recovery {
    /// The flaws of the current model's latest replies in a row.
    #[serde(skip_serializing_if = "is_default")]
    pub flaws: Vec<Flaw>,
    /// Models that stayed wrong when corrected. The turn goes on with their fallbacks.
    #[serde(skip_serializing_if = "is_default")]
    pub given_up: Vec<(String, Flaw)>,
    /// The text so far of a reply that is being continued.
    #[serde(skip_serializing_if = "is_default")]
    pub begun: String,
    #[serde(skip_serializing_if = "is_default")]
    pub asked_for_report: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub told_of_missing_task: bool,
    /// Journal entries that are left out on trial, to find what a provider refuses.
    #[serde(skip_serializing_if = "is_default")]
    pub suspects: Vec<Range<u64>>,
    /// What its last model call used, as a guess at the next.
    #[serde(skip_serializing_if = "is_default")]
    pub last_call: Option<Spend>,
    /// The model is being told to wrap up, because this is near.
    #[serde(skip_serializing_if = "is_default")]
    pub near: Option<Limit>,
    /// How long the next tool call may run. It is worked out for the runner each time, and never stored.
    #[serde(skip_serializing_if = "is_default")]
    pub call_time_ms: Option<u64>,
}

impl Recovery {
    /// The whole of a reply whose latest piece is `piece`.
    pub fn joined(&self, piece: &str) -> String {
        let cut_line = self.begun.rsplit('\n').next().unwrap_or_default();
        let repeats = cut_line.chars().nth(REPEATED_LINE).is_some() && self.begun.contains('\n');
        let new = piece.strip_prefix(cut_line).filter(|_| repeats);
        // Some models start all over.
        let new = new.or_else(|| piece.strip_prefix(self.begun.as_str()).filter(|rest| !rest.is_empty()));
        format!("{}{}", self.begun, new.unwrap_or(piece))
    }
}

/// Whether `text` says that work has gone, or is going, to the agent called `name`. It knows English and Chinese.
pub fn claims_handover(text: &str, name: &str) -> bool {
    static CLAIM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(include_str!("handover.txt")).expect("a valid pattern"));
    static NO_CLAIM: LazyLock<Regex> = LazyLock::new(|| {
        let english =
            r"(?-u:\b(?:if|not|never|cannot|can|could|would|should|shall|may|might|unless|once|earlier|yesterday)\b)";
        let chinese =
            "吗|么|要不要|是否|可以|如果|若|的话|建议|应该|应当|最好|可能|没|未|不能|不会|不用|无法|之前|昨天|上次";
        Regex::new(&format!("[?？]|n['’]t|{english}|{chinese}")).expect("a valid pattern")
    });
    let (text, name) = (text.to_lowercase(), name.to_lowercase());
    if name.is_empty() || !text.contains(&name) {
        return false;
    }
    let prose = text.split("```").step_by(2).flat_map(str::lines);
    let sentences = prose
        .filter(|line| !line.trim_start().starts_with('>'))
        .flat_map(|line| line.split_inclusive(['.', '!', '?', ';', '。', '！', '？', '；']));
    sentences.filter_map(|it| with_name_marked(it, &name)).any(|sentence| {
        // What follows the claim, as in "and will tell you if it fails", does not take it back.
        CLAIM
            .find(&sentence)
            .is_some_and(|claim| !sentence.ends_with(['?', '？']) && !NO_CLAIM.is_match(&sentence[..claim.end()]))
    })
}

/// The sentence with `§` for each whole `name`, and without emphasis. None if the name is not in it.
fn with_name_marked(sentence: &str, name: &str) -> Option<String> {
    let in_word = |letter: char| letter.is_ascii_alphanumeric();
    let mut marked = String::new();
    let mut done = 0;
    for (at, _) in sentence.match_indices(name) {
        let end = at + name.len();
        if !sentence[..at].ends_with(in_word) && !sentence[end..].starts_with(in_word) {
            marked.extend([&sentence[done..at], "§"]);
            done = end;
        }
    }
    marked.push_str(&sentence[done..]);
    marked.retain(|letter| !"*`@\"“”「」".contains(letter));
    (done > 0).then_some(marked)
}
