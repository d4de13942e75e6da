//! Searching an agent's notes. People and commands change them behind our back, so they are read and not indexed.

use std::{io::Read, path::PathBuf, sync::Arc, thread};

use cap_std::fs::{Dir, DirEntry, Metadata, OpenOptions, OpenOptionsExt};
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::{
    Workspace,
    bounds::{Spot, is_within},
    files::Stamp,
    notes::is_memo,
};
use crate::{
    config::fold,
    encoding,
    search::{Query, is_close, weight},
};

const MAX_HIT_CHARS: usize = 400;
const MANY_FILES: usize = 2000;
const MAX_DEPTH: usize = 4;
/// The most text that one search reads, newest notes first; and the most that is kept between searches.
const MAX_BYTES: u64 = 32 << 20;

/// The notes of the workspaces searched last, the latest first. Only files that have changed are read again.
static KEPT: Mutex<Vec<(PathBuf, Notes)>> = Mutex::new(Vec::new());

/// By path in the workspace.
type Notes = IndexMap<Arc<str>, Note>;

struct Note {
    stamp: Stamp,
    text: String,
    folded: String,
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
        self.search_lines(query, limit, true)
    }

    /// As [`Workspace::search`], without the lines that the runtime wrote: those tell of the work of every chat.
    pub fn search_without_memos(&self, query: &str, limit: usize) -> Vec<Hit> {
        self.search_lines(query, limit, false)
    }

    fn search_lines(&self, query: &str, limit: usize, with_memos: bool) -> Vec<Hit> {
        let kept = KEPT.lock().extract_if(.., |(root, _)| root == self.root()).next();
        let notes = self.notes(kept.unwrap_or_default().1);
        let hits = best(&Query::new(query), &notes, limit, with_memos);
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
            let Ok(spot) = self.own_spot(&folder) else { continue };
            let entries: Vec<_> = spot
                .folder
                .dir
                .read_dir(&spot.path)
                .into_iter()
                .flatten()
                .flatten()
                .collect();
            // Asking about each file would take longer than reading it.
            let absolute = spot.absolute();
            let is_plain = !off_limits.iter().any(|path| is_within(path, &absolute));
            for found in share_out(&entries, &|entry| Found::of(&folder, &spot, entry, &notes)) {
                match found {
                    Found::Folder(path) => folders.extend((depth < MAX_DEPTH).then_some((path, depth + 1))),
                    Found::Unchanged(index) => unchanged[index] = true,
                    Found::Unread(file) if is_plain || self.own_spot(&file.path).is_ok() => unread.push(file),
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
        notes.extend(share_out(&unread, &|file| {
            Some((file.path.clone(), file.read(&self.folder().dir)?))
        }));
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
        Self {
            path: path.into(),
            real,
            stamp: found.into(),
            bytes: found.len().min(MAX_BYTES),
        }
    }

    fn read(&self, workspace: &Dir) -> Option<Note> {
        // It may have become a link or a pipe since it was listed.
        let mut options = OpenOptions::new();
        options
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY);
        let mut bytes = Vec::with_capacity(self.bytes as usize);
        workspace
            .open_with(&self.real, &options)
            .ok()?
            .take(self.bytes)
            .read_to_end(&mut bytes)
            .ok()?;
        let text = encoding::decode(&bytes).into_owned();
        Some(Note {
            stamp: self.stamp,
            folded: fold(&text),
            text,
        })
    }
}

fn best(query: &Query, notes: &Notes, limit: usize, with_memos: bool) -> Vec<Hit> {
    let (mut matches, mut counts, mut lines) = (Vec::new(), vec![0_u64; query.terms().len()], 0_u64);
    for (path, note) in notes {
        for (index, (line, folded)) in note.text.lines().zip(note.folded.lines()).enumerate() {
            if !with_memos && is_memo(line) {
                continue;
            }
            lines += 1;
            let found = query.terms().iter().enumerate().filter(|(_, term)| term.is_in(folded));
            let terms = found
                .inspect(|(term, _)| counts[*term] += 1)
                .fold(0_u64, |set, (term, _)| set | 1 << term);
            matches.extend((terms != 0).then_some((terms, path, index, line)));
        }
    }
    let weights: Vec<u32> = counts.iter().map(|count| weight(*count, lines)).collect();
    let score = |terms: u64| {
        (0..weights.len())
            .filter(|term| terms >> term & 1 == 1)
            .map(|term| weights[term])
            .sum()
    };
    let mut scored: Vec<(u32, _, _, _)> = matches
        .into_iter()
        .map(|(terms, path, index, line)| (score(terms), path, index, line))
        .collect();
    if limit < scored.len() {
        scored.select_nth_unstable_by(limit, |a, b| b.cmp(a));
        scored.truncate(limit);
    }
    scored.sort_unstable_by(|a, b| b.cmp(a));
    let close = scored.iter().filter(|found| is_close(found.0, scored[0].0));
    close
        .map(|&(_, path, index, line)| Hit {
            path: path.clone(),
            line: index + 1,
            text: query.excerpt(line, MAX_HIT_CHARS),
        })
        .collect()
}
