//! Searching an agent's notes, in languages that put spaces between words and in those that do not.

use std::{io::Read, path::PathBuf, sync::Arc, thread};

use cap_std::fs::{Dir, DirEntry, Metadata, OpenOptions, OpenOptionsExt};
use indexmap::{IndexMap, IndexSet};
use memchr::memmem::Finder;
use parking_lot::Mutex;

use super::{
    Workspace,
    bounds::{Spot, is_within},
    files::Stamp,
};
use crate::domain::text;

const MAX_TERMS: usize = 64;
const MAX_HIT_CHARS: usize = 400;
const MANY_FILES: usize = 2000;
const MAX_DEPTH: usize = 4;
/// The most text that one search reads, newest notes first; and the most that is kept between searches.
const MAX_BYTES: u64 = 32 << 20;
const STOP_WORDS: &str =
    "a about an and are at did do for how i in is it of on or our the to was we what when who with";

/// The notes of the workspaces searched last, the latest first. Only files that have changed are read again.
static KEPT: Mutex<Vec<(PathBuf, Notes)>> = Mutex::new(Vec::new());

/// By path in the workspace.
type Notes = IndexMap<Arc<str>, Note>;

struct Note {
    stamp: Stamp,
    text: String,
    lowered: String,
}

#[derive(Debug, PartialEq)]
pub struct Hit {
    pub path: Arc<str>,
    pub line: usize,
    pub text: String,
}

impl Workspace {
    /// The lines of MEMORY.md and `memory/` that match `query` best. Of equal ones, the newest comes first.
    pub fn search(&self, query: &str, limit: usize) -> Vec<Hit> {
        let kept = KEPT.lock().extract_if(.., |(root, _)| root == self.root()).next();
        let notes = self.notes(kept.unwrap_or_default().1);
        let hits = Query::new(query).best(&notes, limit);
        let mut kept = KEPT.lock();
        kept.insert(0, (self.root().into(), notes));
        let mut bytes = 0;
        kept.retain(|(_, notes)| {
            bytes += notes.values().map(|note| note.text.len() as u64).sum::<u64>() + 4096;
            bytes <= MAX_BYTES
        });
        hits
    }

    fn notes(&self, mut notes: Notes) -> Notes {
        let (mut unchanged, mut unread) = (vec![false; notes.len()], Vec::new());
        let (mut folders, off_limits) = (vec![(String::from("memory"), 0)], self.off_limits());
        while let Some((folder, depth)) = folders.pop() {
            let Ok(spot) = self.readable(&folder) else { continue };
            let entries: Vec<_> = spot.folder.dir.read_dir(&spot.path).into_iter().flatten().flatten().collect();
            // Asking about each file would take longer than reading it.
            let absolute = spot.absolute();
            let is_plain = !off_limits.iter().any(|path| is_within(path, &absolute));
            for found in share_out(&entries, &|entry| Found::of(&folder, &spot, entry, &notes)) {
                match found {
                    Found::Folder(path) => folders.extend((depth < MAX_DEPTH).then_some((path, depth + 1))),
                    Found::Unchanged(index) => unchanged[index] = true,
                    Found::Unread(file) if is_plain || self.readable(&file.path).is_ok() => unread.push(file),
                    Found::Unread(_) => {}
                }
            }
        }
        let mut unchanged = unchanged.into_iter();
        notes.retain(|_, _| unchanged.next() == Some(true));
        unread.sort_unstable_by(|a, b| b.path.cmp(&a.path));
        let mut room = MAX_BYTES.saturating_sub(notes.values().map(|note| note.text.len() as u64).sum());
        unread.retain_mut(|file| {
            file.bytes = file.bytes.min(room);
            room -= file.bytes;
            file.bytes > 0
        });
        // MEMORY.md is searched however many daily notes there are.
        let memory = self.0.shows_memory.then(|| self.readable("MEMORY.md").ok()).flatten();
        let memory = memory.and_then(|spot| Some(Unread::new("MEMORY.md", spot.path.clone(), &spot.metadata().ok()??)));
        unread.extend(memory);
        notes.extend(share_out(&unread, &|file| Some((file.path.clone(), file.read(&self.folder().dir)?))));
        notes
    }
}

enum Found {
    Folder(String),
    /// Its place among the notes that were kept.
    Unchanged(usize),
    Unread(Unread),
}

impl Found {
    /// None for what is neither a note nor a folder.
    fn of(folder: &str, spot: &Spot, entry: &DirEntry, kept: &Notes) -> Option<Self> {
        let (name, found) = (entry.file_name(), entry.metadata().ok()?);
        let path = [folder, "/", name.to_str()?].concat();
        if found.is_dir() {
            return Some(Self::Folder(path));
        }
        match kept.get_full(path.as_str()) {
            Some((index, _, note)) if note.stamp == Stamp::from(&found) => Some(Self::Unchanged(index)),
            _ => (found.is_file() && (path.ends_with(".md") || path.ends_with(".txt")))
                .then(|| Self::Unread(Unread::new(&path, spot.path.join(name), &found))),
        }
    }
}

