//! What a server's tool gave back.

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use serde_json::Value;

pub struct Answer {
    pub text: String,
    pub pictures: Vec<Vec<u8>>,
}

impl Answer {
    /// A failure's pictures are only named, like any other part that cannot be shown.
    pub(super) fn read(result: &Value) -> Self {
        let (mut lines, mut pictures) = (Vec::new(), Vec::new());
        for part in result["content"].as_array().into_iter().flatten() {
            let body = part.get("resource").unwrap_or(part);
            let field = |name| body[name].as_str();
            let kind = field("mimeType").unwrap_or("binary");
            let is_picture = result["isError"] != true && (part["type"] == "image" || kind.starts_with("image/"));
            match (field("text"), field("data").or(field("blob")).filter(|_| is_picture)) {
                (Some(text), _) => lines.push(text.into()),
                (None, Some(encoded)) => match STANDARD_PAD_INDIFFERENT.decode(encoded.replace(['\r', '\n'], "")) {
                    // No model takes it as a picture, but any can read it.
                    Ok(drawing) if kind.contains("svg") => lines.push(crate::encoding::decode(&drawing).into_owned()),
                    Ok(picture) => pictures.push(picture),
                    Err(_) => lines.push(format!("[{kind} content, which is not valid base64]")),
                },
                (None, None) => lines.push(stand_in(part)),
            }
        }
        let text = match result
            .get("structuredContent")
            .filter(|structured| !structured.is_null())
        {
            _ if !lines.is_empty() => lines.join("\n"),
            Some(structured) => structured.to_string(),
            None if pictures.is_empty() => "[no output]".into(),
            None => String::new(),
        };
        Self { text, pictures }
    }
}

/// A part as text: its own, or else a note of what it is.
pub(super) fn stand_in(part: &Value) -> String {
    let body = part.get("resource").unwrap_or(part);
    match (body["text"].as_str(), body["uri"].as_str()) {
        (Some(text), _) => text.into(),
        (None, Some(uri)) => format!("[resource {uri}]"),
        (None, None) => {
            format!(
                "[{} content, which cannot be shown as text]",
                body["mimeType"].as_str().unwrap_or("binary")
            )
        }
    }
}
