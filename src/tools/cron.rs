//! `cron`: schedules whose results go to the chat at hand.

use async_trait::async_trait;
use serde_json::{Map, json};

use super::{Args, Offer, Outcome, Scope, Tool, Unlisted};
use crate::{domain::*, prompts::page};

pub struct Cron;
super::register!(Cron, "cron", order: 130, groups: ["automation", "openclaw"]);

#[async_trait]
impl Tool for Cron {
    fn name(&self) -> &str {
        "cron"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        // Scheduled work is a task, so it cannot schedule more of itself.
        if scope.delegated || scope.session_kind == SessionKind::Hub {
            return Err(page!("tools/refusals").part("schedules in a task").into());
        }
        if scope.origin.access.reach == Reach::Guest || scope.origin.address.channel == API {
            return Err(page!("tools/refusals").part("schedules need a chat").into());
        }
        let text = json!({"type": "string"});
        let properties = json!({
            "action": {"type": "string", "enum": ["add", "list", "remove", "run"]},
            "task": text, "workflow": text, "cron": text, "every": text, "at": text, "tz": text, "id": text,
        });
        Ok(Offer::from_page(page!("tools/cron"), properties, &["action"]))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[
            ("jobId", Unlisted::Means("id")),
            ("message", Unlisted::Means("task")),
            ("text", Unlisted::Means("task")),
            ("includeDisabled", Unlisted::Taken),
        ])
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let id = || {
            args.text("id")?
                .trim()
                .parse::<ScheduleId>()
                .map_err(|error| error.to_string())
        };
        let action = match args.text("action")?.as_str() {
            "list" => ScheduleAction::List,
            "remove" => ScheduleAction::Remove(id()?),
            "run" => ScheduleAction::Run(id()?),
            "add" => {
                let [cron, every, at, tz] = ["cron", "every", "at", "tz"].map(|name| args.optional(name));
                let run = match args.optional("workflow")? {
                    Some(name) => {
                        crate::policy::may_use_tool(&scope.config, &scope.agent, "workflow", false)
                            .map_err(|refusal| refusal.to_string())?;
                        Run::new(Source::File(name), Map::new(), Starter::Agent)
                    }
                    None => {
                        let source = Source::Message {
                            agent: scope.agent.id.clone(),
                            text: args.text("task")?,
                        };
                        Run::new(source, Map::new(), Starter::Person)
                    }
                };
                ScheduleAction::Add {
                    timing: Timing {
                        cron: cron?,
                        every: every?,
                        at: at?,
                        tz: tz?,
                    },
                    run: run.into(),
                }
            }
            _ => return Err(page!("tools/refusals").part("cron action").into()),
        };
        Ok(ToolOutput::Action(Action::Schedule(action)))
    }
}
