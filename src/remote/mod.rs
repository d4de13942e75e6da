//! Agents on other machines. The ledger's tickets are the queue, and the service leases them to workers, which run
//! [`crate::turn::work`] and send each of its commands back. NATS carries the calls, and its object store the files.
//!
//! Every call can be repeated and nothing lasting is kept in NATS, so any of the three may restart at any time.

mod link;
pub mod protocol;
mod service;
mod transfers;
mod worker;

pub use link::LinkError;
pub use service::{Broker, RemoteAgent, WorkerStatus};
pub use worker::Worker;
