//! Reading files and folders a page at a time.

use std::io::{self, BufRead, BufReader, Read};

use super::{Result, Workspace, bounds::Spot};
use crate::domain::text;

const PAGE_CHARS: usize = 12_000;
const MAX_LISTED: usize = 100_000;

impl Workspace {
    /// The page of a file, or of a folder's listing, that starts `offset` characters in.
    pub fn read(&self, path: &str, offset: usize) -> Result<String> {
        let spot = self.readable(path)?;
        let found = spot.metadata()?;
        match &found {
            Some(found) if found.is_dir() => {
                let listing = self.list(&spot).map_err(spot.error())?;
                return page(listing.as_bytes(), offset).map_err(spot.error());
            }
            Some(found) => spot.require_file(found)?,
            None => self.saw(&spot, None),
        }
        let (file, metadata) = spot.open()?;
        self.saw(&spot, Some((&metadata).into()));
        let mut file = BufReader::new(file);
        if file.fill_buf().map_err(spot.error())?.contains(&0) {
            let kind = mime_guess::from_path(&spot.path).first_or_octet_stream();
            return Ok(format!("[binary file, {kind}, {} bytes: it cannot be shown as text]", metadata.len()));
        }
        let mut page = page(file, offset).map_err(spot.error())?;
        if page.contains("{baseDir}")
            && let Some(skill) = self.skills().iter().find(|skill| spot.absolute().starts_with(&skill.folder))
        {
            page += &format!("\n[{{baseDir}} is {}]", self.display(&skill.folder));
        }
        Ok(page)
    }

    fn list(&self, spot: &Spot) -> io::Result<String> {
        let (mut lines, folder) = (Vec::new(), spot.absolute());
        let in_skill = spot.folder.path != self.root();
        let mut entries = spot.folder.dir.read_dir(&spot.path)?;
        for entry in entries.by_ref().take(MAX_LISTED) {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if in_skill || self.check_visible(&folder.join(&name), &name).is_ok() {
                lines.push(match entry.metadata() {
                    Ok(found) if found.is_dir() => format!("{name}/"),
                    Ok(found) if found.is_file() => format!("{name} ({} bytes)", found.len()),
                    _ => name,
                });
            }
        }
        lines.sort_unstable();
        if entries.next().is_some() {
            lines.insert(0, format!("[only {MAX_LISTED} entries are listed]"));
        }
        Ok(lines.join("\n"))
    }
}

fn page(mut source: impl BufRead, offset: usize) -> io::Result<String> {
    skip_characters(&mut source, offset)?;
    let (page, more) = first_characters(source, PAGE_CHARS)?;
    Ok(match page {
        _ if more => format!("{page}\n[more: read again with offset {}]", offset + PAGE_CHARS),
        _ if !page.is_empty() => page,
        _ if offset > 0 => format!("[nothing at offset {offset}: the end comes before it]"),
        _ => "[empty]".into(),
    })
}

fn skip_characters(source: &mut impl BufRead, mut count: usize) -> io::Result<()> {
    loop {
        let chunk = source.fill_buf()?;
        // Every byte but a UTF-8 continuation byte starts a character.
        let mut starts = chunk.iter().enumerate().filter(|(_, byte)| **byte & 0xC0 != 0x80);
        let stop = starts.find(|_| count.checked_sub(1).map(|left| count = left).is_none());
        let (length, done) = stop.map_or((chunk.len(), chunk.is_empty()), |(at, _)| (at, true));
        source.consume(length);
        if done {
            return Ok(());
        }
    }
}

/// Up to `max` characters, less the BOM and with LF line endings, and whether more follow.
pub(super) fn first_characters(source: impl Read, max: usize) -> io::Result<(String, bool)> {
    let mut bytes = Vec::with_capacity(8192);
    source.take((max as u64 + 1) * 4).read_to_end(&mut bytes)?;
    let all = String::from_utf8_lossy(&bytes);
    let (start, rest) = text::split(&all, max);
    Ok((start.trim_start_matches('\u{feff}').replace("\r\n", "\n"), !rest.is_empty()))
}
