//! From Feishu's events and message bodies to text and files.

use serde_json::Value;

use super::platform::PLATFORM;
use crate::{
    adapters::channels::wire::Fields,
    domain::{Address, Identity, PeerKind, Quote, Received, RemoteFile, Sender},
};

/// Stands for forwarded messages, whose text has to be fetched.
pub const FORWARDED: &str = "[forwarded messages]";

/// The message in an event, unless the event is of another kind or the bot's own.
pub fn received(event: &Value, account: &str, me: &Identity) -> Option<Received> {
    if event["header"]["event_type"] != "im.message.receive_v1" {
        return None;
    }
    let (message, from) = (&event["event"]["message"], &event["event"]["sender"]);
    let (id, person) = (field(message, "message_id")?, field(&from["sender_id"], "open_id")?);
    if person == me.id {
        return None;
    }
    let mut address = match field(message, "chat_type")? {
        "p2p" | "private" => Address::new(PLATFORM.name, account, PeerKind::Direct, person),
        _ => Address::new(PLATFORM.name, account, PeerKind::Group, field(message, "chat_id")?),
    };
    // A plain reply has a root too: only `thread_id` or a group of topics means a topic. It is known here by its first
    // message, because replying to a message is the only way to post in one.
    let in_topic = field(message, "thread_id").is_some() || message["chat_type"] == "topic_group";
    address.thread = in_topic.then(|| field(message, "root_id").unwrap_or(id).to_owned());
    let sender = Sender {
        aliases: ["user_id", "union_id"]
            .iter()
            .filter_map(|key| Some(field(&from["sender_id"], key)?.into()))
            .collect(),
        is_bot: matches!(field(from, "sender_type"), Some("bot" | "app")),
        ..Sender::named(person)
    };
    let content = Content::read(message, &message["message_type"], &message["content"], Some(&me.id));
    Some(Received {
        mentioned: content.mentioned,
        quote: field(message, "parent_id").map(|id| Quote {
            id: id.into(),
            ..Quote::default()
        }),
        files: content.files,
        written: message.time("create_time", 1000.0),
        ..Received::new(address, id, sender, content.text.trim())
    })
}

/// The text and files of a message as the API returns it.
pub fn fetched(item: &Value) -> (String, Vec<RemoteFile>) {
    let content = Content::read(item, &item["msg_type"], &item["body"]["content"], None);
    (content.text.trim().into(), content.files)
}

fn field<'a>(value: &'a Value, key: &str) -> Option<&'a str> {
    value.first_text(&[key])
}

struct Content<'a> {
    message: &'a Value,
    me: Option<&'a str>,
    text: String,
    files: Vec<RemoteFile>,
    mentioned: bool,
}

impl<'a> Content<'a> {
    fn read(message: &'a Value, kind: &Value, body: &Value, me: Option<&'a str>) -> Self {
        let mut content = Self {
            message,
            me,
            text: String::new(),
            files: Vec::new(),
            mentioned: false,
        };
        content.mentioned = content.mentions().any(|mention| content.is_me(mention));
        let body: Value = serde_json::from_str(body.as_str().unwrap_or_default()).unwrap_or_default();
        match kind.as_str().unwrap_or_default() {
            "text" => content.write(field(&body, "text").unwrap_or_default()),
            "post" => content.post(&body),
            "image" => content.file("image", &body, "image"),
            "file" => content.file("file", &body, "file"),
            "media" => content.file("file", &body, "video.mp4"),
            "audio" => {
                content.write(field(&body, "speech_to_text").unwrap_or("[voice message]"));
                content.file("file", &body, "voice.opus");
            }
            "interactive" => content.card(&body),
            "merge_forward" => content.write(FORWARDED),
            "location" => {
                let [name, latitude, longitude] =
                    ["name", "latitude", "longitude"].map(|key| field(&body, key).unwrap_or("?"));
                content.write(&format!("[location: {name}, {latitude}, {longitude}]"));
            }
            other => content.write(&format!("[{other}]")),
        }
        content
    }

    fn mentions(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.message.list("mentions").iter()
    }

