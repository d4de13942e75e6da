//! Keeping a command from an agent's instructions and skills.
//!
//! Landlock cannot make one file in a writable folder read-only. So it makes the whole of such a folder read-only, and
//! the supervisor makes each change there on the command's behalf, in a folder that it has opened and judged itself. A
//! call that it misreads or lets pass meets Landlock, and fails.

use std::{
    ffi::{OsStr, OsString},
    fs,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    time::Duration,
};

use libc::*;
use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, RenameFlags},
    io::{Errno, Result},
    net::SocketAddrUnix,
};

use super::{
    caller::{Caller, DONE, Reply, errno, path_through},
    file_calls::{Call, Named},
    supervisor::Supervisor,
};
use crate::{
    sandbox::grants::Grants,
    workspace::{Workspace, links::MAX_LINKS},
};

/// Threads that one command may have waiting for the reader of a named pipe.
const MAX_WAITING: usize = 64;

pub struct Guard {
    workspace: Workspace,
    /// Writable folders that hold something protected.
    folders: Vec<PathBuf>,
    /// Protected paths that the operator has named in `writePaths`.
    opened: Vec<PathBuf>,
}

/// A name in a folder. It need not exist.
struct Entry {
    folder: OwnedFd,
    /// With the slashes that followed it, which make a call demand a folder.
    name: OsString,
    real: PathBuf,
}

impl Guard {
    pub fn new(workspace: &Workspace, grants: &Grants) -> Self {
        let protected = workspace.protected_paths();
        let touching = grants.write.iter().filter(|path| protected.covers(path)).cloned();
        let (opened, folders) = touching.partition(|path| protected.holds(path));
        Self {
            workspace: workspace.clone(),
            folders,
            opened,
        }
    }

    /// What Landlock must leave read-only.
    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    fn has(&self, real: &Path) -> bool {
        let is_in = |folders: &[PathBuf]| folders.iter().any(|folder| real.starts_with(folder) && real != folder);
        is_in(&self.folders) && !is_in(&self.opened)
    }

    /// Whether the command may not even change its mode or times.
    pub fn forbids(&self, real: &Path) -> bool {
        let instructs = || self.workspace.protected_paths().holds(real) && !self.workspace.commands_may_instruct();
        self.has(real) && (instructs() || self.workspace.is_persons_git_data(real))
    }

    /// Whether a rename would bring a folder into a project unseen, with any git data that is in it.
    fn smuggles(&self, from: &Entry, to: &Entry) -> bool {
        let is_inside = |entry: &Entry| self.workspace.is_in_shared_folder(&entry.real);
        is_inside(to) && !is_inside(from) && from.kind() == Ok(FileType::Directory)
    }
}

impl Entry {
    fn kind(&self) -> Result<FileType> {
        let found = rustix::fs::statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(FileType::from_raw_mode(found.st_mode))
    }

    fn require_absent(&self) -> Result<()> {
        if self.kind().is_ok() { Err(Errno::EXIST) } else { Ok(()) }
    }

    fn open(&self, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let ours = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&self.folder, &self.name, flags | ours, mode)?;
        rustix::fs::fcntl_setfl(&file, flags)?;
        Ok(file)
    }
}

impl Supervisor {
    /// Continues a call that is about no guarded folder. None if another thread will answer.
    pub(super) fn change_file(&self, caller: &Caller) -> Result<Option<Reply>> {
        const NOT_OURS: Result<Option<Reply>> = Ok(Some(Reply::Continue));
        let Some((named, call)) = Call::decode(caller) else {
            return NOT_OURS;
        };
        let (first, second) = match &call {
            Call::Link { to, .. } | Call::Rename { to, .. } => {
                let Some(second) = self.find(caller, to, false) else {
                    return NOT_OURS;
                };
                (self.find(caller, &named, call.follows()), Some(second))
            }
            _ => (self.find(caller, &named, call.follows()), None),
        };
        let Some(entry) = first else { return NOT_OURS };
        // `rm -rf /tmp/*` is to succeed, and to leave the way to `$TMPDIR`.
        if matches!(call, Call::Remove(_)) && self.view.as_ref().is_some_and(|view| view.rests_on(&entry.real)) {
            return Ok(Some(DONE));
        }
        if !matches!(call, Call::MakeFolder(_) | Call::Remove(_)) {
            self.guard
                .workspace
                .note_touched(&second.as_ref().unwrap_or(&entry).real);
        }
        if ![&entry].into_iter().chain(&second).any(|it| self.guard.has(&it.real)) {
            return NOT_OURS;
        }
        self.make_change(caller, call, entry, second)
    }

