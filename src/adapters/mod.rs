//! Everything that speaks another system's protocol: model APIs, chat platforms, MCP servers, other agents and the web.

pub mod channels;
pub mod mcp;
pub mod model;
pub mod outside;
mod rpc;
pub mod web;
