//! The ledger as a worker's turn sees it, and the files that come and go with the turn.

use std::{collections::HashSet, path::PathBuf, sync::Arc, time::SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::client::ServiceClient;
use crate::{
    config::{Config, Redact},
    domain::*,
    ledger::{Claim, Command, Numbered, Unread},
    notices::Cause,
    pictures,
    remote::protocol::{Call, Denial, Update},
    turn::{Port, Stop},
    workspace::{Blobs, Workspace, WorkspaceError},
};

impl From<Denial> for Stop {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Over => Self::Over,
            Denial::LacksFiles => Self::failed(Cause::FilesNotTaken),
            Denial::Again(why) | Denial::Failed(why) => Self::Failed(Notice::Verbatim(why)),
        }
    }
}

pub(super) struct Remote<'a> {
    client: &'a ServiceClient,
    config: Arc<Config>,
    hold: LeaseToken,
    site: &'a str,
    opening: u64,
    /// It holds the files of this turn alone, and goes with it.
    folder: PathBuf,
    blobs: Blobs,
    state: Mutex<State>,
}

struct State {
    /// With the entries that the runner has yet to read.
    update: Update,
    /// The last entry that has arrived.
    read: u64,
    applied: u64,
    /// When the last commands were applied.
    since: SystemTime,
    /// Files that the last call made. They go with its result.
    made: Vec<FileRef>,
    /// Names of those that stay on this machine alone.
    left: Vec<String>,
    /// Files that others made.
    given: Vec<FileRef>,
    /// Hashes of the files that the service has taken.
    stored: HashSet<String>,
}

impl Drop for Remote<'_> {
    fn drop(&mut self) {
        _ = std::fs::remove_dir_all(&self.folder);
    }
}

impl<'a> Remote<'a> {
    pub fn new(
        client: &'a ServiceClient,
        config: Arc<Config>,
        hold: LeaseToken,
        site: &'a str,
        opening: u64,
        update: Update,
    ) -> Self {
        let folder = config.home.transit().join(hold.lease.to_string());
        let (read, since) = (update.news.session.entries, SystemTime::now());
        let (made, left, given, stored) = Default::default();
        let state = State {
            update,
            read,
            applied: 0,
            since,
            made,
            left,
            given,
            stored,
        }
        .into();
        Self {
            client,
            config,
            hold,
            site,
            opening,
            blobs: Blobs::new(&folder),
            folder,
            state,
        }
    }

    /// Fetches what the turn needs. A session that comes from another machine gets all its files put in place.
    pub async fn settle_in(
        &self,
        claim: &Claim,
        workspace: impl Fn() -> Result<Workspace, WorkspaceError>,
    ) -> Result<(), Stop> {
        let placement = claim.session.placement.clone().unwrap_or_default();
        let moved = placement.site.as_deref() != Some(self.site);
        if moved && let Some(warning) = placement.warning_at(self.site) {
            tracing::warn!("{warning}");
        }
        let (mut given, mut seen) = (Vec::new(), Vec::new());
        {
            let news = &self.state.lock().update.news;
            for Entry { seq, body, .. } in news.opening.iter().chain(&news.entries) {
                given.extend(body.files().iter().map(|attachment| (*seq, attachment.clone())));
                let is_picture = |file: &&FileRef| matches!(body, Body::Result(_)) || pictures::is_named_as_one(file);
                seen.extend(body.pinned().filter(is_picture).map(|file| (*seq, file.clone())));
            }
        }
        self.state.lock().given = given.iter().map(|(_, attachment)| attachment.file.clone()).collect();
        let mut earlier = Vec::new();
        for (seq, attachment) in given {
            if moved || seq >= claim.turn.first {
                self.fetch(Some(seq), &attachment.file).await?;
                earlier.extend((moved && seq < claim.turn.first).then_some(attachment));
            }
        }
        for (seq, picture) in seen {
            if !self.blobs.path(&picture).exists() && !pictures::is_prepared(&self.config, &picture) {
                self.fetch(Some(seq), &picture).await?;
            }
        }
        let made = if moved { placement.files } else { Vec::new() };
        for file in &made {
            self.fetch(None, file).await?;
        }
        if made.is_empty() && earlier.is_empty() {
            return Ok(());
        }
        let (workspace, blobs) = (workspace()?, self.blobs.clone());
        blocking(move || {
            for error in made.iter().filter_map(|file| workspace.restore(&blobs, file).err()) {
                tracing::warn!("a file from another worker was not put in place: {error}");
            }
            earlier
                .iter()
                .try_for_each(|attachment| workspace.place(&blobs, attachment))
        })
        .await
    }

    async fn fetch(&self, entry: Option<u64>, file: &FileRef) -> Result<(), Stop> {
        let fetched = self.client.fetch(&self.hold, entry, file);
        let (content, blobs, name) = (fetched.await?, self.blobs.clone(), file.name.clone());
        blocking(move || blobs.put(&name, &content).map(drop)).await
    }

