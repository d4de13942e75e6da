//! Which providers `web_search` asks.

use std::time::Duration;

use crate::config::{SearchEngine, SearchProvider, WebSearch, source::Field};

const MINUTE: Duration = Duration::from_secs(60);

pub fn read(root: Field<'_>) -> WebSearch {
    let search = root.at("tools.web.search");
    // Each is read, so that no key of one that is not chosen is listed as unknown or left unhidden.
    let all = SearchEngine::ALL.map(|engine| (engine, provider(root, engine)));
    let providers = choose(search.get("provider"), all);
    WebSearch {
        providers: if search.get("enabled").is_off() {
            Err("tools.web.search.enabled is false".into())
        } else {
            providers
        },
        max_results: search.get("maxResults").count(1).unwrap_or(5),
        timeout: search
            .get("timeoutSeconds")
            .seconds()
            .filter(|time| !time.is_zero())
            .unwrap_or(MINUTE / 2),
        cache_life: search.get("cacheTtlMinutes").duration(MINUTE).unwrap_or(15 * MINUTE),
    }
}

/// None if nothing is set for it, and an error if what is set cannot be used.
type Candidate = Option<Result<SearchProvider, String>>;

fn choose(named: Field<'_>, all: [(SearchEngine, Candidate); 6]) -> Result<Vec<SearchProvider>, String> {
    if let Some(name) = named.text() {
        if let Some((engine, candidate)) = all.iter().find(|(engine, _)| engine.name().eq_ignore_ascii_case(&name)) {
            let unset = || Err(format!("set {}", engine.key_variable().unwrap_or("SEARXNG_BASE_URL")));
            return candidate
                .clone()
                .unwrap_or_else(unset)
                .map(|provider| vec![provider])
                .map_err(|why| {
                    named.warn(format!("cannot be used, so web_search is off: {why}"));
                    format!("tools.web.search.provider is {name}, which cannot be used: {why}")
                });
        }
        let ours = SearchEngine::ALL.map(SearchEngine::name).join(", ");
        named.unsupported(format!("is not one of {ours}, so one of those is chosen by its key"));
    }
    let [configured @ .., (_, keyless)] = all;
    let mut candidates = Vec::from_iter(configured.into_iter().filter_map(|(_, candidate)| candidate));
    // Whoever has set up a provider may not want queries to go to another.
    if candidates.is_empty() {
        candidates.extend(keyless);
    }
    match Vec::from_iter(candidates.iter().flatten().cloned()) {
        usable if usable.is_empty() => {
            let why = candidates.into_iter().find_map(Result::err);
            Err(why.unwrap_or_else(|| "no search provider is set; see tools.web.search.provider".into()))
        }
        usable => Ok(usable),
    }
}

fn provider(root: Field<'_>, engine: SearchEngine) -> Candidate {
    let (name, search, context) = (engine.name(), root.at("tools.web.search"), root.context);
    let plugin = root
        .get("plugins")
        .optional_object()
        .get("entries")
        .optional_object()
        .entry(name)
        .optional_object();
    // OpenClaw's present place for these keys, then its earlier one.
    let setting = |key| plugin.at("config.webSearch").get(key).or(search.get(name).get(key));
    let problem = |field: Field<'_>, key: &str, why: String| {
        field.warn(&why);
        format!("the {key} of {name} {why}")
    };
    let (usual_url, url_variable, options): (_, _, &[(&str, &str)]) = match engine {
        SearchEngine::Brave => (Some("https://api.search.brave.com"), None, &[]),
        SearchEngine::Perplexity => (Some("https://api.perplexity.ai"), None, &[]),
        SearchEngine::Tavily => (Some("https://api.tavily.com"), Some("TAVILY_BASE_URL"), &[]),
        SearchEngine::Bocha => (Some("https://api.bochaai.com"), None, &[]),
        SearchEngine::Searxng => (
            None,
            Some("SEARXNG_BASE_URL"),
            &[("categories", "categories"), ("language", "language")],
        ),
        SearchEngine::DuckDuckGo => (Some("https://html.duckduckgo.com"), None, &[("region", "kl")]),
    };
    let options = options
        .iter()
        .filter_map(|(key, parameter)| Some((*parameter, setting(key).text()?)))
        .collect();
    let in_variable = url_variable.and_then(|variable| context.env.get(variable));
    if let Some(url) = in_variable.and_then(|url| url::Url::parse(url).ok()) {
        context.hide(url.password().unwrap_or_default());
    }
    let usual_url = in_variable
        .or(usual_url)
        .map(|url| Ok(url.trim().trim_end_matches('/').to_owned()));
    let url = setting("baseUrl")
        .url()
        .map(|url| url.map_err(|why| problem(setting("baseUrl"), "baseUrl", why)));
    let key = engine.key_variable().map(|variable| {
        let key = setting("apiKey");
        let key = if engine == SearchEngine::Brave {
            key.or(search.get("apiKey"))
        } else {
            key
        };
        let written = key
            .secret()
            .map(|secret| secret.map_err(|why| problem(key, "apiKey", why)));
        written.or(context.secret_from(&[variable]).map(Ok))
    });
    if plugin.get("enabled").is_off() {
        return None;
    }
    let key = match key {
        Some(key) => key?.map(Some),
        None => Ok(None),
    };
    Some(url.or(usual_url)?.and_then(|base_url| match key? {
        Some(key) if engine == SearchEngine::Perplexity && key.expose().starts_with("sk-or-") => {
            Err("perplexity needs a key of its own in PERPLEXITY_API_KEY, not OpenRouter's".into())
        }
        key => Ok(SearchProvider {
            engine,
            base_url,
            key,
            options,
        }),
    }))
}
