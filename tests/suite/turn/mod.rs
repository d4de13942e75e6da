//! The loop of prompt, model and tools.

mod choices;
mod failing_models;
mod imperfect;
mod jobs;
mod long_conversations;
mod passing_on;
mod pictures;
mod shrinking;
