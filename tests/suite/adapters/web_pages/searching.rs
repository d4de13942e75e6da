//! `web_search` against a fake of each provider, which refuses what the provider would.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    extract::Query,
    http::{HeaderMap, Method, StatusCode, Uri},
};
use clawcrew::config::SearchEngine;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    gateway::tool_invocation::{invoke, output},
    support::{
        config::{assert_finding, parse_with},
        model::FakeModel,
        service::{Reply, Service, Team},
    },
};

const KEY: &str = "search-key-4711";
const WORDS: &str = "春茶 & \"C++\" #1";
const DUCKDUCKGO: &str = r#"<div id="links" class="results">
  <div class="result results_links result--ad"><a class="result__a" href="https://duckduckgo.com/y.js?u=1">Buy</a></div>
  <div class="result results_links web-result"><div class="links_main result__body">
    <h2 class="result__title"><a rel="nofollow" class="result__a"
      href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fexample.com%2Ftea%3Fa%3D1%26b%3D2&amp;rut=9f">春茶 &amp; <b>tea</b></a></h2>
    <a class="result__snippet" href="//duckduckgo.com/l/?uddg=x">Picked in
      <b>March</b>.</a></div></div>
  <div class="result"><a class="result__a" href="https://example.org/">Second</a></div></div>"#;

/// Every provider, each under its own name as the first part of the path.
struct Providers {
    url: String,
    asked: Arc<Mutex<Vec<String>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Providers {
    fn start() -> Self {
        let (runtime, asked) = (
            tokio::runtime::Runtime::new().unwrap(),
            Arc::new(Mutex::new(Vec::new())),
        );
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, log) = (format!("http://{}", listener.local_addr().unwrap()), asked.clone());
        let serve = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            log.lock().push(uri.path().split('/').nth(1).unwrap().to_owned());
            let query = Query::<HashMap<String, String>>::try_from_uri(&uri).unwrap().0;
            let given = if method == Method::GET {
                json!(query)
            } else {
                serde_json::from_str(&body).unwrap()
            };
            answer(&format!("{method} {}", uri.path()), &headers, &given)
        };
        runtime.spawn(axum::serve(listener, Router::new().fallback(serve)).into_future());
        Self {
            url,
            asked,
            _runtime: runtime,
        }
    }

    /// No provider is left at its real address.
    fn team(&self) -> Team {
        let keyed = ["brave", "tavily", "perplexity", "bocha", "duckduckgo"].into_iter();
        keyed.fold(Team::new(&FakeModel::answering([]), &["main"]), |team, name| {
            team.set(
                &format!("plugins.entries.{name}.config.webSearch.baseUrl"),
                json!(format!("{}/{name}/", self.url)),
            )
        })
    }
}

fn answer(route: &str, headers: &HeaderMap, given: &Value) -> (StatusCode, String) {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let bearer = header("authorization").strip_prefix("Bearer ").unwrap_or_default();
    let words = given["q"].as_str().or(given["query"].as_str()).unwrap();
    let (title, url, text) = ("春茶 & tea", "https://example.com/tea?a=1&b=2", "Picked in\nMarch.");
    let list = |first: Value, title: &str| match words {
        "nothing" | "blocked" => json!([]),
        _ => json!([first, {title: "Second", "url": "https://example.org/"}]),
    };
    let (key, expected, body) = match route {
        "GET /brave/res/v1/web/search" => {
            let hit =
                json!({"title": "春茶 &amp; tea", "url": url, "description": text, "page_age": "2026-03-20T08:00:00"});
            let body = match words {
                "nothing" => json!({"type": "search"}),
                _ => json!({"type": "search", "web": {"results": list(hit, "title")}}),
            };
            let expected = json!({"q": words, "count": "1", "freshness": "pw", "text_decorations": "false"});
            (header("x-subscription-token"), expected, body.to_string())
        }
        "POST /tavily/search" => {
            let hit = json!({"title": title, "url": url, "content": text, "published_date": "2026-03-20"});
            let expected = json!({"query": words, "max_results": 1, "time_range": "week"});
            (bearer, expected, json!({"results": list(hit, "title")}).to_string())
        }
        "POST /perplexity/search" => {
            let hit = json!({"title": title, "url": url, "snippet": text, "date": "2026-03-20"});
            let expected =
                json!({"query": words, "max_results": 1, "search_recency_filter": "week", "max_tokens_per_page": 256});
            (
                bearer,
                expected,
                json!({"id": "1", "results": list(hit, "title")}).to_string(),
            )
        }
        "POST /bocha/v1/web-search" => {
            let hit = json!({"name": title, "url": url, "summary": text, "datePublished": "2026-03-20T08:00:00+08:00"});
            let expected = json!({"query": words, "count": 1, "freshness": "oneWeek", "summary": true});
            (
                bearer,
                expected,
                json!({"code": 200, "data": {"webPages": {"value": list(hit, "name")}}}).to_string(),
            )
        }
        "GET /searxng/search" => {
            let hit = json!({"title": title, "url": url, "content": text, "publishedDate": "2026-03-20T00:00:00"});
            let failed = if words == "blocked" {
                json!([["google", "CAPTCHA"]])
            } else {
                json!([])
            };
            let body = json!({"results": list(hit, "title"), "unresponsive_engines": failed});
            (
                KEY,
                json!({"q": words, "format": "json", "time_range": "week"}),
                body.to_string(),
            )
        }
        "GET /duckduckgo/html/" => {
            let page = match words {
                "nothing" => r#"<div class="no-results">No results.</div>"#,
                "blocked" => r#"<form id="challenge-form"><div class="anomaly-modal__title">Bots?</div></form>"#,
                _ => DUCKDUCKGO,
            };
            (KEY, json!({"q": words, "df": "w"}), page.into())
        }
        _ => return (StatusCode::NOT_FOUND, String::new()),
    };
    match words {
        _ if key != KEY => (
            StatusCode::UNAUTHORIZED,
            json!({"error": format!("{key} is no key")}).to_string(),
        ),
        _ if *given != expected => (StatusCode::UNPROCESSABLE_ENTITY, given.to_string()),
        "portal" => (StatusCode::OK, "<html>Sign in to this network</html>".into()),
        _ => (StatusCode::OK, body),
    }
}

