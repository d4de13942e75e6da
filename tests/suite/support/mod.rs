//! What tests and benchmarks share: fakes of the outside world, and a way to drive the binary.
pub mod model;
mod model_answer;
mod model_request;
pub mod chat;
pub mod model_apis;
