//! The prompt: line editing, history and completion, on a thread of its own.

use std::{
    borrow::Cow,
    cell::RefCell,
    io::stdin,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use rustyline::{
    CompletionType, Config, Context, Editor, Helper,
    completion::Completer,
    error::ReadlineError,
    highlight::Highlighter,
    hint::{Hint, Hinter},
    history::FileHistory,
    validate::Validator,
};
use tokio::sync::mpsc;

use super::{
    room::QUIT,
    screen::{self, Screen},
    style::{BOLD, DIM},
};
use crate::cli::{Result, output};

const PROMPT: &str = "› ";
const HISTORY: usize = 1000;

pub enum Typed {
    Line(String),
    /// Ctrl-C on an empty line.
    Interrupt,
}

/// Leaves the terminal as it found it, when dropped.
pub struct Prompt {
    /// Ends when the person leaves.
    pub typed: mpsc::UnboundedReceiver<Typed>,
    /// What Tab completes: `@agent` and `/command`.
    pub words: Arc<Mutex<Vec<String>>>,
    mode: Termios,
}

impl Prompt {
    pub fn start(history: PathBuf) -> Result<(Self, Screen)> {
        let config = Config::builder()
            .completion_type(CompletionType::List)
            .max_history_size(HISTORY)?
            .build();
        let mut editor = Editor::<Words, FileHistory>::with_config(config)?;
        let words = Arc::<Mutex<Vec<String>>>::default();
        editor.set_helper(Some(Words {
            known: words.clone(),
            line: RefCell::default(),
        }));
        let screen = Screen::start(editor.create_external_printer()?);
        let (sender, typed) = mpsc::unbounded_channel();
        let prompt = Self {
            typed,
            words,
            mode: tcgetattr(stdin())?,
        };
        thread::spawn(move || read(editor, &history, &sender));
        Ok((prompt, screen))
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        // The editor may still wait for a key, with raw input and bracketed paste on.
        _ = tcsetattr(stdin(), OptionalActions::Now, &self.mode);
        _ = output::write(b"\x1b[?2004l\r\x1b[J");
    }
}

fn read(mut editor: Editor<Words, FileHistory>, history: &Path, sender: &mpsc::UnboundedSender<Typed>) {
    // History is a convenience, so the chat goes on without it.
    _ = editor.load_history(history);
    let prompt = (PROMPT, BOLD.paint(PROMPT));
    loop {
        let result = editor.readline(&prompt);
        let left = editor.helper().map(|words| words.line.take()).unwrap_or_default();
        // The room shows the line when it has it, in its place among the other messages.
        let echo = format!("{PROMPT}{} ", result.as_ref().unwrap_or(&left));
        _ = output::write(screen::erase(screen::wrap(&echo, screen::size().0).len()).as_bytes());
        let typed = match result {
            Ok(line) if QUIT.contains(&line.trim()) => return,
            Ok(line) if line.trim().is_empty() => continue,
            Ok(line) => {
                _ = editor
                    .add_history_entry(&line)
                    .and_then(|_| editor.append_history(history));
                Typed::Line(line)
            }
            Err(ReadlineError::Interrupted) if left.is_empty() => Typed::Interrupt,
            Err(ReadlineError::Interrupted) => continue,
            Err(_) => return,
        };
        if sender.send(typed).is_err() {
            return;
        }
    }
}

struct Words {
    known: Arc<Mutex<Vec<String>>>,
    /// The line as it was last drawn, which the editor does not give back after Ctrl-C.
    line: RefCell<String>,
}

impl Words {
    /// The word that ends at the cursor, and those that it could become.
    fn matching<'a>(&self, line: &'a str, cursor: usize) -> (&'a str, Vec<String>) {
        let word = line
            .split_at(cursor)
            .0
            .rsplit(char::is_whitespace)
            .next()
            .unwrap_or_default();
        let known = self.known.lock();
        (
            word,
            known
                .iter()
                .filter(|known| !word.is_empty() && known.starts_with(word))
                .cloned()
                .collect(),
        )
    }
}

impl Completer for Words {
    type Candidate = String;

    /// Gives one candidate, since a list would be printed over the live rows. The hint shows the others.
    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let (word, matches) = self.matching(line, cursor);
        Ok((
            cursor - word.len(),
            matches.iter().take(1).map(|word| format!("{word} ")).collect(),
        ))
    }
}

struct Choices(String);

impl Hint for Choices {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Words {
    type Hint = Choices;

    fn hint(&self, line: &str, cursor: usize, _: &Context<'_>) -> Option<Choices> {
        self.line.replace(line.into());
        let (word, matches) = self.matching(line, cursor);
        let all = matches.join("  ");
        let rest = all
            .strip_prefix(word)
            .filter(|rest| cursor == line.len() && !rest.is_empty())?;
        let room = screen::size()
            .0
            .saturating_sub(unicode_width::UnicodeWidthStr::width(line) + PROMPT.len());
        screen::wrap(rest, room).into_iter().next().map(Choices)
    }
}

impl Highlighter for Words {
    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        DIM.paint(hint).into()
    }
}

impl Validator for Words {}

impl Helper for Words {}
