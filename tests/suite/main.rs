//! Every test, in one binary. Modules are named after the behaviour that they show.

mod chat;
mod config;
mod memory_notes;
mod model;
mod policy;
mod agent_commands;
mod chat_markdown;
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
