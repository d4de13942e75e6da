//! A coordinator–specialist multi-agent runtime. `docs/architecture.md` is the map of these modules.

pub mod channels;
pub mod config;
pub mod domain;
pub mod workspace;
pub mod model;
pub mod net;
pub mod sandbox;
pub mod mcp;
pub mod outside;
pub mod web;
pub mod policy;
pub mod routing;
