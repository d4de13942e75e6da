//! What ends a command when the service cannot.

use std::{
    io::{self, PipeWriter, Write},
    path::Path,
    process::Stdio,
};

use parking_lot::Mutex;
use tokio::process::Child;

use super::environment;

/// The variable by which the watchdog knows a command's descendants.
pub(super) const MARK: &str = "CLAWCREW_RUN";

/// No code of ours runs after `kill -9`, but the kernel closes our end of a pipe, and this script is reading the other.
/// It is told a command's mark and then its group; a blank line withdraws both. At the end of the pipe it ends the
/// group, ends the marked processes that left the group (as `timeout` and `setsid` do), and removes the temp folder.
const SCRIPT: &str = r#"
while read -r word; do
    case $word in
        "") mark= group= ;;
        *=*) mark=$word ;;
        *) group=$word ;;
    esac
done
[ -z "$group" ] || kill -s KILL -- "-$group"
[ -z "$mark" ] || for _ in 1 2 3; do
    strays=$(grep -lsF -e "$mark" /proc/[0-9]*/environ)
    [ -n "$strays" ] || break
    for stray in $strays; do stray=${stray#/proc/}; kill -s KILL "${stray%/environ}"; done
done
[ -z "$1" ] || { chmod -R u+rwx "$1"; rm -rf "$1"; }
"#;

/// Starting one costs as much as a short command does, so a workflow's next step takes over that of the last.
static SPARE: Mutex<Option<Watchdog>> = Mutex::new(None);

/// Dropping it sets it to work.
pub(super) struct Watchdog {
    shell: Child,
    lifeline: PipeWriter,
    has_folder: bool,
}

impl Watchdog {
    pub fn over(mark: &str, temp: Option<&Path>) -> io::Result<Self> {
        let mark = format!("{MARK}={mark}");
        let spare = if temp.is_none() { SPARE.lock().take() } else { None };
        if let Some(spare) = spare.filter(|spare| spare.tell(&mark).is_ok()) {
            return Ok(spare);
        }
        let (reader, lifeline) = io::pipe()?;
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "clawcrew-watchdog"]).args(temp);
        shell.env_clear().envs(environment::inherited().filter(|(name, _)| *name == "PATH"));
        // In a group of its own, it survives a signal to the service's.
        shell.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let watchdog = Self { shell: shell.spawn()?, lifeline, has_folder: temp.is_some() };
        watchdog.tell(&mark).map(|()| watchdog)
    }

    pub fn tell(&self, word: &str) -> io::Result<()> {
        (&self.lifeline).write_all(format!("{word}\n").as_bytes())
    }

    /// For a child that reports its own group.
    pub fn line(&self) -> io::Result<PipeWriter> {
        self.lifeline.try_clone()
    }

    /// There is nothing left for it to do.
    pub fn dismiss(mut self) {
        if !self.has_folder && self.tell("").is_ok() {
            *SPARE.lock() = Some(self);
        } else {
            self.shell.start_kill().ok();
        }
    }
}
