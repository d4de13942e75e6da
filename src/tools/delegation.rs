//! `sessions_spawn` and `sessions_send`. They only read their arguments: the ledger decides.

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Scope, Tool, Unlisted, handover::pin};
use crate::{
    domain::{Action, AgentId, Delegation, NO_PROJECT, SessionKey, Target, ToolOutput, text},
    policy,
    prompts::{Page, page},
};

const SEND: Page = page!("tools/sessions_send");

pub struct Spawn;
super::register!(Spawn, "sessions_spawn", order: 10, groups: ["sessions", "openclaw"]);

#[async_trait]
impl Tool for Spawn {
    fn name(&self) -> &str {
        "sessions_spawn"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        let agents = policy::peers(&scope.config, &scope.agent).spawnable;
        if agents.is_empty() {
            return Err(page!("tools/refusals").fill("nobody to spawn", &[("agent", &scope.agent.id)]));
        }
        let properties = json!({
            "agentId": {"type": "string", "enum": Vec::from_iter(agents.iter().map(|(id, _)| id))},
            "task": {"type": "string"},
            "label": {"type": "string"},
            "files": {"type": "array", "items": {"type": "string"}},
            "after": {"type": "array", "items": {"type": "string"}},
            "check": {"type": "string"},
            "review": {"type": "string"},
            "runTimeoutSeconds": {"type": "integer"},
            "more": {"type": "boolean"},
        });
        let offer = Offer::from_page(page!("tools/sessions_spawn"), properties, &["agentId", "task"]);
        let purposes = agents
            .iter()
            .filter_map(|(id, it)| Some(format!("{id}: {}", text::one_line(it.as_ref()?, 200))));
        let spawnable = Vec::from_iter(agents.iter().map(|(id, _)| id));
        Ok(with_projects(purposes.fold(offer, Offer::and), scope, &spawnable))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[
            ("taskName", Unlisted::Taken),
            // The ledger says why a project that is not offered cannot be used.
            ("project", Unlisted::Taken),
            ("cleanup", Unlisted::Taken),
            ("runtime", Unlisted::Only(&["subagent"])),
            ("mode", Unlisted::Only(&["run"])),
            ("thread", Unlisted::Only(&["false"])),
            ("sandbox", Unlisted::Only(&["inherit"])),
            ("context", Unlisted::Only(&["isolated"])),
            ("visible", Unlisted::Only(&["false"])),
            ("worktree", Unlisted::Only(&["false"])),
            ("expectsCompletionMessage", Unlisted::Only(&["true"])),
            ("completionTarget", Unlisted::Only(&["parent"])),
            ("timeoutSeconds", Unlisted::Means("runTimeoutSeconds")),
            ("dependsOn", Unlisted::Means("after")),
            ("reviewer", Unlisted::Means("review")),
            ("attachments", Unlisted::Means("files")),
            ("message", Unlisted::Means("task")),
            ("prompt", Unlisted::Means("task")),
        ])
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        // As in OpenClaw, no agent means the caller's own.
        let agent = args.optional("agentId")?.unwrap_or_else(|| scope.agent.id.to_string());
        Ok(ToolOutput::Action(Action::Delegate(Delegation {
            label: args.optional("label")?,
            timeout_seconds: args.number("runTimeoutSeconds")?.filter(|seconds| *seconds > 0),
            more: args.flag("more"),
            project: args.optional("project")?,
            after: args.list("after"),
            check: args.optional("check")?.filter(|check| !means_nothing(check)),
            review: args
                .optional("review")?
                .filter(|name| scope.config.agent(name).is_some() || !means_nothing(name)),
            files: pin(scope, args.list("files")).await?,
            ..Delegation::new(Target::Spawn(agent), args.text("task")?)
        })))
    }
}

/// Some models fill in every argument, and write such a word for one that they do not want.
fn means_nothing(value: &str) -> bool {
    ["none", "never", "no", "null", "n/a", "无"].contains(&value.trim().to_lowercase().as_str())
}

