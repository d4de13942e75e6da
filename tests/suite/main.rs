//! Every test, in one binary. Modules are named after the behaviour that they show.

mod agent_commands;
mod chat;
mod config;
mod budgets;
mod delegation;
mod failing_models;
mod long_conversations;
mod mcp_servers;
mod memory_notes;
mod model;
mod outside_agents;
mod policy;
mod reaping;
mod recovery;
mod role_rules;
mod rooms;
mod routing;
mod sandbox_limits;
mod simulation;
mod storage;
mod supervision;
mod support;
mod teams;
mod tool_invocation;
mod web_pages;
mod workspace_files;
