//! Confinement on Linux. Landlock keeps a command to its files. A seccomp filter sends the calls that Landlock does not
//! cover to a supervisor, and a second thread watches its limits. None of that needs root or a namespace.

mod attributes;
mod caller;
mod disk;
mod file_calls;
mod filter;
mod instructions;
mod landlock;
mod limits;
mod network;
mod private_tmp;
mod processes;
mod shared_memory;
mod supervisor;
mod tmp_calls;

use std::{
    collections::VecDeque,
    io::{self, IoSlice, IoSliceMut, PipeWriter},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, FromRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
    sync::{
        Arc, LazyLock, OnceLock, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags},
    process::{Resource, Rlimit},
};

use self::{
    disk::Disk,
    filter::Filter,
    instructions::Guard,
    limits::Limits,
    network::Network,
    private_tmp::{Mounts, View},
    processes::Family,
    supervisor::Supervisor,
};
use super::{Limit, confinement::Terms};
use crate::config::ExecNetwork;

/// Whether this kernel has all that confining a command takes.
pub fn can_confine() -> bool {
    static CAN: LazyLock<bool> = LazyLock::new(|| {
        // A filter holds for the one thread, and goes with it. Some containers have taken the only supervisor's place.
        let try_filter = || rustix::thread::set_no_new_privs(true).is_ok() && install(&Filter::new().finish()).is_ok();
        filter::ARCH.is_some() && landlock::is_available() && std::thread::spawn(try_filter).join().unwrap_or(false)
    });
    *CAN
}

/// The processes and servers of one job's commands, which those may signal and call.
#[derive(Default)]
pub(super) struct Peers {
    families: Mutex<Vec<Weak<Family>>>,
    /// By the inodes of their sockets, newest first.
    servers: Mutex<VecDeque<u64>>,
    /// A script of the job has named /tmp, so the programs of later ones may look there too.
    named_tmp: AtomicBool,
}

/// The service's half of a command's confinement, until the command has started.
pub(super) struct Jail {
    supervisor: Supervisor,
    limits: Limits,
    /// The child sends its filter's listener over this.
    line: UnixStream,
}

/// The child's half.
pub(super) struct Entry {
    mounts: Option<Mounts>,
    rlimits: [(Resource, Rlimit); 3],
    rules: landlock::Rules,
    filter: Vec<libc::sock_filter>,
    line: UnixStream,
}

impl Jail {
    /// None if this kernel cannot confine commands.
    pub fn new(terms: Terms<'_>) -> io::Result<Option<(Self, Entry)>> {
        let Terms {
            workspace,
            grants,
            temp,
            cwd,
            peers,
            firewall,
            names_tmp,
        } = terms;
        if !can_confine() {
            return Ok(None);
        }
        let (config, exec) = (workspace.config(), &workspace.agent().exec);
        let view = View::new(temp, &Vec::from_iter(grants.all()));
        let mut filter = Filter::new();
        if exec.network != ExecNetwork::Any {
            filter.network();
        }
        let guard = Guard::new(workspace, &grants);
        if guard.folders().is_empty() {
            workspace.note_touched(workspace.root());
        } else {
            file_calls::add_rules(&mut filter);
        }
        let redirects_shm = view.is_none() && !grants.covers("/dev/shm".as_ref());
        if redirects_shm {
            shared_memory::add_rules(&mut filter);
        }
        let wants_tmp = peers.named_tmp.fetch_or(names_tmp, Ordering::Relaxed) || names_tmp;
        let tmp_beside = (wants_tmp && view.is_none()).then(|| grants.clone());
        if tmp_beside.is_some() {
            tmp_calls::add_rules(&mut filter);
        }
        let folders: Vec<PathBuf> = grants.write.iter().filter(|path| path.is_dir()).cloned().collect();
        let (store, reserve) = (config.home.root(), config.limits.min_free_bytes);
        let limits = Limits::new(&exec.limits, |memory| {
            Disk::new(folders, exec.limits.disk_bytes, memory, store, reserve)
        });
        let (line, childs_line) = UnixStream::pair()?;
        let entry = Entry {
            mounts: view.as_ref().map(|view| view.mounts(cwd)).transpose()?,
            rlimits: limits.rlimits(),
            rules: landlock::Rules::new(&grants, guard.folders())?,
            filter: filter.finish(),
            line: childs_line,
        };
        let supervisor = Supervisor {
            writable: grants.write,
            temp: temp.into(),
            view,
            redirects_shm,
            tmp_beside,
            guard,
            network: Network {
                has_internet: exec.network != ExecNetwork::None,
                firewall,
                waiting: Arc::default(),
                connecting: Mutex::default(),
            },
            family: Arc::default(),
            job: peers,
        };
        Ok(Some((
            Self {
                supervisor,
                limits,
                line,
            },
            entry,
        )))
    }

