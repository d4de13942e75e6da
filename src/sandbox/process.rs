//! Starting a process so that it, and all that it starts, can always be ended.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    process::Stdio,
    sync::LazyLock,
    time::Duration,
};

use rustix::process::{Pid, Signal};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};

use super::{
    Captured, Command, Exit, Limit, SandboxError,
    confinement::Confinement,
    environment,
    kernel::Entry,
    watchdog::{MARK, Watchdog},
};
use crate::workspace::{Workspace, Writing};

/// How long output may stay open after the command's process group has ended.
const LAST_OUTPUT: Duration = Duration::from_millis(250);

/// A running command and its pipes.
pub struct Process {
    /// Dropping it ends the command.
    pub group: Group,
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

/// A command's process group.
pub struct Group {
    leader: Child,
    id: Option<Pid>,
    /// From then on, the number may be another's.
    ended: bool,
    confinement: Option<Confinement>,
    watchdog: Option<Watchdog>,
    /// Lets the workspace tell which task a file comes from.
    _writing: Option<Writing>,
}

impl Process {
    pub(super) fn start(command: &Command) -> Result<Self, SandboxError> {
        let failed = |source| SandboxError::Start {
            program: command.program.to_string_lossy().into(),
            source,
        };
        let _writing = command.workspace.as_ref().map(Workspace::writing);
        let mut child = tokio::process::Command::new(&command.program);
        child
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        child.env_clear().envs(environment::inherited());
        let (confinement, entry) = match &command.workspace {
            Some(workspace) => Confinement::prepare(command, workspace, &mut child).map(|it| (Some(it.0), it.1))?,
            None => {
                child
                    .args(&command.args)
                    .current_dir(command.cwd.as_deref().unwrap_or(".".as_ref()));
                (None, None)
            }
        };
        let mark = uuid::Uuid::new_v4().simple().to_string();
        child.envs(command.env.iter().cloned()).env(MARK, &mark);

        let watchdog = Watchdog::over_command(&mark).map_err(failed)?;
        let forks = command.workspace.is_some() || needs_session();
        if forks {
            let report = watchdog.line().map_err(failed)?;
            // SAFETY: between fork and exec this makes system calls and formats on the stack. It neither allocates nor locks.
            unsafe {
                child.pre_exec(move || {
                    // The child reports its own group, so there is no moment at which it runs unwatched.
                    let (group, mut line) = (rustix::process::setsid()?, io::Cursor::new([0; 16]));
                    writeln!(line, "{}", group.as_raw_nonzero())?;
                    (&report).write_all(&line.get_ref()[..line.position() as usize])?;
                    entry.iter().try_for_each(Entry::enter)
                })
            };
        } else {
            child.process_group(0);
        }
        let mut leader = child.spawn().map_err(failed)?;
        let pipes = (leader.stdin.take(), leader.stdout.take(), leader.stderr.take());
        let id = leader.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let told = leader
            .id()
            .filter(|_| !forks)
            .map_or(Ok(()), |id| watchdog.tell(&id.to_string()));
        let line = watchdog.line();
        let mut group = Group {
            leader,
            id,
            ended: false,
            confinement,
            watchdog: Some(watchdog),
            _writing,
        };
        told.map_err(failed)?;
        if let Some((confinement, id)) = group.confinement.as_mut().zip(id) {
            line.and_then(|line| confinement.started(id.as_raw_nonzero().get(), line))
                .map_err(SandboxError::Confine)?;
        }
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(failed(io::ErrorKind::BrokenPipe.into()));
        };
        Ok(Self {
            group,
            stdin,
            stdout,
            stderr,
        })
    }
}

/// A session of its own is what keeps a command from the terminal, and making one takes a fork, which is slow. With no
/// terminal a group does as well. Until the watchdog is told that group, it finds the command by its mark in `/proc`.
fn needs_session() -> bool {
    static NEEDED: LazyLock<bool> = LazyLock::new(|| !cfg!(target_os = "linux") || File::open("/dev/tty").is_ok());
    *NEEDED
}

impl Group {
    /// Waits for the command itself, then ends whatever it left running.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        let status = self.leader.wait().await?;
        self.end();
        let exit = status
            .code()
            .map_or(Exit::Signal(status.signal().unwrap_or_default()), Exit::Code);
        let Some(confinement) = &self.confinement else {
            return Ok(exit);
        };
        // A shell passes on a signal as 128 and its number.
        let too_large = [Exit::Signal(libc::SIGXFSZ), Exit::Code(128 + libc::SIGXFSZ)].contains(&exit);
        Ok(confinement
            .passed()
            .or(too_large.then_some(Limit::FileSize))
            .map_or(exit, Exit::Over))
    }

    /// Waits for a long-lived program, and says how it ended and what it last complained of.
    pub async fn last_words(self, stderr: ChildStderr) -> String {
        self.ending(stderr).await.1
    }

    /// The same, for a program of which only a failure is worth telling.
    pub async fn outcome(self, stderr: ChildStderr) -> Result<(), String> {
        match self.ending(stderr).await {
            (true, _) => Ok(()),
            (false, words) => Err(words),
        }
    }

    async fn ending(mut self, stderr: ChildStderr) -> (bool, String) {
        let mut complaints = Captured::new(600);
        let (exit, ()) = tokio::join!(async move { self.wait().await }, complaints.fill(stderr));
        let succeeded = exit.as_ref().is_ok_and(|exit| exit.is_success());
        let exit = exit.map_or_else(|error| format!("was lost ({error})"), |exit| exit.to_string());
        (succeeded, format!("it {exit}. {}", complaints.text()).trim().into())
    }

    /// Waits for its end while `pipes` reads its output. Also gives what the sandbox refused it.
    pub(super) async fn follow(
        mut self,
        limit: Option<Duration>,
        pipes: impl Future<Output = ()>,
    ) -> io::Result<(Exit, Vec<String>)> {
        let mut pipes = std::pin::pin!(pipes);
        let (mut closed, mut deadline) = (
            false,
            std::pin::pin!(tokio::time::sleep(limit.unwrap_or(Duration::MAX))),
        );
        let exit = loop {
            tokio::select! {
                exit = self.wait() => break exit?,
                () = &mut deadline => break Exit::TimedOut,
                () = &mut pipes, if !closed => closed = true,
            }
        };
        self.end();
        let confinement = self.confinement.take();
        let refusals = confinement.as_ref().map(Confinement::refusals).unwrap_or_default();
        // Dropping it ends the processes that have left the group, which may be holding the pipes open.
        let no_strays = confinement.is_none_or(|confinement| confinement.is_empty());
        let closed = closed || tokio::time::timeout(LAST_OUTPUT, pipes).await.is_ok();
        if closed && matches!(exit, Exit::Code(_)) && no_strays {
            self.watchdog.take().into_iter().for_each(Watchdog::dismiss);
        }
        Ok((exit, refusals))
    }

    fn end(&mut self) {
        let ended = std::mem::replace(&mut self.ended, true);
        if let (Some(id), false) = (self.id, ended) {
            // It fails only if nobody is left.
            rustix::process::kill_process_group(id, Signal::KILL).ok();
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.end();
    }
}
