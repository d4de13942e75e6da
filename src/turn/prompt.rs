//! The one place that turns a journal into a model request.
//!
//! What it makes of an entry depends only on that entry, its round and the size of the window. So the start of a
//! request stays the same from call to call, and providers can cache it.

use super::{clock::Clock, gallery::Gallery, preamble::preamble};
use crate::{
    adapters::model::Message,
    config::{Config, Model},
    domain::*,
    ledger::{Audience, briefing},
    store::{Store, StoreError},
    tools::{Scope, Toolbox},
    workspace::WorkspaceError,
};

/// Tokens of one tool result, however large the window. A whole page of `read` fits.
const RESULT_TOKENS: u64 = 13_000;

pub fn system(scope: &Scope, audience: &Audience, toolbox: &Toolbox) -> Result<String, WorkspaceError> {
    Ok(format!(
        "{}\n\n{}",
        preamble(scope, audience, toolbox),
        scope.workspace.instructions()?
    )
    .trim_end()
    .into())
}

/// What changes from call to call.
pub fn tail(store: &Store, session: &Session) -> Result<Option<String>, StoreError> {
    Ok(briefing::open_tasks(store, session)?.map(|open| format!("[Runtime] {open}")))
}

/// Tokens that a request may have, leaving some for the reply and for what the estimate misses.
pub fn room(config: &Config, model: &Model) -> u64 {
    let window = model.context_window;
    let reserve = config.compaction.reserve_tokens.unwrap_or(window / 5);
    window - reserve.max(model.max_tokens.unwrap_or(0)).min(window / 2)
}

/// How a journal is shown to one model.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// Tokens that a request may have.
    pub room: u64,
    pub gallery: &'a Gallery,
    /// The model can page through what was cut.
    pub can_read: bool,
    /// It can make files, and so needs to know its folder.
    pub can_write: bool,
    /// The zone in which it is told the time. A rehearsal is not told.
    pub zone: Option<&'a jiff::tz::TimeZone>,
}

impl View<'_> {
    /// The messages for a session's window, each with the `seq` of its entry. The latest summary comes first, then
    /// `opening`: the entry that started the job, if compaction has dropped it.
    pub fn messages(&self, entries: &[Entry], opening: Option<&Entry>) -> Vec<(u64, Message)> {
        let summary = entries.iter().rfind(|entry| matches!(entry.body, Body::Summary(_)));
        let mut messages = Vec::with_capacity(entries.len() + 2);
        messages.extend(summary.map(|it| {
            (
                0,
                Message::user(format!("[Summary of what came before]\n{}", it.body.text())),
            )
        }));
        let (mut calls, mut clock) = (1, self.zone.map(Clock::new));
        for entry in opening.into_iter().chain(entries) {
            let mut message = match &entry.body {
                Body::Input(_) => {
                    let share = if opening.is_some_and(|it| it.seq == entry.seq) {
                        4
                    } else {
                        2
                    };
                    let (text, images) = self.gallery.add_to(entry.seq, self.preview(entry, self.room / share));
                    Message::User { text, images }
                }
                // Providers refuse an assistant's message with nothing in it.
                Body::Reply(reply) if reply.calls.is_empty() && reply.text.trim().is_empty() => continue,
                Body::Reply(reply) => {
                    calls = reply.calls.len().max(1) as u64;
                    Message::Assistant(reply.clone())
                }
                Body::Result(ToolResult {
                    call_id,
                    name,
                    is_error,
                    ..
                }) => {
                    let text = self.preview(entry, RESULT_TOKENS.min(self.room / 3 / calls));
                    let (text, images) = self.gallery.add_to(entry.seq, text);
                    let (call_id, name) = (call_id.clone(), name.clone());
                    Message::Tool(
                        ToolResult {
                            call_id,
                            name,
                            text,
                            is_error: *is_error,
                            pictures: Vec::new(),
                        },
                        images,
                    )
                }
                Body::Summary(_) | Body::Picture(_) | Body::Reset => continue,
            };
            if let Message::User { text, .. } | Message::Tool(ToolResult { text, .. }, _) = &mut message
                && let Some(footer) = clock.as_mut().and_then(|clock| clock.footer(entry, self.can_write))
            {
                text.extend(["\n", &footer]);
            }
            if messages.is_empty() && !matches!(message, Message::User { .. }) {
                messages.push((0, Message::user("[The conversation begins]")));
            }
            messages.push((entry.seq, message));
        }
        messages
    }

    /// An entry's text, or as much as `tokens` allow and how to get the rest.
    fn preview(&self, entry: &Entry, tokens: u64) -> String {
        let (start, rest) = text::split_tokens(entry.body.text(), tokens.max(50));
        if rest.is_empty() {
            return start.into();
        }
        let more = rest.chars().count();
        if self.can_read {
            let (seq, offset) = (entry.seq, start.chars().count());
            format!(
                "{start}\n[Preview. {more} more characters: read path \"{JOURNAL_PATH}{seq}\" with offset {offset}]"
            )
        } else {
            format!("{start}\n[Preview. {more} more characters did not fit.]")
        }
    }
}
