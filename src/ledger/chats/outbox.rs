//! The outbox. A letter is written in the commit of the message that it carries, and stays until it is delivered.

use crate::{
    domain::*,
    ledger::{Result, Txn},
    store::tables::{MISHAPS, OUTBOX, REQUESTS},
};

const MISHAPS_KEPT: usize = 50;
const STATUS_LINES: usize = 10;
const STATUS_LINE_CHARS: usize = 160;

impl Txn {
    /// Queues a chat's new message for its platform, if it has one.
    pub(in crate::ledger) fn mail(&mut self, chat: &Address, message: &ChatMessage) -> Result<()> {
        if chat.is_built_in() || message.kind == MessageKind::User {
            return Ok(());
        }
        let request = message.request.map_or(Ok(None), |id| REQUESTS.get(self, &id))?;
        let mut letter = self.letter(chat, &message.text);
        letter.files = message.files.clone();
        if let Some(request) = request {
            letter.progress.reply_to = request.origin.message_id.filter(|_| chat.kind != PeerKind::Direct);
            if message.progress {
                (letter.kind, letter.text) = (LetterKind::Status(request.id), self.update_status(request.id, message)?);
            } else if message.kind == MessageKind::Reply {
                // A task's message is its own agent's. The bot stands for the chat's agent, so any other says who it is.
                let author =
                    if message.task.is_some() { message.sender.as_str().into() } else { request.agent.clone() };
                let stands_in = request.fallback.is_some() || author != request.agent;
                if let Some(agent) = self.config.agents.get(&author).filter(|_| stands_in) {
                    letter.text = format!("**{}**\n\n{}", agent.display_name(), letter.text);
                }
                letter.kind = LetterKind::Reply { request: request.id, author };
            }
        }
        self.queue(letter);
        Ok(())
    }

    pub(super) fn letter(&mut self, chat: &Address, text: &str) -> Letter {
        Letter {
            number: self.serial(),
            chat: chat.clone(),
            kind: LetterKind::Notice,
            text: text.into(),
            files: Vec::new(),
            queued: self.now.at,
            seed: uuid::Uuid::new_v4(),
            progress: Progress::default(),
        }
    }

    pub(super) fn queue(&mut self, letter: Letter) {
        self.effects.push(Effect::Chat(letter.chat.clone(), Way::Out));
        self.put(&OUTBOX, &(letter.chat.clone(), letter.number), letter);
    }

    /// Works a progress notice into its request's status message, and gives that message's new text.
    fn update_status(&mut self, request: RequestId, notice: &ChatMessage) -> Result<String> {
        let line = text::clip(notice.text.trim(), if notice.task.is_some() { STATUS_LINE_CHARS } else { 1000 }).into();
        self.edit(&REQUESTS, &request, |request| {
            let lines = &mut request.status.lines;
            // A word on the whole request sums up its tasks, and is outdated by the next word on any of them.
            lines.retain(|(task, _)| task.is_some());
            match lines.iter_mut().find(|(task, _)| *task == notice.task) {
                Some((_, old)) => *old = line,
                None => lines.push((notice.task, line)),
            }
            lines.drain(..lines.len().saturating_sub(STATUS_LINES));
            lines.iter().map(|(_, line)| line.as_str()).collect::<Vec<_>>().join("\n")
        })
    }

    /// The letter whose turn it is. Going through the writer means that its commit is already on disk.
    pub fn next_letter(&mut self, chat: &Address) -> Result<Option<Letter>> {
        loop {
            let mut letters = OUTBOX.scan(chat).limit(2).read(self)?.into_iter();
            let (Some(first), second) = (letters.next(), letters.next()) else { return Ok(None) };
            let LetterKind::Status(id) = first.kind else { return Ok(Some(first)) };
            let request = REQUESTS.get(self, &id)?;
            let pointless = request.is_none_or(|request| request.outcome.is_some() && request.status.id.is_none());
            let outdated = second.is_some_and(|second| second.kind == first.kind) && first.progress.doubt.is_none();
            if !pointless && !outdated {
                return Ok(Some(first));
            }
            self.delete(&OUTBOX, &(chat.clone(), first.number));
        }
    }

    /// Records how far a letter has got, before an attempt and after it.
    pub fn record_progress(&mut self, chat: &Address, number: u64, progress: Progress) -> Result<()> {
        self.sync();
        let posted = progress.posted.clone();
        let before = self.edit(&OUTBOX, &(chat.clone(), number), |it| std::mem::replace(&mut it.progress, progress))?;
        posted.filter(|id| before.posted.as_ref() != Some(id)).map_or(Ok(()), |id| self.remember_post(chat, &id))
    }

    /// Ends a letter's delivery.
    pub fn close_letter(&mut self, chat: &Address, number: u64, progress: Progress) -> Result<()> {
        self.record_progress(chat, number, progress)?;
        let key = (chat.clone(), number);
        let letter = OUTBOX.need(self, &key)?;
        self.delete(&OUTBOX, &key);
        match (&letter.kind, &letter.progress.posted) {
            (LetterKind::Status(request), Some(id)) if !id.is_empty() && REQUESTS.get(self, request)?.is_some() => {
                self.edit(&REQUESTS, request, |request| request.status.id = Some(id.clone()))
            }
            (LetterKind::Reply { request, author }, Some(_)) => self.pass_the_word(&letter, *request, author),
            _ => Ok(()),
        }
    }

    pub fn record_mishap(&mut self, mishap: Mishap) -> Result<()> {
        let mut mishaps = MISHAPS.get(self, &())?.unwrap_or_default();
        mishaps.push(mishap);
        mishaps.drain(..mishaps.len().saturating_sub(MISHAPS_KEPT));
        self.put(&MISHAPS, &(), mishaps);
        Ok(())
    }
}
