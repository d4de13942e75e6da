//! The thread that answers one command's filtered system calls. If it is gone, they all fail.

use std::{
    fs,
    io::PipeReader,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{Errno, Result},
};

use super::{
    Peers, attributes,
    caller::{Caller, Reply, errno, path_through},
    file_calls,
    instructions::Guard,
    network::{self, Network},
    private_tmp::View,
    processes::Family,
    shared_memory, tmp_calls,
};
use crate::sandbox::grants::Grants;

pub struct Supervisor {
    /// Where the command may write, by real paths.
    pub writable: Vec<PathBuf>,
    pub temp: PathBuf,
    /// None if it sees the machine's own /tmp.
    pub view: Option<View>,
    /// Its files in /dev/shm are kept in `temp`.
    pub redirects_shm: bool,
    /// Set if its calls on /tmp are made in `temp`, other than those on what it was granted there.
    pub tmp_beside: Option<Grants>,
    pub guard: Guard,
    pub network: Network,
    pub family: Arc<Family>,
    pub job: Arc<Peers>,
}

impl Supervisor {
    /// Ends when no process is left, or when `stop` is closed.
    pub fn run(self, listener: &Arc<OwnedFd>, stop: &PipeReader) {
        // From Linux 6.6 this has the caller and us take turns on one CPU, which halves the cost of a call.
        // SAFETY: the argument is a number.
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, 1_usize) };
        loop {
            let mut waits = [
                PollFd::new(&**listener, PollFlags::IN),
                PollFd::new(stop, PollFlags::IN),
            ];
            if poll(&mut waits, None) == Err(Errno::INTR) {
                continue;
            }
            if !waits[0].revents().contains(PollFlags::IN) || !waits[1].revents().is_empty() {
                return;
            }
            if let Ok(caller) = Caller::receive(listener)
                && let Some(reply) = self.answer(&caller).transpose()
            {
                caller.reply(reply);
            }
        }
    }

    /// None if another thread will answer.
    fn answer(&self, caller: &Caller) -> Result<Option<Reply>> {
        if let Some(reply) = self.redirect_tmp(caller)? {
            return Ok(Some(reply));
        }
        let reply = match caller.call {
            libc::SYS_connect => return self.connect(caller),
            libc::SYS_socket => network::in_place_of_udp(caller),
            libc::SYS_listen => self.listen(caller),
            call if attributes::CALLS.contains(&call) => self.change_attribute(caller),
            call if file_calls::includes(call) => match self.change_file(caller)? {
                Some(Reply::Continue) if self.redirects_shm && shared_memory::CALLS.contains(&call) => {
                    shared_memory::redirect(caller, &self.temp)
                }
                reply => return Ok(reply),
            },
            call if tmp_calls::includes(call) => Ok(Reply::Continue),
            _ => self.act_on_process(caller),
        };
        reply.map(Some)
    }

    /// Where a file that was found for the command is, as the service would name it.
    pub fn real_path(&self, file: &OwnedFd) -> Result<PathBuf> {
        let seen = fs::read_link(path_through(file)).map_err(errno)?;
        Ok(self.view.as_ref().and_then(|view| view.outside(&seen)).unwrap_or(seen))
    }

    pub fn may_change(&self, real: &Path) -> bool {
        self.writable.iter().any(|folder| real.starts_with(folder))
    }

    /// Adds to the command's output, since programs seldom say more than "permission denied".
    pub fn refuse(&self, why: String) -> Errno {
        self.network.firewall.refuse(why);
        Errno::ACCESS
    }
}
