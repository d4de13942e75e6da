//! Takes reasoning in `<think>` tags out of streamed text, wherever the chunks happen to break.
//!
//! A tag inside Markdown code is text: an answer may be about such tags.

const TAGS: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("◁think▷", "◁/think▷"),
];

#[derive(Default)]
pub struct ThinkFilter {
    visible: String,
    /// What may yet turn out to be a tag.
    held: String,
    /// The open block: its closing tag, and all of it so far.
    block: Option<(&'static str, String)>,
    saw_block: bool,
    /// The text continues another, so line breaks at its start count.
    pub(super) continues: bool,
    code: Code,
}

impl ThinkFilter {
    /// Returns the part of `chunk`, and of what was held back before, that is now known to be answer.
    pub fn push(&mut self, chunk: &str) -> String {
        let mut shown = String::new();
        for letter in chunk.chars() {
            if let Some((close, block)) = &mut self.block {
                block.push(letter);
                if block.ends_with(*close) {
                    self.block = None;
                }
                continue;
            }
            if matches!(letter, '<' | '◁') {
                self.release(&mut shown);
                if !self.code.is_open() {
                    self.held.push(letter);
                    continue;
                }
            }
            if self.held.is_empty() {
                self.show(letter, &mut shown);
            } else {
                self.held.push(letter);
                self.judge(&mut shown);
            }
        }
        shown
    }

    /// Returns what was still held back, and the whole answer.
    pub fn finish(mut self) -> (String, String) {
        let mut shown = String::new();
        if let Some((_, block)) = self.block.take().filter(|_| self.within_sentence()) {
            self.held = block;
        }
        self.release(&mut shown);
        (shown, self.visible)
    }

    fn judge(&mut self, shown: &mut String) {
        let held = self.held.as_str();
        if let Some((_, close)) = TAGS.iter().find(|(open, _)| *open == held) {
            self.block = Some((close, std::mem::take(&mut self.held)));
            self.saw_block = true;
        } else if TAGS.iter().any(|(_, close)| *close == held) && !self.within_sentence() {
            // Some chat templates open the block in the prompt, so all the text so far was reasoning.
            if !std::mem::replace(&mut self.saw_block, true) {
                self.visible.clear();
                shown.clear();
            }
            self.held.clear();
        } else if !TAGS
            .iter()
            .any(|(open, close)| open.starts_with(held) || close.starts_with(held))
        {
            self.release(shown);
        }
    }

    /// A tag that stands alone there, as in "the `<think>` tag" without its backticks, is only being talked about.
    fn within_sentence(&self) -> bool {
        let after_word = |text: &str| text.ends_with(|letter: char| letter.is_alphanumeric() || letter == ',');
        self.visible.ends_with(['"', '\'', '(']) || self.visible.strip_suffix(' ').is_some_and(after_word)
    }

    fn release(&mut self, shown: &mut String) {
        std::mem::take(&mut self.held)
            .chars()
            .for_each(|letter| self.show(letter, shown));
    }

    fn show(&mut self, letter: char, shown: &mut String) {
        // Blank lines stand between reasoning and the answer.
        if !(self.visible.is_empty() && (letter == '\n' && !self.continues || self.saw_block && letter.is_whitespace()))
        {
            self.code.push(letter);
            self.visible.push(letter);
            shown.push(letter);
        }
    }
}

/// Follows backticks, to tell whether the text is inside a code span or fence.
#[derive(Default)]
pub(super) struct Code {
    /// The length of the run of backticks that opened it.
    opened: usize,
    run: usize,
}

impl Code {
    pub fn push(&mut self, letter: char) {
        if letter == '`' {
            self.run += 1;
            return;
        }
        self.end_run();
        // A stray backtick must not let the next paragraph's reasoning through.
        if letter == '\n' && self.opened < 3 {
            self.opened = 0;
        }
    }

    pub fn is_open(&mut self) -> bool {
        self.end_run();
        self.opened > 0
    }

    fn end_run(&mut self) {
        match std::mem::take(&mut self.run) {
            run if self.opened == 0 => self.opened = run,
            run if run == self.opened => self.opened = 0,
            _ => {}
        }
    }
}
