//! What a server sent, and its text.

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;
use reqwest::{Response, header::CONTENT_TYPE};

use super::{FetchError, html};
use crate::{
    config::WebFetch,
    convert, encoding,
    net::{self, NetError},
};

/// How far into a page its charset is looked for. The standard says 1024, which many pages overrun.
const HEAD_BYTES: usize = 16 << 10;

pub(super) enum Body {
    Text { kind: String, bytes: Vec<u8>, cut: bool },
    Document { kind: String, bytes: Vec<u8> },
}

impl Body {
    /// The limits count unpacked bytes, since the client unpacks as it reads.
    pub async fn read(rules: &WebFetch, mut response: Response) -> Result<Self, FetchError> {
        let kind = response
            .headers()
            .get(CONTENT_TYPE)
            .map(|kind| encoding::decode(kind.as_bytes()).to_lowercase());
        let kind = kind.unwrap_or_default();
        let mut bytes = net::read_up_to(&mut response, convert::START_BYTES)
            .await
            .map_err(NetError::from)?;
        let is_picture = convert::picture::format_of(&bytes).is_some();
        let is_document = is_picture || convert::is_document(&bytes, &kind);
        let is_media = ["image/", "audio/", "video/", "font/"]
            .iter()
            .any(|media| kind.starts_with(media));
        if !is_document
            && (is_media && !kind.contains("xml") || encoding::is_binary(&bytes) && !kind.contains("utf-16"))
        {
            return Err(FetchError::Binary(if kind.is_empty() { "binary".into() } else { kind }));
        }
        let limit = if is_document {
            rules.max_document_bytes
        } else {
            rules.max_response_bytes
        };
        if is_document && response.content_length().is_some_and(|length| length > limit) {
            return Err(FetchError::TooLarge(limit));
        }
        if let Some(left) = (limit as usize).checked_sub(bytes.len()) {
            bytes.extend(net::read_up_to(&mut response, left).await.map_err(NetError::from)?);
        }
        let cut = bytes.len() as u64 > limit;
        bytes.truncate(limit as usize);
        match is_document {
            true if cut => Err(FetchError::TooLarge(limit)),
            true if is_picture => Err(FetchError::Picture(bytes)),
            true => Ok(Self::Document { kind, bytes }),
            false => Ok(Self::Text { kind, bytes, cut }),
        }
    }

    pub async fn text(self) -> Result<String, FetchError> {
        let (kind, bytes, cut) = match self {
            Self::Document { kind, bytes } => return Ok(convert::document(bytes, &kind).await?),
            Self::Text { kind, bytes, cut } => (kind, bytes, cut),
        };
        let note = if cut {
            format!("[only the first {} bytes were fetched]\n", bytes.len())
        } else {
            String::new()
        };
        let rendered = tokio::task::spawn_blocking(move || {
            let text = encoding::decode_as(encoding_of(&kind, &bytes), &bytes);
            if kind.contains("html") {
                html::readable_text(&text)
            } else {
                Ok(text.into())
            }
        });
        let unreadable = |error: &dyn std::error::Error| FetchError::Unreadable(error.to_string());
        Ok(note
            + &rendered
                .await
                .map_err(|error| unreadable(&error))?
                .map_err(|error| unreadable(&error))?)
    }
}

/// Many servers claim UTF-8 for whatever they send, and many pages still name the charset that they once had. So the
/// bytes decide whether it is UTF-8, unless the server names another.
fn encoding_of(kind: &str, bytes: &[u8]) -> &'static Encoding {
    static IN_PAGE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)<(?:meta\s[^>]*?charset|\?xml\s[^>]*?encoding)\s*=\s*["']?\s*([\w:.-]+)"#)
    });
    let in_header = kind.parse::<mime_guess::Mime>().ok();
    let in_header =
        in_header.and_then(|kind| Encoding::for_label_no_replacement(kind.get_param("charset")?.as_str().as_bytes()));
    let in_page = || {
        let named = IN_PAGE.as_ref().ok()?.captures(&bytes[..bytes.len().min(HEAD_BYTES)])?;
        Encoding::for_label(&named[1])
            .map(Encoding::output_encoding)
            .filter(|named| *named != UTF_8)
    };
    in_header
        .filter(|named| *named != UTF_8)
        .unwrap_or_else(|| match encoding::guess(bytes) {
            guessed if guessed == UTF_8 => UTF_8,
            guessed => in_page().unwrap_or(guessed),
        })
}
