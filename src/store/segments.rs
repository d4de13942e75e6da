//! sled's file, read without sled. The layout is that of the one version that `Cargo.toml` pins.
//!
//! At a start sled replays what it wrote since its last snapshot. It takes a damaged message there for the end of a
//! segment, goes on without the rest, and may erase it. So we look first, and after damage we read the rows ourselves.
//!
//! The file is segments of 512 KiB, used in any order. Each has a header and then messages. A message replaces a page
//! of the tree, or is a link that sets or deletes one key of it.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use sled::IVec;

use super::log::chain;

const SEGMENT: usize = 512 << 10;
const HEADER: usize = 20;
/// No message starts later in its segment.
const LAST_START: usize = SEGMENT - 32;

// Kinds of message.
const CAP: u8 = 2;
const FREE: u8 = 4;
const NODE: u8 = 8;
const BLOB_NODE: u8 = 9;
const LINK: u8 = 10;
const BLOB_LINK: u8 = 11;

#[derive(Debug, PartialEq)]
pub(super) enum Survey {
    Sound,
    /// Something is absent that sled may well have removed itself. Only the rows can tell.
    Doubtful,
    /// The message or header at this offset cannot be read, and it is not the last.
    Hole(u64),
}

/// Checks what sled is about to replay: all from the position of its latest snapshot.
pub(super) fn survey(dir: &Path, file: &File, snapshot: u64) -> io::Result<Survey> {
    let (first, length) = (snapshot / SEGMENT as u64, file.metadata()?.len());
    let (mut replayed, mut has_blank, mut bytes) = (BTreeMap::new(), false, Vec::new());
    for offset in (0..length.saturating_sub(HEADER as u64)).step_by(SEGMENT) {
        read(file, offset, HEADER as u64 + 32, &mut bytes)?;
        match segment_number(&bytes) {
            Some(number) if number >= first => drop(replayed.insert(number, offset)),
            Some(_) => {}
            None if bytes.iter().all(|byte| *byte == 0) => has_blank = true,
            None => return Ok(Survey::Hole(offset)),
        }
    }
    let last = replayed.keys().next_back().copied().unwrap_or(first);
    let mut is_doubtful = has_blank && replayed.len() as u64 <= last - first;
    for (number, offset) in replayed {
        read(file, offset, SEGMENT as u64, &mut bytes)?;
        let mut at = HEADER;
        while at <= LAST_START {
            let Some(message) = Message::at(&bytes, at, Some(number)) else {
                if number < last || (at..bytes.len()).any(|at| Message::at(&bytes, at, Some(number)).is_some()) {
                    return Ok(Survey::Hole(offset + at as u64));
                }
                break;
            };
            is_doubtful |= message
                .blob()
                .is_some_and(|name| !dir.join("blobs").join(name).exists());
            at = if message.kind == CAP { SEGMENT } else { message.end };
        }
    }
    Ok(if is_doubtful { Survey::Doubtful } else { Survey::Sound })
}

/// Every key and value that whole messages hold. Where a message is lost, a key may be absent or have an older value.
pub(super) fn salvage(dir: &Path) -> io::Result<BTreeMap<IVec, IVec>> {
    let file = match File::open(dir.join("db")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        file => file?,
    };
    let (mut pages, mut bytes) = (HashMap::<u64, Page>::new(), Vec::new());
    for offset in (0..file.metadata()?.len()).step_by(SEGMENT) {
        if read(&file, offset, SEGMENT as u64, &mut bytes).is_err() {
            // A bad sector costs its segment.
            continue;
        }
        let (mut at, mut before) = (HEADER, None);
        while at < bytes.len() {
            match Message::at(&bytes, at, None) {
                Some(message) => {
                    pages.entry(message.page).or_default().add(
                        (message.segment, at),
                        message.kind,
                        message.content(dir),
                    );
                    (at, before) = (message.end, Some(message.segment));
                }
                None => {
                    let lost = before
                        .take()
                        .and_then(|segment| Message::shaped(&bytes, at, Some(segment)));
                    lost.inspect(|it| pages.entry(it.page).or_default().add((it.segment, at), it.kind, None));
                    at += 1;
                }
            }
        }
    }
    let mut pages = Vec::from_iter(pages.into_values());
    // A page whose split was lost overlaps its sibling, and the later one knows better.
    pages.sort_by_key(|page| page.base.as_ref().map(|(place, _)| *place));
    Ok(pages.into_iter().filter_map(Page::entries).flatten().collect())
}

/// A message's place in the order of writing: its segment's number, and its offset there.
type Place = (u64, usize);

#[derive(Default)]
struct Page {
    /// Its latest node. That is empty if it was freed.
    base: Option<(Place, Vec<u8>)>,
    /// What came after that. None is a lost node, whose links cut their keys in a way that we cannot know.
    links: BTreeMap<Place, Option<Vec<u8>>>,
}

