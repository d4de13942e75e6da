//! What ends a command when the service cannot.

use std::{
    env,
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
/// It is told a command's mark, group and sessions, or a temp folder's name; a blank line withdraws them. At the end of
/// the pipe it ends the group and the processes that left it (as `timeout` and `setsid` do), or removes the folder.
const SCRIPT: &str = r#"
while read -r word; do
    case $word in
        "") mark= folder= group= sessions= ;;
        +*) sessions=${word#+} ;;
        *=*) mark=$word ;;
        ./*) folder=$word ;;
        *) group=$word ;;
    esac
done
[ -z "$group" ] || kill -s KILL -- "-$group"
[ -z "$mark" ] || for _ in 1 2 3; do
    strays=$(grep -lsF -e "$mark" /proc/[0-9]*/environ
        grep -lsE "[)] [^Z] [0-9]+ [0-9]+ (${group:-none}|${sessions:-none}) " /proc/[0-9]*/stat)
    [ -n "$strays" ] || break
    for stray in $strays; do stray=${stray#/proc/}; kill -s KILL "${stray%/*}"; done
done
[ -z "$folder" ] || { chmod -R u+rwx "$1/$folder"; rm -rf "$1/$folder"; }
"#;

/// Starting one costs as much as a short command does, so the next command takes over that of the last.
static SPARE: Mutex<Option<Watchdog>> = Mutex::new(None);

/// Dropping it sets it to work.
pub(super) struct Watchdog {
    _shell: Child,
    lifeline: PipeWriter,
}

impl Watchdog {
    pub fn over_command(mark: &str) -> io::Result<Self> {
        Self::over(format!("{MARK}={mark}"))
    }

    /// `temp` lies directly in the system's temp folder.
    pub fn over_folder(temp: &Path) -> io::Result<Self> {
        Self::over(format!(
            "./{}",
            temp.file_name()
                .ok_or(io::ErrorKind::InvalidFilename)?
                .to_string_lossy()
        ))
    }

    fn over(orders: String) -> io::Result<Self> {
        let spare = SPARE.lock().take();
        if let Some(spare) = spare.filter(|spare| spare.tell(&orders).is_ok()) {
            return Ok(spare);
        }
        let (reader, lifeline) = io::pipe()?;
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "clawcrew-watchdog"]).arg(env::temp_dir());
        shell
            .env_clear()
            .envs(environment::inherited().filter(|(name, _)| *name == "PATH"));
        // In a group of its own, it survives a signal to the service's.
        shell
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0);
        let watchdog = Self {
            _shell: shell.spawn()?,
            lifeline,
        };
        watchdog.tell(&orders).map(|()| watchdog)
    }

    pub fn tell(&self, word: &str) -> io::Result<()> {
        (&self.lifeline).write_all(format!("{word}\n").as_bytes())
    }

    /// For a child that reports its own group.
    pub fn line(&self) -> io::Result<PipeWriter> {
        self.lifeline.try_clone()
    }

    /// There is nothing left for it to do.
    pub fn dismiss(self) {
        if self.tell("").is_ok() {
            *SPARE.lock() = Some(self);
        }
    }
}