/// With thousands of files, calls to the system are most of a search, so two threads share them.
fn share_out<T: Sync, U: Send>(files: &[T], work: &(dyn Fn(&T) -> Option<U> + Sync)) -> Vec<U> {
    let each = |files: &[T]| Vec::from_iter(files.iter().filter_map(work));
    if files.len() < MANY_FILES {
        return each(files);
    }
    let (first, second) = files.split_at(files.len() / 2);
    thread::scope(|threads| {
        let second = threads.spawn(|| each(second));
        let mut done = each(first);
        done.extend(second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        done
    })
}

struct Unread {
    path: Arc<str>,
    /// The same, free of symlinks.
    real: PathBuf,
    /// From before it is read, so a change in between shows at the next search.
    stamp: Stamp,
    bytes: u64,
}

impl Unread {
    fn new(path: &str, real: PathBuf, found: &Metadata) -> Self {
        Self { path: path.into(), real, stamp: found.into(), bytes: found.len().min(MAX_BYTES) }
    }

    fn read(&self, workspace: &Dir) -> Option<Note> {
        // It may have become a link or a pipe since it was listed.
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY);
        let mut bytes = Vec::with_capacity(self.bytes as usize);
        workspace.open_with(&self.real, &options).ok()?.take(self.bytes).read_to_end(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
        Some(Note { stamp: self.stamp, lowered: text.to_lowercase(), text })
    }
}

struct Query(Vec<Finder<'static>>);

impl Query {
    /// Words, cut to their stems; and each two characters in a row of Chinese, Japanese or Korean.
    fn new(query: &str) -> Self {
        let query: Vec<char> = text::head(query, 1000).to_lowercase().chars().collect();
        let kind = |c: &char| c.is_alphanumeric().then_some(*c >= '\u{2e80}');
        let mut terms: Vec<String> = Vec::new();
        for run in query.chunk_by(|a, b| kind(a) == kind(b)) {
            match kind(&run[0]) {
                Some(true) => terms.extend(run.windows(run.len().min(2)).map(String::from_iter)),
                Some(false) => terms.push(run.iter().collect()),
                None => {}
            }
        }
        let is_stop_word = |term: &String| STOP_WORDS.split(' ').any(|word| word == term);
        if !terms.iter().all(is_stop_word) {
            terms.retain(|term| !is_stop_word(term));
        }
        let stems: IndexSet<_> = terms.iter().map(|term| stem(term)).collect();
        Self(stems.iter().take(MAX_TERMS).map(|stem| Finder::new(stem).into_owned()).collect())
    }

    /// Where `term` starts a word, so that "art" finds "article" and not "start".
    fn find(term: &Finder, line: &str) -> Option<usize> {
        let (line, spaced) = (line.as_bytes(), term.needle()[0].is_ascii());
        term.find_iter(line).find(|at| !spaced || *at == 0 || !line[at - 1].is_ascii_alphanumeric())
    }

    fn best(&self, notes: &Notes, limit: usize) -> Vec<Hit> {
        let (mut matches, mut counts, mut lines) = (Vec::new(), vec![0_u32; self.0.len()], 0_u32);
        for (path, note) in notes {
            for (index, (line, lowered)) in note.text.lines().zip(note.lowered.lines()).enumerate() {
                lines += 1;
                let found = self.0.iter().enumerate().filter(|(_, term)| Self::find(term, lowered).is_some());
                let terms = found.inspect(|(term, _)| counts[*term] += 1).fold(0_u64, |set, (term, _)| set | 1 << term);
                matches.extend((terms != 0).then_some((terms, path, index, line)));
            }
        }
        // A rare term counts for more than a common one.
        let weight = |count: &u32| (1000.0 * (1.0 + f64::from(lines) / f64::from(*count)).ln()) as u64;
        let weights: Vec<u64> = counts.iter().map(weight).collect();
        let score =
            |terms: u64| (0..weights.len()).filter(|term| terms >> term & 1 == 1).map(|term| weights[term]).sum();
        matches.iter_mut().for_each(|found| found.0 = score(found.0));
        if limit < matches.len() {
            matches.select_nth_unstable_by(limit, |a, b| b.cmp(a));
            matches.truncate(limit);
        }
        matches.sort_unstable_by(|a, b| b.cmp(a));
        let top = matches.first().map_or(0, |best| best.0);
        let close = matches.into_iter().filter(|found| found.0 * 3 >= top);
        close
            .map(|(_, path, index, line)| Hit { path: path.clone(), line: index + 1, text: self.excerpt(line) })
            .collect()
    }

    /// The line, or of a long one the part around its first match.
    fn excerpt(&self, line: &str) -> String {
        let lowered = line.to_lowercase();
        let first = self.0.iter().filter_map(|term| Self::find(term, &lowered)).min().unwrap_or(0);
        let before = lowered.char_indices().take_while(|(at, _)| *at < first).count();
        match before.checked_sub(MAX_HIT_CHARS * 3 / 4) {
            None => text::clip(line.trim(), MAX_HIT_CHARS).into(),
            Some(_) => format!("…{}", text::clip(text::split(line, before - MAX_HIT_CHARS / 4).1, MAX_HIT_CHARS)),
        }
    }
}

fn stem(word: &str) -> &str {
    let mut stems = ["ing", "ies", "ed", "es", "s"].into_iter().filter_map(|ending| word.strip_suffix(ending));
    stems.find(|stem| stem.len() >= 4).unwrap_or(word)
}
