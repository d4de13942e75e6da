//! The command line.

mod commands;
mod terminal_chat;
