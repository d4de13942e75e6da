//! The variables that a child process starts with. No secret is among them unless the config gives it one.

use std::{
    env,
    ffi::OsString,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::{config::Agent, workspace::Workspace};

const GIT_CONFIG: &str = ".gitconfig";
const HARMLESS: [&str; 9] =
    ["HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LC_ALL", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"];
const PROXIES: [&str; 8] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"];

pub(super) fn inherited() -> impl Iterator<Item = (&'static str, OsString)> {
    let set = |name| Some((name, env::var_os(name)?));
    // A proxy's address may hold a password.
    let proxies = PROXIES.into_iter().filter_map(set).filter(|(_, url)| !url.as_encoded_bytes().contains(&b'@'));
    let always = [("PATH", service_path()), ("LANG", env::var_os("LANG").unwrap_or_else(|| "C.UTF-8".into()))];
    HARMLESS.into_iter().filter_map(set).chain(proxies).chain(always)
}

/// What an agent's commands get on top of [`inherited`].
pub(super) fn of_agent<'a>(agent: &'a Agent, temp: &Path) -> impl Iterator<Item = (&'a str, OsString)> {
    let path = env::join_paths(search_path(agent)).unwrap_or_else(|_| service_path());
    let configured = agent.exec.env.iter().map(|(name, value)| (name.as_str(), value.expose().into()));
    [("HOME", temp.into()), ("TMPDIR", temp.into()), ("PATH", path)].into_iter().chain(configured)
}

/// Relative folders are left out, or a file in the workspace could pose as an allowed program.
pub(super) fn search_path(agent: &Agent) -> Vec<PathBuf> {
    let service = service_path();
    agent.exec.path_prepend.iter().cloned().chain(env::split_paths(&service)).filter(|dir| dir.is_absolute()).collect()
}

fn service_path() -> OsString {
    env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into())
}

/// One command's temp folder, which is its home too.
pub(super) fn private_temp(workspace: &Workspace) -> io::Result<TempDir> {
    let temp = tempfile::Builder::new().prefix("clawcrew-").permissions(Permissions::from_mode(0o700)).tempdir()?;
    // git refuses to commit for nobody.
    let id = &workspace.agent().id;
    fs::write(temp.path().join(GIT_CONFIG), format!("[user]\nname = {id}\nemail = {id}@localhost\n"))?;
    Ok(temp)
}

/// False if the command left files there. They may be many, so removing them is not for an async thread.
pub(super) fn remove_unused_temp(temp: &Path) -> bool {
    fs::remove_file(temp.join(GIT_CONFIG)).and_then(|()| fs::remove_dir(temp)).is_ok()
}
