//! The small languages inside a workflow file. Everything here is pure.

pub mod condition;
pub mod pipeline;
pub mod reference;
pub mod shell;
