//! The system calls that make, change or remove a file by its name, in all their forms.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

use libc::*;
use rustix::fs::{AtFlags, OFlags, RenameFlags};

use super::{
    caller::Caller,
    filter::{ASK, Filter, fail, has},
};

/// With the argument that holds their flags.
const OPENS: &[(c_long, u32)] = &[
    (SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, 1),
];

const CHANGES: &[c_long] = &[
    SYS_truncate,
    SYS_mkdirat,
    SYS_mknodat,
    SYS_symlinkat,
    SYS_bind,
    SYS_unlinkat,
    SYS_linkat,
    SYS_renameat2,
    #[cfg(not(target_arch = "riscv64"))]
    SYS_RENAMEAT,
    #[cfg(target_arch = "x86_64")]
    SYS_creat,
    #[cfg(target_arch = "x86_64")]
    SYS_mkdir,
    #[cfg(target_arch = "x86_64")]
    SYS_mknod,
    #[cfg(target_arch = "x86_64")]
    SYS_symlink,
    #[cfg(target_arch = "x86_64")]
    SYS_unlink,
    #[cfg(target_arch = "x86_64")]
    SYS_rmdir,
    #[cfg(target_arch = "x86_64")]
    SYS_link,
    #[cfg(target_arch = "x86_64")]
    SYS_rename,
];
/// The libc crate does not name it for every target.
pub const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
/// The flags with which opening a file may change it.
const WRITES: [c_int; 4] = [O_WRONLY, O_RDWR, O_CREAT, O_TRUNC];

pub fn add_rules(filter: &mut Filter) {
    for (call, flags) in OPENS {
        for writes in WRITES {
            filter.rule(*call, &[has(*flags, writes)], ASK);
        }
    }
    filter.all(CHANGES, ASK);
    // A filter cannot see its flags. Programs fall back on `openat`.
    filter.rule(SYS_openat2, &[], fail(ENOSYS));
}

pub fn includes(call: c_long) -> bool {
    CHANGES.contains(&call) || OPENS.iter().any(|(open, _)| *open == call)
}

/// A path as a call gives it.
pub struct Named {
    /// The descriptor of the folder where it starts.
    pub from: i32,
    pub path: PathBuf,
    /// The call is of no use on a folder.
    pub is_file: bool,
}

pub enum Call {
    Open { flags: OFlags, mode: u32 },
    OpenUnnamed,
    Truncate(u64),
    MakeFolder(u32),
    MakeNode(u32),
    Symlink(PathBuf),
    Bind(i32),
    Remove(AtFlags),
    Link { to: Named, follow: bool },
    Rename { to: Named, flags: RenameFlags },
}

impl Call {
    /// Whether a symlink at its path stands for its target.
    pub fn follows(&self) -> bool {
        match self {
            Self::Open { flags, .. } => {
                !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL)
            }
            Self::Link { follow, .. } => *follow,
            Self::Truncate(_) => true,
            _ => false,
        }
    }

    /// None if it changes no file, or cannot be read.
    #[allow(non_upper_case_globals)]
    pub fn decode(caller: &Caller) -> Option<(Named, Self)> {
        let number = |argument: usize| caller.args[argument] as u32;
        let named = |from, argument| {
            Some(Named {
                from,
                path: caller.path(argument).ok()?,
                is_file: false,
            })
        };
        let (here, at) = (
            |argument| named(AT_FDCWD, argument),
            |from| named(caller.int(from), from + 1),
        );
        let open = |flags, mode| Self::Open {
            flags: OFlags::from_bits_retain(flags),
            mode,
        };
        let (mut named, call) = match caller.call {
            SYS_openat => (at(0)?, open(number(2), number(3))),
            SYS_truncate => (here(0)?, Self::Truncate(caller.args[1])),
            SYS_mkdirat => (at(0)?, Self::MakeFolder(number(2))),
            SYS_mknodat => (at(0)?, Self::MakeNode(number(2))),
            SYS_symlinkat => (at(1)?, Self::Symlink(caller.path(0).ok()?)),
            SYS_bind => (socket_path(caller)?, Self::Bind(caller.int(0))),
            SYS_unlinkat => (at(0)?, Self::Remove(AtFlags::from_bits_retain(number(2)))),
            SYS_linkat => (
                at(0)?,
                Self::Link {
                    to: at(2)?,
                    follow: caller.int(4) & AT_SYMLINK_FOLLOW != 0,
                },
            ),
            SYS_renameat2 => (
                at(0)?,
                Self::Rename {
                    to: at(2)?,
                    flags: RenameFlags::from_bits_retain(number(4)),
                },
            ),
            SYS_RENAMEAT => (
                at(0)?,
                Self::Rename {
                    to: at(2)?,
                    flags: RenameFlags::empty(),
                },
            ),
            #[cfg(target_arch = "x86_64")]
            SYS_open => (here(0)?, open(number(1), number(2))),
            #[cfg(target_arch = "x86_64")]
            SYS_creat => (
                here(0)?,
                open((O_CREAT | O_WRONLY | O_TRUNC).cast_unsigned(), number(1)),
            ),
            #[cfg(target_arch = "x86_64")]
            SYS_mkdir => (here(0)?, Self::MakeFolder(number(1))),
            #[cfg(target_arch = "x86_64")]
            SYS_mknod => (here(0)?, Self::MakeNode(number(1))),
            #[cfg(target_arch = "x86_64")]
            SYS_symlink => (here(1)?, Self::Symlink(caller.path(0).ok()?)),
            #[cfg(target_arch = "x86_64")]
            SYS_unlink => (here(0)?, Self::Remove(AtFlags::empty())),
            #[cfg(target_arch = "x86_64")]
            SYS_rmdir => (here(0)?, Self::Remove(AtFlags::REMOVEDIR)),
            #[cfg(target_arch = "x86_64")]
            SYS_link => (
                here(0)?,
                Self::Link {
                    to: here(1)?,
                    follow: false,
                },
            ),
            #[cfg(target_arch = "x86_64")]
            SYS_rename => (
                here(0)?,
                Self::Rename {
                    to: here(1)?,
                    flags: RenameFlags::empty(),
                },
            ),
            _ => return None,
        };
        named.is_file = matches!(call, Self::Open { .. } | Self::Truncate(_) | Self::Link { .. });
        match call {
            // A command whose /tmp is redirected is asked about its reads too.
            Self::Open { flags, .. } if WRITES.iter().all(|bit| flags.bits() & bit.cast_unsigned() == 0) => None,
            Self::Open { flags, .. } if flags.contains(OFlags::PATH) || named.path == OsStr::new("/dev/null") => None,
            Self::Open { flags, .. } if flags.contains(OFlags::TMPFILE) => Some((
                Named {
                    path: named.path.join("unnamed"),
                    ..named
                },
                Self::OpenUnnamed,
            )),
            call => Some((named, call)),
        }
    }
}

fn socket_path(caller: &Caller) -> Option<Named> {
    let length = usize::try_from(caller.int(2))
        .ok()
        .filter(|length| *length <= size_of::<sockaddr_un>())?;
    let address = caller.bytes(caller.args[1], length).ok()?;
    let (_, name) = address
        .split_first_chunk()
        .filter(|(family, _)| i32::from(u16::from_ne_bytes(**family)) == AF_UNIX)?;
    Some(Named {
        from: AT_FDCWD,
        path: OsStr::from_bytes(name.split(|byte| *byte == 0).next()?).into(),
        is_file: true,
    })
}
