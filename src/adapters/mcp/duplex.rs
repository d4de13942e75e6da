//! The transports on which all of a server's messages come in one stream: a child process, and the SSE transport of
//! revision 2024-11-05. rmcp has dropped the second, and would start a process without our launch rules.

use std::{future::ready, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use reqwest::Method;
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{
    endpoint::Endpoint,
    events::Events,
    wire::{self, Fault, Signals},
};
use crate::{
    adapters::rpc::{self, Peer},
    sandbox::Process,
};

type Sending = BoxFuture<'static, Result<(), Fault>>;

/// Dropping it ends the process or the stream.
pub(super) struct Duplex {
    send: Box<dyn Fn(Value) -> Sending + Send>,
    incoming: mpsc::Receiver<ServerJsonRpcMessage>,
    signals: Arc<Signals>,
    _reader: AbortOnDropHandle<()>,
}

enum Source {
    Process(Box<Peer>),
    Stream(Box<Events>),
}

impl Source {
    /// The next messages, or why there will be no more.
    async fn next(&mut self) -> Result<Vec<Value>, String> {
        match self {
            Self::Process(peer) => Ok(vec![peer.receive().await?]),
            Self::Stream(events) => {
                let event = events.next().await?.ok_or("its stream ended")?;
                Ok(rpc::messages(event.data.unwrap_or_default().as_bytes()))
            }
        }
    }
}

impl Duplex {
    pub fn stdio(process: Process, signals: Arc<Signals>) -> Self {
        let peer = Peer::new(process);
        let input = peer.input.clone();
        Self::new(Source::Process(Box::new(peer)), signals, move |message| {
            input.send(&message);
            ready(Ok(())).boxed()
        })
    }

    pub async fn sse(endpoint: Arc<Endpoint>, signals: Arc<Signals>) -> Result<Self, Fault> {
        let response = endpoint.send(endpoint.request(Method::GET, &endpoint.url)).await?;
        if !Events::are_in(&response) {
            return Err(Fault::Rejected("its response is not a stream of events".into()));
        }
        let base = response.url().clone();
        let mut events = Events::new(response);
        let address = loop {
            let event = events.next().await.map_err(Fault::Lost)?;
            let event = event.ok_or_else(|| Fault::Lost("its stream names no address for messages".into()))?;
            if event.event.as_deref() == Some("endpoint") {
                break base.join(&event.data.unwrap_or_default()).ok();
            }
        };
        // Its headers and its token would go along.
        let elsewhere = || Fault::Refused("it wants its messages sent to another host than that of its url".into());
        let address = address
            .filter(|address| address.origin() == base.origin())
            .ok_or_else(elsewhere)?;
        Ok(Self::new(Source::Stream(Box::new(events)), signals, move |message| {
            let request = endpoint.request(Method::POST, address.as_str()).json(&message);
            let endpoint = endpoint.clone();
            async move { endpoint.send(request).await.map(drop) }.boxed()
        }))
    }

    fn new(source: Source, signals: Arc<Signals>, send: impl Fn(Value) -> Sending + Send + 'static) -> Self {
        let (sender, incoming) = mpsc::channel(1);
        let reader = tokio::spawn(read(source, sender, signals.clone()));
        Self {
            send: Box::new(send),
            incoming,
            signals,
            _reader: AbortOnDropHandle::new(reader),
        }
    }
}

async fn read(mut source: Source, sender: mpsc::Sender<ServerJsonRpcMessage>, signals: Arc<Signals>) {
    loop {
        let messages = match source.next().await {
            Ok(messages) => messages,
            Err(why) => return signals.end(why),
        };
        for message in messages.into_iter().filter_map(wire::read) {
            sender.send(message).await.ok();
        }
    }
}

impl Transport<RoleClient> for Duplex {
    type Error = Fault;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Fault>> + Send + 'static {
        match self.signals.why_ended() {
            Some(why) => ready(Err(Fault::Undelivered(why.clone()))).boxed(),
            None => (self.send)(json!(message)),
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}
