//! What the two ways of reaching a server have in common.

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::adapters::rpc;

/// Why a request has no result.
pub(super) enum Fault {
    /// It surely did not run.
    Undelivered(String),
    /// It may have run.
    Lost(String),
    /// The server answered with an error.
    Refused(String),
    /// It was turned away, in a manner that may mean that the whole session is over.
    Rejected(String),
}

impl Fault {
    pub fn why(self) -> String {
        let (Self::Undelivered(why) | Self::Lost(why) | Self::Refused(why) | Self::Rejected(why)) = self;
        why
    }
}

/// Dropping it ends the session.
#[async_trait]
pub(super) trait Transport: Send + Sync {
    /// Sends the request with this id, and waits for the message that answers it.
    async fn exchange(&self, id: u64, request: &Value) -> Result<Value, Fault>;

    /// Ends the greeting with `initialized`, once the server has chosen a `version` of the protocol.
    async fn begin(&mut self, version: &str, initialized: &Value) -> Result<(), Fault>;

    /// Sends a notification without waiting.
    fn notify(&self, notification: Value);
}

/// What has happened to a session while nobody was asking.
#[derive(Default)]
pub(super) struct News {
    pub tools_changed: AtomicBool,
    pub ended: AtomicBool,
}

impl News {
    /// Takes a message that answers no request of ours, and gives the reply to it if one is pending.
    pub fn hear(&self, message: &Value) -> Option<Value> {
        match (message["method"].as_str()?, message.get("id")) {
            ("ping", Some(_)) => Some(rpc::answer(message, json!({}))),
            (_, Some(_)) => Some(rpc::not_offered(message)),
            (method, None) => {
                self.tools_changed
                    .fetch_or(method == "notifications/tools/list_changed", Ordering::Relaxed);
                None
            }
        }
    }
}
