//! A file's mode, owner and times, which Landlock leaves open. They are changed here, on the command's behalf.

use std::os::fd::{AsRawFd, OwnedFd};

use libc::*;
use rustix::{
    fs::{FileType, Mode},
    io::{Errno, Result},
};

use super::{
    caller::{Caller, Reply, checked, path_through},
    filter::SYS_FCHMODAT2,
    supervisor::Supervisor,
};

pub const CALLS: &[c_long] = &[
    SYS_fchmod,
    SYS_fchmodat,
    SYS_FCHMODAT2,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    SYS_chown,
    #[cfg(target_arch = "x86_64")]
    SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    SYS_utime,
    #[cfg(target_arch = "x86_64")]
    SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    SYS_futimesat,
];

enum Change {
    Mode(u32),
    Owner(u32, u32),
    /// None means now.
    Times(Option<[timespec; 2]>),
}

impl Supervisor {
    pub(super) fn change_attribute(&self, caller: &Caller) -> Result<Reply> {
        let (file, change) = decode(self, caller)?;
        let (real, kind) = (
            self.real_path(&file)?,
            FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode),
        );
        // It may write to /dev/null, but that is not its file.
        if !self.may_change(&real)
            || self.guard.forbids(&real)
            || matches!(kind, FileType::CharacterDevice | FileType::BlockDevice)
        {
            return Err(Errno::PERM);
        }
        let (fd, itself) = (file.as_raw_fd(), c"".as_ptr());
        let result = match change {
            Change::Mode(_) if kind == FileType::Symlink => return Err(Errno::OPNOTSUPP),
            Change::Mode(mode) => {
                // The service must still be able to read it, and no program may come to run as the service's user.
                let mode = match kind {
                    FileType::Directory if self.writable.contains(&real) => mode | 0o700,
                    FileType::Directory => mode | 0o500,
                    _ => mode & !(S_ISUID | S_ISGID) | 0o400,
                };
                rustix::fs::chmod(path_through(&file), Mode::from_raw_mode(mode)).map(|()| 0)
            }
            // SAFETY: the pointers are to a C string and to two times, or null, and all outlive the calls.
            Change::Owner(user, group) => checked(unsafe { fchownat(fd, itself, user, group, AT_EMPTY_PATH) }),
            Change::Times(times) => {
                let times = times.as_ref().map_or(std::ptr::null(), |times| times.as_ptr());
                checked(unsafe { utimensat(fd, itself, times, AT_EMPTY_PATH) })
            }
        };
        result.map(Reply::Value)
    }
}

#[allow(non_upper_case_globals)]
fn decode(supervisor: &Supervisor, caller: &Caller) -> Result<(OwnedFd, Change)> {
    let number = |argument: usize| caller.args[argument] as u32;
    let at = |from: i32, argument: usize, flags: i32| {
        let path = caller.path(argument)?;
        if path.as_os_str().is_empty() && flags & AT_EMPTY_PATH != 0 {
            return caller.file_of(from);
        }
        match supervisor.in_tmp(&path) {
            Some(path) => supervisor.find_in_temp(&path, flags),
            None => caller.file_at(from, &path, flags & AT_SYMLINK_NOFOLLOW == 0),
        }
    };
    let first = caller.int(0);
    // The calls that set times take no path to mean the descriptor itself.
    let at_or_itself = |flags| {
        if caller.args[1] == 0 {
            caller.file_of(first)
        } else {
            at(first, 1, flags)
        }
    };
    Ok(match caller.call {
        SYS_fchmod => (caller.file_of(first)?, Change::Mode(number(1))),
        SYS_fchmodat => (at(first, 1, 0)?, Change::Mode(number(2))),
        SYS_FCHMODAT2 => (at(first, 1, caller.int(3))?, Change::Mode(number(2))),
        SYS_fchown => (caller.file_of(first)?, Change::Owner(number(1), number(2))),
        SYS_fchownat => (at(first, 1, caller.int(4))?, Change::Owner(number(2), number(3))),
        SYS_utimensat => (at_or_itself(caller.int(3))?, times(caller, 2, Some(1))?),
        #[cfg(target_arch = "x86_64")]
        SYS_chmod => (at(AT_FDCWD, 0, 0)?, Change::Mode(number(1))),
        #[cfg(target_arch = "x86_64")]
        SYS_chown => (at(AT_FDCWD, 0, 0)?, Change::Owner(number(1), number(2))),
        #[cfg(target_arch = "x86_64")]
        SYS_lchown => (
            at(AT_FDCWD, 0, AT_SYMLINK_NOFOLLOW)?,
            Change::Owner(number(1), number(2)),
        ),
        #[cfg(target_arch = "x86_64")]
        SYS_utime => (at(AT_FDCWD, 0, 0)?, times(caller, 1, None)?),
        #[cfg(target_arch = "x86_64")]
        SYS_utimes => (at(AT_FDCWD, 0, 0)?, times(caller, 1, Some(1000))?),
        #[cfg(target_arch = "x86_64")]
        SYS_futimesat => (at_or_itself(0)?, times(caller, 2, Some(1000))?),
        _ => return Err(Errno::NOSYS),
    })
}

/// Two times, each its seconds and, if there is a `unit`, a count of that many nanoseconds.
fn times(caller: &Caller, argument: usize, unit: Option<i64>) -> Result<Change> {
    if caller.args[argument] == 0 {
        return Ok(Change::Times(None));
    }
    let width = if unit.is_some() { 2 } else { 1 };
    let bytes = caller.bytes(caller.args[argument], 2 * width * size_of::<i64>())?;
    let word = |at: usize| i64::from_ne_bytes(bytes.as_chunks().0[at]);
    let time = |at| timespec {
        tv_sec: word(at) as _,
        tv_nsec: unit.map_or(0, |it| word(at + 1).saturating_mul(it)) as _,
    };
    Ok(Change::Times(Some([time(0), time(width)])))
}
