//! Every test, in one binary. Modules are named after the behaviour that they show.

mod simulation;
mod support;
mod chat_markdown;
mod model;
