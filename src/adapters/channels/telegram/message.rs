//! Reads Telegram's `Message` object.

use serde_json::Value;

use super::platform::PLATFORM;
use crate::{
    adapters::channels::wire::Fields,
    domain::{Address, Identity, PeerKind, Quote, Received, RemoteFile, Sender},
};

/// The kinds of attachment besides photos, each with a name for one that has none. An animation is also a document.
const MEDIA: [(&str, &str); 5] = [
    ("document", "document"),
    ("audio", "audio.mp3"),
    ("voice", "voice.ogg"),
    ("video", "video.mp4"),
    ("video_note", "video.mp4"),
];

/// None for a service message, the bot's own, or a command to another bot.
pub fn read(message: &Value, me: &Identity, account: &str) -> Option<Received> {
    let chat = &message["chat"];
    let kind = if chat["type"] == "private" {
        PeerKind::Direct
    } else {
        PeerKind::Group
    };
    let mut address = Address::new(PLATFORM.name, account, kind, &chat.id("id")?);
    // Without the flag, the same field only numbers a chain of replies.
    address.thread = message
        .id("message_thread_id")
        .filter(|_| message["is_topic_message"] == true);
    let sender = sender(message).filter(|sender| sender.id != me.id)?;
    let (text, mentioned) = addressed_text(message, me)?;
    let files = files(message);
    if text.is_empty() && files.is_empty() && !mentioned {
        return None;
    }
    // Every message in a topic is given as a reply to the one that opened it.
    let parent = Some(&message["reply_to_message"]);
    let parent = parent.filter(|parent| parent.is_object() && parent["forum_topic_created"].is_null());
    let mut received = Received::new(address, message.id("message_id")?, sender, text);
    received.written = message.time("date", 1.0);
    received.place.name = chat.first_text(&["title"]).map(str::to_owned);
    received.mentioned = mentioned || parent.is_some_and(|parent| parent["from"].id("id").as_ref() == Some(&me.id));
    received.quote = parent.map(|parent| quote(parent, message["quote"].first_text(&["text"])));
    received.files = files;
    Some(received)
}

fn sender(message: &Value) -> Option<Sender> {
    // Anonymous admins and channels write as a chat, and `from` is then a stand-in that all of them share.
    let author = if message["sender_chat"].is_object() {
        &message["sender_chat"]
    } else {
        &message["from"]
    };
    let id = author.id("id")?;
    let name = format!(
        "{} {}",
        author.first_text(&["title", "first_name"]).unwrap_or(&id),
        author.text("last_name")
    );
    let aliases = author.id("username").into_iter().collect();
    Some(Sender {
        id,
        name: name.trim().into(),
        aliases,
        is_bot: author["is_bot"] == true,
    })
}

fn quote(parent: &Value, selected: Option<&str>) -> Quote {
    Quote {
        id: parent.id("message_id").unwrap_or_default(),
        sender: sender(parent).map(|sender| sender.name).unwrap_or_default(),
        text: selected
            .or(parent.first_text(&["text", "caption"]))
            .unwrap_or_default()
            .into(),
        files: files(parent),
    }
}

/// The text without this bot's name, and whether it held that name. None if it commands another bot.
fn addressed_text(message: &Value, me: &Identity) -> Option<(String, bool)> {
    let Some(text) = message.first_text(&["text", "caption"]) else {
        return Some((described(message), false));
    };
    let units: Vec<u16> = text.encode_utf16().collect();
    let is_me = |name: &str| name.eq_ignore_ascii_case(&me.name);
    let (mut result, mut done, mut mentioned) = (String::new(), 0, false);
    for entity in message.list("entities").iter().chain(message.list("caption_entities")) {
        let count = |key: &str| {
            entity[key]
                .as_u64()
                .and_then(|count| usize::try_from(count).ok())
                .unwrap_or(0)
        };
        let (start, end) = (count("offset"), count("offset").saturating_add(count("length")));
        let (Some(before), Some(covered)) = (units.get(done..start), units.get(start..end)) else {
            continue;
        };
        let covered = String::from_utf16_lossy(covered);
        let (replacement, names_me) = match (entity.text("type"), covered.split_once('@')) {
            ("mention", Some((_, name))) if is_me(name) => (String::new(), true),
            ("text_mention", _) if entity["user"].id("id").as_ref() == Some(&me.id) => (String::new(), true),
            ("text_mention", _) => (format!("@{covered}"), false),
            ("bot_command", Some((command, name))) if is_me(name) => (command.into(), true),
            ("bot_command", Some(_)) if start == 0 => return None,
            ("text_link", _) => (format!("[{covered}]({})", entity.text("url")), false),
            _ => continue,
        };
        result.extend([String::from_utf16_lossy(before), replacement]);
        mentioned |= names_me;
        done = end;
    }
    result.push_str(&String::from_utf16_lossy(&units[done..]));
    // Telegram sends `/start` for whoever opens a chat with a bot.
    Some((
        if result.trim() == "/start" {
            "/help"
        } else {
            result.trim()
        }
        .into(),
        mentioned,
    ))
}

/// Words for a message that is neither text nor a file.
fn described(message: &Value) -> String {
    let (place, contact) = (&message["location"], &message["contact"]);
    if place.is_object() {
        format!("[location {}, {}]", place["latitude"], place["longitude"])
    } else if contact.is_object() {
        format!(
            "[contact {}, {}]",
            contact.text("first_name"),
            contact.text("phone_number")
        )
    } else {
        message["sticker"].text("emoji").into()
    }
}

fn files(message: &Value) -> Vec<RemoteFile> {
    // One photo comes in several sizes.
    let photo = message
        .list("photo")
        .iter()
        .max_by_key(|size| size["width"].as_u64())
        .map(|size| (size, "photo"));
    let media = photo
        .into_iter()
        .chain(MEDIA.map(|(kind, name)| (&message[kind], name)));
    let file = |(media, name): (&Value, &str)| {
        let name = media.first_text(&["file_name"]).unwrap_or(name).into();
        Some(RemoteFile {
            name,
            handle: media.id("file_id")?,
            bytes: media["file_size"].as_u64(),
        })
    };
    media.filter_map(file).collect()
}
