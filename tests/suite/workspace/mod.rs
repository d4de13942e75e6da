//! An agent's files.

mod files;
mod notes;
mod projects;
