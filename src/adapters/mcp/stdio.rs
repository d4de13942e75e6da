//! A server that is a child process.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::transport::{Fault, News, Transport};
use crate::{
    adapters::rpc::{self, Input, Peer},
    sandbox::Process,
};

/// Who waits for the answer to each request; or, once the program has ended, why it did.
type Waiting = Result<HashMap<u64, oneshot::Sender<Value>>, String>;

pub(super) struct Stdio {
    input: Input,
    waiting: Arc<Mutex<Waiting>>,
    /// It holds the process.
    _reader: AbortOnDropHandle<()>,
}

impl Stdio {
    pub fn new(process: Process, news: Arc<News>) -> Self {
        let (peer, waiting) = (Peer::new(process), Arc::new(Mutex::new(Ok(HashMap::new()))));
        let input = peer.input.clone();
        Self {
            input,
            _reader: AbortOnDropHandle::new(tokio::spawn(read(peer, waiting.clone(), news))),
            waiting,
        }
    }
}

async fn read(mut peer: Peer, waiting: Arc<Mutex<Waiting>>, news: Arc<News>) {
    let why = loop {
        let message = match peer.receive().await {
            Ok(message) => message,
            Err(why) => break why,
        };
        let asker = rpc::answered(&message).and_then(|id| waiting.lock().as_mut().ok()?.remove(&id));
        if let Some(asker) = asker {
            asker.send(message).ok();
        } else if let Some(reply) = news.hear(&message) {
            peer.input.send(&reply);
        }
    };
    news.ended.store(true, Ordering::Relaxed);
    *waiting.lock() = Err(why);
}

#[async_trait]
impl Transport for Stdio {
    async fn exchange(&self, id: u64, request: &Value) -> Result<Value, Fault> {
        let (asker, answer) = oneshot::channel();
        match &mut *self.waiting.lock() {
            Ok(waiting) => {
                // A cancelled request is never answered.
                waiting.retain(|_, asker| !asker.is_closed());
                waiting.insert(id, asker);
            }
            Err(why) => return Err(Fault::Undelivered(why.clone())),
        }
        self.input.send(request);
        answer
            .await
            .map_err(|_| Fault::Lost(self.waiting.lock().as_ref().err().cloned().unwrap_or_default()))
    }

    async fn begin(&mut self, _version: &str, initialized: &Value) -> Result<(), Fault> {
        self.input.send(initialized);
        Ok(())
    }

    fn notify(&self, notification: Value) {
        self.input.send(&notification);
    }
}
