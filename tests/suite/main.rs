//! Every test, in one binary. Modules are named after the behaviour that they show.

mod support;
mod chat_markdown;
mod model;
