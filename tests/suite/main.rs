//! Every test, in one binary. Modules are named after the behaviour that they show.

mod chat;
mod config;
mod memory_notes;
mod model;
mod policy;
mod rooms;
mod routing;
mod sandbox_limits;
mod simulation;
mod support;
mod web_pages;
mod workspace_files;
