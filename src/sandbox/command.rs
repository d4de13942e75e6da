//! A command, described and then run.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::io::AsyncWriteExt;

use super::{Captured, Output, Process, SandboxError, jobs, proxy::Keys};
use crate::{
    config::{Config, Program, Secret},
    domain::{Job, SessionKey},
    workspace::Workspace,
};

/// It starts with a clean environment, and its process group ends with it.
#[derive(Clone)]
pub struct Command {
    pub(super) program: OsString,
    pub(super) args: Vec<OsString>,
    pub(super) env: Vec<(String, OsString)>,
    pub(super) cwd: Option<PathBuf>,
    /// None runs it with all the rights of the service's user.
    pub(super) workspace: Option<Workspace>,
    /// The variables of the skill that it works for.
    pub(super) keys: Keys,
    pub(super) readable: Vec<PathBuf>,
    pub(super) socket: Option<PathBuf>,
    /// None gives it a temp folder of its own.
    pub(super) shared: Option<Arc<jobs::Shared>>,
    stdin: Vec<u8>,
    pub(super) timeout: Option<Duration>,
    max_output: usize,
}

impl Command {
    pub fn new(program: impl Into<OsString>, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            env: Vec::new(),
            cwd: None,
            workspace: None,
            keys: Keys::default(),
            readable: Vec::new(),
            socket: None,
            shared: None,
            stdin: Vec::new(),
            timeout: None,
            max_output: 1 << 20,
        }
    }

    pub fn shell(script: &str) -> Self {
        Self::new("/bin/sh", ["-c", "--", script])
    }

    /// A program that the config names. It runs in `folder` unless the config says where.
    pub fn configured(program: &Program, folder: &Path) -> Self {
        Self::new(&program.command, &program.args)
            .secrets(&program.env)
            .cwd(program.cwd.as_deref().unwrap_or(folder))
    }

    /// Runs it as the workspace's agent, confined as far as the kernel can. Ask [`super::clear`] first.
    pub fn confined(mut self, workspace: &Workspace) -> Self {
        self.cwd.get_or_insert_with(|| workspace.working_folder().into());
        self.workspace = Some(workspace.clone());
        self
    }

    /// Has a confined command share the temp folder of a job's other commands, and reach the servers that they started.
    pub fn in_job(mut self, config: &Config, session: &SessionKey, job: Job) -> Self {
        self.shared = Some(jobs::shared(&config.home, session, job));
        self
    }

    pub fn args(mut self, more: impl IntoIterator<Item = OsString>) -> Self {
        self.args.extend(more);
        self
    }

    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    pub fn env(mut self, variables: impl IntoIterator<Item = (impl Into<String>, impl Into<OsString>)>) -> Self {
        self.env
            .extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    pub fn secrets(self, variables: &[(String, Secret)]) -> Self {
        self.env(variables.iter().map(|(name, value)| (name, value.expose())))
    }

    /// Lets a confined command read a file or folder besides those that the config grants.
    pub fn readable(mut self, path: impl Into<PathBuf>) -> Self {
        self.readable.push(path.into());
        self
    }

    /// Lets a confined command connect to one Unix socket.
    pub fn socket(mut self, path: impl Into<PathBuf>) -> Self {
        self.socket = Some(path.into());
        self
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    /// There is none unless this sets one.
    pub fn timeout(mut self, limit: impl Into<Option<Duration>>) -> Self {
        self.timeout = limit.into();
        self
    }

    /// The bytes kept of each of stdout and stderr: half from the start, half from the end. 1 MiB by default.
    pub fn max_output(mut self, bytes: usize) -> Self {
        self.max_output = bytes;
        self
    }

    /// Starts it, for a caller that talks to it over its pipes.
    pub async fn spawn(self) -> Result<Process, SandboxError> {
        let started = tokio::task::spawn_blocking(move || Process::start(&self));
        started.await.map_err(|error| SandboxError::Wait(error.into()))?
    }

    /// Runs it to its end. Dropping the future ends it.
    pub async fn run(mut self) -> Result<Output, SandboxError> {
        let (input, limit) = (std::mem::take(&mut self.stdin), self.timeout);
        let (mut stdout, mut stderr) = (Captured::new(self.max_output), Captured::new(self.max_output));
        let Process {
            group,
            mut stdin,
            stdout: out,
            stderr: err,
        } = self.spawn().await?;
        // A command need not read its input.
        let feed = async move { stdin.write_all(&input).await.ok() };
        let pipes = async { _ = tokio::join!(feed, stdout.fill(out), stderr.fill(err)) };
        let (exit, refusals) = group.follow(limit, pipes).await.map_err(SandboxError::Wait)?;
        Ok(Output {
            exit,
            stdout,
            stderr,
            refusals,
        })
    }
}
