//! A gateway session: its events, applied in order.

use serde_json::Value;

use super::{
    Discord,
    catch_up::{CatchUp, Directs},
    directory::Directory,
    message,
};
use crate::{
    adapters::channels::{Failure, wire::Fields},
    domain::{Batch, Identity, PeerKind},
};

pub struct Session {
    pub id: String,
    /// Where to resume.
    pub url: String,
    /// The number of the last event that was handled in full.
    pub seq: u64,
    pub failed_resumes: u32,
    directory: Directory,
    catch_up: CatchUp,
}

impl Session {
    pub fn begin(discord: &Discord, ready: &Value, gateway: &str) -> Self {
        Self {
            id: ready.text("session_id").into(),
            url: ready.first_text(&["resume_gateway_url"]).unwrap_or(gateway).into(),
            seq: 0,
            failed_resumes: 0,
            directory: Directory::default(),
            catch_up: CatchUp::begin(&*discord.host, ready),
        }
    }

    pub async fn handle(&mut self, discord: &Discord, me: &Identity, event: &Value) -> Result<(), Failure> {
        let data = &event["d"];
        self.directory.learn(event.text("t"), data, me);
        match event.text("t") {
            "RESUMED" => self.failed_resumes = 0,
            "GUILD_CREATE" | "GUILD_DELETE" => self.catch_up.guild_changed(data),
            "MESSAGE_CREATE" => {
                // What was missed comes first, to keep each chat in order.
                self.fetch_missed(discord, me).await?;
                self.store(discord, me, std::slice::from_ref(data)).await?;
            }
            _ => {}
        }
        self.seq = event["s"].as_u64().unwrap_or(self.seq);
        self.fetch_missed(discord, me).await
    }

    async fn fetch_missed(&mut self, discord: &Discord, me: &Identity) -> Result<(), Failure> {
        while let Some(missed) = self.catch_up.fetch_next(discord).await? {
            self.store(discord, me, &missed).await?;
            self.catch_up.next_is_stored();
        }
        match self.catch_up.advance() {
            Some(value) => {
                discord
                    .host
                    .commit(Batch {
                        values: vec![value],
                        ..Batch::default()
                    })
                    .await
            }
            None => Ok(()),
        }
    }

    async fn store(&mut self, discord: &Discord, me: &Identity, messages: &[Value]) -> Result<(), Failure> {
        let mut batch = Batch::default();
        for raw in messages {
            self.catch_up.saw(raw);
            if !message::is_speech(raw, me) {
                continue;
            }
            self.directory.look_up(&discord.rest, raw).await?;
            let Some(received) = message::read(raw, me, &discord.account, &self.directory) else {
                continue;
            };
            if received.address.kind == PeerKind::Direct {
                batch
                    .values
                    .extend(Directs::load(&*discord.host).with(&received.address.peer, raw.text("channel_id")));
            }
            batch.messages.push(received);
        }
        if batch.messages.is_empty() {
            return Ok(());
        }
        batch.values.extend(self.catch_up.advance());
        discord.host.commit(batch).await
    }
}
