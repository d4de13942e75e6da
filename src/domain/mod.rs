//! The vocabulary that every other module shares: ids, records and effects. No I/O.
//!
//! Most of these types are stored as JSON. A field added later needs `#[serde(default)]`, and a stored name never
//! changes without a migration in `store`.

mod action;
mod background;
mod channel;
mod chat;
mod choices;
mod effect;
mod fairness;
mod files;
mod ids;
mod journal;
mod lease;
mod notice;
mod outbox;
mod plan;
mod project;
mod question;
mod recovery;
mod rehearsal;
mod request;
mod run;
mod schedule;
pub mod schema;
mod session;
mod session_kind;
mod speech;
mod spend;
mod steer;
mod task;
pub mod text;
mod waiting;
mod withheld;

pub use action::*;
pub use background::*;
pub use channel::*;
pub use chat::*;
pub use choices::*;
pub use effect::*;
pub use fairness::*;
pub use files::*;
pub use ids::*;
pub use journal::*;
pub use lease::*;
pub use notice::*;
pub use outbox::*;
pub use plan::*;
pub use project::*;
pub use question::*;
pub use recovery::*;
pub use request::*;
pub use run::*;
pub use schedule::*;
pub use session::*;
pub use session_kind::*;
pub use speech::*;
pub use spend::*;
pub use steer::*;
pub use task::*;
pub use waiting::*;

pub use jiff::Timestamp;

/// Keeps default values out of stored rows.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
