//! What each provider is sent, and where its JSON keeps the results.

use reqwest::{Client, RequestBuilder, header::ACCEPT};
use serde_json::{Value, json};

use super::{Failure, Hit, Query};
use crate::{
    adapters::web::html,
    config::{SearchEngine, SearchProvider, Secret},
    domain::text,
};

pub(super) fn request(client: &Client, provider: &SearchProvider, query: &Query) -> RequestBuilder {
    let Query { words, count, .. } = query;
    let key = provider.key.as_ref().map_or("", Secret::expose);
    let fresh = |names: [&'static str; 4]| query.freshness.map(|freshness| names[freshness as usize]);
    let period = fresh(["day", "week", "month", "year"]);
    let get = |path: &str| {
        client
            .get(format!("{}{path}", provider.base_url))
            .query(&[("q", words)])
            .query(&provider.options)
    };
    let post = |path: &str, mut body: Value| {
        body.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        client
            .post(format!("{}{path}", provider.base_url))
            .bearer_auth(key)
            .json(&body)
    };
    match provider.engine {
        SearchEngine::Brave => get("/res/v1/web/search")
            .query(&[("count", count.to_string().as_str()), ("text_decorations", "false")])
            .query(&[("freshness", fresh(["pd", "pw", "pm", "py"]))])
            .header(ACCEPT, "application/json")
            .header("x-subscription-token", key),
        SearchEngine::Perplexity => post(
            "/search",
            json!({"query": words, "max_results": count, "search_recency_filter": period, "max_tokens_per_page": 256}),
        ),
        SearchEngine::Tavily => post(
            "/search",
            json!({"query": words, "max_results": count, "time_range": period}),
        ),
        SearchEngine::Bocha => {
            let freshness = fresh(["oneDay", "oneWeek", "oneMonth", "oneYear"]).unwrap_or("noLimit");
            post(
                "/v1/web-search",
                json!({"query": words, "count": count, "freshness": freshness, "summary": true}),
            )
        }
        SearchEngine::Searxng => get("/search").query(&[("format", Some("json")), ("time_range", period)]),
        SearchEngine::DuckDuckGo => get("/html/").query(&[("df", fresh(["d", "w", "m", "y"]))]),
    }
}

pub(super) fn hits(engine: SearchEngine, body: &str) -> Result<Vec<Hit>, Failure> {
    let unexpected = || Failure::Unexpected(text::one_line(body, 300));
    let answer: Value = serde_json::from_str(body).map_err(|_| unexpected())?;
    let (list, title, snippet, published) = match engine {
        SearchEngine::Brave => ("/web/results", "title", "description", "page_age"),
        SearchEngine::Perplexity => ("/results", "title", "snippet", "date"),
        SearchEngine::Tavily => ("/results", "title", "content", "published_date"),
        SearchEngine::Bocha => ("/data/webPages/value", "name", "summary", "datePublished"),
        SearchEngine::Searxng | SearchEngine::DuckDuckGo => ("/results", "title", "content", "publishedDate"),
    };
    let Some(results) = answer.pointer(list).and_then(Value::as_array) else {
        // Brave and Bocha leave an empty list out.
        let found_nothing = answer["type"] == "search" || answer["code"] == 200 && answer["data"].is_object();
        return if found_nothing {
            Ok(Vec::new())
        } else {
            Err(unexpected())
        };
    };
    let failed = answer["unresponsive_engines"]
        .as_array()
        .filter(|failed| results.is_empty() && !failed.is_empty());
    if let Some(failed) = failed {
        return Err(Failure::Engines(text::one_line(&json!(failed).to_string(), 300)));
    }
    let plain = |text: &str| {
        if engine == SearchEngine::Brave {
            html::plain_text(text)
        } else {
            text.into()
        }
    };
    Ok(Vec::from_iter(results.iter().map(|result| {
        let field = |name: &str| result[name].as_str().filter(|text| !text.is_empty());
        Hit {
            title: plain(field(title).unwrap_or_default()),
            url: field("url").unwrap_or_default().into(),
            snippet: plain(field(snippet).or(field("snippet")).unwrap_or_default()),
            published: field(published).unwrap_or_default().into(),
        }
    })))
}
