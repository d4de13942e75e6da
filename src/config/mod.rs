//! `openclaw.json`, read into a validated, immutable snapshot.

mod home;
mod secret;
mod snapshot;

pub use home::Home;
pub use secret::Secret;
pub use snapshot::*;
