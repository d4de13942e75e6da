//! A coordinator–specialist multi-agent runtime. `docs/architecture.md` is the map of these modules.

pub mod backup;
pub mod channels;
pub mod cli;
pub mod config;
pub mod domain;
pub mod gateway;
pub mod hub;
pub mod ledger;
pub mod mcp;
pub mod model;
pub mod net;
pub mod outside;
pub mod pictures;
pub mod policy;
pub mod prompts;
pub mod remote;
pub mod routing;
mod rpc;
pub mod runtime;
pub mod sandbox;
pub mod store;
pub mod tools;
pub mod turn;
pub mod web;
pub mod workflow;
pub mod workspace;
