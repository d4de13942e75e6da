//! Searching the web through a provider that the config names.

mod apis;
mod duckduckgo;

use std::{sync::Arc, time::Duration};

use reqwest::StatusCode;
use serde::Deserialize;

use crate::{
    config::{SearchEngine, SearchProvider, WebSearch},
    convert::Cache,
    domain::text,
    encoding,
    net::{self, NetError},
};

const MAX_ANSWER_BYTES: usize = 4 << 20;
const MAX_SNIPPET_CHARS: usize = 500;

static FOUND: Cache<(Vec<SearchProvider>, Query), Vec<Hit>> = Cache::new(2 << 20, |hits| {
    hits.iter()
        .map(|hit| hit.title.len() + hit.url.len() + hit.snippet.len())
        .sum()
});

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub words: String,
    pub count: usize,
    pub freshness: Option<Freshness>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Freshness {
    // The other names are Brave's, which OpenClaw takes too.
    #[serde(alias = "pd")]
    Day,
    #[serde(alias = "pw")]
    Week,
    #[serde(alias = "pm")]
    Month,
    #[serde(alias = "py")]
    Year,
}

#[derive(Debug, Default)]
pub struct Hit {
    pub title: String,
    pub url: String,
    pub snippet: String,
    /// As the provider writes it, or empty.
    pub published: String,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Net(#[from] NetError),
    #[error("it answered {0}: {1}")]
    Status(StatusCode, String),
    #[error("it asks for proof that a person is searching")]
    BotCheck,
    #[error("its answer holds no list of results: {0}")]
    Unexpected(String),
    #[error("its engines failed: {0}")]
    Engines(String),
}

/// The results of the first provider that answers; or what each did instead, which may quote a key.
pub async fn search(rules: &WebSearch, query: Query) -> Result<Arc<Vec<Hit>>, String> {
    let providers = rules.providers.as_ref()?;
    let first = async {
        let mut failures = Vec::new();
        for provider in providers {
            match ask(provider, &query, rules.timeout).await {
                Ok(hits) => return Ok(hits),
                Err(failure) => failures.push(explain(provider.engine, &failure)),
            }
        }
        Err(failures.join("\n"))
    };
    FOUND
        .get((providers.clone(), query.clone()), rules.cache_life, first)
        .await
}

async fn ask(provider: &SearchProvider, query: &Query, timeout: Duration) -> Result<Vec<Hit>, Failure> {
    let request = apis::request(net::client(&provider.base_url)?, provider, query).timeout(timeout);
    let mut response = request.send().await.map_err(NetError::from)?;
    let body = net::read_up_to(&mut response, MAX_ANSWER_BYTES)
        .await
        .map_err(NetError::from)?;
    let body = encoding::decode(&body);
    // Before anything is cut short, since a part of a key would not be recognised later.
    let key = provider.key.as_ref().filter(|key| key.is_worth_hiding());
    let body = key.map_or_else(|| body.to_string(), |key| key.redact(&body));
    if !response.status().is_success() {
        return Err(Failure::Status(response.status(), text::one_line(&body, 300)));
    }
    let (engine, count) = (provider.engine, query.count);
    let read = tokio::task::spawn_blocking(move || {
        let hits = if engine == SearchEngine::DuckDuckGo {
            duckduckgo::hits(&body)?
        } else {
            apis::hits(engine, &body)?
        };
        Ok(Vec::from_iter(
            hits.into_iter()
                .filter(|hit| hit.url.starts_with("http"))
                .take(count)
                .map(tidy),
        ))
    });
    read.await.map_err(|crash| Failure::Unexpected(crash.to_string()))?
}

fn tidy(hit: Hit) -> Hit {
    Hit {
        title: text::one_line(&hit.title, 200),
        url: text::one_line(&hit.url, 2000),
        snippet: text::one_line(&hit.snippet, MAX_SNIPPET_CHARS),
        published: text::one_line(
            hit.published
                .split_once("T")
                .filter(|(day, _)| day.len() == 10)
                .map_or(&hit.published, |it| it.0),
            40,
        ),
    }
}

fn explain(engine: SearchEngine, failure: &Failure) -> String {
    let status = if let Failure::Status(status, _) = failure {
        status.as_u16()
    } else {
        0
    };
    let advice = match (engine, engine.key_variable(), status) {
        (SearchEngine::DuckDuckGo, ..) => " It is used when no search key is set, limits programs, and cannot be \
                                           reached from mainland China. An operator can set BOCHA_API_KEY (it works \
                                           there), BRAVE_API_KEY, TAVILY_API_KEY or SEARXNG_BASE_URL."
            .into(),
        (SearchEngine::Searxng, _, 403) => " An operator must add json to search.formats in its settings.yml.".into(),
        (_, _, 429) => " Wait before the next search; if it goes on, the plan's quota is used up.".into(),
        (_, Some(variable), 400..500) => format!(" An operator should check the key ({variable}) and its account."),
        _ => String::new(),
    };
    format!(
        "The search with {} failed: {}.{advice}",
        engine.name(),
        failure.to_string().trim_end_matches('.')
    )
}
