//! Which processes are a command's, and that it acts on no others.
//!
//! A command starts a session, and a process leaves its session only by `setsid`, which the supervisor sees. So the
//! sessions name them all, whatever they do to their parents, groups and environments.

use std::{
    fs,
    io::{PipeWriter, Write},
    sync::Weak,
};

use libc::*;
use parking_lot::Mutex;
use rustix::io::{Errno, Result};

use super::{
    caller::{Caller, Reply, checked},
    supervisor::Supervisor,
};

/// Calls whose first argument is the process or thread to act on, where 0 is the caller or its group.
pub const ON_A_PROCESS: &[c_long] = &[
    SYS_kill,
    SYS_tkill,
    SYS_tgkill,
    SYS_rt_sigqueueinfo,
    SYS_rt_tgsigqueueinfo,
    SYS_prlimit64,
    SYS_sched_setaffinity,
    SYS_sched_setscheduler,
    SYS_sched_setparam,
    SYS_sched_setattr,
];
const IOPRIO_WHO_PROCESS: i32 = 1;

/// One command's processes.
#[derive(Default)]
pub struct Family {
    sessions: Mutex<Vec<i32>>,
    /// To the watchdog, until the command has ended.
    line: Mutex<Option<PipeWriter>>,
}

fn session_of(process: i32) -> Result<i32> {
    // SAFETY: it takes a number.
    checked(unsafe { getsid(process) }).map(|session| session as i32)
}

fn group_of(process: i32) -> i32 {
    // SAFETY: it takes a number.
    unsafe { getpgid(process) }
}

impl Family {
    pub fn begin(&self, leader: i32, watchdog: PipeWriter) {
        self.sessions.lock().push(leader);
        *self.line.lock() = Some(watchdog);
    }

    /// The watchdog sets to work when the last line to it is closed.
    pub fn hang_up(&self) {
        self.line.lock().take();
    }

    fn tell_watchdog(&self, sessions: &[i32]) {
        let sessions = Vec::from_iter(sessions.iter().map(i32::to_string)).join("|");
        self.line
            .lock()
            .iter()
            .for_each(|mut line| _ = line.write_all(format!("+{sessions}\n").as_bytes()));
    }

    fn add_session(&self, leader: i32) {
        let mut sessions = self.sessions.lock();
        if !sessions.contains(&leader) {
            sessions.push(leader);
            self.tell_watchdog(&sessions);
        }
    }

    /// Its processes now. A session that has ended is forgotten, since its number will be used again.
    pub fn members(&self) -> Vec<i32> {
        let mut sessions = self.sessions.lock();
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
        let found = all.filter_map(|process| Some((process, session_of(process).ok()?)));
        let members = Vec::from_iter(found.filter(|(_, session)| sessions.contains(session)));
        let before = sessions.len();
        // Processes that fork and exit fast can slip past one look, so the kernel is asked about the group too.
        // SAFETY: signal 0 is never sent.
        let has_group = |session: i32| unsafe { kill(-session, 0) } == 0;
        sessions.retain(|it| members.iter().any(|(id, session)| id == it || session == it) || has_group(*it));
        if sessions.len() < before {
            self.tell_watchdog(&sessions);
        }
        members.into_iter().map(|(process, _)| process).collect()
    }

    /// Kills them by their groups, which no fork can outrun. Says whether there were any.
    pub fn kill(&self) -> bool {
        let members = self.members();
        let mut groups = Vec::from_iter(members.iter().map(|process| group_of(*process)));
        groups.extend(self.sessions.lock().iter());
        groups.sort_unstable();
        groups.dedup();
        // SAFETY: it takes numbers.
        groups
            .iter()
            .filter(|group| **group > 1)
            .for_each(|group| _ = unsafe { kill(-group, SIGKILL) });
        !members.is_empty()
    }
}

impl Supervisor {
    /// A command may act on the processes of its job, so that it can stop a server that an earlier one started.
    #[allow(non_upper_case_globals)]
    pub(super) fn act_on_process(&self, caller: &Caller) -> Result<Reply> {
        let families = Vec::from_iter(self.job.families.lock().iter().filter_map(Weak::upgrade));
        let target = match (caller.call, caller.int(0)) {
            (SYS_setsid, _) => {
                self.family.add_session(caller.process()?);
                return Ok(Reply::Continue);
            }
            (SYS_setpriority, which) if which == PRIO_PROCESS as i32 => caller.int(1),
            (SYS_ioprio_set, IOPRIO_WHO_PROCESS) => caller.int(1),
            (SYS_setpriority | SYS_ioprio_set, _) | (SYS_kill, -1) => return Err(Errno::PERM),
            // A group lies within one session, so any of its members stands for it.
            (SYS_kill, group @ ..0) => {
                let mut members = families.iter().flat_map(|family| family.members());
                members
                    .find(|process| group_of(*process) == group.wrapping_neg())
                    .ok_or(Errno::SRCH)?
            }
            (_, process) => process,
        };
        let session = session_of(if target == 0 { caller.thread } else { target })?;
        let is_ours = families.iter().any(|family| family.sessions.lock().contains(&session));
        if is_ours { Ok(Reply::Continue) } else { Err(Errno::PERM) }
    }
}
