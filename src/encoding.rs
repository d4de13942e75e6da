//! Bytes to text, in whatever encoding they were saved.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, GBK, UTF_8, WINDOWS_1250, WINDOWS_1252};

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
        _ => Some(encoding.encode(text)).filter(|(.., lacking)| !lacking).map(|(bytes, ..)| bytes.into()),
    }
}

/// The encoding of a text that starts with `bytes`.
pub fn guess(bytes: &[u8]) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return encoding;
    }
    if Encoding::utf8_valid_up_to(bytes) == bytes.len() || is_mostly_utf8(bytes) {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[..bytes.len().min(Encoding::ascii_valid_up_to(bytes) + ENOUGH)], false);
    match detector.guess(None, Utf8Detection::Allow) {
        // It takes a few Chinese characters for twice as many Greek, Cyrillic or Arabic letters.
        it if it.is_single_byte() && ![WINDOWS_1250, WINDOWS_1252].contains(&it) && is_everyday_gbk(bytes) => GBK,
        it => it,
    }
}

/// Whether all that is not ASCII pairs up as the punctuation and the 3,755 everyday characters of GB 2312.
fn is_everyday_gbk(bytes: &[u8]) -> bool {
    let mut pairs = bytes.split(u8::is_ascii).flat_map(|run| run.chunks(2));
    pairs.all(|pair| matches!(pair, [0xa1 | 0xa3 | 0xb0..=0xd7, 0xa1..=0xfe]))
}

/// The detector rules UTF-8 out at the first stray byte, which would garble the whole of a log that was cut once.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let (mut good, mut bad) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        good += chunk.valid().chars().filter(|character| !character.is_ascii()).count();
        bad += usize::from(!chunk.invalid().is_empty());
    }
    good >= 3 * bad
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
