//! `message`: a remark or a file for the request's chat, before the answer.

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Scope, Tool, Unlisted, handover::pin};
use crate::{
    domain::{Action, Speech, ToolOutput, is_link, split_media},
    prompts::{Page, page},
};

const PAGE: Page = page!("tools/message");

pub struct Message;
super::register!(Message, "message", order: 50, groups: ["messaging", "openclaw"]);

#[async_trait]
impl Tool for Message {
    fn name(&self) -> &str {
        "message"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        let text = json!({"type": "string"});
        let properties = json!({"action": {"type": "string", "enum": ["send"]}, "message": text, "media": text});
        let offer = Offer::from_page(PAGE, properties, &[]);
        Ok(if scope.delegated {
            offer.and(PAGE.part("in a task"))
        } else {
            offer
        })
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[
            ("attachments", Unlisted::Taken),
            ("caption", Unlisted::Means("message")),
            ("text", Unlisted::Means("message")),
            ("content", Unlisted::Means("message")),
            ("path", Unlisted::Means("media")),
            ("file", Unlisted::Means("media")),
            ("filePath", Unlisted::Means("media")),
            ("asVoice", Unlisted::Only(&["false"])),
            ("silent", Unlisted::Only(&["false"])),
        ])
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        if scope.job.is_none() {
            return Err(page!("tools/refusals").part("message outside a turn").into());
        }
        if args.optional("action")?.is_some_and(|action| action != "send") {
            return Err(page!("tools/refusals").part("message action").into());
        }
        let (text, named) = split_media(&args.optional("message")?.unwrap_or_default());
        let attached = args
            .get("attachments")
            .and_then(|list| list.as_array())
            .into_iter()
            .flatten();
        let attached = attached.map(|it| {
            it["media"]
                .as_str()
                .map(String::from)
                .ok_or(page!("tools/refusals").part("no media"))
        });
        let attached = attached.collect::<Result<Vec<_>, _>>()?;
        let media = [args.list("media"), attached, named.unwrap_or_default()].concat();
        let (links, paths): (Vec<_>, Vec<_>) = media.into_iter().partition(|it| is_link(it));
        let text = [text, links.join("\n")].join("\n").trim().to_string();
        let speech = Speech {
            text,
            files: Some(pin(scope, paths).await?).filter(|files| !files.is_empty()),
        };
        if speech.is_empty() {
            return Err(page!("tools/refusals").part("no message").into());
        }
        Ok(ToolOutput::Action(Action::Remark(speech)))
    }
}
