//! How a runner reaches the ledger: directly here, and over the network in a worker.

use async_trait::async_trait;

use super::{Services, Stop, prompt};
use crate::{
    config::Redact,
    domain::*,
    ledger::{self, Command, Unread},
    workspace::{Blobs, Workspace},
};

/// The ledger, as the holder of one token sees it.
#[async_trait]
pub trait Port: Send + Sync {
    /// Applies commands as one change, exactly once. Gives the turn if it goes on.
    async fn apply(&self, commands: Vec<Command>) -> Result<Option<Turn>, Stop>;

    /// The session with its entries after `read`, as of the last command or later.
    fn unread(&self, read: u64) -> Result<Unread, Stop>;

    /// See [`prompt::tail`].
    fn tail(&self, session: &Session) -> Result<Option<String>, Stop>;

    /// Holds the files that the turn was given, and takes those that it hands over.
    fn blobs(&self) -> &Blobs;

    /// Shows the chat part of an answer, or withdraws what it was shown.
    fn stream(&self, _text: Option<&str>) {}

    /// A call that may have changed files has run, and is about to be answered.
    async fn after_call(&self, _workspace: &Workspace, _call: Option<&ToolCall>) {}
}

pub(super) struct Local<'a> {
    pub services: &'a Services,
    pub token: Token,
    pub opening: u64,
    pub chat: Address,
}

#[async_trait]
impl Port for Local<'_> {
    async fn apply(&self, mut commands: Vec<Command>) -> Result<Option<Turn>, Stop> {
        commands.redact(&self.services.ledger.config());
        let token = self.token.clone();
        let applied = self.services.ledger.apply(move |txn| {
            commands
                .into_iter()
                .try_fold(None, |_, command| ledger::commands::apply(txn, &token, command))
        });
        Ok(applied.await?)
    }

    fn unread(&self, read: u64) -> Result<Unread, Stop> {
        Ok(Unread::read(
            self.services.ledger.store(),
            &self.token.session,
            read,
            self.opening,
        )?)
    }

    fn tail(&self, session: &Session) -> Result<Option<String>, Stop> {
        Ok(prompt::tail(self.services.ledger.store(), session)?)
    }

    fn blobs(&self) -> &Blobs {
        &self.services.blobs
    }

    fn stream(&self, text: Option<&str>) {
        let Job { request, task } = self.token.job;
        if task.is_none() && self.services.deltas.receiver_count() > 0 {
            let (chat, agent) = (self.chat.clone(), self.token.session.agent());
            _ = self.services.deltas.send(Delta {
                chat,
                agent,
                request,
                text: text.map(Into::into),
            });
        }
    }
}
