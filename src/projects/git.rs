//! Running git.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::io::AsyncWriteExt;

use super::{ProjectError, Result};
use crate::{
    config::Config,
    domain::{AgentId, text},
    launch,
    sandbox::{Command, Exit, Output, Process},
};

/// Even the person's own hooks do not run for us: they may run the project's code.
pub(super) const NO_HOOKS: [&str; 4] = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"];
const SETTINGS: [&str; 5] = [
    "core.quotePath=false",
    // The ledger will say that the work is in the branch, and the worktree will go.
    "core.fsync=committed",
    "commit.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
];
/// For one command. Checking out a large repository takes minutes.
const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_OUTPUT_BYTES: usize = 64 << 20;
const MAX_COMPLAINT_CHARS: usize = 400;

pub(super) fn program(config: &Config) -> Result<PathBuf> {
    launch::installed(config, "git").ok_or(ProjectError::NoGit)
}

/// Git, bound to one repository.
#[derive(Clone)]
pub(super) struct Git(Command);

impl Git {
    /// It is told where the repository is, so it never looks for one.
    pub fn new(config: &Config, git_dir: &Path, cwd: &Path, author: &AgentId) -> Result<Self> {
        let settings = SETTINGS.into_iter().flat_map(|setting| ["-c", setting]);
        let email = format!("{author}@localhost");
        let command = Command::new(program(config)?, NO_HOOKS.into_iter().chain(settings))
            .cwd(cwd)
            .env([("GIT_DIR", git_dir)])
            .env([("GIT_NO_LAZY_FETCH", "1"), ("GIT_TERMINAL_PROMPT", "0")])
            .env(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].map(|name| (name, author.as_str())))
            .env(["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"].map(|name| (name, email.as_str())))
            .timeout(TIME_LIMIT)
            .max_output(MAX_OUTPUT_BYTES);
        Ok(Self(command))
    }

    pub fn with(&self, change: impl FnOnce(Command) -> Command) -> Self {
        Self(change(self.0.clone()))
    }

    fn command(&self, args: &[&str]) -> Command {
        self.0.clone().args(args.iter().map(OsString::from))
    }

    /// What it prints, less the last line end.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        let printed = self.feed(args, Vec::new()).await?;
        Ok(String::from_utf8_lossy(&printed).trim_end_matches('\n').into())
    }

    pub async fn feed(&self, args: &[&str], input: Vec<u8>) -> Result<Vec<u8>> {
        let output = self.command(args).stdin(input).run().await?;
        if !output.exit.is_success() || output.stdout.is_cut() {
            return Err(failure(args, &output));
        }
        Ok(output.stdout.bytes())
    }

    /// For a command that says no by exiting with 1. Gives what it prints if it says yes.
    pub async fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        let output = self.command(args).run().await?;
        match output.exit {
            Exit::Code(0) => Ok(Some(String::from_utf8_lossy(&output.stdout.bytes()).trim().into())),
            Exit::Code(1) => Ok(None),
            _ => Err(failure(args, &output)),
        }
    }

    /// None before the first commit.
    pub async fn head(&self) -> Result<Option<String>> {
        self.ask(&["rev-parse", "--quiet", "--verify", "HEAD^{commit}"]).await
    }

    pub async fn contains(&self, commit: &str, ancestor: &str) -> Result<bool> {
        let answer = self.ask(&["merge-base", "--is-ancestor", ancestor, commit]).await?;
        Ok(answer.is_some())
    }

    /// Copies the objects that `revisions` lead to into another repository, which checks each of them.
    pub async fn send(&self, revisions: String, to: &Git) -> Result<()> {
        let packing = ["pack-objects", "--quiet", "--revs", "--local", "--stdout"];
        let taking = ["index-pack", "--stdin", "--strict"];
        let Process {
            group: mut packer,
            stdin: mut orders,
            stdout: mut pack,
            stderr: _unread,
        } = self.command(&packing).spawn().await?;
        let Process {
            group: taker,
            stdin: mut intake,
            stdout: _name,
            stderr: complaints,
        } = to.command(&taking).spawn().await?;
        let copy = async move {
            orders.write_all(revisions.as_bytes()).await?;
            drop(orders);
            tokio::io::copy(&mut pack, &mut intake).await
        };
        // A pack that is cut short fails its checksum, so only the taker's verdict counts.
        let work = async { tokio::join!(copy, packer.wait(), taker.outcome(complaints)).2 };
        let why = match tokio::time::timeout(TIME_LIMIT, work).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(why)) => why,
            Err(_) => "it timed out".into(),
        };
        let command = taking[0].into();
        Err(ProjectError::Git { command, why })
    }
}

fn failure(args: &[&str], output: &Output) -> ProjectError {
    let said = output.stderr.text();
    let why = match text::one_line(&said, MAX_COMPLAINT_CHARS) {
        _ if output.stdout.is_cut() => format!("it printed more than {} MB", MAX_OUTPUT_BYTES >> 20),
        said if said.is_empty() => format!("it {}", output.exit),
        said => said,
    };
    let command = args.first().copied().unwrap_or_default().into();
    ProjectError::Git { command, why }
}

/// The fields of what git prints with `-z`.
pub(super) fn fields(printed: &[u8]) -> impl Iterator<Item = &[u8]> {
    printed.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

/// A path from git, for people and models. It stays on one line, whatever its author has called it.
pub(super) fn shown(path: &[u8]) -> String {
    text::one_line(&crate::encoding::decode(path), 200)
}
