//! A long text, any page of which is found at once.

use crate::{domain::text, prompts::page};

const STRIDE: usize = 4096;

pub struct Paged {
    text: String,
    /// Where each character starts whose number is a multiple of [`STRIDE`].
    marks: Vec<usize>,
    characters: usize,
}

impl Paged {
    pub fn new(text: String) -> Self {
        let marks = text.char_indices().step_by(STRIDE).map(|(at, _)| at).collect();
        Self {
            marks,
            characters: text.chars().count(),
            text,
        }
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Up to `size` characters from `offset` on, then how to get the rest if there is any.
    pub fn page(&self, offset: usize, size: usize) -> String {
        let Some(mark) = self.marks.get(offset / STRIDE).filter(|_| offset < self.characters) else {
            return if offset == 0 {
                "[no text]".into()
            } else {
                text::past_the_end(offset)
            };
        };
        match text::split_page(text::split(self.text.split_at(*mark).1, offset % STRIDE).1, size) {
            (page, "") => page.into(),
            (page, _) => {
                let next = offset + page.chars().count();
                page!("documents").fill(
                    "more",
                    &[("page", &page), ("count", &(self.characters - next)), ("next", &next)],
                )
            }
        }
    }
}
