//! The loop of prompt, model and tools.

mod failing_models;
mod imperfect;
mod jobs;
mod long_conversations;
mod pictures;
