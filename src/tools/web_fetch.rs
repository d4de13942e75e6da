//! `web_fetch`: a page or a document as text.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Scope, Tool, Unlisted, blocking};
use crate::{
    adapters::web::{self, FetchError},
    convert::{Cache, Paged},
    domain::{SessionKey, ToolOutput},
    pictures,
    prompts::page,
};

const KEPT_FOR: Duration = Duration::from_secs(15 * 60);

/// What each session last fetched from each URL, for its later pages.
static FETCHED: Cache<(SessionKey, String), Paged> = Cache::new(32 << 20, Paged::bytes);

pub struct WebFetch;
super::register!(WebFetch, "web_fetch", order: 120, groups: ["web", "openclaw"]);

#[async_trait]
impl Tool for WebFetch {
    fn name(&self) -> &str {
        "web_fetch"
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        let properties = json!({"url": {"type": "string"}, "offset": {"type": "integer"}});
        Ok(Offer::from_page(page!("tools/web_fetch"), properties, &["url"]))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[("maxChars", Unlisted::Taken), ("extractMode", Unlisted::Taken)])
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let (rules, offset) = (&scope.config.web_fetch, args.number("offset")?.unwrap_or(0));
        let size = args
            .number("maxChars")?
            .map_or(rules.max_chars, |asked| rules.max_chars.min(asked.max(100) as usize));
        let url = args.text("url")?;
        let key = (scope.session.clone(), url.clone());
        // Whoever starts again wants to see the page as it is now.
        if offset == 0 {
            FETCHED.forget(&key);
        }
        let fetched = FETCHED
            .get(key, KEPT_FOR, async { web::fetch(rules, &url).await.map(Paged::new) })
            .await;
        match fetched {
            Ok(text) => Ok(ToolOutput::Text(text.page(offset as usize, size))),
            Err(FetchError::Picture(content)) => {
                blocking(scope, |workspace, blobs| {
                    pictures::keep(workspace, blobs, String::new(), "web", &[content])
                })
                .await
            }
            Err(error) => Err(error.to_string()),
        }
    }
}
