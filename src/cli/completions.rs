//! `completions`

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Result, output};

pub fn run(shell: Shell) -> Result {
    // The generator panics when it cannot write, so it never gets stdout itself.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "clawcrew", &mut script);
    output::write(&script)
}
