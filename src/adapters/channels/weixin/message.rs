//! Reads iLink's messages.

use std::collections::VecDeque;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::platform::PLATFORM;
use super::{FROM_BOT, media::Cdn};
use crate::{
    adapters::channels::wire::Fields,
    domain::{Address, PeerKind, Quote, Received, RemoteFile, Sender, text},
};

pub const TEXT: u64 = 1;
pub const IMAGE: u64 = 2;
pub const FILE: u64 = 4;
const STILL_WRITING: u64 = 1;
/// The kinds of item that hold a file, each with a name for one that has none.
const MEDIA: [(&str, &str); 4] = [
    ("image_item", "image"),
    ("file_item", "file"),
    ("video_item", "video.mp4"),
    ("voice_item", "voice.silk"),
];
const MAX_RECENT: usize = 200;
const MAX_RECENT_CHARS: usize = 1000;

/// The last messages in both directions, each with its chat, because newer clients quote by id alone.
#[derive(Default)]
pub struct Recent(VecDeque<(String, Quote)>);

impl Recent {
    pub fn remember(&mut self, person: &str, id: &str, words: &str, files: &[RemoteFile]) {
        let text = text::clip(words, MAX_RECENT_CHARS).into();
        self.0.push_front((
            person.into(),
            Quote {
                id: id.into(),
                sender: String::new(),
                text,
                files: files.to_vec(),
            },
        ));
        self.0.truncate(MAX_RECENT);
    }

    fn find(&self, person: &str, id: &str) -> Option<Quote> {
        self.0
            .iter()
            .find(|(chat, quote)| chat == person && quote.id == id)
            .map(|(_, quote)| quote.clone())
    }
}

/// None for what is not a person's finished message in a direct chat.
pub fn chat(message: &Value, account: &str) -> Option<Address> {
    if message["message_type"] == FROM_BOT
        || message["message_state"] == STILL_WRITING
        || message.id("group_id").is_some()
    {
        return None;
    }
    Some(Address::new(
        PLATFORM.name,
        account,
        PeerKind::Direct,
        &message.id("from_user_id")?,
    ))
}

/// None also for a message with neither text nor a file.
pub fn read(message: &Value, account: &str, cdn: &Cdn, recent: &mut Recent) -> Option<Received> {
    let address = chat(message, account)?;
    let (person, items) = (address.peer.clone(), message.list("item_list"));
    let mut received = Received::new(address, id(message), Sender::named(&person), words(items));
    received.written = message.time("create_time_ms", 1000.0);
    received.files = files(items, cdn);
    received.quote = items
        .iter()
        .find_map(|item| quote(item.get("ref_msg")?, &person, cdn, recent));
    recent.remember(&person, &received.id, &received.text, &received.files);
    (!received.text.is_empty() || !received.files.is_empty()).then_some(received)
}

/// Repeats can come without an id, and are then known by what they hold.
fn id(message: &Value) -> String {
    let given = message.id("message_id").filter(|id| id != "0");
    given
        .or_else(|| message.list("item_list").iter().find_map(|item| item.id("msg_id")))
        .unwrap_or_else(|| {
            let held = json!([message["from_user_id"], message["create_time_ms"], message["item_list"]]);
            format!("{:.32x}", Sha256::digest(held.to_string()))
        })
}

fn quote(reference: &Value, person: &str, cdn: &Cdn, recent: &Recent) -> Option<Quote> {
    let item = std::slice::from_ref(&reference["message_item"]);
    let id = reference.id("svr_id").or_else(|| item[0].id("msg_id"));
    let text = Some(words(item))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| reference.text("title").into());
    let files = files(item, cdn);
    if text.is_empty() && files.is_empty() {
        return recent.find(person, &id?);
    }
    Some(Quote {
        id: id.unwrap_or_default(),
        sender: String::new(),
        text,
        files,
    })
}

/// What was typed, and what WeChat heard in a voice message.
fn words(items: &[Value]) -> String {
    let said = items
        .iter()
        .flat_map(|item| [item["text_item"].text("text"), item["voice_item"].text("text")]);
    said.filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
        .trim()
        .into()
}

fn files(items: &[Value], cdn: &Cdn) -> Vec<RemoteFile> {
    let media = items
        .iter()
        .flat_map(|item| MEDIA.map(|(kind, name)| (&item[kind], name)));
    let file = |(media, name): (&Value, &str)| {
        let name = media.first_text(&["file_name"]).unwrap_or(name).into();
        Some(RemoteFile {
            name,
            handle: cdn.handle(media)?,
            bytes: media.id("len").and_then(|len| len.parse().ok()),
        })
    };
    // A voice message that has a transcript needs no file.
    media
        .filter(|(media, _)| media.text("text").is_empty())
        .filter_map(file)
        .collect()
}
