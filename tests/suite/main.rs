//! Every test, in one binary. Modules are named after the behaviour that they show.

mod chat_markdown;
mod memory_notes;
mod model;
mod sandbox_limits;
mod simulation;
mod support;
mod web_pages;
mod workspace_files;
mod rooms;
mod config;
mod policy;
mod routing;
mod chat;
mod model;
