//! Which language people write in.

use super::Language;
use crate::domain::text;

/// Characters of a message that are looked at. People put their own words before what they paste.
const START: usize = 300;
/// Fewer than these are a greeting or an "ok", which people use in any language.
const CLEAR_CHARACTERS: usize = 4;
const CLEAR_WORDS: usize = 3;
/// Words that an English sentence can hardly do without, and that a list of names or a command lacks.
const ENGLISH: &[&str] = &[
    "a", "about", "again", "all", "an", "and", "are", "at", "can", "could", "did", "do", "does", "for", "from", "have",
    "how", "i", "in", "is", "it", "me", "my", "not", "now", "of", "on", "our", "please", "that", "the", "these",
    "this", "to", "was", "we", "what", "when", "where", "which", "who", "why", "will", "with", "would", "you", "your",
];

/// The language of a chat that has used `known` so far, once one of its people has written `message`.
pub fn follow(known: Option<Language>, message: &str) -> Option<Language> {
    let start = text::head(message, START);
    // The usual message in an English chat costs next to nothing.
    if known == Some(Language::English) && start.is_ascii() {
        return known;
    }
    let own = Words::of(start);
    if own.is_other_script {
        known
    } else if own.chinese >= CLEAR_CHARACTERS && own.chinese > 2 * own.latin {
        Some(Language::Chinese)
    } else if own.is_english && own.chinese == 0 && own.latin >= CLEAR_WORDS {
        Some(Language::English)
    } else {
        let leans_chinese = own.chinese + own.chinese_in_names > 0 && !own.is_english;
        known.or(leans_chinese.then_some(Language::Chinese))
    }
}

/// What a person wrote themselves: no code, quotation, path, address or mention.
#[derive(Default)]
struct Words {
    /// Characters.
    chinese: usize,
    /// Characters that run into a file's name, where no space shows which of them belong to it.
    chinese_in_names: usize,
    /// Words.
    latin: usize,
    is_english: bool,
    /// Japanese and Korean share characters with Chinese.
    is_other_script: bool,
}

impl Words {
    fn of(message: &str) -> Self {
        let mut words = Self::default();
        let own = without_quotations(message);
        // What follows "translate this:" or "Error:" is pasted.
        let ends = [": ", ":\n", "："].into_iter().filter_map(|colon| own.find(colon));
        let (lead, _) = own.split_at(ends.min().unwrap_or(own.len()));
        for token in lead.split(|c: char| c.is_whitespace() || "，。！？、；（）".contains(c)) {
            words.add(token.trim_end_matches(|c: char| c.is_ascii_punctuation()));
        }
        words
    }

    fn add(&mut self, token: &str) {
        let is_chinese = |c: &char| matches!(c, '\u{3400}'..='\u{9fff}');
        if token.contains(['/', '\\', '.', '@', '_', '=']) {
            self.chinese_in_names += token.chars().take_while(is_chinese).count();
            return;
        }
        self.chinese += token.chars().filter(is_chinese).count();
        self.is_other_script |= token.contains(|c| matches!(c, '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}'));
        if token.starts_with(|c: char| c.is_ascii_alphabetic()) {
            let word = token.split(['\'', '’']).next().unwrap_or(token);
            self.latin += 1;
            self.is_english |= ENGLISH.iter().any(|known| known.eq_ignore_ascii_case(word));
        }
    }
}

/// Leaves out what stands in backticks, quotation marks or square brackets. Platforms put their own notes in the last.
fn without_quotations(message: &str) -> String {
    let mut closer = None;
    let mut own = String::with_capacity(message.len());
    for character in message.chars() {
        match (closer, character) {
            (Some(awaited), _) => closer = Some(awaited).filter(|awaited| *awaited != character),
            (None, '`' | '"') => closer = Some(character),
            (None, '“') => closer = Some('”'),
            (None, '[') => closer = Some(']'),
            (None, _) => own.push(character),
        }
    }
    own
}
