//! What tests and benchmarks share: fakes of the outside world, and a way to drive the binary.
pub mod chat;
pub mod config;
pub mod desk;
mod http;
pub mod model;
mod model_answer;
pub mod model_apis;
mod model_request;
mod process;
pub mod service;
mod team;
pub mod tree;
