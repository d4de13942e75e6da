//! A /tmp for programs, where there is no mount namespace: the supervisor makes their calls on paths there in the temp
//! folder instead. Every call that takes a path then waits for it, so this is only for jobs whose scripts name /tmp.
//!
//! Nobody can change another process's folder or program, so `chdir` and `exec` are left to `tmp_words`.

use std::{
    ffi::OsString,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use libc::*;
use rustix::{
    fs::{AtFlags, Mode, OFlags, RenameFlags, ResolveFlags},
    io::{Errno, Result},
};

use super::{
    caller::{Caller, DONE, Reply, checked},
    file_calls::SYS_RENAMEAT,
    filter::{ASK, Filter, fail, is},
    supervisor::Supervisor,
};

/// The calls that take a folder and a path, and then the rest.
const AT_CALLS: [c_long; 9] = [
    SYS_openat,
    SYS_newfstatat,
    SYS_statx,
    SYS_faccessat,
    SYS_faccessat2,
    SYS_readlinkat,
    SYS_mkdirat,
    SYS_unlinkat,
    SYS_renameat2,
];
#[cfg(target_arch = "x86_64")]
const OLD_CALLS: [c_long; 10] = [
    SYS_open,
    SYS_creat,
    SYS_stat,
    SYS_lstat,
    SYS_access,
    SYS_readlink,
    SYS_mkdir,
    SYS_unlink,
    SYS_rmdir,
    SYS_rename,
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: [c_long; 0] = [];
/// Holds a `stat` or a `statx`.
type Facts = [u64; 32];

pub fn add_rules(filter: &mut Filter) {
    AT_CALLS
        .iter()
        .chain(&[SYS_RENAMEAT])
        .for_each(|call| filter.rule(*call, &[is(0, AT_FDCWD)], ASK));
    filter.all(&OLD_CALLS, ASK);
    // Programs that copy a file ask for these, and would not find it.
    filter.all(
        &[SYS_getxattr, SYS_lgetxattr, SYS_listxattr, SYS_llistxattr],
        fail(EOPNOTSUPP),
    );
}

pub fn includes(call: c_long) -> bool {
    AT_CALLS.contains(&call) || call == SYS_RENAMEAT || OLD_CALLS.contains(&call)
}

/// The same request as one of [`AT_CALLS`].
#[allow(non_upper_case_globals)]
fn in_at_form(caller: &Caller) -> Caller {
    let [a, b, c, d, ..] = caller.args;
    let here = AT_FDCWD as u64;
    let (call, args) = match caller.call {
        SYS_RENAMEAT => (SYS_renameat2, [a, b, c, d, 0, 0]),
        #[cfg(target_arch = "x86_64")]
        call if OLD_CALLS.contains(&call) => match call {
            SYS_open => (SYS_openat, [here, a, b, c, 0, 0]),
            SYS_creat => (SYS_openat, [here, a, (O_CREAT | O_WRONLY | O_TRUNC) as u64, b, 0, 0]),
            SYS_stat => (SYS_newfstatat, [here, a, b, 0, 0, 0]),
            SYS_lstat => (SYS_newfstatat, [here, a, b, AT_SYMLINK_NOFOLLOW as u64, 0, 0]),
            SYS_access => (SYS_faccessat, [here, a, b, 0, 0, 0]),
            SYS_readlink => (SYS_readlinkat, [here, a, b, c, 0, 0]),
            SYS_mkdir => (SYS_mkdirat, [here, a, b, 0, 0, 0]),
            SYS_unlink => (SYS_unlinkat, [here, a, 0, 0, 0, 0]),
            SYS_rmdir => (SYS_unlinkat, [here, a, AT_REMOVEDIR as u64, 0, 0, 0]),
            _ => (SYS_renameat2, [here, a, here, b, 0, 0]),
        },
        call => (call, caller.args),
    };
    let mut same = caller.clone();
    (same.call, same.args) = (call, args);
    same
}

impl Supervisor {
    /// What follows /tmp, in a path that this command's calls are redirected for.
    pub(super) fn in_tmp(&self, path: &Path) -> Option<PathBuf> {
        self.tmp_beside
            .as_ref()?
            .in_own_tmp(path)
            .map(|rest| Path::new(".").join(rest))
    }

    /// None if the call is not about /tmp.
    #[allow(non_upper_case_globals)]
    pub(super) fn redirect_tmp(&self, caller: &Caller) -> Result<Option<Reply>> {
        if self.tmp_beside.is_none() || !includes(caller.call) {
            return Ok(None);
        }
        let caller = &in_at_form(caller);
        let moved = |argument| self.in_tmp(&caller.path(argument).ok()?);
        let path = match (moved(1), (caller.call == SYS_renameat2).then(|| moved(3))) {
            (Some(from), Some(Some(to))) => {
                let ((from, old), (to, new)) = (self.place_in_temp(&from)?, self.place_in_temp(&to)?);
                let flags = RenameFlags::from_bits_retain(caller.args[4] as u32) & !RenameFlags::WHITEOUT;
                return rustix::fs::renameat_with(from, old, to, new, flags).map(|()| Some(DONE));
            }
            // Programs then copy, as between two disks.
            (Some(_), Some(None)) | (None, Some(Some(_))) => return Err(Errno::XDEV),
            (Some(path), None) => path,
            (None, _) => return Ok(None),
        };
        let mode = |argument: usize| Mode::from_raw_mode(caller.args[argument] as u32 & 0o777);
        let reply = match caller.call {
            SYS_openat => {
                let asked = OFlags::from_bits_truncate(caller.args[2] as u32);
                let makes = asked.contains(OFlags::CREATE) || asked.contains(OFlags::TMPFILE);
                // The kernel hands over no O_PATH descriptor, and we must not wait for the other end of a pipe.
                let flags = asked & !OFlags::PATH | OFlags::NONBLOCK;
                let fd = self.open_in_temp(&path, flags, if makes { mode(3) } else { Mode::empty() })?;
                rustix::fs::fcntl_setfl(&fd, asked)?;
                Reply::Fd {
                    fd,
                    close_on_exec: asked.contains(OFlags::CLOEXEC),
                }
            }
            SYS_newfstatat | SYS_statx => {
                let is_statx = caller.call == SYS_statx;
                let (file, mut facts) = (
                    self.find_in_temp(&path, caller.int(if is_statx { 2 } else { 3 }))?,
                    Facts::default(),
                );
                let (fd, itself, into) = (file.as_raw_fd(), c"".as_ptr(), facts.as_mut_ptr());
                // SAFETY: `facts` has room for either struct.
                let (done, address, length) = unsafe {
                    match is_statx {
                        true => (
                            syscall(SYS_statx, fd, itself, AT_EMPTY_PATH, caller.args[3], into),
                            4,
                            size_of::<Facts>(),
                        ),
                        false => (syscall(SYS_fstat, fd, into), 2, size_of::<stat>()),
                    }
                };
                checked(done)?;
                caller
                    .put(
                        caller.args[address],
                        &facts.map(u64::to_ne_bytes).as_flattened()[..length],
                    )
                    .map(|()| DONE)?
            }
            SYS_faccessat | SYS_faccessat2 => {
                let file = self.find_in_temp(&path, 0)?;
                // SAFETY: it reads a C string.
                checked(unsafe {
                    syscall(
                        SYS_faccessat2,
                        file.as_raw_fd(),
                        c"".as_ptr(),
                        caller.int(2),
                        AT_EMPTY_PATH,
                    )
                })
                .map(Reply::Value)?
            }
            call => {
                let (folder, name) = self.place_in_temp(&path)?;
                match call {
                    SYS_mkdirat => rustix::fs::mkdirat(folder, name, mode(2)).map(|()| DONE)?,
                    SYS_unlinkat => {
                        let flags = AtFlags::from_bits_retain(caller.args[2] as u32);
                        rustix::fs::unlinkat(folder, name, flags).map(|()| DONE)?
                    }
                    _ => {
                        let mut target = rustix::fs::readlinkat(folder, name, Vec::new())?.into_bytes();
                        target.truncate(caller.args[3] as usize);
                        caller
                            .put(caller.args[2], &target)
                            .map(|()| Reply::Value(target.len() as i64))?
                    }
                }
            }
        };
        Ok(Some(reply))
    }

    /// Opens it with `O_PATH`. `flags` are those of a call such as `fstatat`.
    pub(super) fn find_in_temp(&self, path: &Path, flags: i32) -> Result<OwnedFd> {
        let follow = if flags & AT_SYMLINK_NOFOLLOW == 0 {
            OFlags::empty()
        } else {
            OFlags::NOFOLLOW
        };
        self.open_in_temp(path, OFlags::PATH | follow, Mode::empty())
    }

    /// The kernel refuses a path that leaves the temp folder, by `..` or by a link.
    fn open_in_temp(&self, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let temp = rustix::fs::open(&self.temp, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        rustix::fs::openat2(temp, path, flags | OFlags::CLOEXEC, mode, ResolveFlags::BENEATH)
    }

    /// A folder, and one name in it that is not `..`.
    fn place_in_temp(&self, path: &Path) -> Result<(OwnedFd, OsString)> {
        let (folder, name) = path.parent().zip(path.file_name()).unwrap_or((path, ".".as_ref()));
        Ok((
            self.open_in_temp(folder, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())?,
            name.into(),
        ))
    }
}
