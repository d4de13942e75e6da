//! The hub: folders of Markdown files that agents share only when a person says so.

mod board;
mod command;

pub use board::{Board, FileInfo, HubError, file_name};
pub use command::{HubCommand, Next, Seat, Template};
