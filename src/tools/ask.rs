//! `ask`: a question for the people in the request's chat. The ledger asks it, and the answer is the call's result.

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Safety, Scope, Tool, Unlisted};
use crate::{
    domain::{Action, Ask, ToolOutput},
    prompts::page,
};

/// A question is one chat message, and its session's rows hold it for as long as it waits.
const MAX_CHARS: usize = 8_000;
const MAX_OPTIONS: usize = 20;

pub struct AskTool;

super::register!(AskTool, "ask", order: 45, groups: ["sessions", "messaging", "openclaw"]);

#[async_trait]
impl Tool for AskTool {
    fn name(&self) -> &str {
        "ask"
    }

    fn offer(&self, _scope: &Scope) -> Result<Offer, String> {
        let properties = json!({
            "question": {"type": "string"},
            "options": {"type": "array", "items": {"type": "string"}},
        });
        Ok(Offer::from_page(page!("tools/ask"), properties, &["question"]))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[
            ("message", Unlisted::Means("question")),
            ("text", Unlisted::Means("question")),
            ("choices", Unlisted::Means("options")),
        ])
    }

    /// It runs alone, since the calls behind it may depend on the answer.
    fn safety(&self, _args: &Args) -> Safety {
        Safety::Repeatable
    }

    async fn call(&self, _scope: &Scope, args: Args) -> Outcome {
        let question = args.text("question")?;
        let options = args.list("options");
        let size: usize = options.iter().chain([&question]).map(|it| it.chars().count()).sum();
        if size > MAX_CHARS || options.len() > MAX_OPTIONS {
            return Err(page!("tools/refusals").fill(
                "long question",
                &[("characters", &MAX_CHARS), ("options", &MAX_OPTIONS)],
            ));
        }
        Ok(ToolOutput::Action(Action::Ask(Ask { question, options })))
    }
}
