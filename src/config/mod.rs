//! `openclaw.json`, read into a validated, immutable snapshot.

mod env;
pub mod example;
mod finding;
mod home;
mod known_tools;
mod leftovers;
mod load;
mod names;
mod platform;
mod prices;
mod redaction;
mod secret;
mod secret_parts;
mod snapshot;
mod source;
mod watch;

pub use env::Env;
pub use finding::{ConfigError, Finding, Severity};
pub use home::{Home, WORKFLOW_EXTENSIONS, workflow_files};
pub use known_tools::KnownTool;
pub use leftovers::leftovers;
pub use load::Settings;
pub use names::{bare_id, channel_name, fold, peer_kind, spell_agent_id};
pub use platform::{BotSettings, Feature, Platform};
pub use redaction::{Redact, redact_log_line};
pub use secret::Secret;
pub use secret_parts::{names_credential, secret_parts, without_issuer};
pub use snapshot::*;
pub use watch::{Watch, watch};
