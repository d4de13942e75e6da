//! Every test, in one binary. Modules are named after the behaviour that they show.

mod agent_commands;
mod chat;
mod config;
mod mcp_servers;
mod memory_notes;
mod model;
mod outside_agents;
mod policy;
mod role_rules;
mod rooms;
mod routing;
mod sandbox_limits;
mod simulation;
mod support;
mod tool_invocation;
mod web_pages;
mod workspace_files;
