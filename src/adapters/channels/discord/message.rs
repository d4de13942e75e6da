//! Reads Discord's message object.

use serde_json::Value;

use super::directory::Directory;
use super::platform::PLATFORM;
use crate::{
    adapters::channels::{tags, wire::Fields},
    domain::{Address, Identity, PeerKind, Place, Quote, Received, RemoteFile, Sender},
};

const DEFAULT: u64 = 0;
const REPLY: u64 = 19;

/// False for the bot's own messages, and for notices of pins, joins and the like.
pub fn is_speech(message: &Value, me: &Identity) -> bool {
    message["author"].text("id") != me.id && matches!(message["type"].as_u64(), None | Some(DEFAULT | REPLY))
}

/// None if it holds nothing that an agent could read.
pub fn read(message: &Value, me: &Identity, account: &str, directory: &Directory) -> Option<Received> {
    let sender = sender(message)?;
    let channel = message.text("channel_id");
    let (address, place) = match message.id("guild_id") {
        None => (
            Address::new(PLATFORM.name, account, PeerKind::Direct, &sender.id),
            Place::default(),
        ),
        guild => {
            let parent_peer = directory
                .channels
                .get(channel)
                .and_then(|channel| channel.parent.clone());
            // Anyone can give a thread any title, so bindings and allowlists see the name of its channel.
            let name = directory
                .name_of(parent_peer.as_deref().unwrap_or(channel))
                .map(str::to_owned);
            let roles = message["member"]
                .list("roles")
                .iter()
                .filter_map(|role| role.as_str().map(str::to_owned));
            let place = Place {
                name,
                parent_peer,
                guild,
                roles: roles.collect(),
                team: None,
            };
            (Address::new(PLATFORM.name, account, PeerKind::Channel, channel), place)
        }
    };
    let (text, named) = text(message, me, directory);
    let parent = &message["referenced_message"];
    let forwarded = &message["message_snapshots"][0]["message"];
    let quote = [parent, forwarded]
        .into_iter()
        .find(|quoted| quoted.is_object())
        .map(|quoted| Quote {
            id: quoted.text("id").into(),
            sender: self::sender(quoted).map(|sender| sender.name).unwrap_or_default(),
            text: self::text(quoted, me, directory).0,
            files: files(quoted),
        });
    let mentioned = named || parent["author"].text("id") == me.id;
    let files = files(message);
    let has_content = !text.is_empty() || !files.is_empty() || quote.is_some() || mentioned;
    let written = message.text("timestamp").parse().ok();
    has_content.then_some(Received {
        place,
        mentioned,
        quote,
        files,
        written,
        ..Received::new(address, message.id("id")?, sender, text)
    })
}

fn sender(message: &Value) -> Option<Sender> {
    let author = &message["author"];
    let id = author.id("id")?;
    // A webhook posts under any name that it likes.
    let is_webhook = message.id("webhook_id").is_some();
    let aliases = author.id("username").filter(|_| !is_webhook).into_iter().collect();
    let name = display_name(author, &message["member"]).unwrap_or(&id).into();
    Some(Sender {
        id,
        name,
        aliases,
        is_bot: author["bot"] == true || is_webhook,
    })
}

fn display_name<'a>(user: &'a Value, member: &'a Value) -> Option<&'a str> {
    member
        .first_text(&["nick"])
        .or(user.first_text(&["global_name", "username"]))
}

/// The text with names for ids and without this bot's mention, and whether it held one.
fn text(message: &Value, me: &Identity, directory: &Directory) -> (String, bool) {
    let mut mentioned = false;
    let mut text = tags::replace(message.text("content"), |tag| {
        if let Some(channel) = tag.strip_prefix('#') {
            return Some(format!("#{}", directory.name_of(channel)?));
        }
        let (is_me, name) = match tag.strip_prefix("@&") {
            Some(role) => directory
                .roles
                .get(role)
                .map(|role| (role.is_mine, role.name.as_str()))?,
            None => {
                let id = tag.strip_prefix('@')?.trim_start_matches('!');
                let user = message.list("mentions").iter().find(|user| user["id"] == id);
                // Our other bots are known by their usernames, whatever a guild calls them.
                let name = user.and_then(|user| match user["bot"] == true {
                    true => user.first_text(&["username"]),
                    false => display_name(user, &user["member"]),
                });
                (id == me.id, name.unwrap_or(id))
            }
        };
        mentioned |= is_me;
        Some(if is_me { String::new() } else { format!("@{name}") })
    });
    // Bots and webhooks often put all that they say in embeds. The other kinds are previews of links.
    for embed in message.list("embeds").iter().filter(|embed| embed["type"] == "rich") {
        let fields = embed
            .list("fields")
            .iter()
            .flat_map(|field| [field.text("name"), field.text("value")]);
        let lines = [embed.text("title"), embed.text("description")]
            .into_iter()
            .chain(fields);
        text.extend(lines.filter(|line| !line.is_empty()).flat_map(|line| ["\n", line]));
    }
    (text.trim().into(), mentioned)
}

fn files(message: &Value) -> Vec<RemoteFile> {
    let file = |attachment: &Value| {
        let (name, bytes) = (attachment.text("filename").into(), attachment["size"].as_u64());
        Some(RemoteFile {
            name,
            handle: attachment.id("url")?,
            bytes,
        })
    };
    message.list("attachments").iter().filter_map(file).collect()
}
