//! A coordinator–specialist multi-agent runtime. `docs/architecture.md` is the map of these modules.

pub mod adapters;
pub mod backup;
pub mod cli;
pub mod clock;
pub mod config;
mod console;
pub mod convert;
pub mod domain;
pub mod encoding;
pub mod gateway;
pub mod hub;
pub mod launch;
pub mod ledger;
pub mod net;
pub mod pictures;
pub mod policy;
pub mod prompts;
pub mod remote;
pub mod routing;
pub mod runtime;
pub mod sandbox;
pub mod search;
pub mod store;
pub mod tools;
pub mod turn;
pub mod workflow;
pub mod workspace;
