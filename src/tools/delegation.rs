//! `sessions_spawn` and `sessions_send`. They only read their arguments: the ledger decides.

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Scope, Tool, handover::pin};
use crate::{
    domain::{Action, AgentId, Delegation, SessionKey, Target, ToolOutput, text},
    policy,
};

pub struct Spawn;

#[async_trait]
impl Tool for Spawn {
    fn name(&self) -> &str {
        "sessions_spawn"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        let agents = policy::peers(&scope.config, &scope.agent).spawnable;
        if agents.is_empty() {
            return Err(format!("{}'s subagents.allowAgents allows no agent.", scope.agent.id));
        }
        let mut description = "Give a self-contained task to an agent. Ends your turn (unless more=true); the results \
                               wake you, so never poll. Spawn parallel tasks in one reply."
            .to_string();
        for (id, purpose) in &agents {
            description.extend(purpose.iter().map(|purpose| format!("\n{id}: {}", text::one_line(purpose, 200))));
        }
        let properties = json!({
            "agentId": {"type": "string", "enum": Vec::from_iter(agents.iter().map(|(id, _)| id))},
            "task": {"type": "string"},
            "label": {"type": "string"},
            "files": {"type": "array", "items": {"type": "string"}, "description": "paths to pass"},
            "runTimeoutSeconds": {"type": "integer"},
            "more": {"type": "boolean"},
        });
        Ok(Offer::new(description, properties, &["agentId", "task"]))
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        // As in OpenClaw, no agent means the caller's own.
        let agent = args.optional("agentId")?.unwrap_or_else(|| scope.agent.id.to_string());
        Ok(ToolOutput::Action(Action::Delegate(Delegation {
            label: args.optional("label")?,
            timeout_seconds: args.number("runTimeoutSeconds")?.filter(|seconds| *seconds > 0),
            more: args.flag("more"),
            files: pin(scope, args.list("files")).await?,
            ..Delegation::new(Target::Spawn(agent), args.text("task")?)
        })))
    }
}

pub struct SendMessage;

#[async_trait]
impl Tool for SendMessage {
    fn name(&self) -> &str {
        "sessions_send"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        let agents = policy::peers(&scope.config, &scope.agent).sendable;
        let mut reach = Vec::from_iter(agents.iter().map(AgentId::as_str));
        if scope.delegated {
            reach.push("your requester");
        }
        let by_id = if reach.is_empty() { String::new() } else { format!(", or ask by agentId: {}", reach.join(", ")) };
        let mut properties = json!({
            "message": {"type": "string"},
            "sessionKey": {"type": "string"},
            "files": {"type": "array", "items": {"type": "string"}},
            "timeoutSeconds": {"type": "integer", "description": "0: want no answer"},
        });
        if !reach.is_empty() {
            properties["agentId"] = json!({"type": "string"});
        }
        let description =
            format!("Continue a task by its sessionKey (rework, missing input){by_id}. The answer wakes you.");
        Ok(Offer::new(description, properties, &["message"]))
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let to = match (args.optional("sessionKey")?, args.optional("agentId")?) {
            (Some(key), _) => Target::Session(
                SessionKey::parse(key.trim())
                    .ok_or("`sessionKey` must look like agent:<id>:…, as in a task's result.")?,
            ),
            (None, Some(agent)) => Target::Agent(agent),
            (None, None) => return Err("Give `agentId` or `sessionKey`.".into()),
        };
        let timeout = args.number("timeoutSeconds")?;
        Ok(ToolOutput::Action(Action::Delegate(Delegation {
            timeout_seconds: timeout.filter(|seconds| *seconds > 0),
            detached: timeout == Some(0),
            files: pin(scope, args.list("files")).await?,
            ..Delegation::new(to, args.text("message")?)
        })))
    }
}
