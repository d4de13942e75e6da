//! The seccomp filter: the system calls that Landlock does not cover. Each is refused or goes to the supervisor.
//!
//! A call that waits for the supervisor can fail with `EINTR` where it never would otherwise, so few do.

use libc::*;

/// As `linux/audit.h` names them. None where we do not know the system calls.
pub const ARCH: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(target_arch = "aarch64") {
    Some(0xc000_00b7)
} else if cfg!(target_arch = "riscv64") {
    Some(0xc000_00f3)
} else {
    None
};

// Newer calls have one number on all of those.
pub const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_OPEN_TREE_ATTR: c_long = 467;
/// From `file_setattr` on, a call is one that we have not judged, or one of the x32 interface.
const FIRST_UNKNOWN: u32 = 469;

/// `FS_IOC_SETFLAGS`, `FS_IOC_FSSETXATTR`, `FS_IOC_SETVERSION`, `FS_IOC_ENABLE_VERITY` and the encryption policy change
/// a file that is only open for reading. The next three reserve space at once. The last two name who gets signals.
const IOCTLS: [u32; 10] = [
    0x4008_6602,
    0x401c_5820,
    0x4008_7602,
    0x4080_6685,
    0x800c_6613,
    0x4030_5828,
    0x4030_582a,
    0x4030_5839,
    0x8901,
    0x8902,
];
const F_SETOWN_EX: c_int = 15;

pub const ASK: u32 = SECCOMP_RET_USER_NOTIF;
const ALLOW: u32 = SECCOMP_RET_ALLOW;

pub const fn fail(errno: c_int) -> u32 {
    SECCOMP_RET_ERRNO | errno as u32
}

/// Holds if the low half of an argument, masked, has a value.
#[derive(Clone, Copy)]
pub struct Test {
    pub argument: u32,
    pub mask: u32,
    pub value: u32,
}

pub const fn is(argument: u32, value: c_int) -> Test {
    Test {
        argument,
        mask: u32::MAX,
        value: value as u32,
    }
}

pub const fn has(argument: u32, bits: c_int) -> Test {
    Test {
        argument,
        mask: bits as u32,
        value: bits as u32,
    }
}

/// The first rule that fits a call decides. A call that none fits is allowed.
pub struct Filter(Vec<sock_filter>);

/// Where `seccomp_data` has the call's number, its architecture and its arguments.
const NUMBER_AT: u32 = 0;
const ARCH_AT: u32 = 4;
const ARGUMENTS_AT: u32 = 16;

