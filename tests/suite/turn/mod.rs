//! The loop of prompt, model and tools.

mod failing_models;
mod jobs;
mod long_conversations;
mod pictures;
