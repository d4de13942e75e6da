//! A child process that a test owns.

use std::{
    fs::File,
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use super::service::{Home, wait_for, wait_until};

/// It logs to a file of its home. It is killed when dropped, and a failed test shows its log.
pub struct Process {
    pub home: Home,
    log: String,
    child: Child,
}

impl Process {
    /// Adds to whatever the file `log` holds.
    pub fn spawn(home: &Home, log: &str, command: &mut Command) -> Self {
        let file = File::options().create(true).append(true).open(home.path(log)).unwrap();
        Self {
            home: home.clone(),
            log: log.into(),
            child: command.stdout(Stdio::null()).stderr(file).spawn().unwrap(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        self.home.read(&self.log)
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{text:?} in {}", self.log), || self.log().contains(text));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_for_exit()
    }

    /// None while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the process to end", || self.exit_status())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- {} ---\n{}", self.log, self.log());
        }
    }
}
