//! Commands that agents run.

mod background;
mod commands;
mod keys;
mod limits;
