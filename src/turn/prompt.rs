//! The one place that turns a journal into a model request.
//!
//! A request is the system prompt, the tools, the journal as [`shrink`] shows it, and a tail. All but the tail follow
//! from the session and its journal, and seldom change. So providers can cache the start of a request.

use std::sync::Arc;

use indexmap::IndexSet;
use jiff::tz::TimeZone;

use super::{
    clock::Clock,
    gallery::Gallery,
    preamble::preamble,
    shrink::{self, Part},
};
use crate::{
    adapters::model::{Image, Message, signs_whole_prompt},
    config::{Agent, Config, Model, Window},
    domain::*,
    ledger::{Audience, briefing},
    prompts::{Page, page},
    store::{Store, StoreError},
    tools::{Scope, Toolbox, journal_reader},
    workspace::WorkspaceError,
};

pub(super) const WORDS: Page = page!("history");
/// Tokens of one tool result, however large the window. A whole page of `read` fits.
pub(super) const RESULT_TOKENS: u64 = 13_000;
/// Tokens of a request, unless the config gives a window. Each step pays for the whole request again, many models cost
/// twice as much past this size, and an account's limit on tokens a minute may not admit more.
const USUAL_ROOM: u64 = 200_000;
/// Tools, tasks or files that one line names.
const LISTED: usize = 8;

/// The agent on the model and at the thinking level that the session, or the message `opening`, has chosen.
pub fn agent(agent: &Arc<Agent>, session: &Session, opening: Option<&Entry>) -> Arc<Agent> {
    let inline = opening.and_then(|entry| match &entry.body {
        Body::Input(input) => input.thinking,
        _ => None,
    });
    agent.with_choices(session.choices.model.as_deref(), inline.or(session.choices.thinking))
}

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
    let window = model.window();
    let reserve = config.compaction.reserve_tokens.unwrap_or(window / 5);
    let room = window - reserve.max(model.max_tokens.unwrap_or(0)).min(window / 2);
    match model.context_window {
        Window::Unset { cap: u64::MAX, .. } => room.min(USUAL_ROOM),
        _ => room,
    }
}

/// The tools to offer with these messages. An agent that may not read files can still read what was left out.
pub fn tools(toolbox: &Toolbox, messages: &[Message]) -> Arc<[ToolSpec]> {
    let names_a_path = |message: &Message| match message {
        Message::User { text, .. } | Message::Assistant(Reply { text, .. }) => text.contains(JOURNAL_PATH),
        Message::Tool(result, _) => result.text.contains(JOURNAL_PATH),
    };
    if toolbox.has("read") || toolbox.specs.is_empty() || !messages.iter().any(names_a_path) {
        return toolbox.specs.clone();
    }
    toolbox.specs.iter().cloned().chain([journal_reader()]).collect()
}

/// How a journal is shown to one model.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// Tokens that a request may have.
    pub room: u64,
    pub gallery: &'a Gallery,
    /// The model can read back what is left out. One that has no tools cannot, so nothing is shrunk for it.
    pub can_read: bool,
    /// It can make files, and so needs to know its folder.
    pub can_write: bool,
    /// Its thinking is signed against all that came before.
    pub signs_history: bool,
    /// The zone in which it is told the time. A rehearsal is not told.
    pub zone: Option<&'a TimeZone>,
}

impl<'a> View<'a> {
    pub fn new(model: Option<&Model>, room: u64, gallery: &'a Gallery, toolbox: &Toolbox, zone: &'a TimeZone) -> Self {
        Self {
            room,
            gallery,
            can_read: !toolbox.specs.is_empty(),
            can_write: toolbox.makes_files(),
            signs_history: model.is_some_and(signs_whole_prompt),
            zone: Some(zone),
        }
    }

    /// The messages for a session's window, each with the `seq` of its entry. The latest summary comes first, then
    /// `opening`: the entry that started the job, if compaction has dropped it.
    pub fn messages(&self, session: &Session, entries: &[Entry], opening: Option<&Entry>) -> Vec<(u64, Message)> {
        let mut writer = Writer {
            view: self,
            messages: Vec::with_capacity(entries.len() + 2),
            clock: self.zone.map(Clock::new),
            calls: 1,
        };
        if let Some(summary) = entries.iter().rfind(|entry| matches!(entry.body, Body::Summary(_))) {
            writer.summary(session, summary.body.text());
        }
        if let Some(opening) = opening {
            writer.input(opening, self.room / 4, self.can_write);
        }
        for part in shrink::parts(self, session, entries) {
            match part {
                Part::Whole(entry) => writer.whole(entry),
                Part::Old(entry) => writer.input(entry, self.room / 2, false),
                Part::Line(entry) => writer.line(entry),
                Part::Start(entry) => writer.start(entry),
                Part::Steps(entries) => writer.steps(entries),
            }
        }
        writer.messages
    }
}

/// Words the parts of a journal, in order.
struct Writer<'a> {
    view: &'a View<'a>,
    messages: Vec<(u64, Message)>,
    clock: Option<Clock<'a>>,
    /// Of the last reply. Their results share its room.
    calls: u64,
}

