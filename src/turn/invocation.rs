//! The turn of an invocation: one call, whose result goes to the caller of `/tools/invoke`.

use std::collections::HashMap;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    Permit, Services, Stop,
    executor::{self, CallSite, Prepared},
};
use crate::{
    domain::*,
    ledger::{self, Claim, Invoked},
    tools::Scope,
};

/// A call whose caller is on the line.
pub struct Invocation {
    pub scope: Scope,
    pub call: Prepared,
    /// Gets the result, or why the tool failed.
    pub reply: oneshot::Sender<Result<Invoked, String>>,
}

/// Invocations whose turns have yet to be claimed, by the session of each.
#[derive(Default)]
pub struct Invocations(Mutex<HashMap<SessionKey, Invocation>>);

/// Withdraws an invocation when dropped, unless its turn has taken it.
pub struct Offered<'a>(&'a Invocations, SessionKey);

impl Invocations {
    pub fn offer(&self, session: SessionKey, invocation: Invocation) -> Offered<'_> {
        self.0.lock().insert(session.clone(), invocation);
        Offered(self, session)
    }

    fn take(&self, session: &SessionKey) -> Option<Invocation> {
        self.0.lock().remove(session)
    }
}

impl Drop for Offered<'_> {
    fn drop(&mut self) {
        self.0.take(&self.1);
    }
}

/// A call runs only while its caller waits. After a restart nobody does, and the caller may have sent it again.
pub(super) async fn drive(services: &Services, claim: Claim) -> Result<(), Stop> {
    let (ledger, session) = (&services.ledger, claim.token.session.clone());
    if let Some(Invocation { scope, call, mut reply }) = services.invocations.take(&session) {
        let site = InvokedCall {
            services,
            claim: &claim,
        };
        let output = tokio::select! {
            biased;
            () = reply.closed() => None,
            output = executor::execute(&site, &scope, call) => Some(output?),
        };
        if let Some(output) = output {
            let finished = ledger.apply(move |txn| ledger::invocations::finish(txn, &claim.token, output));
            _ = reply.send(finished.await?);
            return Ok(());
        }
    }
    Ok(ledger
        .apply(move |txn| ledger::invocations::close(txn, &session))
        .await?)
}

struct InvokedCall<'a> {
    services: &'a Services,
    claim: &'a Claim,
}

#[async_trait]
impl CallSite for InvokedCall<'_> {
    type Halt = Stop;

    /// Its caller was refused if the call needed approval then. The workspace may have changed since.
    async fn admit(&self, question: Option<Notice>) -> Result<(), Stop> {
        question.map_or(Ok(()), |_| Err(Stop::Over))
    }

    async fn slot(&self) -> Result<Permit, Stop> {
        self.services.tool_slot(&self.claim.turn).await
    }

    async fn begin(&self) -> Result<(), Stop> {
        let token = self.claim.token.clone();
        let begun = self
            .services
            .ledger
            .apply(move |txn| ledger::calls::begin_call(txn, &token));
        Ok(begun.await?)
    }

    /// Nobody reads the chat of an invocation.
    async fn announce(&self, change: InstructionChange) -> Result<(), Stop> {
        let agent = &self.claim.session.agent;
        tracing::info!(%agent, "{:?} changed, and any old text is in {}", change.files, change.kept);
        Ok(())
    }
}
