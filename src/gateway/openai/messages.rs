//! A call's messages: the last is the question, and the others are its history.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::{
    domain::*,
    gateway::{ApiError, Gateway, Result, files::MAX_FILES},
};

const MAX_MESSAGES: usize = 10_000;

#[derive(Deserialize, ToSchema)]
pub(super) struct Said {
    role: Role,
    /// Text, or parts of type `text` and `image_url`. An image must be a data URL.
    #[serde(default)]
    content: serde_json::Value,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    #[serde(alias = "function")]
    Tool,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text { text: String },
    Refusal { refusal: String },
    ImageUrl { image_url: ImageUrl },
}

#[derive(Deserialize)]
struct ImageUrl {
    url: String,
}

#[derive(Default)]
pub(super) struct Conversation {
    pub text: String,
    pub files: Vec<FileRef>,
    pub history: Vec<Body>,
}

pub(super) async fn read(gateway: &Gateway, messages: Vec<Said>) -> Result<Conversation> {
    if messages.len() > MAX_MESSAGES {
        return Err(ApiError::invalid(format!(
            "messages holds more than {MAX_MESSAGES}: send only the latest"
        )));
    }
    let last = messages.iter().rposition(|said| said.role != Role::System);
    let Some(question) = last.filter(|last| messages[*last].role == Role::User) else {
        return Err(ApiError::invalid("messages must end with one whose role is \"user\""));
    };
    let (mut talk, mut images) = (Conversation::default(), 0);
    for (index, said) in messages.into_iter().enumerate() {
        let bad = |why: &str| ApiError::invalid(format!("messages[{index}].content: {}", text::clip(why, 200)));
        let (mut texts, mut files) = (Vec::new(), Vec::new());
        for part in parts(said.content).map_err(|error| bad(&error.to_string()))? {
            match part {
                Part::Text { text } | Part::Refusal { refusal: text } => texts.push(text),
                Part::ImageUrl { .. } if images == MAX_FILES => {
                    return Err(bad(&format!("more than {MAX_FILES} images")));
                }
                Part::ImageUrl { image_url } => {
                    images += 1;
                    let (extension, content) = image(&image_url.url).map_err(bad)?;
                    files.push(
                        gateway
                            .pin(format!("image-{images}.{extension}"), content.into())
                            .await?,
                    );
                }
            }
        }
        let text = texts.join("\n");
        if index == question {
            (talk.text, talk.files) = (text, files);
        } else if !text.trim().is_empty() || !files.is_empty() {
            talk.history.push(earlier(said.role, text, files));
        }
    }
    Ok(talk)
}

fn parts(content: serde_json::Value) -> serde_json::Result<Vec<Part>> {
    match content {
        serde_json::Value::Null => Ok(Vec::new()),
        serde_json::Value::String(text) => Ok(vec![Part::Text { text }]),
        parts => serde_json::from_value(parts),
    }
}

/// A data URL's file extension and content. Nothing is fetched for a caller.
fn image(url: &str) -> Result<(&'static str, Vec<u8>), &'static str> {
    let data = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let (kind, encoded) = data.ok_or("an image must be a base64 data URL; other URLs are not fetched")?;
    let extension = match kind.split(';').next() {
        Some("image/png") => "png",
        Some("image/jpeg" | "image/jpg") => "jpg",
        Some("image/gif") => "gif",
        Some("image/webp") => "webp",
        _ => return Err("an image must be PNG, JPEG, GIF or WebP"),
    };
    Ok((
        extension,
        STANDARD
            .decode(encoded)
            .map_err(|_| "the image's data is not valid base64")?,
    ))
}

/// An agent's system prompt is its own, so a caller's instructions reach it as something that the caller said.
fn earlier(role: Role, text: String, files: Vec<FileRef>) -> Body {
    let text = match role {
        Role::Assistant => {
            return Body::Reply(Reply {
                text,
                ..Reply::default()
            });
        }
        Role::User => text,
        Role::System => format!("[Instructions from the caller]\n{text}"),
        Role::Tool => format!("[Result of the caller's tool]\n{text}"),
    };
    let files = files
        .into_iter()
        .map(|file| Attachment {
            path: file.name.clone(),
            file,
        })
        .collect();
    Body::Input(Input {
        text,
        files,
        ..Input::default()
    })
}