impl Writer<'_> {
    fn summary(&mut self, session: &Session, summary: &str) {
        let mut text = WORDS.fill("summary", &[("summary", &summary)]);
        if self.view.can_read {
            let path = JournalPath::Range(session.reset_at + 1, session.window.saturating_sub(1));
            text.extend(["\n", &WORDS.fill("summarised", &[("path", &path)])]);
        }
        self.push(0, Message::user(text));
    }

    fn whole(&mut self, entry: &Entry) {
        match &entry.body {
            Body::Input(_) => self.input(entry, self.view.room / 2, self.view.can_write),
            // Providers refuse an assistant's message with nothing in it.
            Body::Reply(reply) if reply.calls.is_empty() && reply.text.trim().is_empty() => {}
            Body::Reply(reply) => {
                self.calls = reply.calls.len().max(1) as u64;
                self.push(entry.seq, Message::Assistant(reply.clone()));
            }
            Body::Result(result) => {
                let (text, images) = self.shown(entry, RESULT_TOKENS.min(self.view.room / 3 / self.calls), false);
                self.push(entry.seq, Message::Tool(with_text(result, text), images));
            }
            Body::Summary(_) | Body::Picture(_) | Body::Reset => {}
        }
    }

    fn input(&mut self, entry: &Entry, tokens: u64, names_folder: bool) {
        let (text, images) = self.shown(entry, tokens, names_folder);
        self.push(entry.seq, Message::User { text, images });
    }

    fn line(&mut self, entry: &Entry) {
        let path = JournalPath::Entry(entry.seq);
        let message = if let Body::Result(result) = &entry.body {
            Message::Tool(with_text(result, WORDS.fill("output", &[("path", &path)])), Vec::new())
        } else {
            let tasks = listed(entry.body.reports().iter().map(TaskId::to_string));
            let line = WORDS.fill("reports", &[("tasks", &tasks), ("path", &path)]);
            Message::user(line + &files(std::slice::from_ref(entry)))
        };
        self.push(entry.seq, message);
    }

    /// It goes without its reasoning, which holds the whole text again.
    fn start(&mut self, entry: &Entry) {
        let start = text::split_tokens(entry.body.text().trim_start(), shrink::ANSWER_START).0;
        let rest = WORDS.fill("rest", &[("path", &JournalPath::Entry(entry.seq))]);
        let reply = Reply {
            text: format!("{start}{rest}"),
            ..Reply::default()
        };
        self.push(entry.seq, Message::Assistant(reply));
    }

    /// The line is the runtime's. In the model's own mouth it would teach it to write such lines for calls.
    fn steps(&mut self, entries: &[Entry]) {
        let (first, last) = (entries[0].seq, entries[entries.len() - 1].seq);
        let calls = entries.iter().flat_map(|entry| entry.body.calls());
        let tasks = entries.iter().flat_map(|entry| entry.body.reports());
        let steps = listed(calls.map(|call| call.name.clone()).chain(tasks.map(TaskId::to_string)));
        let path = JournalPath::Range(first, last);
        let line = WORDS.fill("steps", &[("steps", &steps), ("path", &path)]) + &files(entries);
        match self.messages.last_mut() {
            Some((_, Message::User { text, .. })) => text.extend(["\n", &line]),
            _ => self.push(first, Message::user(line)),
        }
    }

    /// Up to `tokens` of an entry's text, with its pictures and the time.
    fn shown(&mut self, entry: &Entry, tokens: u64, names_folder: bool) -> (String, Vec<Image>) {
        let (mut text, images) = self.view.gallery.add_to(entry.seq, self.preview(entry, tokens));
        if let Some(footer) = self.clock.as_mut().and_then(|clock| clock.footer(entry, names_folder)) {
            text.extend(["\n", &footer]);
        }
        (text, images)
    }

    /// An entry's text, or as much as `tokens` allow and how to get the rest.
    fn preview(&self, entry: &Entry, tokens: u64) -> String {
        let (start, rest) = text::split_tokens(entry.body.text(), tokens.max(50));
        if rest.is_empty() {
            return start.into();
        }
        let (more, offset) = (rest.chars().count(), start.chars().count());
        let note = WORDS.fill(
            if self.view.can_read {
                "preview"
            } else {
                page!("messages").part("cut")
            },
            &[
                ("more", &more),
                ("path", &JournalPath::Entry(entry.seq)),
                ("offset", &offset),
            ],
        );
        format!("{start}\n{note}")
    }

    /// Providers want a user's message first.
    fn push(&mut self, seq: u64, message: Message) {
        if self.messages.is_empty() && !matches!(message, Message::User { .. }) {
            self.messages.push((0, Message::user(WORDS.part("begins"))));
        }
        self.messages.push((seq, message));
    }
}

fn with_text(result: &ToolResult, text: String) -> ToolResult {
    ToolResult {
        call_id: result.call_id.clone(),
        name: result.name.clone(),
        text,
        is_error: result.is_error,
        pictures: Vec::new(),
    }
}

/// A further line that names the files which came with these entries, if any did.
fn files(entries: &[Entry]) -> String {
    let files = entries.iter().flat_map(|entry| entry.body.files());
    match listed(files.map(|file| file.path.clone())) {
        paths if paths.is_empty() => paths,
        paths => format!("\n{}", WORDS.fill("files", &[("paths", &paths)])),
    }
}

/// The first few, each once.
fn listed(names: impl Iterator<Item = String>) -> String {
    let names = IndexSet::<String>::from_iter(names);
    let shown = names.iter().take(LISTED).map(String::as_str);
    Vec::from_iter(shown.chain((names.len() > LISTED).then_some("…"))).join(", ")
}