fn step(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

fn load(offset: u32) -> sock_filter {
    step(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn unless_equal_skip(value: u32, steps: usize) -> sock_filter {
    sock_filter {
        jf: steps as u8,
        ..step(BPF_JMP | BPF_JEQ, value)
    }
}

impl Filter {
    /// With the rules that hold for every command.
    pub fn new() -> Self {
        let unknown = step(BPF_RET, fail(ENOSYS));
        let mut filter = Self(vec![
            load(ARCH_AT),
            sock_filter {
                jt: 1,
                ..step(BPF_JMP | BPF_JEQ, ARCH.unwrap_or_default())
            },
            unknown,
            load(NUMBER_AT),
            sock_filter {
                jf: 1,
                ..step(BPF_JMP | BPF_JGE, FIRST_UNKNOWN)
            },
            unknown,
        ]);
        // io_uring makes calls that no filter sees, and a detached mount would give a file a false path.
        filter.all(
            &[SYS_io_uring_setup, SYS_open_tree, SYS_OPEN_TREE_ATTR, SYS_fsopen],
            fail(ENOSYS),
        );
        // What these reach is shared by all the user's processes, and outlasts them.
        filter.all(
            &[SYS_add_key, SYS_request_key, SYS_keyctl, SYS_mq_open, SYS_mq_unlink],
            fail(ENOSYS),
        );
        filter.all(
            &[SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop],
            fail(ENOSYS),
        );
        filter.all(
            &[SYS_semctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl],
            fail(ENOSYS),
        );
        filter.files();
        filter.processes();
        filter
    }

    fn files(&mut self) {
        self.all(super::attributes::CALLS, ASK);
        // Programs take this for a file system without extended attributes, and go on.
        self.all(
            &[SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_SETXATTRAT],
            fail(EOPNOTSUPP),
        );
        self.all(
            &[SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SYS_REMOVEXATTRAT],
            fail(EOPNOTSUPP),
        );
        // It fills a disk faster than anybody can look. The C library writes the blocks instead.
        self.rule(SYS_fallocate, &[has(1, FALLOC_FL_PUNCH_HOLE)], ALLOW);
        self.rule(SYS_fallocate, &[], fail(EOPNOTSUPP));
        for request in IOCTLS {
            self.rule(SYS_ioctl, &[is(1, request.cast_signed())], fail(ENOTTY));
        }
    }

    fn processes(&mut self) {
        // Go interrupts its own threads with this all the time, and other programs ignore it.
        self.rule(SYS_tgkill, &[is(2, SIGURG)], ALLOW);
        for call in super::processes::ON_A_PROCESS {
            self.rule(*call, &[is(0, 0)], ALLOW);
            self.rule(*call, &[], ASK);
        }
        self.all(&[SYS_setsid, SYS_setpriority, SYS_ioprio_set], ASK);
        self.rule(SYS_pidfd_send_signal, &[], fail(ENOSYS));
        self.rule(SYS_fcntl, &[is(1, F_SETOWN)], fail(EPERM));
        self.rule(SYS_fcntl, &[is(1, F_SETOWN_EX)], fail(EPERM));
        // The supervisor could no longer read its calls. Landlock and the core limit give what it asks for.
        self.rule(SYS_prctl, &[is(0, PR_SET_DUMPABLE)], fail(0));
    }

    /// Leaves only sockets that send to nobody but their peer, and has the supervisor choose the peer.
    pub fn network(&mut self) {
        let kind = |kind: c_int| Test {
            argument: 1,
            mask: 0xf,
            value: kind as u32,
        };
        for call in [SYS_socket, SYS_socketpair] {
            self.rule(call, &[is(0, AF_UNIX), kind(SOCK_STREAM)], ALLOW);
            self.rule(call, &[is(0, AF_UNIX), kind(SOCK_SEQPACKET)], ALLOW);
        }
        for (family, protocol) in [
            (AF_INET, 0),
            (AF_INET, IPPROTO_TCP),
            (AF_INET6, 0),
            (AF_INET6, IPPROTO_TCP),
        ] {
            self.rule(SYS_socket, &[is(0, family), kind(SOCK_STREAM), is(2, protocol)], ALLOW);
        }
        for (family, protocol) in [
            (AF_INET, 0),
            (AF_INET, IPPROTO_UDP),
            (AF_INET6, 0),
            (AF_INET6, IPPROTO_UDP),
        ] {
            self.rule(SYS_socket, &[is(0, family), kind(SOCK_DGRAM), is(2, protocol)], ASK);
        }
        // It lists the machine's addresses, which dev servers print.
        self.rule(SYS_socket, &[is(0, AF_NETLINK), is(2, NETLINK_ROUTE)], ALLOW);
        self.all(&[SYS_socket, SYS_socketpair], fail(EACCES));
        // These connect without `connect`, or by way of another address.
        for (call, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
            self.rule(call, &[has(flags, MSG_FASTOPEN)], fail(EOPNOTSUPP));
        }
        for option in [IPV6_RTHDR, IPV6_2292RTHDR, IPV6_2292PKTOPTIONS] {
            self.rule(SYS_setsockopt, &[is(1, IPPROTO_IPV6), is(2, option)], fail(EPERM));
        }
        self.all(&[SYS_connect, SYS_listen], ASK);
    }

    pub fn all(&mut self, calls: &[c_long], action: u32) {
        calls.iter().for_each(|call| self.rule(*call, &[], action));
    }

    pub fn rule(&mut self, call: c_long, tests: &[Test], action: u32) {
        // Each test takes three steps, and leaves the number to be loaded again.
        let reload = (!tests.is_empty()).then(|| load(NUMBER_AT));
        self.0.push(unless_equal_skip(
            call as u32,
            3 * tests.len() + 1 + usize::from(reload.is_some()),
        ));
        for (done, test) in tests.iter().enumerate() {
            self.0.extend([
                load(ARGUMENTS_AT + 8 * test.argument),
                step(BPF_ALU | BPF_AND, test.mask),
                unless_equal_skip(test.value, 3 * (tests.len() - done - 1) + 1),
            ]);
        }
        self.0.push(step(BPF_RET, action));
        self.0.extend(reload);
    }

    pub fn finish(mut self) -> Vec<sock_filter> {
        self.0.push(step(BPF_RET, ALLOW));
        self.0
    }
}
