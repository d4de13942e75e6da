//! Who may do what.

pub mod roles;
mod rules;
