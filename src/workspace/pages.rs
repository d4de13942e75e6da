//! Reading files and folders a page at a time.

use std::{
    io::{self, Read, Seek},
    path::PathBuf,
};

use cap_std::fs::File;
use parking_lot::Mutex;

use super::{Result, Workspace, WorkspaceError, bounds::Spot, decoding::Bookmark, files::Stamp};
use crate::{
    domain::text,
    encoding,
    prompts::{Page, page},
};

const WORDS: Page = page!("files");
pub const PAGE_CHARS: usize = 12_000;
const MAX_LISTED: usize = 100_000;
const START_BYTES: u64 = 8192;
/// A smaller file is decoded from its start for each page.
const BOOKMARKED_BYTES: u64 = 1 << 20;
const MAX_BOOKMARKS: usize = 8;

/// Where the last page of each large file ended, so that reading all of it takes one pass.
static BOOKMARKS: Mutex<Vec<(Version, Bookmark)>> = Mutex::new(Vec::new());

/// One state of one file.
#[derive(Clone, PartialEq)]
pub struct Version(PathBuf, Stamp);

/// A file that the request may read.
pub struct OpenFile {
    file: File,
    shown: String,
    pub version: Version,
    pub size: u64,
    /// Its first bytes, which tell what it is.
    pub start: Vec<u8>,
    /// What its name says that it is.
    pub media_type: &'static str,
}

impl OpenFile {
    /// All of it, if it has at most `limit` bytes.
    pub fn bytes(&self, limit: u64) -> Result<Vec<u8>> {
        if self.size > limit {
            return Err(WorkspaceError::TooLarge {
                path: self.shown.clone(),
                limit,
            });
        }
        let (mut file, mut bytes) = (&self.file, Vec::with_capacity(self.size as usize));
        file.rewind()
            .and_then(|()| file.take(self.size).read_to_end(&mut bytes))
            .map_err(WorkspaceError::at(&self.shown))?;
        Ok(bytes)
    }

    fn page(&self, offset: usize) -> Result<String> {
        let kept = BOOKMARKS
            .lock()
            .extract_if(.., |(of, mark)| *of == self.version && mark.passed <= offset)
            .next();
        let mut bookmark = kept.map(|(_, bookmark)| bookmark).unwrap_or_default();
        let text = bookmark
            .text_at(&self.file, offset, PAGE_CHARS)
            .map_err(WorkspaceError::at(&self.shown))?;
        let page = page(text, offset);
        if self.size > BOOKMARKED_BYTES && offset > 0 {
            let mut bookmarks = BOOKMARKS.lock();
            bookmarks.truncate(MAX_BOOKMARKS - 1);
            bookmarks.insert(0, (self.version.clone(), bookmark));
        }
        Ok(page)
    }
}

impl Workspace {
    /// The page of a text file, or of a folder's listing, that starts `offset` characters in.
    pub fn read(&self, path: &str, offset: usize) -> Result<String> {
        let spot = self.readable(path)?;
        let Some(file) = self.open_spot(&spot)? else {
            return Ok(page(
                text::split(&self.list(&spot).map_err(spot.error())?, offset).1,
                offset,
            ));
        };
        if encoding::is_binary(&file.start) {
            return Ok(format!(
                "[binary file, {}, {} bytes: it has zero bytes, so it is no text, or is UTF-16 without a byte order \
                 mark. A command may be able to convert it]",
                file.media_type, file.size
            ));
        }
        let mut page = file.page(offset)?;
        if page.contains("{baseDir}")
            && let Some(skill) = self
                .skills()
                .iter()
                .find(|skill| spot.absolute().starts_with(&skill.folder))
        {
            page += &format!("\n[{{baseDir}} is {}]", self.display(&skill.folder));
        }
        Ok(page)
    }

    /// For a caller that shows the file in another way than as text. None for a folder.
    pub fn open_file(&self, path: &str) -> Result<Option<OpenFile>> {
        self.open_spot(&self.readable(path)?)
    }

    fn open_spot(&self, spot: &Spot) -> Result<Option<OpenFile>> {
        match spot.metadata()? {
            Some(found) if found.is_dir() => return Ok(None),
            Some(found) => spot.require_file(&found)?,
            None => self.saw(spot, None),
        }
        let (file, metadata) = spot.open()?;
        self.saw(spot, Some((&metadata).into()));
        let mut start = Vec::with_capacity(START_BYTES as usize);
        (&file)
            .take(START_BYTES)
            .read_to_end(&mut start)
            .map_err(spot.error())?;
        Ok(Some(OpenFile {
            file,
            shown: spot.shown.clone(),
            version: Version(spot.absolute(), (&metadata).into()),
            size: metadata.len(),
            start,
            media_type: mime_guess::from_path(&spot.path)
                .first_raw()
                .unwrap_or("application/octet-stream"),
        }))
    }

    fn list(&self, spot: &Spot) -> io::Result<String> {
        let (mut lines, folder) = (Vec::new(), spot.absolute());
        let in_skill = spot.folder.path != self.root();
        let mut entries = spot.folder.dir.read_dir(&spot.path)?;
        for entry in entries.by_ref().take(MAX_LISTED) {
            let entry = entry?;
            // An archive that was made on Windows unpacks to such names.
            let name = entry.file_name().into_string().unwrap_or_else(|name| {
                let guess = encoding::decode(name.as_encoded_bytes());
                WORDS.fill("name is not utf8", &[("guess", &guess)])
            });
            if in_skill || self.check_visible(&folder.join(entry.file_name()), &name).is_ok() {
                lines.push(match entry.metadata() {
                    Ok(found) if found.is_dir() => format!("{name}/"),
                    Ok(found) if found.is_file() => format!("{name} ({} bytes)", found.len()),
                    _ => name,
                });
            }
        }
        lines.sort_unstable();
        if entries.next().is_some() {
            lines.insert(0, WORDS.fill("only some entries", &[("count", &MAX_LISTED)]));
        }
        Ok(lines.join("\n"))
    }
}

/// `text` starts at `offset`.
fn page(text: &str, offset: usize) -> String {
    let page = match text::split_page(text, PAGE_CHARS) {
        ("", _) if offset > 0 => text::past_the_end(offset),
        ("", _) => WORDS.part("empty").into(),
        (page, "") => page.into(),
        (page, _) => WORDS.fill("more", &[("page", &page), ("offset", &(offset + page.chars().count()))]),
    };
    page.replace("\r\n", "\n")
}

/// Up to `max` characters, less the BOM and with LF line endings, and whether more follow.
pub(super) fn first_characters(source: impl Read, max: usize) -> io::Result<(String, bool)> {
    let mut bytes = Vec::with_capacity(8192);
    source.take((max as u64 + 2) * 4).read_to_end(&mut bytes)?;
    let all = encoding::decode(&bytes);
    let (start, rest) = text::split(&all, max);
    Ok((start.replace("\r\n", "\n"), !rest.is_empty()))
}
