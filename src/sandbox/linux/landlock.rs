//! The files that a command may use: Landlock, and no privileges to get round it.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::PathBuf,
};

use ::landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
    path_beneath_rules,
};

use crate::sandbox::grants::Grants;

/// The newest rules that we know. An older kernel enforces those that it has.
const NEWEST: ABI = ABI::V10;
/// `CAP_CHOWN`, `CAP_DAC_OVERRIDE` and `CAP_FOWNER`, which root needs in a workspace that another user owns.
const FILE_CAPABILITIES: u32 = 0b1011;

/// Whether this kernel can keep a command's reads and writes to the granted paths. Before Linux 6.2 it could not
/// stop one from emptying a file.
pub fn is_available() -> bool {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict.handle_access(AccessFs::from_all(ABI::V3)).is_ok()
}

/// Made ready by the service, for a child to enter.
pub struct Rules(OwnedFd);

impl Rules {
    /// In the `guarded` ones of its writable folders, only the supervisor writes.
    pub fn new(grants: &Grants, guarded: &[PathBuf]) -> io::Result<Self> {
        let build = || -> Result<Option<OwnedFd>, RulesetError> {
            // Signals are the supervisor's, on every kernel.
            let rules = Ruleset::default()
                .handle_access(AccessFs::from_all(NEWEST))?
                .scope(Scope::AbstractUnixSocket)?;
            let write = AccessFs::from_all(NEWEST) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
            let resolver = Some("/run/systemd/resolve");
            let rules = rules.create()?.add_rules(path_beneath_rules(
                grants.read.iter().chain(guarded),
                AccessFs::from_read(NEWEST),
            ))?;
            let rules = rules.add_rules(path_beneath_rules(resolver, AccessFs::ResolveUnix | AccessFs::ReadFile))?;
            Ok(rules
                .add_rules(path_beneath_rules(
                    grants.write.iter().filter(|path| !guarded.contains(path)),
                    write,
                ))?
                .into())
        };
        build()
            .map_err(io::Error::other)?
            .map(Self)
            .ok_or_else(|| io::ErrorKind::Unsupported.into())
    }

    /// Called between fork and exec, so it makes system calls and nothing else.
    pub fn enter(&self) -> io::Result<()> {
        let check = |result: libc::c_long| {
            if result == 0 {
                Ok(())
            } else {
                Err(io::Error::last_os_error())
            }
        };
        // Version 3 of the interface for this process; then the effective, permitted and inheritable sets, twice.
        let (mut header, mut sets) = ([0x2008_0522_u32, 0], [0_u32; 6]);
        let (yes, no): (libc::c_ulong, libc::c_ulong) = (1, 0);
        // SAFETY: the pointers are to arrays laid out as capget(2) describes, which outlive the calls.
        unsafe {
            check(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()))?;
            let kept = [sets[0] & FILE_CAPABILITIES, sets[1] & FILE_CAPABILITIES, 0, 0, 0, 0];
            check(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept.as_ptr()))?;
            check(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, yes, no, no, no).into())?;
            check(libc::syscall(libc::SYS_landlock_restrict_self, self.0.as_raw_fd(), no))
        }
    }
}
