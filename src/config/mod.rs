//! `openclaw.json`, read into a validated, immutable snapshot.

mod finding;
mod home;
mod secret;
mod snapshot;

pub use finding::{ConfigError, Finding, Severity};
pub use home::Home;
pub use secret::Secret;
pub use snapshot::*;
