//! Named semaphores and shared memory, which Python's `multiprocessing` needs, for a command without a /dev/shm of its
//! own. The C library keeps them as files there, with three calls. We make those on files in the temp folder instead.

use std::path::{Path, PathBuf};

use libc::*;
use rustix::{
    fs::{AtFlags, CWD, Mode, OFlags},
    io::Result,
};

use super::{
    caller::{Caller, DONE, Reply},
    filter::{ASK, Filter, has, is},
};

#[cfg(target_arch = "x86_64")]
pub const CALLS: &[c_long] = &[SYS_openat, SYS_link, SYS_unlink];
#[cfg(not(target_arch = "x86_64"))]
pub const CALLS: &[c_long] = &[SYS_openat, SYS_linkat, SYS_unlinkat];

pub fn add_rules(filter: &mut Filter) {
    for flags in [O_RDWR | O_NOFOLLOW, O_RDWR | O_CREAT | O_EXCL] {
        filter.rule(SYS_openat, &[is(0, AT_FDCWD), has(2, flags)], ASK);
    }
    let tests: &[_] = if cfg!(target_arch = "x86_64") {
        &[]
    } else {
        &[is(0, AT_FDCWD)]
    };
    CALLS[1..].iter().for_each(|call| filter.rule(*call, tests, ASK));
}

/// A call on any other path goes on as it is, and Landlock judges it.
#[allow(non_upper_case_globals)]
pub fn redirect(caller: &Caller, temp: &Path) -> Result<Reply> {
    // One name in a folder that the command cannot move, and no link is followed, so it leads nowhere else.
    let moved = |argument: usize| -> Option<PathBuf> {
        let path = caller
            .path(argument)
            .ok()
            .filter(|path| path.parent() == Some("/dev/shm".as_ref()))?;
        let mut name = std::ffi::OsString::from("shm.");
        name.push(path.file_name()?);
        Some(temp.join(name))
    };
    let (first, second) = match caller.call {
        SYS_openat | SYS_unlinkat => (1, None),
        SYS_linkat => (1, Some(3)),
        call => (0, (call == CALLS[1]).then_some(1)),
    };
    let Some(path) = moved(first) else {
        return Ok(Reply::Continue);
    };
    if caller.call == SYS_openat {
        let asked = OFlags::from_bits_retain(caller.args[2] as u32);
        let kept = asked & (OFlags::RWMODE | OFlags::CREATE | OFlags::EXCL | OFlags::TRUNC);
        let flags = kept | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let fd = rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR)?;
        return Ok(Reply::Fd {
            fd,
            close_on_exec: asked.contains(OFlags::CLOEXEC),
        });
    }
    match second.map(moved) {
        None => rustix::fs::unlink(path).map(|()| DONE),
        Some(Some(new)) => rustix::fs::linkat(CWD, path, CWD, new, AtFlags::empty()).map(|()| DONE),
        Some(None) => Ok(Reply::Continue),
    }
}
