//! What tests and benchmarks share: fakes of the outside world, and a way to drive the binary.
pub mod chat;
pub mod desk;
pub mod model;
mod model_answer;
pub mod model_apis;
mod model_request;
mod http;
pub mod service;
mod team;
pub mod config;
