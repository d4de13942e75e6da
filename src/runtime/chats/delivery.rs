//! Delivers a chat's outbox, part by part.
//!
//! A part is marked as in doubt on disk before it is sent. Where the platform honours keys, a part in doubt is simply
//! sent again. Elsewhere the choice is between a repeat and a loss, so it is sent once more and says that it may be one.

use std::time::Duration;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::{backoff, pump::Pump};
use crate::{
    adapters::channels::{Content, Failure, Markup, Outgoing, Style, markdown::Document},
    clock,
    domain::*,
    ledger::{self, LedgerError},
    notices::ChatNotice,
    store::tables::REQUESTS,
};

/// Every part leaves room for the label of a possible repeat, so that it is cut in the same place with and without.
const LABEL_ROOM: usize = 32;

/// Delivers the chat's next item, and says whether to go on to another.
pub(super) async fn next(pump: &Pump, chat: &Address) -> Result<bool, LedgerError> {
    let address = chat.clone();
    let take = move |txn: &mut ledger::Txn| ledger::chats::outbox::next_item(txn, &address);
    let Some(item) = pump.runtime.ledger().apply(take).await? else {
        return Ok(false);
    };
    let delivery = Delivery {
        pump,
        document: Document::parse(&item.text),
        progress: item.progress.clone(),
        item,
        failures: 0,
    };
    delivery.run().await
}

struct Delivery<'a> {
    pump: &'a Pump,
    item: OutboxItem,
    document: Document,
    progress: Progress,
    /// In a row.
    failures: u32,
}

enum Piece {
    /// With the offset of the next.
    Text(String, Markup, usize),
    File(FileRef),
}

/// What to do after an attempt.
enum Then {
    GoOn,
    Wait(Duration),
    /// Until the chat is woken.
    Suspend,
}

