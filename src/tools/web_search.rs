//! `web_search`: the title, address and a few lines of each result.

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Scope, Tool};
use crate::{
    adapters::web::search::{Hit, Query, search},
    domain::ToolOutput,
    prompts::{Page, page},
};

const PROMPT: Page = page!("tools/web_search");
const MAX_RESULTS: usize = 10;
const MAX_QUERY_CHARS: usize = 400;

pub struct WebSearch;
super::register!(WebSearch, "web_search", order: 110, groups: ["web", "openclaw"]);

#[async_trait]
impl Tool for WebSearch {
    fn name(&self) -> &str {
        "web_search"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        scope
            .config
            .web_search
            .providers
            .as_ref()
            .map_err(|why| page!("tools/refusals").fill("search is off", &[("why", &why)]))?;
        let properties = json!({
            "query": {"type": "string"},
            "count": {"type": "integer"},
            "freshness": {"type": "string", "enum": ["day", "week", "month", "year"]},
        });
        Ok(Offer::from_page(PROMPT, properties, &["query"]))
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let (rules, words) = (&scope.config.web_search, args.text("query")?.trim().to_owned());
        if words.chars().count() > MAX_QUERY_CHARS {
            return Err(page!("tools/refusals").fill("long query", &[("limit", &MAX_QUERY_CHARS)]));
        }
        let count = args
            .number("count")?
            .filter(|count| *count > 0)
            .map_or(rules.max_results, |count| count as usize);
        let freshness = args
            .optional("freshness")?
            .map(|word| serde_json::from_value(word.to_lowercase().into()));
        let freshness = freshness
            .transpose()
            .map_err(|_| page!("tools/refusals").part("bad freshness"))?;
        let found = search(
            rules,
            Query {
                words,
                count: count.min(MAX_RESULTS),
                freshness,
            },
        )
        .await;
        let hits = found?;
        let entries = Vec::from_iter(hits.iter().zip(1..).map(|(hit, number)| entry(number, hit)));
        Ok(ToolOutput::Text(if entries.is_empty() {
            PROMPT.part("nothing").into()
        } else {
            entries.join("\n\n")
        }))
    }
}

fn entry(
    number: usize,
    Hit {
        title,
        url,
        snippet,
        published,
    }: &Hit,
) -> String {
    let published = if published.is_empty() {
        String::new()
    } else {
        format!(" ({published})")
    };
    format!("{number}. {title}{published}\n{url}\n{snippet}")
        .trim_end()
        .into()
}
