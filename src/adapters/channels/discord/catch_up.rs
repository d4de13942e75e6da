//! Finds the messages that were sent while there was no session. A new one replays nothing.
//!
//! Ids grow with time, so one stored id marks how far everything was received, and a guild's description tells which
//! of its channels have gone past it.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use serde_json::{Value, json};

use super::Discord;
use crate::{
    adapters::channels::{AccountHost, CATCH_UP_AGE, Failure, wire::Fields},
    clock,
    domain::Timestamp,
};

const MARK: &str = "received-until";
const DIRECTS: &str = "directs";
const MAX_DIRECTS: usize = 50;
const PAGE: usize = 100;
const MAX_PAGES: usize = 5;
const MAX_FAILURES: u32 = 3;
/// The kinds of guild channel that hold messages: text, voice, announcements, threads and stages.
const WITH_MESSAGES: [u64; 7] = [0, 2, 5, 10, 11, 12, 13];

/// An entry of a batch's values.
type Stored = (String, Option<String>);

pub struct CatchUp {
    /// None until the account's first session is complete: what was said before that is not for us.
    mark: Option<u64>,
    newest: u64,
    /// Guilds that Discord has yet to describe.
    awaited: HashSet<String>,
    /// Channels to fetch, the last first, each with its guild.
    behind: Vec<(String, Option<String>)>,
    failures: u32,
}

impl CatchUp {
    pub fn begin(host: &dyn AccountHost, ready: &Value) -> Self {
        let mark = host.value(MARK).and_then(|mark| mark.parse().ok());
        Self {
            mark,
            newest: mark.unwrap_or(0),
            awaited: ready.list("guilds").iter().filter_map(|guild| guild.id("id")).collect(),
            behind: Directs::load(host)
                .0
                .into_iter()
                .map(|(_, channel)| (channel, None))
                .collect(),
            failures: 0,
        }
    }

    pub fn guild_changed(&mut self, guild: &Value) {
        let id = guild.text("id");
        if guild["unavailable"] == true {
            self.awaited.insert(id.into());
        } else if self.awaited.remove(id) {
            let channels = guild.list("channels").iter().chain(guild.list("threads"));
            for channel in channels.filter(|channel| WITH_MESSAGES.iter().any(|kind| channel["type"] == *kind)) {
                let last = snowflake(channel, "last_message_id");
                self.newest = self.newest.max(last);
                if self.mark.is_some_and(|mark| last > mark) {
                    self.behind.push((channel.text("id").into(), Some(id.into())));
                }
            }
        }
    }

    pub fn saw(&mut self, message: &Value) {
        self.newest = self.newest.max(snowflake(message, "id"));
    }

    /// The new mark to store, unless some channel may still hold messages from before it.
    pub fn advance(&mut self) -> Option<Stored> {
        let due = self.awaited.is_empty() && self.behind.is_empty() && self.mark != Some(self.newest);
        due.then(|| (MARK.into(), Some(self.mark.insert(self.newest).to_string())))
    }

    /// What the next channel missed, oldest first and shaped as the gateway would have sent it.
    pub async fn fetch_next(&mut self, discord: &Discord) -> Result<Option<Vec<Value>>, Failure> {
        let Some((channel, guild)) = self.behind.last() else {
            return Ok(None);
        };
        match fetch(discord, channel, guild.as_deref(), self.mark).await {
            Ok(missed) => Ok(Some(missed)),
            // A guild lists also the channels that the bot may not read.
            Err(Failure::Refused(_)) => Ok(Some(Vec::new())),
            Err(Failure::Unavailable(why)) if self.failures >= MAX_FAILURES => {
                discord.host.advise(&format!(
                    "messages missed in channel {channel} could not be fetched: {why}"
                ));
                Ok(Some(Vec::new()))
            }
            Err(failure) => {
                self.failures += u32::from(matches!(failure, Failure::Unavailable(_)));
                Err(failure)
            }
        }
    }

    pub fn next_is_stored(&mut self) {
        self.behind.pop();
        self.failures = 0;
    }
}

async fn fetch(
    discord: &Discord,
    channel: &str,
    guild: Option<&str>,
    mark: Option<u64>,
) -> Result<Vec<Value>, Failure> {
    let horizon = clock::now() - CATCH_UP_AGE;
    let is_missed = |message: &&Value| {
        let recent = message
            .text("timestamp")
            .parse::<Timestamp>()
            .is_ok_and(|sent| sent > horizon);
        recent && mark.is_some_and(|mark| snowflake(message, "id") > mark)
    };
    let mut missed: Vec<Value> = Vec::new();
    for pages in 1..=MAX_PAGES {
        let before = missed
            .last()
            .map(|oldest| format!("&before={}", snowflake(oldest, "id")))
            .unwrap_or_default();
        let page = discord
            .rest
            .get(&format!("/channels/{channel}/messages?limit={PAGE}{before}"))
            .await?;
        missed.extend(page.as_array().into_iter().flatten().filter(is_missed).cloned());
        if missed.len() < pages * PAGE {
            break;
        }
    }
    missed.reverse();
    let Some(guild) = guild else { return Ok(missed) };
    // REST leaves out the guild and the author's roles, and bindings and allowlists depend on both.
    let mut members = HashMap::new();
    for message in &mut missed {
        let author = snowflake(&message["author"], "id");
        if let Entry::Vacant(unknown) = members.entry(author) {
            let member = match discord.rest.get(&format!("/guilds/{guild}/members/{author}")).await {
                Err(Failure::Refused(_)) => Value::Null,
                member => member?,
            };
            unknown.insert(member);
        }
        message["guild_id"] = guild.into();
        message["member"] = members[&author].clone();
    }
    Ok(missed)
}

fn snowflake(object: &Value, key: &str) -> u64 {
    object.text(key).parse().unwrap_or(0)
}

/// The people who last wrote to the bot directly, the latest first, each with their channel. Discord does not list them.
pub struct Directs(Vec<(String, String)>);

impl Directs {
    pub fn load(host: &dyn AccountHost) -> Self {
        Self(
            host.value(DIRECTS)
                .and_then(|stored| serde_json::from_str(&stored).ok())
                .unwrap_or_default(),
        )
    }

    pub fn channel_of(self, person: &str) -> Option<String> {
        self.0
            .into_iter()
            .find_map(|(known, channel)| (known == person).then_some(channel))
    }

    /// The value to store now that `person` wrote, if it changes.
    pub fn with(mut self, person: &str, channel: &str) -> Option<Stored> {
        if self.0.first().is_some_and(|(latest, _)| latest == person) {
            return None;
        }
        self.0.retain(|(known, _)| known != person);
        self.0.insert(0, (person.into(), channel.into()));
        self.0.truncate(MAX_DIRECTS);
        Some((DIRECTS.into(), Some(json!(self.0).to_string())))
    }
}
