//! The log, on stderr.

use std::io::{IsTerminal, stderr};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::{Failure, Result};

/// A service says what it does. Other commands have their own output, so they log only errors unless asked.
pub(super) fn start(is_service: bool) -> Result {
    let level = match std::env::var("CLAWCREW_LOG").unwrap_or_default().trim() {
        "" if is_service => LevelFilter::INFO,
        "" => LevelFilter::ERROR,
        level => level
            .parse()
            .map_err(|_| Failure::invalid("CLAWCREW_LOG must be off, error, warn, info, debug or trace"))?,
    };
    // Libraries' own detail may hold headers and URLs, and so secrets.
    let targets = Targets::new().with_target("clawcrew", level).with_default(level.min(LevelFilter::WARN));
    let colour = stderr().is_terminal() && super::output::colour_allowed();
    let lines = fmt::layer().with_writer(stderr).with_ansi(colour).with_target(false).log_internal_errors(false);
    Ok(tracing_subscriber::registry().with(lines).with(targets).try_init()?)
}
