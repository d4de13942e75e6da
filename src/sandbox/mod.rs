//! Child processes: what they may reach, which may run at all, and their certain end.

mod allowlist;
mod background;
mod clearance;
mod command;
mod confinement;
mod environment;
mod grants;
pub mod jobs;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unconfined.rs")]
mod kernel;
mod output;
mod process;
mod proxy;
mod temp;
mod tmp_words;
mod watchdog;

use std::io;

pub use allowlist::names_relative_program;
pub use background::Background;
pub use clearance::{Clearance, clear, obstacle};
pub use command::Command;
pub use kernel::can_confine;
pub use output::{Captured, Exit, Limit, Output};
pub use process::{Group, Process};
pub use temp::remove_folder;

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("cannot start {program}: {source}; check that it is installed and that its working folder exists")]
    Start { program: String, source: io::Error },
    #[error("cannot start in {0}: there is no such folder")]
    Folder(std::path::PathBuf),
    #[error("cannot confine the command: {0}")]
    Confine(io::Error),
    #[error("lost track of the command: {0}")]
    Wait(io::Error),
}
