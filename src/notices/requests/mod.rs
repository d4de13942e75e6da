//! Requests, from their arrival to their outcome.

use crate::domain::*;

notices! {
    pub enum RequestNotice {
        PassedOn { from: AgentId, to: AgentId, why: String },
    }
}
