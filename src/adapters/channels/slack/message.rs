//! Reads Slack's message events.

use serde_json::Value;

use super::directory::Conversation;
use super::platform::PLATFORM;
use crate::{
    adapters::channels::{tags, wire::Fields},
    domain::{Address, Identity, PeerKind, Quote, Received, RemoteFile, Sender},
};

/// False for edits, joins and every other event that is not somebody saying something.
pub fn is_speech(event: &Value) -> bool {
    matches!(event.text("type"), "message" | "app_mention")
        && matches!(
            event.text("subtype"),
            "" | "file_share" | "thread_broadcast" | "bot_message" | "me_message"
        )
}

/// The conversation of a message, if it is of a kind that has a name.
pub fn named_channel(event: &Value) -> Option<&str> {
    (is_speech(event) && !is_direct(event)).then(|| event.text("channel"))
}

fn is_direct(event: &Value) -> bool {
    event["channel_type"] == "im" || event.text("channel").starts_with('D')
}

/// One mention arrives both as `message` and as `app_mention`, and each gives the same address and id.
pub fn read(event: &Value, me: &Identity, account: &str, conversation: &Conversation) -> Option<Received> {
    let sender = sender(event).filter(|sender| sender.id != me.id)?;
    let id = event.id("ts")?;
    let mut address = if conversation.is_direct || is_direct(event) {
        Address::new(PLATFORM.name, account, PeerKind::Direct, &sender.id)
    } else {
        let is_group = conversation.is_group || event["channel_type"] == "mpim";
        Address::new(
            PLATFORM.name,
            account,
            if is_group { PeerKind::Group } else { PeerKind::Channel },
            &event.id("channel")?,
        )
    };
    address.thread = event.id("thread_ts").filter(|thread| *thread != id);
    let (text, named) = text(event, &me.id);
    let mut received = Received::new(address, id, sender, text);
    received.written = event.time("ts", 1.0);
    received.place.name = conversation.name.clone();
    received.mentioned = named || event.text("parent_user_id") == me.id;
    received.files = files(event);
    let shared = event
        .list("attachments")
        .iter()
        .find(|attachment| attachment["is_share"] == true);
    let root = received.address.thread.clone().filter(|_| received.mentioned);
    received.quote = shared.map(quote).or(root.map(|id| Quote { id, ..Quote::default() }));
    let is_empty = received.text.is_empty() && received.files.is_empty() && received.quote.is_none();
    (named || !is_empty).then_some(received)
}

/// From a thread's first message, or from the attachment that holds a forwarded one.
pub fn quote(message: &Value) -> Quote {
    Quote {
        id: message.text("ts").into(),
        sender: message
            .first_text(&["author_name", "user", "username"])
            .unwrap_or_default()
            .into(),
        text: text(message, "").0,
        files: files(message),
    }
}

fn sender(event: &Value) -> Option<Sender> {
    let bot = event.id("bot_id");
    let id = event.id("user").or_else(|| bot.clone())?;
    let name = event["bot_profile"]
        .first_text(&["name"])
        .or(event.first_text(&["username"]))
        .unwrap_or(&id)
        .into();
    Some(Sender {
        id,
        name,
        is_bot: bot.is_some(),
        aliases: bot.into_iter().collect(),
    })
}

/// The text as it was typed, without the mention of `me`, and whether it held one.
fn text(message: &Value, me: &str) -> (String, bool) {
    // Integrations often put all that they say in attachments.
    let attached = message
        .list("attachments")
        .iter()
        .filter(|_| message.id("bot_id").is_some());
    let attached = attached.filter_map(|attachment| attachment.first_text(&["text", "fallback"]));
    let raw = std::iter::once(message.text("text"))
        .chain(attached)
        .collect::<Vec<_>>()
        .join("\n");
    let mut mentioned = false;
    let text = tags::replace(&raw, |tag| {
        let (target, label) = tag.split_once('|').filter(|(_, label)| !label.is_empty()).unzip();
        let target = target.unwrap_or(tag.trim_end_matches('|'));
        Some(match (target.split_at_checked(1)?, label) {
            (("@", id), _) if id == me => {
                mentioned = true;
                String::new()
            }
            ((sign @ ("@" | "#"), id), _) => format!("{sign}{}", label.unwrap_or(id)),
            (("!", everyone), None) => format!("@{everyone}"),
            (("!", _), Some(label)) => label.into(),
            // Slack makes a link of anything that looks like an address.
            (_, Some(label)) if target.ends_with(label) => label.into(),
            (_, Some(label)) => format!("[{label}]({target})"),
            (_, None) => target.into(),
        })
    });
    (
        text.trim()
            .replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&amp;", "&"),
        mentioned,
    )
}

/// By id, because in a channel that is shared with another workspace an event tells nothing else about a file.
fn files(message: &Value) -> Vec<RemoteFile> {
    let file = |file: &Value| {
        let name = file.first_text(&["name", "title"]).unwrap_or("file").into();
        Some(RemoteFile {
            name,
            handle: file.id("id")?,
            bytes: file["size"].as_u64(),
        })
    };
    message.list("files").iter().filter_map(file).collect()
}