    fn is_me(&self, mention: &Value) -> bool {
        self.me.is_some() && field(&mention["id"], "open_id") == self.me
    }

    /// Appends text, with names in place of keys such as `@_user_1`.
    fn write(&mut self, mut text: &str) {
        while let Some((before, after)) = text.split_once("@_") {
            self.text.push_str(before);
            // `@_user_1` is also the start of `@_user_10`.
            let matching = self
                .mentions()
                .filter_map(|mention| Some((mention, after.strip_prefix(field(mention, "key")?.strip_prefix("@_")?)?)));
            text = match matching.min_by_key(|(_, rest)| rest.len()) {
                Some((mention, rest)) if self.is_me(mention) => rest.strip_prefix(' ').unwrap_or(rest),
                Some((mention, rest)) => {
                    self.text.extend(["@", field(mention, "name").unwrap_or("someone")]);
                    rest
                }
                None => {
                    self.text.push_str(if after.starts_with("all") { "@" } else { "@_" });
                    after
                }
            };
        }
        self.text.push_str(text);
    }

    /// A rich text, bare or under the name of a language.
    fn post(&mut self, body: &Value) {
        let wrapped = body
            .get("post")
            .unwrap_or(body)
            .as_object()
            .into_iter()
            .flat_map(|locales| locales.values());
        let Some(post) = [body]
            .into_iter()
            .chain(wrapped)
            .find(|post| post["content"].is_array())
        else {
            return;
        };
        self.text
            .extend(field(post, "title").into_iter().flat_map(|title| [title, "\n"]));
        for line in post.list("content") {
            line.as_array()
                .into_iter()
                .flatten()
                .for_each(|element| self.element(element));
            self.text.push('\n');
        }
    }

    fn element(&mut self, element: &Value) {
        let text = field(element, "text").or(field(element, "content")).unwrap_or_default();
        match field(element, "tag").unwrap_or_default() {
            "a" => match field(element, "href") {
                Some(href) if href != text => self.text.push_str(&format!("[{text}]({href})")),
                _ => self.text.push_str(text),
            },
            "at" => {
                let id = field(element, "open_id")
                    .or(field(element, "user_id"))
                    .unwrap_or_default();
                if Some(id) == self.me {
                    self.mentioned = true;
                } else if self.mentions().any(|mention| mention["key"] == id) {
                    self.write(id);
                } else {
                    self.text
                        .extend(["@", field(element, "user_name").unwrap_or(id.trim_start_matches("@_"))]);
                }
            }
            "img" => self.file("image", element, "image"),
            "media" => self.file("file", element, "video.mp4"),
            "emotion" => self
                .text
                .extend(["[", field(element, "emoji_type").unwrap_or("emoji"), "]"]),
            "code_block" => {
                let language = field(element, "language").unwrap_or_default().to_lowercase();
                self.text.push_str(&format!("```{language}\n{}\n```", text.trim_end()));
            }
            "hr" => self.text.push_str("---"),
            "br" => self.text.push('\n'),
            _ => self.write(text),
        }
    }

    /// Every text in a card, whatever its layout. The JSON parser has bounded the depth.
    fn card(&mut self, node: &Value) {
        let children: Vec<(&str, &Value)> = match node {
            Value::Array(items) => items.iter().map(|item| ("", item)).collect(),
            Value::Object(fields) => fields.iter().map(|(key, value)| (key.as_str(), value)).collect(),
            _ => return,
        };
        for (key, child) in children {
            match (key, child.as_str()) {
                ("title" | "text" | "content", Some(text)) => self.write(&format!("{text}\n")),
                _ => self.card(child),
            }
        }
    }

    /// The handle is the resource's type, its message and its key.
    fn file(&mut self, kind: &str, body: &Value, unnamed: &str) {
        let (Some(message), Some(key)) = (field(self.message, "message_id"), field(body, &format!("{kind}_key")))
        else {
            return;
        };
        let name = field(body, "file_name").unwrap_or(unnamed).into();
        self.files.push(RemoteFile {
            name,
            handle: format!("{kind} {message} {key}"),
            bytes: None,
        });
    }
}
