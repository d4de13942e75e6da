//! The log, on stderr.

use std::io::{self, IsTerminal, Write, stderr};

use parking_lot::RwLock;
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
    let targets = Targets::new()
        .with_target("clawcrew", level)
        .with_default(level.min(LevelFilter::WARN));
    // These warn with the URLs and the words of servers. We report their failures ourselves.
    let targets = targets
        .with_target("async_nats", LevelFilter::OFF)
        .with_target("rmcp", LevelFilter::OFF);
    let colour = is_service && stderr().is_terminal() && super::output::colour_allowed();
    let lines = fmt::layer()
        .with_writer(|| Sink)
        .with_ansi(colour)
        .with_target(false)
        .log_internal_errors(false);
    Ok(tracing_subscriber::registry().with(lines).with(targets).try_init()?)
}

type Reader = Box<dyn Fn(&str) + Send + Sync>;

static DIVERTED: RwLock<Option<Reader>> = RwLock::new(None);

/// Lasts until it is dropped.
pub struct Diversion;

/// Hands lines that would go to the terminal to whoever draws on it.
pub fn divert(reader: impl Fn(&str) + Send + Sync + 'static) -> Diversion {
    if stderr().is_terminal() {
        *DIVERTED.write() = Some(Box::new(reader));
    }
    Diversion
}

impl Drop for Diversion {
    fn drop(&mut self) {
        *DIVERTED.write() = None;
    }
}

/// It is given each line in one write.
struct Sink;

impl Write for Sink {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let redacted = crate::config::redact_log_line(&String::from_utf8_lossy(line));
        match &*DIVERTED.read() {
            Some(reader) => reader(redacted.trim_end()),
            None => stderr().write_all(redacted.as_bytes())?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