    async fn store(&self, file: &FileRef) -> Result<(), Stop> {
        if self.state.lock().stored.contains(&file.sha256) {
            return Ok(());
        }
        let (blobs, wanted) = (self.blobs.clone(), file.clone());
        let content = &blocking(move || blobs.read(&wanted)).await?;
        let stored = self.client.persist(file.bytes, |patience| async move {
            let transfer = self.client.link.transfers.send(content).await?;
            self.client
                .once::<()>(
                    &Call::Store {
                        hold: self.hold.clone(),
                        transfer,
                    },
                    patience,
                )
                .await
        });
        stored.await?;
        self.state.lock().stored.insert(file.sha256.clone());
        Ok(())
    }

    async fn send(&self, mut commands: Vec<Command>) -> Result<Option<Update>, Stop> {
        // The service cannot blank out secrets that it does not know.
        commands.redact(&self.config);
        let (number, read, made, left) = {
            let mut state = self.state.lock();
            (
                state.applied + 1,
                state.read,
                std::mem::take(&mut state.made),
                std::mem::take(&mut state.left),
            )
        };
        let mut commands = Numbered {
            number,
            commands,
            made,
            left,
            site: self.site.into(),
        };
        let files: Vec<FileRef> = commands.files().cloned().collect();
        commands.made = files
            .iter()
            .filter(|file| !self.state.lock().given.contains(file))
            .cloned()
            .collect();
        let call = Call::Apply {
            hold: self.hold.clone(),
            commands,
            read,
            opening: self.opening,
        };
        loop {
            for file in &files {
                self.store(file).await?;
            }
            match self.client.call(&call).await {
                // The service has restarted since it took them.
                Err(Denial::LacksFiles) => self.state.lock().stored.clear(),
                answer => return Ok(answer?),
            }
        }
    }
}

#[async_trait]
impl Port for Remote<'_> {
    async fn apply(&self, commands: Vec<Command>) -> Result<Option<Turn>, Stop> {
        let mut update = match self.send(commands).await {
            Ok(Some(update)) => update,
            // Commands that ended the turn, and whose answer was lost, find it over when they are repeated.
            Ok(None) | Err(Stop::Over) => return Ok(None),
            Err(stop) => return Err(stop),
        };
        let (mut state, session) = (self.state.lock(), &update.news.session);
        let turn = session.turn.clone().filter(|turn| turn.id == self.hold.ticket.turn);
        (state.applied, state.read, state.since) = (state.applied + 1, session.entries, SystemTime::now());
        update.news.entries.splice(..0, state.update.news.entries.drain(..));
        state.update = update;
        Ok(turn)
    }

    fn unread(&self, _read: u64) -> Result<Unread, Stop> {
        let news = &mut self.state.lock().update.news;
        let entries = std::mem::take(&mut news.entries);
        Ok(Unread {
            session: news.session.clone(),
            entries,
            opening: news.opening.clone(),
        })
    }

    fn tail(&self, session: &Session) -> Result<Option<String>, Stop> {
        let warning = session
            .placement
            .as_ref()
            .and_then(|placement| placement.warning_at(self.site));
        let parts = self
            .state
            .lock()
            .update
            .tail
            .clone()
            .into_iter()
            .chain(warning.map(|it| format!("[Runtime] {it}")));
        Ok(parts.reduce(|first, second| format!("{first}\n{second}")))
    }

    fn blobs(&self) -> &Blobs {
        &self.blobs
    }

    /// Copies what the call made to the service, so that another worker could go on from its result.
    async fn after_call(&self, workspace: &Workspace, call: Option<&ToolCall>) {
        let named = call
            .filter(|call| matches!(call.name.as_str(), "write" | "edit"))
            .and_then(|call| {
                Some(
                    serde_json::from_str::<serde_json::Value>(&call.arguments).ok()?["path"]
                        .as_str()?
                        .to_owned(),
                )
            });
        let (workspace, blobs, since) = (workspace.clone(), self.blobs.clone(), self.state.lock().since);
        let pinned = blocking(move || Ok(workspace.pin_work(&blobs, named, since))).await;
        let (mut made, mut left) = pinned.unwrap_or_default();
        for at in 0..made.len() {
            if let Err(why) = self.store(&made[at]).await {
                tracing::warn!("{} stays on this machine alone: {why}", made[at].name);
                left.extend(made.drain(at..).map(|file| file.name));
                break;
            }
        }
        let mut state = self.state.lock();
        state.made.extend(made);
        state.left.extend(left);
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, WorkspaceError> + Send + 'static,
) -> Result<T, Stop> {
    Ok(tokio::task::spawn_blocking(work)
        .await
        .map_err(|crash| Stop::Failed(Notice::verbatim(crash)))??)
}