fn search(service: &Service, words: &str) -> Reply {
    invoke(
        service,
        "main",
        "web_search",
        json!({"query": words, "count": 1, "freshness": "week"}),
    )
}

#[test]
fn each_provider_is_chosen_by_its_variable_and_gives_the_same_list() {
    let providers = Providers::start();
    for engine in SearchEngine::ALL {
        let (name, home) = (engine.name(), providers.team().write());
        match engine.key_variable() {
            Some(variable) => drop(home.env(variable, KEY)),
            None if name == "searxng" => drop(home.env("SEARXNG_BASE_URL", &format!("{}/searxng", providers.url))),
            None => {}
        }
        let (service, day) = (home.serve(), if name == "duckduckgo" { "" } else { " (2026-03-20)" });
        let expected = format!("1. 春茶 & tea{day}\nhttps://example.com/tea?a=1&b=2\nPicked in March.");
        assert_eq!(
            [WORDS, WORDS].map(|words| output(search(&service, words))),
            [expected.as_str(); 2]
        );
        assert_eq!(
            std::mem::take(&mut *providers.asked.lock()),
            [name],
            "the second came from the cache"
        );
        assert!(
            output(search(&service, "nothing")).starts_with("Nothing was found"),
            "{name}"
        );
        assert!(
            search(&service, "portal").error(400).contains("no list of results"),
            "{name}"
        );
        if engine.key_variable().is_none() {
            let error = search(&service, "blocked").error(400);
            assert!(
                error.contains("CAPTCHA") || error.contains("proof that a person") && error.contains("BOCHA_API_KEY")
            );
        }
        providers.asked.lock().clear();
    }
}

#[test]
fn only_providers_that_were_not_named_stand_in_for_each_other_and_no_key_is_shown() {
    let providers = Providers::start();
    let team = providers.team().set("tools.web.search.apiKey", json!("wrong-key-0815"));
    let team = team.set("plugins.entries.bocha.config.webSearch.apiKey", json!(KEY));
    assert!(output(search(&team.serve(), WORDS)).contains("example.com/tea"));
    assert_eq!(std::mem::take(&mut *providers.asked.lock()), ["brave", "bocha"]);

    let service = team.set("tools.web.search.provider", json!("brave")).serve();
    for _ in 0..2 {
        let error = search(&service, WORDS).error(400);
        assert!(
            error.contains("401") && error.contains("BRAVE_API_KEY") && !error.contains("0815"),
            "{error}"
        );
    }
    assert_eq!(*providers.asked.lock(), ["brave", "brave"], "a failure is not kept");
    let error = invoke(
        &service,
        "main",
        "web_search",
        json!({"query": "a", "freshness": "new"}),
    )
    .error(400);
    assert!(error.contains("day, week, month or year"));
}

#[test]
fn the_config_says_what_a_provider_lacks() {
    let engines = |text: &str, variables: &[(&str, &str)]| {
        let providers = parse_with(text, variables).web_search.providers;
        providers.map(|all| Vec::from_iter(all.iter().map(|provider| provider.engine.name())).join(" "))
    };
    assert_eq!(engines("{}", &[]).unwrap(), "duckduckgo");
    assert_eq!(
        engines("{}", &[("TAVILY_API_KEY", KEY), ("BRAVE_API_KEY", KEY)]).unwrap(),
        "brave tavily"
    );
    assert_eq!(
        engines(
            "{plugins: {entries: {brave: {enabled: false}}}}",
            &[("BRAVE_API_KEY", KEY)]
        )
        .unwrap(),
        "duckduckgo"
    );
    assert!(
        engines("{tools: {web: {search: {enabled: false}}}}", &[])
            .unwrap_err()
            .contains("enabled")
    );
    assert!(
        engines("{}", &[("PERPLEXITY_API_KEY", "sk-or-123456")])
            .unwrap_err()
            .contains("OpenRouter")
    );
    let (tavily, gemini) = (
        "{tools: {web: {search: {provider: 'tavily'}}}}",
        "{tools: {web: {search: {provider: 'gemini'}}}}",
    );
    assert!(
        engines(tavily, &[("BRAVE_API_KEY", KEY)])
            .unwrap_err()
            .contains("set TAVILY_API_KEY")
    );
    assert_finding(&parse_with(tavily, &[]), "tools.web.search.provider", "TAVILY_API_KEY");
    assert_eq!(engines(gemini, &[("BOCHA_API_KEY", KEY)]).unwrap(), "bocha");
    assert_finding(&parse_with(gemini, &[]), "tools.web.search.provider", "is not one of");
}
