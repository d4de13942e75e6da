//! Workflows: Lobster's file format, and the step engine that runs it on the ledger.

mod engine;
pub mod file;
pub mod lang;
pub mod stages;

pub use engine::{BRIDGE_VARIABLE, OUTCOME_KEY, SOURCE_KEY, call_bridge, drive};
