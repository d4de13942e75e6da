//! Chat platforms. An adapter holds one platform's protocol and nothing else.
//!
//! Deduplication, admission, the outbox, retries, pacing, formatting, splitting, reconnecting and health are written
//! once, around the [`Channel`] trait. An adapter therefore never sleeps to retry: it returns the [`Failure`] that says
//! what happened.

pub mod discord;
mod failure;
pub mod feishu;
pub mod markdown;
mod names;
mod registry;
mod rules;
pub mod slack;
mod tags;
pub mod telegram;
pub mod weixin;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

pub use failure::Failure;
use registry::{Open, register};
pub use registry::{Setup, open};
pub use rules::{Markup, Pace, Rules, Style, Unit};
use wire::read_file;

use crate::domain::{Address, Batch, Identity, Received, RemoteFile};

/// How far back an adapter looks for messages that it missed. Repeats are recognised for longer than this.
const CATCH_UP_AGE: Duration = Duration::from_secs(12 * 3600);

/// One bot account on one platform. Making one does no I/O. Any of these futures may be dropped at any await.
#[async_trait]
pub trait Channel: Send + Sync {
    fn rules(&self) -> &'static Rules;

    /// Who the bot is. Nothing is received until this has succeeded, so a mention is never guessed at.
    async fn identify(&self) -> Result<Identity, Failure>;

    /// Connects and hands what arrives to the [`AccountHost`], leaving out the bot's own messages, until the connection ends.
    ///
    /// It is then called again, never twice at once: promptly if the connection had proved itself with
    /// [`AccountHost::heartbeat`], else with growing backoff, and not at all after [`Failure::Fatal`]. `Ok` is a routine end.
    async fn listen(&self, me: &Identity) -> Result<(), Failure>;

    /// Looks up what an event leaves out, such as the sender's name or the quoted text. Called after the ack, and only
    /// for messages that reach an agent, as a request or as its context. What cannot be found stays as it is.
    async fn complete(&self, _message: &mut Received) {}

    /// Fetches a file of at most `max` bytes.
    async fn download(&self, file: &RemoteFile, max: u64) -> Result<Bytes, Failure>;

    /// Makes one attempt to post one message, and returns the platform's id for it, or "" where it gives none.
    async fn send(&self, message: &Outgoing<'_>) -> Result<String, Failure>;

    /// Replaces the text of a message that `send` posted in the same markup. Called only where [`Rules::edits`].
    async fn edit(&self, _chat: &Address, _id: &str, _text: &str, _markup: Markup) -> Result<(), Failure> {
        Err(Failure::Refused("this platform cannot edit messages".into()))
    }

    /// Shows, or stops showing, that the message `asked` is being worked on. Failures are only logged.
    async fn typing(&self, chat: &Address, asked: &str, on: bool) -> Result<(), Failure>;
}

/// What the runtime does for one account.
#[async_trait]
pub trait AccountHost: Send + Sync {
    /// Returns once the batch is on disk: only then may it be acked or a cursor move. It never waits for the network or
    /// a model. Repeats are dropped here, and a message from a person releases what was [`Failure::Held`] for them.
    async fn commit(&self, batch: Batch) -> Result<(), Failure>;

    /// A value that an earlier batch set.
    fn value(&self, key: &str) -> Option<String>;

    /// The platform has just shown that messages can arrive: ready, a pong or a finished poll. Unless the next one
    /// comes `within` this time, the connection counts as dead, and `listen` is dropped and called again.
    fn heartbeat(&self, within: Duration);

    /// Shows in `status` what an operator should know about a working account, such as a missing permission.
    fn advise(&self, advice: &str);
}

/// One message to post.
#[derive(Clone, Debug)]
pub struct Outgoing<'a> {
    pub chat: &'a Address,
    /// The message to show it as a reply to. It is left out after [`Failure::TargetGone`].
    pub reply_to: Option<&'a str>,
    /// The same on every attempt at this message and on no other: 24 ASCII letters and digits.
    pub key: &'a str,
    pub content: Content<'a>,
}

#[derive(Clone, Debug)]
pub enum Content<'a> {
    /// Already in `markup`, not blank, and within that style's limit.
    Text { text: &'a str, markup: Markup },
    /// Not empty, and within [`Rules::max_upload`]. The name has no folder.
    File { name: &'a str, mime: &'a str, bytes: Bytes },
}
