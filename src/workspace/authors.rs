//! Who wrote which version of a file. The sessions of one agent share its workspace, and this keeps one from replacing
//! or handing out the work of another.
//!
//! A file tool notes the version that it wrote. For a command, its start and end are noted, and the paths that it opens
//! for writing. The notes lie in a file of the home, where they outlast the service and commands cannot reach them.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::{
        LazyLock,
        atomic::{AtomicBool, AtomicI64, Ordering},
    },
    time::{Duration, UNIX_EPOCH},
};

use cap_std::fs::{Metadata, MetadataExt};
use parking_lot::Mutex;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

use super::{
    Inner, Workspace,
    bounds::Spot,
    files::{Stamp, digest},
    handover::is_left_out,
    instructions::{PRIVATE_FILES, PUBLIC_FILES},
};
use crate::{
    domain::{Job, Session, Timestamp, text},
    store::private_folder,
};

/// The folder of the home that holds the notes.
pub(super) const AUTHORS: &str = "authors";
/// Notes of this size make way for a new file, and are kept until that is full too. It holds some 3,000 commands.
const FULL_BYTES: u64 = 512 << 10;
/// The end of the notes, which tells what other sessions have lately written.
const RECENT_BYTES: u64 = 8 << 10;
/// As much of a file's start as tells that it was added to and not replaced.
const START_BYTES: u64 = 4096;
/// A command that writes more files than this is taken to have written anywhere.
const MAX_TOUCHED: usize = 256;

/// Tells this run of the service from an earlier one with the same process id.
static RUN: LazyLock<u32> = LazyLock::new(|| fastrand::u32(..));

/// The session that a workspace was opened for, and its job.
pub(super) struct Author {
    id: AuthorId,
    pub folder: String,
    /// When the job began, in nanoseconds.
    since: i64,
    made_folder: AtomicBool,
    /// Other sessions' files as they were before a command of this one ran: by inode, the size and the start.
    found: Mutex<HashMap<u64, (Whose, u64, u64)>>,
    /// The time of the last note by another session that `found` takes in.
    looked_at: AtomicI64,
    /// The paths that have been noted for its latest command.
    touched: Mutex<HashSet<u64>>,
}

/// A digest of the session's key, the entry of its last `/new`, and a digest of its chat. The default stands for
/// several sessions.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct AuthorId(u64, u64, u64);

#[derive(Serialize, Deserialize)]
enum Note {
    Wrote {
        by: AuthorId,
        version: u64,
        at: i64,
    },
    Read {
        by: AuthorId,
        version: u64,
    },
    Began {
        by: AuthorId,
        command: u32,
        at: i64,
        pid: u32,
        run: u32,
    },
    Touched {
        session: u64,
        path: u64,
    },
    Ended {
        command: u32,
        at: i64,
    },
}

/// Whose a version of a file is, as one session sees it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Whose {
    Own,
    /// A person's, or older than the notes.
    Unknown,
    /// Another session's, from before this job began.
    Earlier {
        same_chat: bool,
    },
    /// Another session's, or perhaps so, from while this job ran.
    Parallel,
}

/// The notes of one workspace, as they were when they were read.
#[derive(Default)]
pub(super) struct Authors {
    wrote: HashMap<u64, AuthorId>,
    /// The versions that the session has been shown, or has written, since its last `/new`.
    known: Vec<u64>,
    /// By id: whose, from when and until when.
    commands: HashMap<u32, (AuthorId, i64, i64)>,
    /// Each session with each path, or folder, that one of its commands may have written.
    touched: HashSet<(u64, u64)>,
}

/// While it lives, files that change may be the work of its session.
pub struct Writing(Option<(Workspace, u32)>);

impl Drop for Writing {
    fn drop(&mut self) {
        if let Some((workspace, command)) = &self.0 {
            workspace.0.note([Note::Ended {
                command: *command,
                at: nanoseconds(Timestamp::now()),
            }]);
        }
    }
}

impl Workspace {
    /// From here on it is this session that reads and writes, for a job that began at `since`.
    pub fn work_for(&self, session: &Session, job: Job, since: Timestamp) {
        self.0.author.get_or_init(|| Author {
            id: AuthorId(
                text::digest([session.key.as_str()]),
                session.reset_at,
                text::digest([&*session.chat.to_string()]),
            ),
            folder: job.folder(),
            since: nanoseconds(since),
            made_folder: AtomicBool::new(false),
            found: Mutex::default(),
            looked_at: AtomicI64::new(0),
            touched: Mutex::default(),
        });
    }

    /// To be held while a command runs. It makes the job's folder, so that the command can write there.
    pub fn writing(&self) -> Writing {
        let Some(author) = self.0.author.get() else {
            return Writing(None);
        };
        if self.folder().dir.create_dir_all(&author.folder).is_ok() {
            author.made_folder.store(true, Ordering::Relaxed);
        }
        self.find_others_files(author);
        author.touched.lock().clear();
        let command = fastrand::u32(..);
        self.0.note([Note::Began {
            by: author.id,
            command,
            at: file_clock(),
            pid: std::process::id(),
            run: *RUN,
        }]);
        Writing(Some((self.clone(), command)))
    }

