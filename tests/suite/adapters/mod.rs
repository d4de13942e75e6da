//! Models, chat platforms, MCP servers, other agents and the web.

mod chat;
mod mcp_over_http;
mod mcp_servers;
mod model;
mod outside_agents;
mod web_pages;
