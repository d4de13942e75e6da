//! A tool called by an operator instead of a model.

use tokio::sync::oneshot;

use super::Runtime;
use crate::{
    domain::*,
    ledger::{self, Invoked, LedgerError, briefing},
    store::tables::SESSIONS,
    tools::{self, Scope, Toolbox},
    turn::Invocation,
    workspace::Workspace,
};

#[derive(Debug, thiserror::Error)]
pub enum InvokeError {
    /// There is no such agent or tool, or the policy does not allow it.
    #[error("{0}")]
    Unavailable(String),
    #[error("this call needs an operator's approval, which can only be given in a chat: {0}")]
    NeedsApproval(String),
    /// The tool refused its arguments, or ran and failed.
    #[error("{0}")]
    Failed(String),
    #[error("request {0} was stopped, and the call may or may not have taken effect")]
    Stopped(RequestId),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

impl Runtime {
    /// Calls a tool as the session's agent would in an operator's direct chat, under the same policy. A call that is
    /// refused opens no request. Dropping the future stops the call.
    pub async fn invoke(&self, session: SessionKey, call: ToolCall) -> Result<Invoked, InvokeError> {
        let scope = self.scope_of(session)?;
        if !scope.config.gateway.tools.permits(&call.name) {
            return Err(InvokeError::Unavailable(format!(
                "gateway.tools does not allow {}",
                text::clip(&call.name, 80)
            )));
        }
        let remote = if call.name.contains("__") {
            tools::mcp_tools(&scope).await
        } else {
            Vec::new()
        };
        let toolbox = Toolbox::new(&scope, self.0.services.tools.iter().cloned().chain(remote));
        let refusal = if toolbox.has(&call.name) {
            InvokeError::Failed
        } else {
            InvokeError::Unavailable
        };
        let (tool, args) = toolbox.prepare(&call).map_err(refusal)?;
        if let Some(question) = tool.approval(&scope, &args) {
            return Err(InvokeError::NeedsApproval(scope.config.redact(&question.to_string())));
        }
        let (reply, result) = oneshot::channel();
        let own = SessionKey::new(&scope.agent.id, format_args!("invoke:{}", uuid::Uuid::new_v4()));
        let (key, origin, named) = (own.clone(), scope.origin.clone(), scope.session.clone());
        let invocation = Invocation {
            scope,
            call: Ok((tool, args)),
            reply,
        };
        let offered = self.0.services.invocations.offer(own.clone(), invocation);
        let open = move |txn: &mut ledger::Txn| ledger::invocations::open(txn, origin, &key, named, &call);
        let request = self.ledger().apply(open).await?;
        // A request that is cancelled while it is queued never gets a turn, so nothing else would end the wait.
        let withdraw = async {
            _ = self.outcome(request).await;
            drop(offered);
            std::future::pending().await
        };
        let result = tokio::select! {
            result = result => result,
            never = withdraw => never,
        };
        if let Ok(result) = result {
            return result.map_err(InvokeError::Failed);
        }
        self.ledger()
            .apply(move |txn| ledger::invocations::close(txn, &own))
            .await?;
        Err(InvokeError::Stopped(request))
    }

    fn scope_of(&self, session: SessionKey) -> Result<Scope, InvokeError> {
        let (config, id) = (self.config(), session.agent());
        let unknown = || InvokeError::Unavailable(briefing::no_such_agent(&config, id.as_str()));
        let agent = config.agents.get(&id).ok_or_else(unknown)?.clone();
        if agent.remote && !self.rehearses() {
            return Err(InvokeError::Unavailable(format!(
                "{id} is remote, so its tools run only in its own turns"
            )));
        }
        let session = session.for_rehearsal(self.rehearses());
        let known = SESSIONS
            .get(self.ledger().store(), &session)
            .map_err(LedgerError::from)?;
        let session_kind = known.as_ref().map_or(SessionKind::Named, Session::kind);
        let delegated = known.as_ref().is_some_and(|known| known.owner.is_some());
        let rehearsal = known.map_or(self.rehearses(), |known| known.rehearsal);
        let origin = Origin {
            unattended: true,
            ..Origin::operator(Address::api(session.as_str()), rehearsal)
        };
        let workspace = Workspace::open(&config, &agent, &origin, delegated);
        let workspace = workspace.map_err(|error| InvokeError::Failed(error.to_string()))?;
        let blobs = self.blobs().clone();
        Ok(Scope {
            config,
            agent,
            origin,
            session,
            job: None,
            session_kind,
            delegated,
            reports: false,
            workspace,
            blobs,
            received: Vec::new(),
        })
    }
}
