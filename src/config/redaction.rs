//! Keeps the config's secrets out of what is stored, shown to a model or logged.
//!
//! Text is redacted where it crosses a boundary: what people write as the ledger takes it in, what a tool gives as the
//! executor returns it, what a runner says as it leaves for the ledger, and each line of the log. Code between those
//! need not think of secrets, unless it cuts a text short first: half a secret is no longer recognised.

use std::cmp::Reverse;

use parking_lot::RwLock;

use super::{Config, Secret};
use crate::domain::{Action, Body, Inbound, Input, Media, Notice, Received, Reply, ToolOutput};

/// The secrets of every config that this process has had, the longest first.
static KNOWN: RwLock<Vec<Secret>> = RwLock::new(Vec::new());

impl Config {
    /// `text` with every known secret blanked out.
    pub fn redact(&self, text: &str) -> String {
        blank_out(&self.secrets, text)
    }

    /// Hides further secrets, from the log too.
    pub fn add_secrets(&mut self, secrets: impl IntoIterator<Item = Secret>) {
        merge(&mut self.secrets, secrets);
        merge(&mut KNOWN.write(), self.secrets.iter().cloned());
    }
}

pub fn redact_log_line(line: &str) -> String {
    blank_out(&KNOWN.read(), line)
}

/// The longest go first, since one secret may be a part of another.
fn merge(known: &mut Vec<Secret>, more: impl IntoIterator<Item = Secret>) {
    known.extend(more);
    known.sort_by(|a, b| (Reverse(a.expose().len()), a.expose()).cmp(&(Reverse(b.expose().len()), b.expose())));
    known.dedup();
}

fn blank_out(secrets: &[Secret], text: &str) -> String {
    let present = secrets.iter().filter(|secret| text.contains(secret.expose()));
    present.fold(text.into(), |text, secret| secret.redact(&text))
}

/// A value with text in it that came from outside.
pub trait Redact {
    fn redact(&mut self, config: &Config);
}

impl Redact for String {
    fn redact(&mut self, config: &Config) {
        if config.secrets.iter().any(|secret| self.contains(secret.expose())) {
            *self = config.redact(self);
        }
    }
}

impl<T: Redact> Redact for Option<T> {
    fn redact(&mut self, config: &Config) {
        self.iter_mut().for_each(|it| it.redact(config));
    }
}

impl<T: Redact> Redact for Vec<T> {
    fn redact(&mut self, config: &Config) {
        self.iter_mut().for_each(|it| it.redact(config));
    }
}

impl Redact for Notice {
    fn redact(&mut self, config: &Config) {
        *self = std::mem::take(self).map_text(&|text| config.redact(text));
    }
}

impl Redact for Received {
    fn redact(&mut self, config: &Config) {
        self.text.redact(config);
        self.quote.iter_mut().for_each(|quote| quote.text.redact(config));
    }
}

impl Redact for Inbound {
    fn redact(&mut self, config: &Config) {
        self.text.redact(config);
        for earlier in &mut self.history {
            if let Body::Input(Input { text, .. }) | Body::Reply(Reply { text, .. }) = earlier {
                text.redact(config);
            }
        }
    }
}

impl Redact for Input {
    fn redact(&mut self, config: &Config) {
        self.text.redact(config);
    }
}

impl Redact for Media {
    fn redact(&mut self, config: &Config) {
        self.problems.redact(config);
        self.unsent.redact(config);
    }
}

impl Redact for ToolOutput {
    fn redact(&mut self, config: &Config) {
        match self {
            Self::Text(text) | Self::Pictures(text, _) | Self::Error(text) => text.redact(config),
            Self::Action(Action::Background(action)) => action.text.redact(config),
            Self::Action(Action::Ask(ask)) => {
                ask.question.redact(config);
                ask.options.redact(config);
            }
            // The others hold only their caller's arguments. A model is shown no secret, and a task is redacted at its start.
            Self::Action(_) => {}
        }
    }
}