/// Adds `project`, if one of these agents works on one.
fn with_projects(mut offer: Offer, scope: &Scope, spawnable: &[&AgentId]) -> Offer {
    const WORDS: Page = page!("projects");
    let mut names = Vec::new();
    for project in scope.config.projects.iter().filter(|_| !scope.origin.access.is_guest()) {
        let agents = project.agents.iter().filter(|id| spawnable.contains(id));
        let agents = Vec::from_iter(agents.map(AgentId::as_str)).join(", ");
        if agents.is_empty() {
            continue;
        }
        names.push(project.name.as_str());
        offer = offer.and(WORDS.fill("spawn", &[("project", &project.name), ("agents", &agents)]));
        if let Some(check) = &project.check {
            offer = offer.and(WORDS.fill("spawn check", &[("check", &text::one_line(check, 200))]));
        }
    }
    if names.is_empty() {
        return offer;
    }
    names.push(NO_PROJECT);
    let argument = json!({"type": "string", "enum": names, "description": WORDS.part("argument")});
    offer.parameters["properties"]["project"] = argument;
    offer.and(WORDS.part("spawn in general"))
}

/// Whether there is nobody whom the session could give a task or ask.
pub(super) fn works_alone(scope: &Scope) -> bool {
    let peers = policy::peers(&scope.config, &scope.agent);
    !scope.delegated && peers.spawnable.is_empty() && peers.sendable.is_empty()
}

/// Whether it is a task's session that can reach nobody but its requester.
pub(super) fn only_asks(scope: &Scope) -> bool {
    if !scope.delegated {
        return false;
    }
    let peers = policy::peers(&scope.config, &scope.agent);
    let may_spawn = || policy::may_use_tool(&scope.config, &scope.agent, "sessions_spawn", true).is_ok();
    peers.sendable.is_empty() && (peers.spawnable.is_empty() || !may_spawn())
}

pub struct SendMessage;
super::register!(SendMessage, "sessions_send", order: 20, groups: ["sessions", "openclaw"]);

#[async_trait]
impl Tool for SendMessage {
    fn name(&self) -> &str {
        "sessions_send"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        if works_alone(scope) {
            return Err(page!("tools/refusals").fill("nobody to ask", &[("agent", &scope.agent.id)]));
        }
        if only_asks(scope) {
            let properties = json!({
                "agentId": {"type": "string"},
                "message": {"type": "string"},
                "files": {"type": "array", "items": {"type": "string"}},
            });
            return Ok(Offer::new(SEND.part("only asks"), properties, &["message"]));
        }
        let agents = policy::peers(&scope.config, &scope.agent).sendable;
        let mut reach = Vec::from_iter(agents.iter().map(AgentId::as_str));
        if scope.delegated {
            reach.push("your requester");
        }
        let mut properties = json!({
            "message": {"type": "string"},
            "sessionKey": {"type": "string"},
            "files": {"type": "array", "items": {"type": "string"}},
            "timeoutSeconds": {"type": "integer"},
        });
        if reach.is_empty() {
            return Ok(Offer::from_page(SEND, properties, &["message"]));
        }
        properties["agentId"] = json!({"type": "string"});
        Ok(Offer::from_page(SEND, properties, &["message"])
            .and(SEND.fill("by agent", &[("agents", &reach.join(", "))])))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[
            ("agentId", Unlisted::Taken),
            ("sessionKey", Unlisted::Taken),
            ("timeoutSeconds", Unlisted::Taken),
            ("id", Unlisted::Means("sessionKey")),
            ("taskId", Unlisted::Means("sessionKey")),
            ("label", Unlisted::Means("sessionKey")),
            ("task", Unlisted::Means("message")),
        ])
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let to = match (args.optional("sessionKey")?, args.optional("agentId")?) {
            (Some(key), _) => match (key.trim().parse(), SessionKey::parse(key.trim())) {
                (Ok(task), _) => Target::Task(task),
                (_, Some(key)) => Target::Session(key),
                _ => return Err(page!("tools/refusals").part("bad session").into()),
            },
            (None, Some(agent)) => Target::Agent(agent),
            (None, None) => return Err(page!("tools/refusals").part("no target").into()),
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
