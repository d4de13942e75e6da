//! A thread that waits in a system call for the supervisor's answer.
//!
//! Its other threads run on, and can change its memory and its descriptors at any time. So whatever is judged is first
//! copied or opened here, and the supervisor then acts on that same copy.

use std::{
    ffi::OsString,
    fs, io,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::ffi::OsStringExt,
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::{
    fs::{Mode, OFlags, ResolveFlags},
    io::{Errno, Result},
    process::{Pid, PidfdFlags, PidfdGetfdFlags},
};

/// No page is smaller, so a read that stays within such a block is whole or fails.
const BLOCK: u64 = 4096;

pub enum Reply {
    /// The kernel makes the call, reading its arguments anew. Only for a decision that rests on no pointer, or that
    /// Landlock makes again.
    Continue,
    Value(i64),
    /// The call gives this descriptor.
    Fd {
        fd: OwnedFd,
        close_on_exec: bool,
    },
}

pub const DONE: Reply = Reply::Value(0);

#[derive(Clone)]
pub struct Caller {
    listener: Arc<OwnedFd>,
    id: u64,
    pub thread: i32,
    pub call: libc::c_long,
    pub args: [u64; 6],
}

/// The error of the last call into the C library, if `result` says that there was one.
pub fn checked(result: impl Into<i64>) -> Result<i64> {
    let result = result.into();
    if result < 0 {
        Err(errno(io::Error::last_os_error()))
    } else {
        Ok(result)
    }
}

pub fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::INVAL)
}

/// A path that leads to the very file that `fd` is open on.
pub fn path_through(fd: impl AsFd) -> String {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd())
}

impl Caller {
    /// The next call. It fails if its thread was interrupted or killed meanwhile.
    pub fn receive(listener: &Arc<OwnedFd>) -> Result<Self> {
        // SAFETY: the kernel wants the struct zeroed, which is a valid value of it, and fills it in.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) })?;
        let libc::seccomp_notif { id, pid, data, .. } = notice;
        Ok(Self {
            listener: listener.clone(),
            id,
            thread: pid.cast_signed(),
            call: data.nr.into(),
            args: data.args,
        })
    }

