//! Bytes to text, in whatever encoding they were saved.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

/// Stands for what is no character. A model takes U+FFFD for a part of the text, and copies it.
pub const UNREADABLE: &str = "[unreadable]";
/// A guess gets no better after this many bytes.
const ENOUGH: usize = 64 << 10;

/// The text of a whole file or output, less its byte order mark.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    decode_as(guess(bytes), bytes)
}

/// A byte order mark overrules `encoding`.
pub fn decode_as<'a>(encoding: &'static Encoding, bytes: &'a [u8]) -> Cow<'a, str> {
    match encoding.decode(bytes) {
        (text, _, false) => text,
        (text, _, true) => mark_unreadable(&text).into(),
    }
}

/// None if the encoding lacks one of the characters.
pub fn encode(encoding: &'static Encoding, text: &str) -> Option<Vec<u8>> {
    match encoding.name() {
        // The library reads these and does not write them.
        "UTF-16LE" => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        "UTF-16BE" => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        _ => Some(encoding.encode(text))
            .filter(|(.., lacking)| !lacking)
            .map(|(bytes, ..)| bytes.into()),
    }
}

/// The encoding of a text that starts with `bytes`.
pub fn guess(bytes: &[u8]) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return encoding;
    }
    // The detector would say the same of it, a hundred times more slowly.
    if str::from_utf8(bytes).is_ok() {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(
        &bytes[..bytes.len().min(Encoding::ascii_valid_up_to(bytes) + ENOUGH)],
        false,
    );
    detector.guess(None, Utf8Detection::Allow)
}

/// Whether a file that starts with `bytes` is no text. Only UTF-16 has zero bytes, but an export may leave a few.
pub fn is_binary(bytes: &[u8]) -> bool {
    let is_utf16 = Encoding::for_bom(bytes).is_some_and(|(it, _)| it != UTF_8) && !bytes.starts_with(b"\xff\xfe\0\0");
    let zeros = memchr::memchr_iter(0, bytes).count();
    !is_utf16 && zeros > 0 && (zeros * 20 > bytes.len() || bytes.iter().any(|byte| matches!(byte, 1..=6 | 14..=25)))
}

/// One mark for each run of replacement characters.
pub fn mark_unreadable(text: &str) -> String {
    let mut parts = text.split('\u{fffd}');
    let mut marked = String::from(parts.next().unwrap_or_default());
    for part in parts {
        marked.extend([if marked.ends_with(UNREADABLE) { "" } else { UNREADABLE }, part]);
    }
    marked
}
