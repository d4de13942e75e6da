//! `workflow`: starts a run with the agent's own rights.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Args, Offer, Outcome, Scope, Tool, workflow_list::about};
use crate::{
    config::workflow_files,
    domain::{Action, Run, Source, Starter, ToolOutput},
    prompts::{Page, page},
};

const PAGE: Page = page!("tools/workflow");
/// Names that the description lists.
const LISTED: usize = 30;

pub struct Workflow;
super::register!(Workflow, "workflow", order: 140, groups: ["automation", "plugins"]);

#[async_trait]
impl Tool for Workflow {
    fn name(&self) -> &str {
        "workflow"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        let files = workflow_files(&scope.config.home.workflows());
        if files.is_empty() {
            return Err(page!("tools/refusals").part("no workflows").into());
        }
        let offer = Offer::from_page(
            PAGE,
            json!({"name": {"type": "string"}, "args": {"type": "object"}}),
            &["name"],
        );
        let lines = files
            .iter()
            .take(LISTED)
            .map(|(name, path)| format!("{name}: {}", about(PAGE, path)));
        Ok(lines.fold(offer, |offer, line| offer.and(line.trim_end_matches([':', ' ']))))
    }

    async fn call(&self, _: &Scope, args: Args) -> Outcome {
        let given = match args.get("args") {
            Some(Value::String(json)) => Args::parse(json)?.0,
            Some(value) => value
                .as_object()
                .ok_or(page!("tools/refusals").part("bad args"))?
                .clone(),
            None => Default::default(),
        };
        Ok(ToolOutput::Action(Action::Run(
            Run::new(Source::File(args.text("name")?), given, Starter::Agent).into(),
        )))
    }
}
