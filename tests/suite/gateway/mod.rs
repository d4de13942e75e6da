//! The HTTP routes.

mod console;
mod openai_endpoint;
pub mod rooms;
pub mod tool_invocation;
mod trust_boundary;
