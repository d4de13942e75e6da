//! The names of conversations and people. Events carry only ids.

use std::{collections::HashMap, time::Instant};

use parking_lot::Mutex;
use serde_json::Value;

use super::{Slack, api::Api};
use crate::{
    adapters::channels::{
        Failure,
        names::{FRESH, Names},
        wire::Fields,
    },
    domain::Received,
};

const MAX_NAMED_PER_MESSAGE: usize = 10;

#[derive(Clone, Default)]
pub struct Conversation {
    pub name: Option<String>,
    pub is_direct: bool,
    /// A direct chat of several people.
    pub is_group: bool,
}

#[derive(Default)]
pub struct Directory {
    conversations: Mutex<HashMap<String, (Conversation, Instant)>>,
    people: Names,
}

impl Directory {
    pub fn conversation(&self, id: &str) -> Conversation {
        self.conversations
            .lock()
            .get(id)
            .map(|(known, _)| known.clone())
            .unwrap_or_default()
    }

    pub fn add(&self, channel: &Value) {
        let (is_direct, is_group) = (channel["is_im"] == true, channel["is_mpim"] == true);
        let conversation = Conversation {
            name: channel.id("name"),
            is_direct,
            is_group,
        };
        self.conversations
            .lock()
            .insert(channel.text("id").into(), (conversation, Instant::now()));
    }

    pub fn learn(&self, event: &Value) {
        if matches!(event.text("type"), "channel_rename" | "group_rename") {
            self.add(&event["channel"]);
        } else if matches!(event.text("subtype"), "channel_name" | "group_name") {
            self.conversations.lock().remove(event.text("channel"));
        }
    }

    /// Whether the conversation is now as well known as it can be.
    pub async fn look_up(&self, slack: &Slack, id: &str) -> bool {
        // The old name stays in use while its renewal is tried, whether or not that succeeds.
        let known = match self.conversations.lock().get_mut(id) {
            Some((_, at)) if at.elapsed() < FRESH => return true,
            known => known.map(|(_, at)| *at = Instant::now()).is_some(),
        };
        match slack.api.read("conversations.info", &[("channel", id)]).await {
            Ok(found) => self.add(&found["channel"]),
            Err(Failure::Refused(why)) => {
                slack
                    .host
                    .advise(&format!("bindings by #name cannot match {id}: {why}"));
                self.add(&serde_json::json!({"id": id}));
            }
            Err(_) => return known,
        }
        true
    }

    /// Puts names in place of the ids of the sender, the quoted author and the people who are mentioned.
    pub async fn name_people(&self, api: &Api, message: &mut Received) {
        let quoted = message.quote.as_mut().map(|quote| &mut quote.sender);
        for name in std::iter::once(&mut message.sender.name).chain(quoted) {
            if let Some(found) = self.person(api, name).await {
                *name = found;
            }
        }
        let mentions = message.text.split('@').skip(1);
        let ids = mentions.filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric()).next());
        let ids: Vec<String> = ids
            .filter(|id| is_user_id(id))
            .take(MAX_NAMED_PER_MESSAGE)
            .map(str::to_owned)
            .collect();
        for id in ids {
            if let Some(name) = self.person(api, &id).await {
                message.text = message.text.replace(&format!("@{id}"), &format!("@{name}"));
            }
        }
    }

    async fn person(&self, api: &Api, id: &str) -> Option<String> {
        if !is_user_id(id) {
            return None;
        }
        if let Some(known) = self.people.known(id) {
            return known;
        }
        let found = match api.read("users.info", &[("user", id)]).await {
            Err(Failure::Refused(_)) => Value::Null,
            found => found.ok()?,
        };
        let user = &found["user"];
        let name = user["profile"]
            .first_text(&["display_name"])
            .or(user.first_text(&["real_name", "name"]));
        self.people.remember(id, name)
    }
}

fn is_user_id(text: &str) -> bool {
    text.len() > 1 && text.starts_with(['U', 'W']) && text.bytes().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
}
