//! `tasks`: a session's own tasks.

use async_trait::async_trait;
use serde_json::json;

use super::{
    Args, Offer, Outcome, Scope, Tool, Unlisted,
    delegation::{only_asks, works_alone},
};
use crate::{
    config::workflow_files,
    domain::{Action, TaskId, ToolOutput},
    prompts::page,
};

pub struct Tasks;
super::register!(Tasks, "tasks", order: 40, groups: ["sessions", "openclaw"]);

#[async_trait]
impl Tool for Tasks {
    fn name(&self) -> &str {
        "tasks"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        if (works_alone(scope) || only_asks(scope)) && workflow_files(&scope.config.home.workflows()).is_empty() {
            return Err(page!("tools/refusals").fill("no tasks to give", &[("agent", &scope.agent.id)]));
        }
        let properties = json!({
            "action": {"type": "string", "enum": ["list", "show", "cancel"]},
            "id": {"type": "string"},
            "offset": {"type": "integer"},
        });
        Ok(Offer::from_page(page!("tools/tasks"), properties, &["action"]))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[
            ("taskId", Unlisted::Means("id")),
            ("target", Unlisted::Means("id")),
            ("sessionKey", Unlisted::Means("id")),
            ("recentMinutes", Unlisted::Taken),
        ])
    }

    async fn call(&self, _: &Scope, args: Args) -> Outcome {
        let id = || {
            args.text("id")?
                .trim()
                .parse::<TaskId>()
                .map_err(|error| error.to_string())
        };
        Ok(ToolOutput::Action(match args.text("action")?.as_str() {
            "list" => Action::ListTasks,
            "show" => Action::ShowTask {
                id: id()?,
                offset: args.number("offset")?.unwrap_or(0) as usize,
            },
            "cancel" => Action::CancelTask(id()?),
            _ => return Err(page!("tools/refusals").part("tasks action").into()),
        }))
    }
}
