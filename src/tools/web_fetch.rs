//! `web_fetch`: a page as text.

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Scope, Tool, Unlisted};
use crate::{
    domain::{ToolOutput, text},
    web,
};

pub struct WebFetch;

#[async_trait]
impl Tool for WebFetch {
    fn name(&self) -> &str {
        "web_fetch"
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        let properties = json!({"url": {"type": "string"}, "offset": {"type": "integer"}});
        Ok(Offer::new("Read a web page as text.", properties, &["url"]))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[("maxChars", Unlisted::Taken), ("extractMode", Unlisted::Taken)])
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let (rules, offset) = (&scope.config.web_fetch, args.number("offset")?.unwrap_or(0));
        let size =
            args.number("maxChars")?.map_or(rules.max_chars, |asked| rules.max_chars.min(asked.max(100) as usize));
        let page = web::fetch(rules, &args.text("url")?).await.map_err(|error| error.to_string())?;
        let shown = text::page(&page, offset as usize, size);
        Ok(ToolOutput::Text(if shown.is_empty() { "[no text]".into() } else { shown }))
    }
}