impl Page {
    fn add(&mut self, place: Place, kind: u8, content: Option<Vec<u8>>) {
        match (kind, content) {
            _ if self.base.as_ref().is_some_and(|(base, _)| *base > place) => {}
            (FREE | NODE | BLOB_NODE, Some(node)) => {
                self.links = self.links.split_off(&place);
                self.base = Some((place, node));
            }
            (NODE | BLOB_NODE, None) => drop(self.links.insert(place, None)),
            (LINK | BLOB_LINK, Some(link)) => drop(self.links.insert(place, Some(link))),
            _ => {}
        }
    }

    /// None unless it is a leaf.
    fn entries(self) -> Option<BTreeMap<IVec, IVec>> {
        let (_, node) = self.base?;
        let node = &mut node.as_slice();
        let (_next, _merging_child) = (number(node)?, number(node)?);
        let (_merging, shared) = (byte(node)?, byte(node)?);
        let (low, _high) = (field(node)?, field(node)?);
        let prefix = low.get(..shared.into())?;
        let key = |rest: &[u8]| IVec::from([prefix, rest].concat());
        let count = byte(node).filter(|kind| *kind == 0).and(number(node))?;
        let keys: Vec<IVec> = (0..count).map(|_| field(node).map(key)).collect::<Option<_>>()?;
        let entries = keys.into_iter().map(|key| Some((key, field(node)?.into())));
        let mut entries: BTreeMap<IVec, IVec> = entries.collect::<Option<_>>()?;
        for link in self.links.into_values().map_while(|link| link) {
            let link = &mut link.as_slice();
            match byte(link)? {
                0 => entries.insert(key(field(link)?), field(link)?.into()),
                1 => entries.remove(&key(field(link)?)),
                _ => None,
            };
        }
        Some(entries)
    }
}

struct Message<'a> {
    kind: u8,
    segment: u64,
    page: u64,
    body: &'a [u8],
    /// Where the next one starts.
    end: usize,
}

impl<'a> Message<'a> {
    /// The whole message at an offset, if it belongs to the `wanted` segment.
    fn at(bytes: &'a [u8], at: usize, wanted: Option<u64>) -> Option<Self> {
        let message = Self::shaped(bytes, at, wanted)?;
        let (checksum, head) = bytes[at..message.end - message.body.len()].split_first_chunk()?;
        (!chain(crc32fast::hash(message.body), head) == u32::from_le_bytes(*checksum)).then_some(message)
    }

    /// As [`Message::at`], whatever its checksum says.
    fn shaped(bytes: &'a [u8], at: usize, wanted: Option<u64>) -> Option<Self> {
        let rest = &mut bytes.get(at + 4..)?;
        let kind = byte(rest).filter(|kind| (1..=BLOB_LINK).contains(kind))?;
        let length = usize::try_from(number(rest)?).ok()?;
        let segment = number(rest).filter(|found| wanted.is_none_or(|wanted| wanted == *found))?;
        let page = number(rest)?;
        Some(Self {
            kind,
            segment,
            page,
            body: rest.get(..length)?,
            end: bytes.len() - rest.len() + length,
        })
    }

    /// The name of the file that holds its content, if that was too large for a segment.
    fn blob(&self) -> Option<String> {
        let id = self
            .body
            .try_into()
            .ok()
            .filter(|_| matches!(self.kind, BLOB_NODE | BLOB_LINK))?;
        Some(i64::from_le_bytes(id).to_string())
    }

    fn content(&self, dir: &Path) -> Option<Vec<u8>> {
        let Some(name) = self.blob() else {
            return Some(self.body.into());
        };
        let bytes = fs::read(dir.join("blobs").join(name)).ok()?;
        let (checksum, rest) = bytes.split_first_chunk()?;
        rest.get(1..)
            .filter(|_| crc32fast::hash(rest).to_le_bytes() == *checksum)
            .map(Into::into)
    }
}

fn segment_number(bytes: &[u8]) -> Option<u64> {
    let (checksum, rest) = bytes.get(..HEADER)?.split_first_chunk()?;
    let position = u64::from_le_bytes(*rest.first_chunk()?) ^ i64::MAX as u64;
    (!crc32fast::hash(rest) == u32::from_le_bytes(*checksum)).then_some(position / SEGMENT as u64)
}

/// Reads up to `most` bytes.
fn read(file: &File, offset: u64, most: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.resize(most.min(file.metadata()?.len().saturating_sub(offset)) as usize, 0);
    file.read_exact_at(bytes, offset)
}

fn byte(bytes: &mut &[u8]) -> Option<u8> {
    bytes.split_off_first().copied()
}

/// The first byte is a small number itself, or says how many bytes follow.
fn number(bytes: &mut &[u8]) -> Option<u64> {
    Some(match u64::from(byte(bytes)?) {
        small @ 0..=240 => small,
        high @ 241..=248 => 240 + 256 * (high - 241) + u64::from(byte(bytes)?),
        249 => 2288 + 256 * u64::from(byte(bytes)?) + u64::from(byte(bytes)?),
        size => bytes
            .split_off(..size as usize - 247)?
            .iter()
            .rev()
            .fold(0, |sum, byte| sum << 8 | u64::from(*byte)),
    })
}

fn field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(number(bytes)?).ok()?;
    bytes.split_off(..length)
}
