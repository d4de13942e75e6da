//! The variables that a child process starts with. No secret is among them unless the config gives it one.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{
    config::{Agent, ExecSecurity},
    store::private_folder,
    workspace::Workspace,
};

/// Where pip, npm, cargo and go put the programs that they install, in a command's home.
const INSTALLED: [&str; 3] = [".local/bin", ".cargo/bin", "go/bin"];
const HARMLESS: [&str; 9] = [
    "HOME",
    "USER",
    "LOGNAME",
    "TMPDIR",
    "TZ",
    "LC_ALL",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
];
const PROXIES: [&str; 8] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
];

pub(super) fn inherited() -> impl Iterator<Item = (&'static str, OsString)> {
    let set = |name| Some((name, env::var_os(name)?));
    // A proxy's address may hold a password.
    let proxies = PROXIES
        .into_iter()
        .filter_map(set)
        .filter(|(_, url)| !url.as_encoded_bytes().contains(&b'@'));
    let always = [
        ("PATH", service_path()),
        ("LANG", env::var_os("LANG").unwrap_or_else(|| "C.UTF-8".into())),
    ];
    HARMLESS.into_iter().filter_map(set).chain(proxies).chain(always)
}

/// What an agent's commands get on top of [`inherited`].
pub(super) fn of_agent<'a>(agent: &'a Agent, home: &Path, temp: &Path) -> impl Iterator<Item = (&'a str, OsString)> {
    let mut folders = search_path(agent);
    // Under an allowlist they come last, so that nothing installed there can take the name of an allowed program.
    let at = if agent.exec.security == ExecSecurity::Full {
        0
    } else {
        folders.len()
    };
    folders.splice(at..at, INSTALLED.map(|folder| home.join(folder)));
    let usual = [
        ("HOME", home.into()),
        ("TMPDIR", temp.into()),
        ("PATH", env::join_paths(folders).unwrap_or_else(|_| service_path())),
        ("NPM_CONFIG_PREFIX", home.join(".local").into()),
        // Java reads neither HOME nor TMPDIR.
        (
            "JAVA_TOOL_OPTIONS",
            format!(
                "-Duser.home=\"{}\" -Djava.io.tmpdir=\"{}\"",
                home.display(),
                temp.display()
            )
            .into(),
        ),
        // Debian refuses `pip install --user` to protect the user's own home and the system, and neither is in reach.
        ("PIP_BREAK_SYSTEM_PACKAGES", "1".into()),
        ("PIP_ROOT_USER_ACTION", "ignore".into()),
    ];
    usual
        .into_iter()
        .chain(rustup_home().map(|folder| ("RUSTUP_HOME", folder.into())))
}

/// The `cargo` that rustup installs looks for its toolchain in `HOME`, which for a command is another.
pub(super) fn rustup_home() -> Option<PathBuf> {
    let named = env::var_os("RUSTUP_HOME").map(PathBuf::from);
    named
        .or_else(|| Some(env::home_dir()?.join(".rustup")))
        .filter(|folder| folder.is_dir())
}

/// Relative folders are left out, or a file in the workspace could pose as an allowed program.
pub(super) fn search_path(agent: &Agent) -> Vec<PathBuf> {
    let service = service_path();
    agent
        .exec
        .path_prepend
        .iter()
        .cloned()
        .chain(env::split_paths(&service))
        .filter(|dir| dir.is_absolute())
        .collect()
}

fn service_path() -> OsString {
    env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into())
}

/// A command's `HOME`, made at its first use.
pub(super) fn home(workspace: &Workspace) -> io::Result<PathBuf> {
    let home = workspace.command_home();
    private_folder(&home)?;
    // git refuses to commit for nobody. Only a new file is written, never one that a command has linked there.
    if let Ok(mut file) = File::create_new(home.join(".gitconfig")) {
        let id = &workspace.agent().id;
        write!(file, "[user]\nname = {id}\nemail = {id}@localhost\n")?;
    }
    home.canonicalize()
}