    /// A command is about to write the file, or put a folder, at this real path. Where the sandbox cannot tell which
    /// files a command writes, it is the workspace's root.
    pub fn note_touched(&self, real: &Path) {
        let is_work = real
            .strip_prefix(self.root())
            .is_ok_and(|path| !path.iter().any(is_left_out));
        let Some(author) = self.0.author.get().filter(|_| is_work) else {
            return;
        };
        let mut touched = author.touched.lock();
        let path = digest(if touched.len() < MAX_TOUCHED { real } else { self.root() });
        if touched.insert(path) {
            self.0.note([Note::Touched {
                session: author.id.0,
                path,
            }]);
        }
    }

    /// A command that adds to another's file would make it look like its own. So what other sessions have lately
    /// written is looked at first, unless it has been since they last wrote.
    fn find_others_files(&self, author: &Author) {
        let notes = read_notes(&self.0.notes_file(), RECENT_BYTES);
        let others = Vec::from_iter(notes.iter().filter_map(|note| match note {
            Note::Wrote { by, at, .. } | Note::Began { by, at, .. } if by.0 != author.id.0 => Some(*at),
            _ => None,
        }));
        let (Some(first), Some(last)) = (others.first(), others.last()) else {
            return;
        };
        if author.looked_at.swap(*last, Ordering::Relaxed) == *last {
            return;
        }
        // A file tool's note is made after its file has been synced.
        let since = UNIX_EPOCH + Duration::from_nanos(first.unsigned_abs()).saturating_sub(Duration::from_secs(5));
        let authors = self.authors();
        for spot in self.changed(since).iter().filter_map(|path| self.readable(path).ok()) {
            if let Ok((file, found)) = spot.open()
                && found.len() > 0
                && self.may_hand_over(&authors, &spot, &found).is_err()
            {
                let (whose, start) = (self.whose(&authors, &spot, &found), start_of(file, found.len()));
                author.found.lock().insert(found.ino(), (whose, found.len(), start));
            }
        }
    }

    pub(super) fn authors(&self) -> Authors {
        let (mut authors, mut abandoned) = (Authors::default(), Vec::new());
        let Some(author) = self.0.author.get() else {
            return authors;
        };
        let file = self.0.notes_file();
        for note in [file.with_extension("old"), file]
            .iter()
            .flat_map(|file| read_notes(file, u64::MAX))
        {
            match note {
                Note::Wrote { by, version, .. } => _ = authors.wrote.insert(version, by),
                Note::Read { by, version } => authors.known.extend((by == author.id).then_some(version)),
                Note::Began {
                    by,
                    command,
                    at,
                    pid,
                    run,
                } => {
                    // The commands of a service that was killed had ended before the next one started any.
                    for (earlier, _) in abandoned.extract_if(.., |(_, earlier_run)| *earlier_run != run) {
                        authors
                            .commands
                            .entry(earlier)
                            .and_modify(|(.., end)| *end = at.min(*end));
                    }
                    authors.commands.insert(command, (by, at, i64::MAX));
                    abandoned.extend((run != *RUN && !is_another_live_process(pid)).then_some((command, run)));
                }
                Note::Touched { session, path } => _ = authors.touched.insert((session, path)),
                Note::Ended { command, at } => _ = authors.commands.entry(command).and_modify(|(.., end)| *end = at),
            }
        }
        authors
    }

    pub(super) fn whose(&self, authors: &Authors, spot: &Spot, file: &Metadata) -> Whose {
        let Some(author) = self.0.author.get() else {
            return Whose::Unknown;
        };
        let in_nanoseconds = |seconds: i64, rest: i64| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        // The first is also new after a copy or a rename, and the second stays when a mode is changed.
        let changed = in_nanoseconds(file.ctime(), file.ctime_nsec());
        let times = [changed, in_nanoseconds(file.mtime(), file.mtime_nsec())];
        let paths = Vec::from_iter(spot.absolute().ancestors().map(digest));
        let writers = authors.commands.values().filter(|(by, began, ended)| {
            times.iter().any(|at| (began..=ended).contains(&at))
                && paths.iter().any(|path| authors.touched.contains(&(by.0, *path)))
        });
        let suspects = match authors.wrote.get(&digest(Stamp::from(file))) {
            Some(by) => vec![*by],
            None => writers.map(|(by, ..)| *by).collect(),
        };
        let is_own = |by: &AuthorId| by.0 == author.id.0;
        let (own, others) = (suspects.iter().any(is_own), !suspects.iter().all(is_own));
        if let Some(&(whose, bytes, start)) = author.found.lock().get(&file.ino())
            && bytes < file.len()
            && spot.open().is_ok_and(|(file, _)| start_of(file, bytes) == start)
        {
            return whose;
        }
        match (own, others) {
            (false, false) => Whose::Unknown,
            (true, false) => Whose::Own,
            (true, true) if self.is_in_own_folder(spot) => Whose::Own,
            _ if changed < author.since => Whose::Earlier {
                same_chat: suspects.iter().all(|by| by.2 == author.id.2),
            },
            _ => Whose::Parallel,
        }
    }

