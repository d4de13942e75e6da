//! Shows a command its temp folder as /tmp and /dev/shm, where the kernel lets us make a mount namespace. That is for
//! programs that know no `TMPDIR`. No limit rests on it.

use std::{
    ffi::{CStr, CString, OsString},
    fs, io,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use rustix::{
    fs::{Mode, OFlags},
    mount::{MountPropagationFlags, mount_bind, mount_bind_recursive, mount_change},
    process::{getegid, geteuid},
};

const TMP: &str = "/tmp";
const SHM: &str = "/dev/shm";
/// Folders that can show the machine's own /tmp, for a command that was granted something in it.
const SPARE: [&str; 4] = ["/var/tmp", "/mnt", "/media", "/srv"];

/// Ubuntu lets a user make the namespace and then refuses the mounts, so the only way to know is to try.
fn has_private_tmp() -> bool {
    static HAS: LazyLock<bool> = LazyLock::new(|| {
        let is_real = Path::new(TMP).canonicalize().is_ok_and(|real| real == Path::new(TMP));
        let Ok(mounts) = Mounts::new(TMP.as_ref(), None, false, "/".as_ref(), false) else {
            return false;
        };
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", ":"])
            .current_dir("/")
            .env_clear()
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // SAFETY: it makes system calls and nothing else.
        is_real
            && unsafe { shell.pre_exec(move || mounts.enter()) }
                .status()
                .is_ok_and(|status| status.success())
    });
    *HAS
}

/// How the command's paths differ from ours.
pub struct View {
    temp: PathBuf,
    /// The entries of the machine's /tmp that hold something granted. Its own /tmp has a link for each.
    kept: Vec<OsString>,
    /// Where those links lead. Mounted below /tmp instead, they would be as writable to Landlock as that is.
    spare: Option<&'static str>,
    has_shm: bool,
}

/// The first name after /tmp.
fn entry_of(path: &Path) -> Option<&std::ffi::OsStr> {
    path.strip_prefix(TMP).ok()?.iter().next()
}

impl View {
    /// None if there can be none, or if the operator has granted the machine's own /tmp.
    pub fn new(temp: &Path, granted: &[&PathBuf]) -> Option<Self> {
        let is_granted = |folder: &str| granted.iter().any(|path| Path::new(folder).starts_with(path));
        let holds_grant = |folder: &str| granted.iter().any(|path| path.starts_with(folder));
        if is_granted(TMP) || !has_private_tmp() {
            return None;
        }
        let mut kept = Vec::from_iter(granted.iter().filter_map(|path| entry_of(path)).map(OsString::from));
        kept.sort();
        kept.dedup();
        let is_free =
            |it: &str| fs::symlink_metadata(it).is_ok_and(|it| it.is_dir()) && !is_granted(it) && !holds_grant(it);
        let spare = if kept.is_empty() {
            None
        } else {
            Some(SPARE.into_iter().find(|folder| is_free(folder))?)
        };
        for (name, spare) in kept.iter().zip(spare.iter().cycle()) {
            // An earlier command of the job may have made it.
            _ = std::os::unix::fs::symlink(Path::new(spare).join(name), temp.join(name));
        }
        Some(Self {
            temp: temp.into(),
            kept,
            spare,
            has_shm: is_free(SHM),
        })
    }

    fn is_kept(&self, path: &Path) -> bool {
        entry_of(path).is_some_and(|entry| self.kept.iter().any(|name| name == entry))
    }

    /// Whether this path of ours is one of the links to what is kept.
    pub fn rests_on(&self, real: &Path) -> bool {
        real.strip_prefix(&self.temp)
            .is_ok_and(|rest| self.kept.iter().any(|name| rest == Path::new(name)))
    }

    /// Our path for one of the command's, if it is another.
    pub fn outside(&self, seen: &Path) -> Option<PathBuf> {
        let moved = |from: &str, to: &Path| seen.strip_prefix(from).ok().map(|rest| to.join(rest));
        let own = || moved(TMP, &self.temp).filter(|_| !self.is_kept(seen));
        let shm = || moved(SHM, &self.temp).filter(|_| self.has_shm);
        self.spare
            .and_then(|spare| moved(spare, TMP.as_ref()))
            .or_else(own)
            .or_else(shm)
    }

    /// `cwd` is a real path.
    pub fn mounts(&self, cwd: &Path) -> io::Result<Mounts> {
        // Left in the machine's /tmp, it would find files there under the names of its own.
        let moves = !self.is_kept(cwd) && [TMP, SHM].iter().any(|folder| cwd.starts_with(folder));
        Mounts::new(&self.temp, self.spare, self.has_shm, cwd, moves)
    }
}

/// All that a child needs to enter the view, made ready before the fork.
pub struct Mounts {
    /// The maps of its user and group. Root needs no user namespace, and would lose its rights to others' files in one.
    maps: Option<[String; 2]>,
    temp: CString,
    spare: Option<CString>,
    has_shm: bool,
    cwd: CString,
    /// It goes to `cwd` once more, as that is in the view.
    moves: bool,
}

impl Mounts {
    fn new(temp: &Path, spare: Option<&str>, has_shm: bool, cwd: &Path, moves: bool) -> io::Result<Self> {
        let c_string = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let maps = [geteuid().as_raw(), getegid().as_raw()].map(|id| format!("{id} {id} 1"));
        Ok(Self {
            maps: (!geteuid().is_root()).then_some(maps),
            temp: c_string(temp)?,
            spare: spare.map(CString::new).transpose()?,
            has_shm,
            cwd: c_string(cwd)?,
            moves,
        })
    }

    /// Called between fork and exec, so it makes system calls and nothing else.
    pub fn enter(&self) -> io::Result<()> {
        // A running command may have swapped a part of the folder's path for a link since it was judged.
        let mut cwd = [0_u8; libc::PATH_MAX as usize];
        // SAFETY: it writes no more than the buffer holds.
        super::caller::checked(unsafe { libc::syscall(libc::SYS_getcwd, cwd.as_mut_ptr(), cwd.len()) })?;
        if !cwd.starts_with(self.cwd.as_bytes_with_nul()) {
            return Err(io::Error::from_raw_os_error(libc::ENOENT));
        }
        let user = if self.maps.is_some() { libc::CLONE_NEWUSER } else { 0 };
        // SAFETY: it takes a number, and the child has one thread.
        super::caller::checked(unsafe { libc::unshare(libc::CLONE_NEWNS | user) })?;
        if let Some([user, group]) = &self.maps {
            set(c"/proc/self/setgroups", "deny")?;
            set(c"/proc/self/uid_map", user)?;
            set(c"/proc/self/gid_map", group)?;
        }
        mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
        self.spare
            .as_deref()
            .map_or(Ok(()), |spare| mount_bind_recursive(c"/tmp", spare))?;
        mount_bind(&*self.temp, c"/tmp")?;
        if self.has_shm {
            mount_bind(c"/tmp", c"/dev/shm")?;
        }
        if self.moves {
            rustix::process::chdir(&*self.cwd)?;
        }
        Ok(())
    }
}

/// Writes one of the kernel's settings, without allocating.
pub fn set(file: &CStr, value: &str) -> io::Result<()> {
    let file = rustix::fs::open(file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    Ok(rustix::io::write(file, value.as_bytes()).map(drop)?)
}
