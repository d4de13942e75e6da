//! The one place that turns a journal into a model request.
//!
//! What it makes of an entry depends only on that entry, its round and the size of the window. So the start of a
//! request stays the same from call to call, and providers can cache it.

use crate::{
    config::{Config, Model},
    domain::*,
    ledger::briefing,
    model::{Image, Message},
    store::{Store, StoreError},
    tools::Scope,
    workspace::{Blobs, WorkspaceError},
};

/// Tokens of one tool result, however large the window. A whole page of `read` fits.
const RESULT_TOKENS: u64 = 13_000;
/// The largest image that every provider takes.
const IMAGE_BYTES: u64 = 3_750_000;

/// What the runtime tells an agent before its own files.
pub fn preamble(scope: &Scope) -> String {
    let (id, name) = (scope.agent.id.as_str(), scope.agent.display_name());
    let who = if name == id { id.into() } else { format!("{name} ({id})") };
    let role = match scope.origin.address.kind {
        _ if scope.delegated => "Do the task yourself and end with task_report. Never claim what you did not do.",
        PeerKind::Direct => "Check the results of tasks you delegate, then give the final answer.",
        _ => "You are in a group chat. Check the results of tasks you delegate, then give the final answer.",
    };
    let today = scope.config.timezone.to_datetime(Timestamp::now()).date();
    let theme =
        scope.agent.identity.theme.as_ref().map(|theme| format!("\nYour character: {theme}")).unwrap_or_default();
    format!("You are {who}, an agent in a team. {role} Today is {today}.{theme}")
}

pub fn system(scope: &Scope) -> Result<String, WorkspaceError> {
    Ok(format!("{}\n\n{}", preamble(scope), scope.workspace.instructions()?).trim_end().into())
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

/// Whether a file's name and size are those of a picture that a model could be shown.
pub fn may_be_image(file: &FileRef) -> bool {
    file.bytes <= IMAGE_BYTES && mime_guess::from_path(&file.name).first().is_some_and(|kind| kind.type_() == "image")
}

/// How a journal is shown to one model.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// Tokens that a request may have.
    pub room: u64,
    /// Where images come from, if the model takes them.
    pub images: Option<&'a Blobs>,
    /// The model can page through what was cut.
    pub can_read: bool,
}

impl View<'_> {
    /// The messages for a session's window, each with the `seq` of its entry. The latest summary comes first, then
    /// `opening`: the entry that started the job, if compaction has dropped it.
    pub fn messages(&self, entries: &[Entry], opening: Option<&Entry>) -> Vec<(u64, Message)> {
        let summary = entries.iter().rfind(|entry| matches!(entry.body, Body::Summary(_)));
        let mut messages = Vec::with_capacity(entries.len() + 2);
        messages
            .extend(summary.map(|it| (0, Message::user(format!("[Summary of what came before]\n{}", it.body.text())))));
        let mut calls = 1;
        for entry in opening.into_iter().chain(entries) {
            let message = match &entry.body {
                Body::Input(input) => Message::User {
                    text: self
                        .preview(entry, self.room / if opening.is_some_and(|it| it.seq == entry.seq) { 4 } else { 2 }),
                    images: input.files.iter().filter_map(|file| self.image(&file.file)).collect(),
                },
                // Providers refuse an assistant's message with nothing in it.
                Body::Reply(reply) if reply.calls.is_empty() && reply.text.trim().is_empty() => continue,
                Body::Reply(reply) => {
                    calls = reply.calls.len().max(1) as u64;
                    Message::Assistant(reply.clone())
                }
                Body::Result(ToolResult { call_id, name, is_error, .. }) => Message::Tool(ToolResult {
                    call_id: call_id.clone(),
                    name: name.clone(),
                    text: self.preview(entry, RESULT_TOKENS.min(self.room / 3 / calls)),
                    is_error: *is_error,
                }),
                Body::Summary(_) | Body::Reset => continue,
            };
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

    /// The content decides, because providers refuse a picture that is not what it claims to be.
    fn image(&self, file: &FileRef) -> Option<Image> {
        let data = self.images.filter(|_| may_be_image(file))?.read(file).ok()?;
        Some(Image { media_type: format!("image/{}", picture_format(&data)?), data })
    }
}
