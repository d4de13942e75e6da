//! Making room: the older part of a session becomes a summary. The journal keeps every word.

use super::{Runner, Stop, prompt::View};
use crate::{
    adapters::model::{Message, ModelError, Prompt},
    config::Model,
    domain::*,
    ledger::Command,
    tools,
};

const SUMMARISE: &str = "Summarise the conversation below so that you can carry on from the summary alone. Keep who \
                         asked for what, decisions, facts, figures, file paths, task ids and what is still to do. Be \
                         brief, and write in the conversation's language.";
/// Lets an agent keep something for good without a model call of its own.
const KEEP: &str = "[Keep]";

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
        let keep = self
            .scope
            .config
            .compaction
            .keep_recent_tokens
            .unwrap_or(20_000)
            .min(free / 3);
        let cut = first_kept(&messages, keep, view.room / 2 + 100);
        let (old, recent) = messages.split_at(cut);
        if old
            .iter()
            .all(|(seq, _)| *seq < self.session.window.max(1) || *seq == self.opening)
        {
            return Ok(Ok(()));
        }
        let window = recent.first().map_or(self.session.entries + 1, |(seq, _)| *seq);
        let remembers = self.scope.config.compaction.memory_flush;
        let mut system = SUMMARISE.to_string();
        if remembers {
            system +=
                &format!(" If something should be remembered for good, end with a line {KEEP} and list it there.");
        }
        let transcript = transcript(old, view.room * 3 / 4);
        let prompt = Prompt {
            system,
            messages: vec![Message::user(&transcript)],
            ..Prompt::default()
        };
        let reply = match self.call(model, &prompt, prompt.estimate_tokens(), false).await? {
            Ok(reply) => reply,
            Err(error) => return Ok(Err(error)),
        };
        if let Some((_, lasting)) = reply
            .text
            .split_once(KEEP)
            .filter(|(_, it)| remembers && !it.trim().is_empty())
        {
            let lasting = lasting.trim().to_string();
            if let Err(error) = tools::blocking(&self.scope, move |workspace, _| workspace.keep(&lasting)).await {
                tracing::warn!("MEMORY.md was not updated before compaction: {error}");
            }
        }
        // A model that gives no summary leaves the start of the transcript, which beats nothing.
        let summary = if reply.text.trim().is_empty() {
            &transcript
        } else {
            &reply.text
        };
        let summary = text::split_tokens(summary, (free / 4).max(100)).0.to_string();
        let spend = Spend::of_call(reply.usage, model.price);
        self.write(Command::Compact { summary, window, spend }).await?;
        tracing::info!(window, "the session was compacted");
        self.catch_up().map(Ok)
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
        Message::Tool(result, _) => format!("Result of {}: {}", result.name, result.text),
        Message::Assistant(reply) => {
            let calls = reply
                .calls
                .iter()
                .map(|call| format!(" [{} {}]", call.name, call.arguments));
            format!("You: {}{}", reply.text, calls.collect::<String>())
        }
    }
}
