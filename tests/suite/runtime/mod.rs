//! The service and its actors.

mod remote_agents;
mod serving;
mod supervision;
