//! What is above the prompt: lines that stay, and below them a few live rows that are drawn again and again.

use std::{io::stdout, sync::mpsc, thread, time::Duration};

use rustyline::ExternalPrinter;
use unicode_width::UnicodeWidthChar;

use crate::cli::output::harmless;

enum Change {
    Print(String),
    Live(Vec<String>),
    /// Dropped once the frame is out.
    Done(mpsc::Sender<()>),
}

/// Drawing has a thread of its own, because the editor takes no output while it waits for some keys.
#[derive(Clone)]
pub struct Screen(mpsc::Sender<Change>);

impl Screen {
    pub fn start(mut printer: impl ExternalPrinter + Send + 'static) -> Self {
        let (sender, changes) = mpsc::channel();
        thread::spawn(move || {
            let (mut live, mut drawn) = (Vec::new(), 0);
            while let Ok(first) = changes.recv() {
                let mut frame = format!("\r{}", erase(drawn));
                let mut waiting = Vec::new();
                for change in std::iter::once(first).chain(changes.try_iter()) {
                    match change {
                        Change::Print(text) => frame.extend([&text, "\n"]),
                        Change::Live(rows) => live = rows,
                        Change::Done(signal) => waiting.push(signal),
                    }
                }
                // An empty row sets the prompt apart, and the editor wants every frame to end a line.
                frame.extend(live.iter().map(String::as_str).chain([""]).flat_map(|row| [row, "\n"]));
                drawn = live.len() + 1;
                if printer.print(frame).is_err() {
                    return;
                }
            }
        });
        Self(sender)
    }

    /// Adds text that stays. It must be harmless.
    pub fn print(&self, text: String) {
        _ = self.0.send(Change::Print(text));
    }

    /// Replaces the live rows. Each must fit the screen's width, and all its height.
    pub fn set_live(&self, rows: Vec<String>) {
        _ = self.0.send(Change::Live(rows));
    }

    /// Takes the live rows away, once the editor has ended.
    pub fn finish(&self) {
        let (signal, done) = mpsc::channel();
        self.set_live(Vec::new());
        _ = self.0.send(Change::Done(signal));
        _ = done.recv_timeout(Duration::from_millis(200));
    }
}

/// The escape codes that go up so many rows and clear the screen from there.
pub fn erase(rows: usize) -> String {
    if rows == 0 {
        String::new()
    } else {
        format!("\x1b[{rows}A\x1b[J")
    }
}

/// Columns and rows.
pub fn size() -> (usize, usize) {
    let size = rustix::termios::tcgetwinsize(stdout())
        .ok()
        .filter(|size| size.ws_col > 0 && size.ws_row > 0);
    size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()))
}

/// Harmless text in rows of at most `width` columns. There is always one.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for line in harmless(text).replace('\t', "    ").split('\n') {
        let (mut row, mut used) = (String::new(), 0);
        for character in line.chars() {
            // This selector makes a narrow character into a wide emoji.
            let columns = if character == '\u{fe0f}' {
                1
            } else {
                character.width().unwrap_or(0)
            };
            if used + columns > width {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            row.push(character);
            used += columns;
        }
        rows.push(row);
    }
    rows
}