    /// Makes a call in the command's place, if it is permitted. `second` is the new name of a link or a rename.
    fn make_change(&self, caller: &Caller, call: Call, entry: Entry, second: Option<Entry>) -> Result<Option<Reply>> {
        let (folder, name) = (&entry.folder, entry.name.as_os_str());
        let masked = |mode: u32| Ok::<_, Errno>(Mode::from_raw_mode(mode & 0o1777 & !caller.umask()?));
        match (call, second) {
            (Call::Open { flags, mode }, _) => {
                if flags.contains(OFlags::CREATE | OFlags::EXCL) {
                    entry.require_absent()?;
                }
                let mode = if flags.contains(OFlags::CREATE) {
                    masked(mode)?
                } else {
                    entry.kind().map(|_| Mode::empty())?
                };
                self.permit(&entry)?;
                return self.open_for(caller, entry, flags, mode);
            }
            (Call::Truncate(length), _) => {
                self.permit(&entry)?;
                rustix::fs::ftruncate(entry.open(OFlags::WRONLY, Mode::empty())?, length)
            }
            (Call::MakeFolder(mode), _) => {
                entry.require_absent()?;
                // An empty folder instructs nobody, so an operator is not told of it.
                if self.guard.forbids(&entry.real) {
                    self.permit(&entry)?;
                }
                rustix::fs::mkdirat(folder, name, masked(mode)?)
            }
            (Call::MakeNode(mode), _) => {
                if ![0, S_IFREG, S_IFIFO].contains(&(mode & S_IFMT)) {
                    return Err(Errno::PERM);
                }
                let kind = if mode & S_IFMT == S_IFIFO {
                    FileType::Fifo
                } else {
                    FileType::RegularFile
                };
                self.permit_new(&entry)
                    .and_then(|()| rustix::fs::mknodat(folder, name, kind, masked(mode)?, 0))
            }
            (Call::Symlink(target), _) => self
                .permit_new(&entry)
                .and_then(|()| rustix::fs::symlinkat(target, folder, name)),
            (Call::Bind(socket), _) => {
                self.permit(&entry)?;
                let address = SocketAddrUnix::new(Path::new(&path_through(folder)).join(name))?;
                rustix::net::bind(
                    super::network::socket_of(caller, socket, rustix::net::AddressFamily::UNIX)?,
                    &address,
                )
            }
            (Call::Remove(flags), _) => {
                entry.kind()?;
                self.permit(&entry)
                    .and_then(|()| rustix::fs::unlinkat(folder, name, flags))
            }
            (Call::Link { .. }, Some(to)) => {
                // Whoever has a second name for a file can write to it.
                self.permit(&entry).map_err(|_| Errno::XDEV)?;
                self.permit_new(&to)?;
                rustix::fs::linkat(folder, name, &to.folder, &to.name, AtFlags::empty())
            }
            (Call::Rename { flags, .. }, Some(to)) if !flags.contains(RenameFlags::WHITEOUT) => {
                entry.kind()?;
                // Programs then copy it, file by file.
                if self.guard.smuggles(&entry, &to) || self.guard.smuggles(&to, &entry) {
                    return Err(Errno::XDEV);
                }
                self.permit(&entry).and_then(|()| self.permit(&to))?;
                rustix::fs::renameat_with(folder, name, &to.folder, &to.name, flags)
            }
            (Call::Link { .. } | Call::Rename { .. }, _) => Err(Errno::PERM),
            // Its file could not be given a name later. Programs then make one that has a name.
            (Call::OpenUnnamed, _) => Err(Errno::OPNOTSUPP),
        }?;
        Ok(Some(DONE))
    }

