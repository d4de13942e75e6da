//! The source tree, the docs and the examples.

mod architecture;
mod catalogues;
pub mod examples;
mod manual;
mod teams;
