//! The source tree, the docs and the examples.

mod architecture;
pub mod examples;
mod manual;
mod teams;