    fn permit(&self, entry: &Entry) -> Result<()> {
        // We are not confined, and the other end of a rename or a link may be anywhere.
        if !entry.real.parent().is_some_and(|folder| self.may_change(folder)) {
            return Err(Errno::ACCESS);
        }
        if !self.guard.has(&entry.real) {
            return Ok(());
        }
        // Python tries this whenever a skill's script imports another, and does without.
        let is_bytecode = entry.real.iter().any(|name| name == "__pycache__");
        let refused = |why: String| if is_bytecode { Errno::ACCESS } else { self.refuse(why) };
        self.guard
            .workspace
            .before_command_changes(&entry.real)
            .map_err(|refusal| refused(refusal.to_string()))
    }

    fn permit_new(&self, entry: &Entry) -> Result<()> {
        entry.require_absent().and_then(|()| self.permit(entry))
    }

    fn open_for(&self, caller: &Caller, entry: Entry, flags: OFlags, mode: Mode) -> Result<Option<Reply>> {
        // Opening a socket fails in the same way as a pipe with no reader, but for good.
        let waits = !flags.contains(OFlags::NONBLOCK) && entry.kind() == Ok(FileType::Fifo);
        // Our copy is closed before the command goes on, as a file that is open for writing cannot be run.
        let open = move |caller: &Caller| {
            caller
                .give(&entry.open(flags, mode)?, None, flags.contains(OFlags::CLOEXEC))
                .map(Reply::Value)
        };
        let lacks_reader = move |opened: &Result<Reply>| waits && matches!(opened, Err(Errno::NXIO));
        let opened = open(caller);
        if !lacks_reader(&opened) || std::sync::Arc::strong_count(&self.network.waiting) > MAX_WAITING {
            return opened.map(Some);
        }
        // A named pipe opens when its reader comes, whose own calls must be answered meanwhile.
        let (caller, waiting) = (caller.clone(), self.network.waiting.clone());
        let thread = super::spawn("pipe", move || {
            let mut opened = opened;
            while lacks_reader(&opened) && caller.umask().is_ok() {
                std::thread::sleep(Duration::from_millis(5));
                opened = open(&caller);
            }
            caller.reply(opened);
            drop(waiting);
        });
        thread.map(|()| None).map_err(errno)
    }

    /// None if there is no such place, which the kernel will then say in its own way.
    fn find(&self, caller: &Caller, named: &Named, follow: bool) -> Option<Entry> {
        let mut path = named.path.clone();
        for _ in 0..MAX_LINKS {
            // As in `> /dev/stdout`, when the output goes to a file in the workspace.
            if follow
                && path
                    .parent()
                    .is_some_and(|it| ["/proc/self/fd", "/dev/fd"].iter().any(|own| it == Path::new(own)))
            {
                let file = caller.file_at(named.from, &path, true).ok()?;
                let has_name = rustix::fs::fstat(&file).ok()?.st_nlink > 0;
                path = fs::read_link(path_through(&file))
                    .ok()
                    .filter(|path| has_name && path.is_absolute())?;
            }
            let text = path.as_os_str().as_bytes();
            let end = text.iter().rposition(|byte| *byte != b'/')? + 1;
            let start = memchr::memrchr(b'/', &text[..end]).map_or(0, |slash| slash + 1);
            // A slash after a link would have the kernel follow it, out of our sight.
            if matches!(&text[start..end], b"." | b"..") || named.is_file && end < text.len() {
                return None;
            }
            let above = if start == 0 {
                Path::new(".")
            } else {
                Path::new(OsStr::from_bytes(&text[..start]))
            };
            let (folder, name) = (
                caller.file_at(named.from, above, true).ok()?,
                OsStr::from_bytes(&text[start..]),
            );
            match rustix::fs::readlinkat(&folder, name, Vec::new())
                .ok()
                .filter(|_| follow)
            {
                Some(target) => {
                    path = fs::read_link(path_through(&folder))
                        .ok()?
                        .join(OsStr::from_bytes(target.as_bytes()))
                }
                None => {
                    let real = self.real_path(&folder).ok()?.join(OsStr::from_bytes(&text[start..end]));
                    return Some(Entry {
                        folder,
                        name: name.into(),
                        real,
                    });
                }
            }
        }
        None
    }
}
