//! What counts as a term, for the index and for notes alike, in languages that put spaces between words and in those
//! that do not.

use indexmap::IndexSet;
use memchr::memmem::Finder;

use crate::{config::fold, domain::text};

const MAX_TERMS: usize = 64;
/// Of a longer word, such as a line of base64, only the start can be found.
const MAX_WORD_CHARS: usize = 64;
/// A shorter word would be the start of too many others.
const MIN_PREFIX_CHARS: usize = 3;
const STOP_WORDS: &str =
    "a about an and are at did do for how i in is it of on or our the to was we what when who with";

#[derive(Clone, Copy, PartialEq)]
enum Script {
    Spaced,
    /// Chinese, Japanese, Korean, Thai and Lao.
    Unspaced,
}

fn script(c: char) -> Option<Script> {
    let is_unspaced = matches!(c, '\u{e00}'..='\u{eff}' | '\u{2e80}'..);
    c.is_alphanumeric()
        .then_some(if is_unspaced { Script::Unspaced } else { Script::Spaced })
}

/// Gives each word; and of unspaced text each two characters in a row, and each that is alone or, if `singles`, any.
fn split(text: &str, singles: bool, mut each: impl FnMut(&[char])) {
    let characters: Vec<char> = fold(text).chars().collect();
    for run in characters.chunk_by(|a, b| script(*a) == script(*b)) {
        match script(run[0]) {
            Some(Script::Spaced) => each(&run[..run.len().min(MAX_WORD_CHARS)]),
            Some(Script::Unspaced) => {
                run.windows(2).for_each(&mut each);
                if singles || run.len() == 1 {
                    run.chunks(1).for_each(&mut each);
                }
            }
            None => {}
        }
    }
}

/// All that `text` can be found by, with spaces between.
pub(super) fn spaced(text: &str) -> String {
    let mut terms = String::with_capacity(text.len() * 2);
    split(text, true, |term| terms.extend(term.iter().chain(&[' '])));
    terms
}

pub struct Term {
    pub(super) text: String,
    finder: Finder<'static>,
    is_word: bool,
}

impl Term {
    fn new(text: String) -> Self {
        let is_word = text.starts_with(|c| script(c) == Some(Script::Spaced));
        Self {
            finder: Finder::new(&text).into_owned(),
            is_word,
            text,
        }
    }

    /// The least character with which a longer word may go on and still match, if any may. So "art" finds "article"
    /// and "B0C12" finds "B0C12XY", but "t12" does not find "t123".
    pub(super) fn goes_on_from(&self) -> Option<char> {
        let least = if self.text.ends_with(|c: char| c.is_ascii_digit()) {
            'a'
        } else {
            '0'
        };
        (self.is_word && self.text.chars().count() >= MIN_PREFIX_CHARS).then_some(least)
    }

    /// `folded` has been through [`fold`].
    pub fn is_in(&self, folded: &str) -> bool {
        let in_word = |c: &char| script(*c) == Some(Script::Spaced);
        self.finder.find_iter(folded.as_bytes()).any(|at| {
            let (before, rest) = folded.split_at(at);
            let next = rest.split_at(self.text.len()).1.chars().next().filter(in_word);
            !self.is_word
                || before.chars().next_back().filter(in_word).is_none()
                    && next.is_none_or(|next| self.goes_on_from().is_some_and(|least| next >= least))
        })
    }
}

pub struct Query(Vec<Term>);

impl Query {
    pub fn new(query: &str) -> Self {
        let mut terms: Vec<String> = Vec::new();
        split(text::head(query, 1000), false, |term| terms.push(term.iter().collect()));
        let is_stop_word = |term: &String| STOP_WORDS.split(' ').any(|word| word == term);
        if !terms.iter().all(is_stop_word) {
            terms.retain(|term| !is_stop_word(term));
        }
        let stems: IndexSet<_> = terms.iter().map(|term| stem(term)).collect();
        Self(
            stems
                .into_iter()
                .take(MAX_TERMS)
                .map(|stem| Term::new(stem.into()))
                .collect(),
        )
    }

    /// There are at most 64.
    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    /// On one line: the text, or of a longer one the `size` characters around the place with most terms.
    pub fn excerpt(&self, text: &str, size: usize) -> String {
        let characters: Vec<char> = Vec::from_iter(text.split_whitespace()).join(" ").chars().collect();
        let step = (size / 4).max(1);
        let part = |start: usize, length: usize| String::from_iter(characters.iter().skip(start).take(length));
        let held = |start: &usize| {
            let folded = fold(&part(*start, 3 * step));
            self.0.iter().filter(|term| term.is_in(&folded)).count()
        };
        // Of equal places, this gives the last that it sees.
        match (0..characters.len()).step_by(step).rev().max_by_key(held) {
            Some(start @ 1..) if characters.len() > size => format!("…{}", text::clip(&part(start, size + 1), size)),
            _ => text::clip(&part(0, size + 1), size).into(),
        }
    }
}

/// What a term adds to a score, if `holders` of `all` texts have it. A rare term counts for more than a common one.
pub fn weight(holders: u64, all: u64) -> u32 {
    (1000.0 * (1.0 + all as f64 / holders.clamp(1, all.max(1)) as f64).ln()) as u32
}

/// Whether a match is worth showing beside the best.
pub fn is_close(score: u32, best: u32) -> bool {
    score * 3 >= best
}

fn stem(word: &str) -> &str {
    let mut stems = ["ing", "ies", "ed", "es", "s"]
        .into_iter()
        .filter_map(|ending| word.strip_suffix(ending));
    stems.find(|stem| stem.len() >= 4).unwrap_or(word)
}
