//! A command's memory, processes and disk. Without root there is no cgroup to be had, so a thread looks ten times a
//! second and ends a command that is over a limit. The kernel's own limits bound what can happen between two looks.

use std::{
    collections::HashSet,
    fs,
    io::PipeReader,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{LazyLock, OnceLock},
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    process::{Resource, Rlimit, getrlimit},
};

use super::{disk::Disk, processes::Family};
use crate::{config::ExecLimits, sandbox::Limit};

const PAUSE: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};
/// Looks between two searches for files that have no name.
const SEARCH_EVERY: u64 = 5;
/// Rounds of killing. Processes that are dead but not yet reaped outlast them all.
const ROUNDS: u64 = 8;

pub struct Limits {
    memory: u64,
    processes: u64,
    disk: Disk,
}

impl Limits {
    pub fn new(config: &ExecLimits, disk: impl FnOnce(u64) -> Disk) -> Self {
        static HALF_THE_MACHINE: LazyLock<u64> = LazyLock::new(|| memory_of_machine() / 2);
        let memory = config.memory_bytes.unwrap_or_else(|| *HALF_THE_MACHINE);
        Self {
            memory,
            processes: config.processes,
            disk: disk(memory),
        }
    }

    /// What the kernel is to enforce.
    pub fn rlimits(&self) -> [(Resource, Rlimit); 3] {
        // That limit counts all the user's threads, which are at most all the machine's.
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let threads = load
            .split([' ', '/'])
            .nth(4)
            .and_then(|count| count.parse::<u64>().ok());
        let threads = threads.map_or(u64::MAX, |threads| {
            threads.saturating_add(self.processes.saturating_mul(2))
        });
        [
            (Resource::Nproc, threads),
            (Resource::Fsize, self.disk.largest_file()),
            (Resource::Core, 0),
        ]
        .map(|(resource, most)| {
            let most = Some(getrlimit(resource).current.map_or(most, |ours| ours.min(most)));
            (
                resource,
                Rlimit {
                    current: most,
                    maximum: most,
                },
            )
        })
    }

    /// Watches until `stop` is closed or a limit is passed, and then ends every process of the command.
    pub fn watch(mut self, family: &Family, stop: &PipeReader, passed: &OnceLock<Limit>) {
        for look in 1.. {
            if !matches!(
                poll(&mut [PollFd::new(stop, PollFlags::IN)], Some(&PAUSE)),
                Ok(0) | Err(Errno::INTR)
            ) {
                break;
            }
            if let Some(limit) = self.passed(&family.members(), look % SEARCH_EVERY == 0) {
                _ = passed.set(limit);
                break;
            }
        }
        for round in 0..ROUNDS {
            if !family.kill() {
                break;
            }
            std::thread::sleep(Duration::from_millis(1 << round));
        }
    }

    fn passed(&mut self, members: &[i32], searches: bool) -> Option<Limit> {
        if members.len() as u64 > self.processes {
            return Some(Limit::Processes(self.processes));
        }
        let statuses = Vec::from_iter(members.iter().map(|process| read(*process, "status")));
        if statuses.iter().map(|status| sum(status, &["Threads:"])).sum::<u64>() > self.processes {
            return Some(Limit::Processes(self.processes));
        }
        let held = if searches { nameless_files(members).in_memory } else { 0 };
        let resident = Vec::from_iter(
            statuses
                .iter()
                .map(|status| sum(status, &["RssAnon:", "RssShmem:", "VmSwap:"])),
        );
        // Pages that a fork shares count once for each process there. The exact share is slow to get.
        let share = |(process, resident): (&i32, &u64)| match read(*process, "smaps_rollup") {
            rollup if rollup.is_empty() => *resident,
            rollup => sum(&rollup, &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]),
        };
        let is_over = |kilobytes: u64| (kilobytes << 10) + held > self.memory;
        if is_over(resident.iter().sum()) && is_over(members.iter().zip(&resident).map(share).sum()) {
            return Some(Limit::Memory(self.memory));
        }
        self.disk.passed(|| nameless_files(members).on_disk)
    }
}

fn read(process: i32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{process}/{file}")).unwrap_or_default()).into()
}

/// The numbers on the lines that start with these names, added up.
fn sum(text: &str, names: &[&str]) -> u64 {
    let values = text
        .lines()
        .filter_map(|line| names.iter().find_map(|name| line.strip_prefix(name)));
    values
        .filter_map(|value| value.split_whitespace().next()?.parse::<u64>().ok())
        .sum()
}

/// Bytes in files that are open but in no folder.
#[derive(Default)]
struct Nameless {
    on_disk: u64,
    in_memory: u64,
}

fn nameless_files(members: &[i32]) -> Nameless {
    let (mut bytes, mut seen) = (Nameless::default(), HashSet::new());
    for entry in members
        .iter()
        .flat_map(|process| fs::read_dir(format!("/proc/{process}/fd")))
        .flatten()
        .flatten()
    {
        let Ok(file) = fs::metadata(entry.path()) else { continue };
        if file.is_file() && file.nlink() == 0 && seen.insert((file.dev(), file.ino())) {
            if fs::read_link(entry.path()).is_ok_and(|name| name.to_string_lossy().starts_with("/memfd:")) {
                bytes.in_memory += file.blocks() * 512;
            } else {
                bytes.on_disk += file.blocks() * 512;
            }
        }
    }
    bytes
}

/// Or what the service's container or unit may use, if that is less.
fn memory_of_machine() -> u64 {
    let total = sum(&fs::read_to_string("/proc/meminfo").unwrap_or_default(), &["MemTotal:"]) << 10;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = Path::new(
        groups
            .lines()
            .find_map(|line| line.strip_prefix("0::/"))
            .unwrap_or_default(),
    );
    let files = own
        .ancestors()
        .map(|group| Path::new("/sys/fs/cgroup").join(group).join("memory.max"));
    let files = files.chain(["/sys/fs/cgroup/memory/memory.limit_in_bytes".into()]);
    let limits = files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok());
    limits.chain((total > 0).then_some(total)).min().unwrap_or(u64::MAX)
}