    /// Whether the command will find its temp folder at /tmp.
    pub fn has_own_tmp(&self) -> bool {
        self.supervisor.view.is_some()
    }

    /// Takes charge of a child that has entered. Until then, the child's filtered calls wait.
    pub fn supervise(self, leader: i32, watchdog: PipeWriter) -> io::Result<Watch> {
        let Self {
            supervisor,
            limits,
            line,
        } = self;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
        rustix::net::recvmsg(&line, &mut [IoSliceMut::new(&mut [0])], &mut attached, flags)?;
        let listener = attached.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        let listener = Arc::new(listener.ok_or_else(|| io::Error::other("the service has too many open files"))?);

        let family = supervisor.family.clone();
        family.begin(leader, watchdog);
        let mut families = supervisor.job.families.lock();
        families.retain(|family| family.strong_count() > 0);
        families.push(Arc::downgrade(&family));
        drop(families);

        let (stopped, _stop) = io::pipe()?;
        let (stopped, passed) = (Arc::new(stopped), Arc::new(OnceLock::new()));
        let watch = Watch {
            listener: listener.clone(),
            family: family.clone(),
            passed: passed.clone(),
            _stop,
        };
        let also_stopped = stopped.clone();
        spawn("limits", move || limits.watch(&family, &also_stopped, &passed))?;
        spawn("supervisor", move || supervisor.run(&listener, &stopped))?;
        Ok(watch)
    }
}

impl Entry {
    /// Called between fork and exec, so it makes system calls and nothing else.
    pub fn enter(&self) -> io::Result<()> {
        // If the machine runs out of memory all the same, the kernel ends commands before the service.
        _ = private_tmp::set(c"/proc/self/oom_score_adj", "1000");
        self.mounts.iter().try_for_each(Mounts::enter)?;
        self.rlimits
            .iter()
            .try_for_each(|(resource, limit)| rustix::process::setrlimit(*resource, *limit))?;
        // Orphans stay our descendants. Under Yama, as on Ubuntu, the supervisor can read the calls of no others.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        self.rules.enter()?;
        let listener = install(&self.filter)?;
        let (fds, mut space) = (
            [listener.as_fd()],
            [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
        );
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&fds));
        rustix::net::sendmsg(&self.line, &[IoSlice::new(&[0])], &mut attached, SendFlags::empty())?;
        Ok(())
    }
}

/// A running command's confinement. Dropping it ends all that is left of the command.
pub(super) struct Watch {
    listener: Arc<OwnedFd>,
    family: Arc<Family>,
    passed: Arc<OnceLock<Limit>>,
    _stop: PipeWriter,
}

impl Watch {
    /// The limit that it was ended for.
    pub fn passed(&self) -> Option<Limit> {
        self.passed.get().copied()
    }

    /// Whether no process is under the filter any more.
    pub fn is_empty(&self) -> bool {
        let mut listener = [PollFd::new(&*self.listener, PollFlags::empty())];
        poll(&mut listener, Some(&Timespec::default())).is_ok() && listener[0].revents().contains(PollFlags::HUP)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.family.hang_up();
    }
}

/// Puts this thread, and all that it starts, under a filter. Gives the descriptor on which their calls arrive.
fn install(filter: &[libc::sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut(),
    };
    // A signal must not make a call start again that we have already made for it. And older kernels would slow every
    // filtered process down to protect it from itself.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel copies the program, and gives a descriptor that nobody else owns.
    unsafe {
        let fd = caller::checked(libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &program,
        ))?;
        Ok(OwnedFd::from_raw_fd(fd as i32))
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new()
        .name(name.into())
        .stack_size(512 << 10)
        .spawn(work)
        .map(drop)
}
