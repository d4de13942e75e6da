//! Making room: the older part of a session becomes a summary. The journal keeps every word.

use super::{
    Runner, Stop,
    prompt::{self, View, WORDS},
    shrink,
};
use crate::{
    adapters::model::{Message, ModelError, Prompt},
    config::Model,
    domain::*,
    ledger::Command,
    prompts::page,
    tools::{self, Toolbox},
};

/// Lets an agent keep something for good without a model call of its own.
const KEEP: &str = "[Keep]";

/// A summary to be made.
struct Plan<'a> {
    old: &'a [(u64, Message)],
    /// The first entry that stays.
    window: u64,
    /// Tokens that the summary may have.
    limit: u64,
    /// The request does not fit without it.
    needed: bool,
}

impl Runner<'_> {
    /// Compacts a request of `size` tokens. It does nothing if there is nothing that could go.
    pub(super) async fn compact(
        &mut self,
        model: &Model,
        view: View<'_>,
        size: u64,
    ) -> Result<Result<(), ModelError>, Stop> {
        let messages = self.messages(view);
        let history: u64 = messages.iter().map(|(_, message)| message.estimate_tokens()).sum();
        let free = view.room.saturating_sub(size.saturating_sub(history));
        let keep = self.scope.config.compaction.keep_recent_tokens.unwrap_or(20_000);
        let (old, recent) = messages.split_at(first_kept(&messages, keep.min(free / 3), view.room / 2 + 100));
        let plan = Plan {
            old,
            window: recent.first().map_or(self.session.entries + 1, |(seq, _)| *seq),
            limit: (free / 4).max(100),
            needed: true,
        };
        self.summarise(model, view.room, plan).await
    }

    /// As a job starts, summarises old requests that cost more to carry along than a summary does, or all of them
    /// after `/compact`. If the model fails at that, they stay, and the job goes on.
    pub(super) async fn summarise_if_due(&mut self, toolbox: &Toolbox) -> Result<(), Stop> {
        let (config, agent) = (self.scope.config.clone(), self.scope.agent.clone());
        let starts = self.entries.last().is_some_and(|last| last.seq == self.opening) && self.awaited().is_none();
        let window = match self.asked_to_compact() {
            _ if !starts => None,
            Some(_) => Some(self.opening),
            None => shrink::summary_due(&self.session, &self.entries).filter(|_| config.compaction.enabled),
        };
        let Some(window) = window else {
            return Ok(());
        };
        let Ok(models) = agent.models_for(self.scope.delegated) else {
            return Ok(());
        };
        let model = &self.attempts(models).model().clone();
        let room = prompt::room(&config, model);
        let gallery = self.gallery(model, room).await?;
        let mut old = self.messages(View::new(Some(model), room, &gallery, toolbox, &config.timezone));
        old.retain(|(seq, _)| *seq < window);
        let plan = Plan {
            old: &old,
            window,
            limit: room / 8,
            needed: false,
        };
        let _permit = self.model_permit(model).await?;
        self.summarise(model, room, plan).await.map(drop)
    }

    async fn summarise(&mut self, model: &Model, room: u64, plan: Plan<'_>) -> Result<Result<(), ModelError>, Stop> {
        let stays_anyway = |seq: u64| seq < self.session.window.max(1) || seq == self.opening;
        if plan.old.iter().all(|(seq, _)| stays_anyway(*seq)) {
            return Ok(Ok(()));
        }
        let transcript = transcript(plan.old, room * 3 / 4);
        let prompt = Prompt {
            system: self.summary_instructions(),
            messages: vec![Message::user(&transcript)],
            ..Prompt::default()
        };
        let reply = match self.call(model, &prompt, prompt.estimate_tokens(), false).await? {
            Ok(reply) => reply,
            Err(error) => return Ok(Err(error)),
        };
        let spend = model.spend(reply.usage);
        let summary = match reply.text.trim() {
            // The start of the transcript beats nothing.
            "" if plan.needed => &transcript,
            "" => {
                let error = "the model gave an empty summary".into();
                return self.write(Command::CallFailed { error, used: spend }).await.map(Ok);
            }
            summary => summary,
        };
        self.remember(&reply.text).await;
        let (summary, window) = (text::split_tokens(summary, plan.limit).0.to_string(), plan.window);
        self.write(Command::Compact { summary, window, spend }).await?;
        tracing::info!(window, "the session was compacted");
        self.catch_up().map(Ok)
    }

    fn summary_instructions(&self) -> String {
        let mut instructions = WORDS.part("summarise").to_string();
        if self.scope.config.compaction.memory_flush {
            instructions.extend([" ", &WORDS.fill("keep", &[("marker", &KEEP)])]);
        }
        if let Some(asked) = self.asked_to_compact().filter(|asked| !asked.focus.is_empty()) {
            instructions.extend(["\n", &WORDS.fill("focus", &[("focus", &asked.focus)])]);
        }
        instructions
    }

    fn asked_to_compact(&self) -> Option<&CompactRequest> {
        let asked = self.session.choices.compact.as_ref();
        asked.filter(|asked| asked.through >= self.session.window)
    }

    /// Adds to MEMORY.md what a summary marks as lasting.
    async fn remember(&self, summary: &str) {
        let lasting = summary.split_once(KEEP).map_or("", |(_, it)| it).trim().to_string();
        if self.scope.config.compaction.memory_flush
            && !lasting.is_empty()
            && let Err(error) = tools::blocking(&self.scope, move |workspace, _| workspace.keep(&lasting)).await
        {
            tracing::warn!("MEMORY.md was not updated before compaction: {error}");
        }
    }
}

/// Where the messages that stay begin: as many as `keep` tokens hold, and never between a call and its results.
/// The last round stays too if it is within `at_most`, as the model has not seen it yet.
fn first_kept(messages: &[(u64, Message)], keep: u64, at_most: u64) -> usize {
    let (mut cut, mut tokens) = (messages.len(), 0);
    for (index, (_, message)) in messages.iter().enumerate().rev() {
        tokens += message.estimate_tokens();
        if tokens > if cut == messages.len() { at_most.max(keep) } else { keep } {
            break;
        }
        if !matches!(message, Message::Tool(..)) {
            cut = index;
        }
    }
    cut
}

/// Messages as plain text of about `tokens`. The longest are shortened first.
fn transcript(messages: &[(u64, Message)], tokens: u64) -> String {
    let lines: Vec<String> = messages.iter().map(|(_, message)| line(message)).collect();
    let mut sizes: Vec<u64> = lines.iter().map(|line| text::estimate_tokens(line)).collect();
    sizes.sort_unstable();
    let (mut left, mut share) = (tokens, tokens);
    for (index, size) in sizes.iter().enumerate() {
        share = left / (sizes.len() - index) as u64;
        if *size > share {
            break;
        }
        left -= size;
    }
    lines
        .iter()
        .map(|line| text::split_tokens(line, share.max(1)).0)
        .collect::<Vec<_>>()
        .join("\n")
}

fn line(message: &Message) -> String {
    match message {
        Message::User { text, .. } => format!("Input: {text}"),
        Message::Tool(result, _) => {
            page!("history").fill("result line", &[("tool", &result.name), ("text", &result.text)])
        }
        Message::Assistant(reply) => {
            let calls = reply
                .calls
                .iter()
                .map(|call| format!(" [{} {}]", call.name, call.arguments));
            format!("You: {}{}", reply.text, calls.collect::<String>())
        }
    }
}
