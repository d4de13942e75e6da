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
            match (
                field("text"),
                field("data").or(field("blob")).filter(|_| is_picture),
                field("uri"),
            ) {
                (Some(text), ..) => lines.push(text.into()),
                (None, Some(encoded), _) => match STANDARD_PAD_INDIFFERENT.decode(encoded.replace(['\r', '\n'], "")) {
                    // No model takes it as a picture, but any can read it.
                    Ok(drawing) if kind.contains("svg") => lines.push(crate::encoding::decode(&drawing).into_owned()),
                    Ok(picture) => pictures.push(picture),
                    Err(_) => lines.push(format!("[{kind} content, which is not valid base64]")),
                },
                (None, None, Some(uri)) => lines.push(format!("[resource {uri}]")),
                (None, None, None) => lines.push(format!("[{kind} content, which cannot be shown as text]")),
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
