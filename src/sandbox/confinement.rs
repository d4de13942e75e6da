//! All that is set up for a confined command before it starts, and kept for as long as it runs.

use std::{
    io::{self, PipeWriter},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Command, Limit, SandboxError, environment,
    grants::Grants,
    jobs::Shared,
    kernel::{Entry, Jail, Peers, Watch},
    proxy::{Firewall, Proxy},
    tmp_words,
};
use crate::{config::ExecNetwork, workspace::Workspace};

/// What the kernel is to hold a command to.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(super) struct Terms<'a> {
    pub workspace: &'a Workspace,
    pub grants: Grants,
    /// These two are real paths.
    pub temp: &'a Path,
    pub cwd: &'a Path,
    pub peers: Arc<Peers>,
    pub firewall: Firewall,
    /// Its script has "/tmp" in it.
    pub names_tmp: bool,
}

/// Its parts are dropped in this order: the processes, then the proxy's files, then the folder that those are in.
pub(super) struct Confinement {
    jail: Option<Jail>,
    watch: Option<Watch>,
    proxy: Proxy,
    _shared: Arc<Shared>,
}

impl Confinement {
    /// Gives `child` its arguments, folder and variables. The child is to enter what this returns.
    pub fn prepare(
        command: &Command,
        workspace: &Workspace,
        child: &mut tokio::process::Command,
    ) -> Result<(Self, Option<Entry>), SandboxError> {
        workspace.note_use().map_err(SandboxError::Confine)?;
        let shared = command.shared.clone().unwrap_or_default();
        let temp = shared.temp().map_err(SandboxError::Confine)?.path();
        let home = environment::home(workspace).map_err(SandboxError::Confine)?;
        child.envs(environment::of_agent(workspace.agent(), &home, temp));
        if workspace.project_folder().is_some() {
            child.env("WORKSPACE", workspace.root());
        }
        let proxy = Proxy::open(workspace, &command.keys, temp).map_err(SandboxError::Confine)?;
        child.envs(proxy.variables());

        let mut grants = Grants::new(workspace, temp, &command.readable);
        grants.write.extend(
            command
                .socket
                .iter()
                .filter_map(|path| path.canonicalize().ok())
                .chain([home]),
        );
        let moved = |path: &Path| grants.in_own_tmp(path).map(|rest| temp.join(rest));
        let asked = command.cwd.as_deref().unwrap_or(workspace.working_folder());
        let cwd = moved(asked)
            .unwrap_or_else(|| asked.into())
            .canonicalize()
            .ok()
            .filter(|folder| folder.is_dir());
        let cwd: PathBuf = cwd.ok_or_else(|| SandboxError::Folder(asked.into()))?;
        let script = match &command.args[..] {
            [run, last_option, script] if run == "-c" && last_option == "--" => script.to_str(),
            _ => None,
        };
        let names_tmp = script.is_some_and(|script| script.contains("/tmp"));
        let reworded = script.and_then(|script| tmp_words::replace(script, |path| grants.in_own_tmp(path).is_some()));

        let terms = Terms {
            workspace,
            grants,
            temp,
            cwd: &cwd,
            peers: shared.peers.clone(),
            firewall: proxy.firewall(),
            names_tmp,
        };
        let (jail, entry) = Jail::new(terms).map_err(SandboxError::Confine)?.unzip();
        match reworded.filter(|_| jail.as_ref().is_some_and(|jail| !jail.has_own_tmp())) {
            Some(script) => child.args(["-c", "--", &script]),
            None => child.args(&command.args),
        };
        if jail.is_none() {
            workspace.note_touched(workspace.root());
        }
        if jail.is_some() && workspace.agent().exec.network != ExecNetwork::Any {
            // It has no UDP, so the C library is to look names up over TCP.
            child.env("RES_OPTIONS", "use-vc");
        }
        child.current_dir(cwd);
        Ok((
            Self {
                jail,
                watch: None,
                proxy,
                _shared: shared,
            },
            entry,
        ))
    }

    pub fn started(&mut self, leader: i32, watchdog: PipeWriter) -> io::Result<()> {
        self.watch = self
            .jail
            .take()
            .map(|jail| jail.supervise(leader, watchdog))
            .transpose()?;
        Ok(())
    }

    /// The limit that the command was ended for.
    pub fn passed(&self) -> Option<Limit> {
        self.watch.as_ref()?.passed()
    }

    /// Whether the command has surely left no process behind.
    pub fn is_empty(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::is_empty)
    }

    pub fn refusals(&self) -> Vec<String> {
        self.proxy.firewall().refusals()
    }
}
