//! Starting a process so that it, and all that it starts, can always be ended.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::Stdio,
    sync::LazyLock,
};

use rustix::process::{Pid, Signal};
use tempfile::TempDir;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};

use super::{
    Captured, Command, Exit, SandboxError, environment,
    grants::Grants,
    kernel::Jail,
    watchdog::{MARK, Watchdog, none_since},
};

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
    watchdog: Option<Watchdog>,
    temp: Option<PathBuf>,
}

impl Process {
    pub(super) fn start(command: &Command) -> Result<Self, SandboxError> {
        let failed = |source| SandboxError::Start { program: command.program.to_string_lossy().into(), source };
        let temp = command.workspace.as_ref().map(environment::private_temp).transpose().map_err(failed)?;
        let mut child = tokio::process::Command::new(&command.program);
        child.args(&command.args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        child.env_clear().envs(environment::inherited()).current_dir(command.cwd.as_deref().unwrap_or(".".as_ref()));
        let mut jail = None;
        if let (Some(workspace), Some(temp)) = (&command.workspace, &temp) {
            child.envs(environment::of_agent(workspace.agent(), temp.path()));
            let mut grants = Grants::new(workspace, temp.path(), &command.readable);
            grants.write.extend(command.socket.clone());
            jail = Jail::new(&grants).map_err(SandboxError::Confine)?;
        }
        let mark = uuid::Uuid::new_v4().simple().to_string();
        child.envs(command.env.iter().cloned()).env(MARK, &mark);

        let watchdog = Watchdog::over(&mark, temp.as_ref().map(TempDir::path)).map_err(failed)?;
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
                    jail.iter().try_for_each(Jail::enter)
                })
            };
        } else {
            child.process_group(0);
        }
        let mut leader = child.spawn().map_err(failed)?;
        let pipes = (leader.stdin.take(), leader.stdout.take(), leader.stderr.take());
        let id = leader.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let told = leader.id().filter(|_| !forks).map_or(Ok(()), |id| watchdog.tell(&id.to_string()));
        let group = Group { leader, id, ended: false, watchdog: Some(watchdog), temp: temp.map(TempDir::keep) };
        told.map_err(failed)?;
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(failed(io::ErrorKind::BrokenPipe.into()));
        };
        Ok(Self { group, stdin, stdout, stderr })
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
        Ok(status.code().map_or(Exit::Signal(status.signal().unwrap_or_default()), Exit::Code))
    }

    /// Waits for a long-lived program, and says how it ended and what it last complained of.
    pub async fn last_words(mut self, stderr: ChildStderr) -> String {
        let mut complaints = Captured::new(600);
        let (exit, ()) = tokio::join!(async move { self.wait().await }, complaints.fill(stderr));
        let exit = exit.map_or_else(|error| format!("was lost ({error})"), |exit| exit.to_string());
        format!("it {exit}. {}", complaints.text()).trim().into()
    }

    /// After a clean end, spares the watchdog its work, unless a confined command may have left files or processes.
    pub(super) fn finish(mut self) {
        let no_strays = || self.id.is_some_and(|id| none_since(id.as_raw_nonzero().get()));
        if self.temp.as_deref().is_none_or(|temp| environment::remove_unused_temp(temp) && no_strays()) {
            self.watchdog.take().into_iter().for_each(Watchdog::dismiss);
        }
    }

    pub(super) fn end(&mut self) {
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
