//! The paths that a confined command may use. The kernel only knows how to allow a whole folder, so one that holds
//! something private is allowed entry by entry.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::environment::{rustup_home, search_path};
use crate::workspace::Workspace;

const SYSTEM: [&str; 14] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/opt",
    "/etc",
    "/etc/resolv.conf",
    "/nix/store",
    "/snap",
    "/var/cache/fontconfig",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
];
/// The rest of /proc tells of other processes.
const MACHINE_FACTS: [&str; 7] = [
    "cpuinfo",
    "meminfo",
    "stat",
    "loadavg",
    "uptime",
    "version",
    "filesystems",
];
/// Where services keep their keys.
const SYSTEM_SECRETS: [&str; 8] = [
    "ssh",
    "ssl/private",
    "pki/tls/private",
    "letsencrypt",
    "systemd",
    "default",
    "sysconfig",
    "environment",
];
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// What the programs in a `bin` folder need beside it, as in a virtual environment or a Node installation.
const BESIDE_BIN: [&str; 6] = ["lib", "lib64", "libexec", "include", "ssl/cacert.pem", "pyvenv.cfg"];

#[derive(Clone)]
pub(super) struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

impl Grants {
    pub fn new(workspace: &Workspace, temp: &Path, readable: &[PathBuf]) -> Self {
        let exec = &workspace.agent().exec;
        let mut private = workspace.off_limits();
        private.extend(SYSTEM_SECRETS.map(|name| Path::new("/etc").join(name)));
        let mut read: Vec<_> = MACHINE_FACTS.iter().map(|name| Path::new("/proc").join(name)).collect();
        let mut write: Vec<_> = DEVICES.iter().map(PathBuf::from).chain([temp.into()]).collect();

        let agents = workspace.config().agents.values();
        let mut writable =
            Vec::from_iter(agents.flat_map(|agent| agent.exec.write_paths.iter().chain([&agent.workspace])));
        writable.extend(workspace.config().projects.iter().map(|project| &project.path));

        let mut system = real(SYSTEM.iter().map(PathBuf::from).chain(toolchains(workspace)), &writable);
        system.retain(|path| !private.iter().any(|private| path.starts_with(private)));
        system.iter().for_each(|path| allow_around(path, &private, &mut read));

        // A skill's folder that has become a link since it was found could lead anywhere.
        let skills = workspace
            .skills()
            .iter()
            .filter(|skill| skill.denial.is_none())
            .map(|skill| &skill.folder);
        read.extend(
            skills
                .filter(|folder| folder.canonicalize().is_ok_and(|real| real == **folder))
                .cloned(),
        );
        let granted = exec.read_paths.iter().chain(&exec.path_prepend).chain(readable);
        real(granted.cloned(), &writable)
            .iter()
            .for_each(|path| allow_around(path, &private, &mut read));
        real(exec.write_paths.iter().cloned(), &writable)
            .iter()
            .for_each(|path| allow_around(path, &private, &mut write));

        // The workspace's own rule covers what is in it, which a running command could still swap for a link.
        read.retain(|path| !path.starts_with(workspace.root()));
        let read_only = exec.sandbox.is_some_and(|sandbox| sandbox.read_only);
        let folders = [workspace.root()].into_iter().chain(workspace.project_folder());
        if read_only { &mut read } else { &mut write }.extend(folders.map(PathBuf::from));
        read.extend_from_slice(workspace.borrowed_objects());
        Self { read, write }
    }

    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.read.iter().chain(&self.write)
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.all().any(|granted| path.starts_with(granted))
    }

    /// What follows /tmp in a path that means the command's temp folder, and nothing granted in the machine's /tmp.
    pub fn in_own_tmp<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let (tmp, rest) = (Path::new("/tmp"), path.strip_prefix("/tmp").ok()?);
        let entry = rest.iter().next().map(|name| tmp.join(name));
        let is_kept = entry.is_some_and(|entry| self.all().any(|granted| granted.starts_with(&entry)));
        (!is_kept && !self.covers(tmp)).then_some(rest)
    }
}

/// Programs installed outside the system folders, by pyenv, nvm, conda and the like, and the certificates they trust.
fn toolchains(workspace: &Workspace) -> Vec<PathBuf> {
    let certificates = ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"]
        .into_iter()
        .filter_map(env::var_os);
    let mut paths: Vec<_> = certificates.map(PathBuf::from).chain(rustup_home()).collect();
    for folder in search_path(workspace.agent()) {
        match folder.parent() {
            Some(prefix) if folder.ends_with("shims") => paths.push(prefix.into()),
            Some(prefix) if folder.ends_with("bin") => paths.extend(BESIDE_BIN.map(|name| prefix.join(name))),
            _ => {}
        }
        paths.push(folder);
    }
    let home = env::home_dir().unwrap_or_else(|| "/".into());
    paths.retain(|path| !home.starts_with(path));
    paths
}

/// The paths that exist, once each and without symlinks. Commands can make links in a `writable` folder, so a path
/// in one may not lead out of it.
fn real(paths: impl Iterator<Item = PathBuf>, writable: &[&PathBuf]) -> Vec<PathBuf> {
    let follow = |path: PathBuf| {
        let real = path.canonicalize().ok()?;
        let mut holders = writable.iter().filter(|folder| path.starts_with(folder));
        let stays = holders.all(|folder| folder.canonicalize().is_ok_and(|folder| real.starts_with(folder)));
        stays.then_some(real)
    };
    let mut paths: Vec<_> = paths.filter_map(follow).collect();
    paths.sort_unstable();
    paths.dedup();
    paths
}

fn allow_around(path: &Path, private: &[PathBuf], allowed: &mut Vec<PathBuf>) {
    let start = path.as_os_str().as_encoded_bytes();
    let beneath = |private: &&PathBuf| {
        private.as_os_str().as_encoded_bytes().starts_with(start) && private.starts_with(path) && *private != path
    };
    let private: Vec<_> = private.iter().filter(beneath).cloned().collect();
    if private.is_empty() {
        return allowed.push(path.into());
    }
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        // A link is as readable as its target. And what only its owner may read, such as /etc/shadow, stays private
        // even if the service runs as that owner.
        let is_public = || {
            entry
                .metadata()
                .is_ok_and(|found| found.permissions().mode() & 0o004 != 0)
        };
        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        let entry = entry.path();
        if !is_link && !private.contains(&entry) && is_public() {
            allow_around(&entry, &private, allowed);
        }
    }
}
