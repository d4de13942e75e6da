//! The child gives up everything but its three pipes before it reads its input.

use std::{error::Error, time::Duration};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub fn enter(time: Duration, memory_bytes: u64) -> Result<(), Box<dyn Error>> {
    // When the machine runs out of memory, this process goes before the service does.
    #[cfg(target_os = "linux")]
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    // With no descriptor to be had, no file or socket can be opened on any system.
    let limits = [
        (Resource::Cpu, time.as_secs()),
        (Resource::Data, memory_bytes),
        (Resource::Core, 0),
        (Resource::Nofile, 0),
    ];
    for (resource, limit) in limits {
        let limit = Some(getrlimit(resource).current.map_or(limit, |present| present.min(limit)));
        setrlimit(
            resource,
            Rlimit {
                current: limit,
                maximum: limit,
            },
        )?;
    }
    #[cfg(target_os = "linux")]
    only_compute()?;
    Ok(())
}

/// Leaves the system calls for memory, threads, clocks and open pipes. None of them takes a path or an address.
#[cfg(target_os = "linux")]
fn only_compute() -> Result<(), Box<dyn Error>> {
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    };

    let free = [
        libc::SYS_read,
        libc::SYS_readv,
        libc::SYS_write,
        libc::SYS_writev,
        libc::SYS_close,
        libc::SYS_brk,
        libc::SYS_mmap,
        libc::SYS_mremap,
        libc::SYS_mprotect,
        libc::SYS_madvise,
        libc::SYS_munmap,
        libc::SYS_futex,
        libc::SYS_set_robust_list,
        libc::SYS_rseq,
        libc::SYS_sched_yield,
        libc::SYS_sched_getaffinity,
        libc::SYS_getpid,
        libc::SYS_gettid,
        libc::SYS_getrandom,
        libc::SYS_clock_gettime,
        libc::SYS_clock_nanosleep,
        libc::SYS_rt_sigaction,
        libc::SYS_rt_sigprocmask,
        libc::SYS_rt_sigreturn,
        libc::SYS_sigaltstack,
        libc::SYS_restart_syscall,
        libc::SYS_exit,
        libc::SYS_exit_group,
    ];
    let first_argument = |test, value| {
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, test, value).and_then(|it| SeccompRule::new(vec![it]))
    };
    let thread = libc::CLONE_THREAD as u64;
    let bound = [
        (
            libc::SYS_clone,
            vec![first_argument(SeccompCmpOp::MaskedEq(thread), thread)?],
        ),
        // For `abort`.
        (
            libc::SYS_tgkill,
            vec![first_argument(SeccompCmpOp::Eq, std::process::id().into())?],
        ),
    ];
    let rules = free.into_iter().map(|call| (call, Vec::new())).chain(bound).collect();
    // "No such call" makes the C library go from clone3, whose flags a filter cannot see, to clone.
    let refusal = SeccompAction::Errno(libc::ENOSYS as u32);
    let filter = SeccompFilter::new(rules, refusal, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
