//! The names of channels and roles, and which channels are threads. Messages carry only ids.

use std::collections::HashMap;

use serde_json::Value;

use super::rest::Rest;
use crate::{
    adapters::channels::{Failure, wire::Fields},
    domain::Identity,
};

const THREAD_KINDS: [u64; 3] = [10, 11, 12];

#[derive(Default)]
pub struct Directory {
    pub channels: HashMap<String, GuildChannel>,
    pub roles: HashMap<String, Role>,
}

pub struct GuildChannel {
    pub name: Option<String>,
    /// The channel that holds it, if it is a thread.
    pub parent: Option<String>,
}

pub struct Role {
    pub name: String,
    /// The role that Discord made for this bot has its name, and people pick it when they mean the bot.
    pub is_mine: bool,
}

impl Directory {
    pub fn learn(&mut self, event: &str, data: &Value, me: &Identity) {
        match event {
            "GUILD_CREATE" | "THREAD_LIST_SYNC" => {
                data.list("channels")
                    .iter()
                    .chain(data.list("threads"))
                    .for_each(|channel| self.add_channel(channel));
                data.list("roles").iter().for_each(|role| self.add_role(role, me));
            }
            // Threads come and go without end. One that is woken again is looked up.
            "THREAD_UPDATE" if data["thread_metadata"]["archived"] == true => {
                drop(self.channels.remove(data.text("id")))
            }
            "CHANNEL_CREATE" | "CHANNEL_UPDATE" | "THREAD_CREATE" | "THREAD_UPDATE" => self.add_channel(data),
            "CHANNEL_DELETE" | "THREAD_DELETE" => drop(self.channels.remove(data.text("id"))),
            "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE" => self.add_role(&data["role"], me),
            "GUILD_ROLE_DELETE" => drop(self.roles.remove(data.text("role_id"))),
            _ => {}
        }
    }

    /// Asks for a message's channel if no event described it: taken for a channel, a thread would miss its binding.
    pub async fn look_up(&mut self, rest: &Rest, message: &Value) -> Result<(), Failure> {
        let id = message.text("channel_id");
        if message.id("guild_id").is_some() && !self.channels.contains_key(id) {
            match rest.get(&format!("/channels/{id}")).await {
                Err(Failure::Refused(_)) => {}
                channel => self.add_channel(&channel?),
            }
        }
        Ok(())
    }

    pub fn name_of(&self, channel: &str) -> Option<&str> {
        self.channels.get(channel)?.name.as_deref()
    }

    fn add_channel(&mut self, channel: &Value) {
        // The parent of any other channel is its category.
        let parent = channel
            .id("parent_id")
            .filter(|_| THREAD_KINDS.iter().any(|kind| channel["type"] == *kind));
        self.channels.insert(
            channel.text("id").into(),
            GuildChannel {
                name: channel.id("name"),
                parent,
            },
        );
    }

    fn add_role(&mut self, role: &Value, me: &Identity) {
        let is_mine = role["tags"].text("bot_id") == me.id;
        self.roles.insert(
            role.text("id").into(),
            Role {
                name: role.text("name").into(),
                is_mine,
            },
        );
    }
}
