//! What the runtime writes into an agent's memory.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, BufRead, BufReader, Read, Write},
    path::PathBuf,
    sync::Arc,
};

use cap_std::fs::{File, OpenOptions};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::{
    Result, Workspace,
    bounds::Spot,
    files::{Stamp, digest},
};
use crate::{
    config::Config,
    domain::{Reach, text},
    encoding,
    store::tables::Memo,
};

const MAX_LINE_CHARS: usize = 1000;
const MAX_KNOWN_FILES: usize = 64;

/// What the files written last hold, so that a busy day's notes are not read again for each line.
static KNOWN: Mutex<Vec<Known>> = Mutex::new(Vec::new());

struct Known {
    path: PathBuf,
    stamp: Stamp,
    lines: HashSet<u64>,
    /// Somebody left the last line without its ending.
    open_line: bool,
    is_utf8: bool,
}

/// A line that cannot be written is logged and dropped: the task is still in the ledger, and the next line must not wait.
pub fn write_memos(config: &Arc<Config>, memos: Vec<Memo>) {
    let mut files = indexmap::IndexMap::<_, (_, Vec<_>)>::new();
    for Memo {
        agent,
        origin,
        at,
        line,
        ..
    } in memos
    {
        let guest = (origin.access.reach == Reach::Guest).then(|| origin.address.clone());
        files
            .entry((agent, guest))
            .or_insert((origin, Vec::new()))
            .1
            .push((at, line));
    }
    for ((id, _), (origin, lines)) in files {
        let Some(agent) = config.agents.get(&id) else { continue };
        if let Err(error) = Workspace::open(config, agent, &origin, true).and_then(|it| it.remember(&lines)) {
            tracing::warn!(agent = %id, "{} lines were not added to its notes: {error}", lines.len());
        }
    }
}

/// Whether a line of the notes is one of those that [`write_memos`] adds, such as `- 14:02 t7 from writer: …`. The
/// files are plain text that people edit, so only its form can tell.
pub fn is_memo(line: &str) -> bool {
    let mut words = line.split(' ');
    let mut next = || words.next().unwrap_or_default();
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    next() == "-"
        && next()
            .split_once(':')
            .is_some_and(|(hour, minute)| is_number(hour) && is_number(minute))
        && next().strip_prefix(['t', 'r']).is_some_and(is_number)
        && matches!(next(), "from" | "to")
}

impl Workspace {
    /// Adds lines to the notes of their days and syncs them. Doing so twice, as after a crash, adds them once.
    pub fn remember(&self, lines: &[(Timestamp, String)]) -> Result<()> {
        let mut days = BTreeMap::<_, Vec<_>>::new();
        for (at, line) in lines {
            let at = self.0.config.timezone.to_datetime(*at);
            let line = format!("- {} {}", at.strftime("%H:%M"), text::one_line(line, MAX_LINE_CHARS));
            days.entry(at.date()).or_default().push(line);
        }
        days.iter()
            .try_for_each(|(day, lines)| self.append(&format!("memory/{day}.md"), lines.iter().map(String::as_str)))
    }

    /// Adds the lines that MEMORY.md does not have yet.
    pub fn keep(&self, lines: &str) -> Result<()> {
        self.append("MEMORY.md", lines.lines().filter(|line| !line.trim().is_empty()))
    }

    fn append<'a>(&self, path: &str, lines: impl IntoIterator<Item = &'a str>) -> Result<()> {
        if self.0.rehearsal {
            return Ok(());
        }
        let spot = self.writable(path)?;
        let _lock = spot.lock();
        spot.folder.dir.create_dir_all(spot.parent()).map_err(spot.error())?;
        let open = || -> Result<_> {
            let (file, metadata) = spot.open_with(OpenOptions::new().read(true).append(true).create(true))?;
            let known = Known::of(spot.absolute(), &file, (&metadata).into()).map_err(spot.error())?;
            Ok((file, metadata, known))
        };
        let (mut file, mut metadata, mut known) = open()?;
        if !known.is_utf8 && save_as_utf8(&spot)? {
            (file, metadata, known) = open()?;
        }
        known.append(&file, lines).map_err(spot.error())?;
        if metadata.len() == 0 {
            spot.folder
                .dir
                .open(spot.parent())
                .and_then(|folder| folder.sync_all())
                .map_err(spot.error())?;
        }
        let mut all = KNOWN.lock();
        all.truncate(MAX_KNOWN_FILES - 1);
        all.insert(0, known);
        Ok(())
    }
}

/// Our lines would garble a file that a person has saved in another encoding. Says whether it was in one.
fn save_as_utf8(spot: &Spot) -> Result<bool> {
    let ((mut file, metadata), mut bytes) = (spot.open()?, Vec::new());
    file.read_to_end(&mut bytes).map_err(spot.error())?;
    match encoding::guess(&bytes).decode(&bytes) {
        (text, used, false) if used != encoding_rs::UTF_8 => {
            spot.replace(Some(&metadata), text.as_bytes()).map(|_| true)
        }
        _ => Ok(false),
    }
}

impl Known {
    fn of(path: PathBuf, file: &File, stamp: Stamp) -> io::Result<Self> {
        let kept = KNOWN.lock().extract_if(.., |known| known.path == path).next();
        if let Some(known) = kept.filter(|known| known.stamp == stamp) {
            return Ok(known);
        }
        let mut known = Self {
            path,
            stamp,
            lines: HashSet::new(),
            open_line: false,
            is_utf8: true,
        };
        let (mut file, mut line) = (BufReader::new(file), Vec::new());
        while (&mut file).take(1 << 16).read_until(b'\n', &mut line)? > 0 {
            known.open_line = !line.ends_with(b"\n");
            known.is_utf8 &= str::from_utf8(&line).is_ok();
            known.lines.insert(digest(line.trim_ascii_end()));
            line.clear();
        }
        Ok(known)
    }

    fn append<'a>(&mut self, mut file: &File, lines: impl IntoIterator<Item = &'a str>) -> io::Result<()> {
        let new = lines
            .into_iter()
            .filter(|line| self.lines.insert(digest(line.as_bytes().trim_ascii_end())));
        let new: String = new.flat_map(|line| [line, "\n"]).collect();
        if !new.is_empty() {
            let start = if std::mem::take(&mut self.open_line) { "\n" } else { "" };
            file.write_all(format!("{start}{new}").as_bytes())?;
            file.sync_data()?;
            self.stamp = (&file.metadata()?).into();
        }
        Ok(())
    }
}