    pub fn reply(&self, reply: Result<Reply>) {
        let (val, error, flags) = match reply {
            Ok(Reply::Continue) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Reply::Value(value)) => (value, 0, 0),
            Ok(Reply::Fd { fd, close_on_exec }) => {
                return self.reply(self.give(&fd, None, close_on_exec).map(Reply::Value));
            }
            Err(errno) => (0, -errno.raw_os_error(), 0),
        };
        let mut response = libc::seccomp_notif_resp {
            id: self.id,
            val,
            error,
            flags,
        };
        // SAFETY: it reads the struct. It fails only if the thread is gone.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// Gives it a copy of `fd`, as a new descriptor or in place of one.
    pub fn give(&self, fd: &OwnedFd, in_place_of: Option<i32>, close_on_exec: bool) -> Result<i64> {
        let request = libc::seccomp_notif_addfd {
            id: self.id,
            flags: in_place_of.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: fd.as_raw_fd().cast_unsigned(),
            newfd: in_place_of.unwrap_or(0).cast_unsigned(),
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: it reads the struct.
        checked(unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) })
    }

    /// Passes on what was learnt by the thread's id, unless the thread has died and the id may be another's.
    fn if_waiting<T>(&self, learnt: T) -> Result<T> {
        // SAFETY: it reads the id.
        checked(unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &self.id) })?;
        Ok(learnt)
    }

    /// An argument of type `int`.
    pub fn int(&self, argument: usize) -> i32 {
        self.args[argument] as i32
    }

    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0_u8; length];
        let ours = libc::iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: length,
        };
        let theirs = libc::iovec {
            iov_base: address as *mut _,
            iov_len: length,
        };
        // SAFETY: it writes no more than `length` bytes, into `bytes`.
        let read = checked(unsafe { libc::process_vm_readv(self.thread, &ours, 1, &theirs, 1, 0) } as i64)?;
        if read as usize == length {
            self.if_waiting(bytes)
        } else {
            Err(Errno::FAULT)
        }
    }

    /// Writes the result of a call where it asked for that.
    pub fn put(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let ours = libc::iovec {
            iov_base: bytes.as_ptr().cast_mut().cast(),
            iov_len: bytes.len(),
        };
        let theirs = libc::iovec {
            iov_base: address as *mut _,
            iov_len: bytes.len(),
        };
        let thread = self.if_waiting(self.thread)?;
        // SAFETY: of our memory, it only reads `bytes`.
        let written = checked(unsafe { libc::process_vm_writev(thread, &ours, 1, &theirs, 1, 0) } as i64)?;
        if written as usize == bytes.len() {
            Ok(())
        } else {
            Err(Errno::FAULT)
        }
    }

    /// The path that an argument points to.
    pub fn path(&self, argument: usize) -> Result<PathBuf> {
        let mut path = Vec::new();
        while path.len() < libc::PATH_MAX as usize {
            let address = self.args[argument].wrapping_add(path.len() as u64);
            path.extend(self.bytes(address, (BLOCK - address % BLOCK) as usize)?);
            if let Some(end) = memchr::memchr(0, &path) {
                path.truncate(end);
                return Ok(OsString::from_vec(path).into());
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    fn entry(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.thread)
    }

    /// The entry for a descriptor, or for the working folder.
    fn entry_of(&self, fd: i32) -> String {
        if fd == libc::AT_FDCWD {
            self.entry("cwd")
        } else {
            self.entry(&format!("fd/{fd}"))
        }
    }

    /// The value after `name` in one of its files in `/proc`.
    fn fact(&self, file: &str, name: &str, radix: u32) -> Result<i32> {
        let text = fs::read(self.entry(file)).map_err(errno)?;
        let text = String::from_utf8_lossy(&text);
        let value = text
            .lines()
            .find_map(|line| i32::from_str_radix(line.strip_prefix(name)?.trim(), radix).ok());
        self.if_waiting(value.ok_or(Errno::SRCH)?)
    }

    pub fn process(&self) -> Result<i32> {
        self.fact("status", "Tgid:", 10)
    }

    pub fn umask(&self) -> Result<u32> {
        self.fact("status", "Umask:", 8).map(i32::cast_unsigned)
    }

    /// The flags that one of its descriptors has, as `open` takes them.
    pub fn flags_of(&self, fd: i32) -> Result<i32> {
        self.fact(&format!("fdinfo/{fd}"), "flags:", 8).map_err(|_| Errno::BADF)
    }

    /// A copy of one of its descriptors. Docker's default filter forbids this.
    pub fn copy_of(&self, fd: i32) -> Result<OwnedFd> {
        let process =
            rustix::process::pidfd_open(Pid::from_raw(self.process()?).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        self.if_waiting(rustix::process::pidfd_getfd(process, fd, PidfdGetfdFlags::empty())?)
    }

    /// The file behind one of its descriptors, opened with `O_PATH`.
    pub fn file_of(&self, fd: i32) -> Result<OwnedFd> {
        let file = rustix::fs::open(self.entry_of(fd), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        self.if_waiting(file.map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })?)
    }

    /// The file that `path` means to it, from the folder `from`, opened with `O_PATH`.
    pub fn file_at(&self, from: i32, path: &Path, follow: bool) -> Result<OwnedFd> {
        if path.as_os_str().is_empty() {
            return Err(Errno::NOENT);
        }
        // The C library names a descriptor in this way, and to us "self" is another process.
        let own = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"].map(|folder| path.strip_prefix(folder).ok());
        if let Some(fd) = own.into_iter().flatten().find_map(|name| name.to_str()?.parse().ok()) {
            return self.file_of(fd);
        }
        let whole = if path.is_absolute() {
            path.into()
        } else {
            fs::read_link(self.entry_of(from)).map_err(|_| Errno::BADF)?.join(path)
        };
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        // Its /tmp may not be ours, so even a symlink must be followed from its root.
        let root = self.if_waiting(rustix::fs::open(self.entry("root"), flags, Mode::empty())?)?;
        let flags = if follow { flags } else { flags | OFlags::NOFOLLOW };
        let how = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        // A rename anywhere on the machine makes the kernel give up a walk that has `..` in it.
        let mut attempts = (0..64).map(|_| rustix::fs::openat2(&root, &whole, flags, Mode::empty(), how));
        attempts
            .find(|opened| !matches!(opened, Err(Errno::AGAIN)))
            .unwrap_or(Err(Errno::AGAIN))
    }
}