    /// Whether the session has been shown this version of the file, in this turn or an earlier one, or has made it.
    pub(super) fn knows(&self, authors: &Authors, spot: &Spot, file: &Metadata) -> bool {
        let version = Stamp::from(file);
        // A command that has touched a file may have only added to it, so it counts for the job's own folder alone.
        let is_own_work = || self.is_in_own_folder(spot) && self.whose(authors, spot, file) == Whose::Own;
        self.last_seen(spot) == Some(Some(version)) || authors.known.contains(&digest(version)) || is_own_work()
    }

    fn is_in_own_folder(&self, spot: &Spot) -> bool {
        self.0
            .author
            .get()
            .is_some_and(|author| spot.path.starts_with(Path::new(".").join(&author.folder)))
    }

    /// `alone` is false where the version still holds what another session wrote, and `known` where it holds what
    /// this one has not seen.
    pub(super) fn note_written(&self, version: Stamp, alone: bool, known: bool) {
        if let Some(author) = self.0.author.get() {
            let (by, version) = (if alone { author.id } else { AuthorId::default() }, digest(version));
            let read = known.then_some(Note::Read { by: author.id, version });
            self.0.note(
                [Note::Wrote {
                    by,
                    version,
                    at: nanoseconds(Timestamp::now()),
                }]
                .into_iter()
                .chain(read),
            );
        }
    }
}

impl Inner {
    fn notes_file(&self) -> PathBuf {
        let root = &self.apart.as_ref().unwrap_or(&self.own).path;
        self.config
            .home
            .root()
            .join(AUTHORS)
            .join(format!("{:012x}.jsonl", text::digest([&*root.to_string_lossy()])))
    }

    fn note(&self, notes: impl IntoIterator<Item = Note>) {
        let lines: String = notes
            .into_iter()
            .flat_map(|note| serde_json::to_string(&note))
            .map(|it| it + "\n")
            .collect();
        if !lines.is_empty()
            && let Err(error) = append(&self.notes_file(), &lines)
        {
            tracing::warn!("cannot note who wrote a file of {}: {error}", self.agent.id);
        }
    }
}

impl Drop for Inner {
    /// The turn has ended, and the next must know what this one has read.
    fn drop(&mut self) {
        let Some(author) = self.author.get() else { return };
        let in_every_prompt = |path: &Path| {
            PUBLIC_FILES
                .iter()
                .chain(&PRIVATE_FILES)
                .any(|name| path.ends_with(name))
        };
        let seen = self.seen.lock();
        let read = seen
            .iter()
            .filter(|(path, _)| !in_every_prompt(path))
            .filter_map(|(_, version)| *version);
        self.note(read.map(|version| Note::Read {
            by: author.id,
            version: digest(version),
        }));
        if author.made_folder.load(Ordering::Relaxed) {
            // This fails, as it should, unless the folder stayed empty.
            _ = self.apart.as_ref().unwrap_or(&self.own).dir.remove_dir(&author.folder);
        }
    }
}

fn append(path: &Path, lines: &str) -> io::Result<()> {
    static APPENDING: Mutex<()> = Mutex::new(());
    let _alone = APPENDING.lock();
    let open = || File::options().append(true).create(true).open(path);
    let mut file = open().or_else(|_| {
        private_folder(path.parent().unwrap_or(path))?;
        open()
    })?;
    file.write_all(lines.as_bytes())?;
    if file.metadata()?.len() > FULL_BYTES {
        fs::rename(path, path.with_extension("old"))
    } else {
        Ok(())
    }
}

/// The notes in the last `bytes` of a file.
fn read_notes(path: &Path, bytes: u64) -> Vec<Note> {
    let mut content = Vec::new();
    _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
        file.read_to_end(&mut content)
    });
    content
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}

fn start_of(file: impl Read, bytes: u64) -> u64 {
    let mut start = Vec::new();
    _ = file.take(bytes.min(START_BYTES)).read_to_end(&mut start);
    digest(start)
}

/// Workers may share a workspace.
fn is_another_live_process(pid: u32) -> bool {
    pid != std::process::id() && Pid::from_raw(pid.cast_signed()).is_some_and(|pid| test_kill_process(pid).is_ok())
}

fn nanoseconds(at: Timestamp) -> i64 {
    at.as_nanosecond() as i64
}

/// Linux stamps files by a clock that is up to a tick behind the usual one.
fn file_clock() -> i64 {
    #[cfg(target_os = "linux")]
    let clock = libc::CLOCK_REALTIME_COARSE;
    #[cfg(not(target_os = "linux"))]
    let clock = libc::CLOCK_REALTIME;
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes to `now`.
    unsafe { libc::clock_gettime(clock, &mut now) };
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}