impl Delivery<'_> {
    async fn run(mut self) -> Result<bool, LedgerError> {
        let Pump { runtime, running, stop } = self.pump;
        let rules = running.channel.rules();
        let mut piece = self.piece().filter(|_| rules.edits || !self.is_status());
        while let Some(current) = piece {
            if stop
                .run_until_cancelled(running.pacer.wait(rules, &self.item.chat))
                .await
                .is_none()
            {
                return Ok(false);
            }
            let then = self.attempt(&current).await?;
            piece = self.piece();
            if piece.is_some() {
                self.save(self.progress.clone()).await?;
            }
            match then {
                Then::GoOn => {}
                Then::Wait(wait) => _ = stop.run_until_cancelled(tokio::time::sleep(wait)).await,
                Then::Suspend => return Ok(false),
            }
        }
        let Self { item, progress, .. } = self;
        runtime
            .ledger()
            .apply(move |txn| ledger::chats::outbox::close_item(txn, &item.chat, item.number, progress))
            .await?;
        Ok(true)
    }

    fn word(&self, notice: ChatNotice) -> String {
        let runtime = &self.pump.runtime;
        let language = ledger::language_of(runtime.ledger().store(), &runtime.config(), &self.item.chat);
        Notice::from(notice).word(language.unwrap_or_default())
    }

    fn is_status(&self) -> bool {
        matches!(self.item.kind, OutboxKind::Status(_))
    }

    fn piece(&self) -> Option<Piece> {
        let styles = self.pump.running.channel.rules().styles;
        let style = styles[self.progress.style.min(styles.len() - 1)];
        match self.document.part(
            self.progress.offset,
            Style {
                limit: style.limit - LABEL_ROOM,
                ..style
            },
        ) {
            // A status is one message, whatever its length.
            Some(part) if self.is_status() => Some(Piece::Text(part.text, style.markup, usize::MAX)),
            Some(part) => Some(Piece::Text(part.text, style.markup, part.next)),
            None => self.item.files.get(self.progress.files_sent).cloned().map(Piece::File),
        }
    }

    async fn attempt(&mut self, piece: &Piece) -> Result<Then, LedgerError> {
        let (running, now) = (&self.pump.running, clock::now());
        // An edit can be made twice without harm.
        let before = self.progress.unconfirmed.filter(|_| self.status_message().is_none());
        // A tenth of the window is left for the time that a send takes.
        let window = running
            .channel
            .rules()
            .resend_window
            .map_or(0, |window| window.as_secs() as i64 * 9 / 10);
        let repeat =
            before.is_some_and(|unconfirmed| !(0..window).contains(&(now.as_second() - unconfirmed.since.as_second())));
        if repeat && (self.is_status() || before.is_some_and(|unconfirmed| unconfirmed.repeated)) {
            self.failure(
                piece,
                DeliveryFailureKind::Uncertain,
                "it was sent twice and neither was confirmed",
            )
            .await?;
            return Ok(self.advance(piece));
        }
        // The one repeat is not spent on a platform that is still down.
        if repeat && let Err(failure) = running.channel.identify().await {
            return Ok(self.retry(&failure));
        }
        let unconfirmed = Some(Unconfirmed {
            since: before.map_or(now, |unconfirmed| unconfirmed.since),
            repeated: repeat,
        });
        self.save(Progress {
            unconfirmed,
            ..self.progress.clone()
        })
        .await?;
        let id = match self.send(piece, repeat).await {
            Ok(id) => id,
            Err(failure) => return self.after_failure(piece, failure, unconfirmed).await,
        };
        if repeat {
            let why = "the first attempt was not confirmed, so it was sent again, marked as a possible repeat";
            self.failure(piece, DeliveryFailureKind::Uncertain, why).await?;
        }
        self.progress.posted = Some(id);
        Ok(self.advance(piece))
    }

    /// `unconfirmed` is what to remember if the platform may have posted the piece all the same.
    async fn after_failure(
        &mut self,
        piece: &Piece,
        failure: Failure,
        unconfirmed: Option<Unconfirmed>,
    ) -> Result<Then, LedgerError> {
        let running = &self.pump.running;
        let plainer =
            matches!(piece, Piece::Text(..)) && self.progress.style + 1 < running.channel.rules().styles.len();
        match failure {
            Failure::Unknown(_) => {
                self.progress.unconfirmed = unconfirmed;
                Ok(self.retry(&failure))
            }
            Failure::Unavailable(_) | Failure::RetryAfter { .. } | Failure::Fatal(_) => Ok(self.retry(&failure)),
            Failure::Held(_) => {
                self.progress.waiting = Some(Waiting::Held(running.describe(&failure)));
                Ok(Then::Suspend)
            }
            Failure::TargetGone(_) if self.progress.reply_to.take().is_some() => Ok(Then::GoOn),
            Failure::Format(_) if plainer => {
                self.progress.style += 1;
                Ok(Then::GoOn)
            }
            Failure::TargetGone(_) | Failure::Format(_) | Failure::Refused(_) | Failure::Unsendable(_) => {
                self.give_up(piece, &failure).await
            }
        }
    }

    async fn send(&self, piece: &Piece, repeat: bool) -> Result<String, Failure> {
        let Pump { runtime, running, .. } = self.pump;
        match piece {
            Piece::Text(text, markup, _) => {
                if let Some(id) = self.status_message() {
                    match running.channel.edit(&self.item.chat, &id, text, *markup).await {
                        // It was deleted or may be edited no more, so a new one takes its place.
                        Err(Failure::TargetGone(_)) => {}
                        edited => return edited.map(|()| id).map_err(Failure::harmless),
                    }
                }
                let text = if repeat {
                    &format!("{}\n{text}", self.word(ChatNotice::PossibleRepeat))
                } else {
                    text
                };
                self.post(Content::Text { text, markup: *markup }).await
            }
            Piece::File(file) => {
                let max = running.channel.rules().max_upload;
                if file.bytes > max {
                    return Err(Failure::Unsendable(ChatNotice::too_large(max).into()));
                }
                if file.bytes == 0 {
                    return Err(Failure::Unsendable(ChatNotice::EmptyFile.into()));
                }
                let _permit = running.transfers.acquire().await;
                let (blobs, wanted) = (runtime.blobs().clone(), file.clone());
                let read = tokio::task::spawn_blocking(move || blobs.read(&wanted).map_err(|error| error.to_string()));
                let bytes = read.await.unwrap_or_else(|error| Err(error.to_string()));
                let bytes =
                    Bytes::from(bytes.map_err(|error| Failure::Unsendable(ChatNotice::Unreadable { error }.into()))?);
                let name = file.download_name();
                let name = name.rsplit('/').next().unwrap_or_default();
                let name = if repeat {
                    &format!("{} {name}", self.word(ChatNotice::PossibleRepeat))
                } else {
                    name
                };
                let mime = mime_guess::from_path(name)
                    .first_raw()
                    .unwrap_or("application/octet-stream");
                self.post(Content::File { name, mime, bytes }).await
            }
        }
    }

    /// The key is the same for every attempt at one piece in one style.
    async fn post(&self, content: Content<'_>) -> Result<String, Failure> {
        let Progress {
            offset,
            style,
            files_sent,
            reply_to,
            ..
        } = &self.progress;
        let key = format!(
            "{:x}",
            Sha256::digest(format!("{} {offset} {style} {files_sent}", self.item.seed))
        );
        let message = Outgoing {
            chat: &self.item.chat,
            reply_to: reply_to.as_deref(),
            key: text::head(&key, 24),
            content,
        };
        self.pump.running.channel.send(&message).await
    }

    /// The message to edit in place of posting another.
    fn status_message(&self) -> Option<String> {
        let OutboxKind::Status(request) = &self.item.kind else {
            return None;
        };
        REQUESTS
            .get(self.pump.runtime.ledger().store(), request)
            .ok()??
            .status
            .id
    }

    fn advance(&mut self, piece: &Piece) -> Then {
        match piece {
            Piece::Text(.., next) => self.progress.offset = *next,
            Piece::File(_) => self.progress.files_sent += 1,
        }
        self.progress.reply_to = None;
        self.progress.unconfirmed = None;
        self.progress.waiting = None;
        self.failures = 0;
        Then::GoOn
    }

    fn retry(&mut self, failure: &Failure) -> Then {
        let why = self.pump.running.describe(failure);
        if self.failures == 0 {
            tracing::warn!("a message for {} waits: {why}", self.item.chat);
        }
        self.progress.waiting = Some(Waiting::Retrying(why));
        self.failures += 1;
        Then::Wait(if let Failure::RetryAfter { wait, .. } = failure {
            backoff(0).max(*wait)
        } else {
            backoff(self.failures - 1)
        })
    }

    /// Passes over a piece that will never be taken, and tries to tell the chat that something is missing.
    async fn give_up(&mut self, piece: &Piece, failure: &Failure) -> Result<Then, LedgerError> {
        let running = &self.pump.running;
        let why = running.describe(failure);
        self.failure(piece, DeliveryFailureKind::Refused, &why).await?;
        let why = match failure {
            Failure::Unsendable(why) => why.clone(),
            _ => Notice::Verbatim(why),
        };
        let notice = match piece {
            Piece::Text(..) => ChatNotice::MessageNotSent { why },
            Piece::File(file) => ChatNotice::FileNotSent {
                name: text::one_line(&file.name, 100),
                why,
            },
        };
        // The piece was not posted, so its key is free for the note.
        let style = running.channel.rules().styles[0];
        if let Some(note) = Document::parse(&self.word(notice))
            .part(0, style)
            .filter(|_| !self.is_status())
        {
            _ = self
                .post(Content::Text {
                    text: &note.text,
                    markup: style.markup,
                })
                .await;
        }
        Ok(self.advance(piece))
    }

    async fn failure(&self, piece: &Piece, kind: DeliveryFailureKind, why: &str) -> Result<(), LedgerError> {
        if self.is_status() {
            return Ok(());
        }
        let (Piece::Text(about, ..) | Piece::File(FileRef { name: about, .. })) = piece;
        let chat = self.item.chat.clone();
        tracing::warn!("a message for {chat} was not delivered as it should be: {why}");
        let failure = DeliveryFailure {
            at: clock::now(),
            chat,
            kind,
            why: why.into(),
            preview: text::one_line(about, 80),
        };
        self.pump
            .runtime
            .ledger()
            .apply(|txn| ledger::chats::outbox::record_failure(txn, failure))
            .await
    }

    async fn save(&self, progress: Progress) -> Result<(), LedgerError> {
        let (chat, number) = (self.item.chat.clone(), self.item.number);
        self.pump
            .runtime
            .ledger()
            .apply(move |txn| ledger::chats::outbox::record_progress(txn, &chat, number, progress))
            .await
    }
}
