//! The sections that stand alone: limits, budgets, the gateway and the like.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use jiff::tz::TimeZone;

use super::tool_names;
use crate::{
    config::{
        Budget, Budgets, Compaction, Gateway, HostRule, Limits, NameList, NameRule, SkillEntry, Skills, WebFetch,
        env::is_variable_name, source::Field,
    },
    domain::Language,
};

const PORT: u16 = 18789;
const CALLS_PER_REQUEST: u64 = 1000;

/// `env.vars`, and the variables written straight into `env`.
pub fn variables(root: Field<'_>) -> Vec<(String, String)> {
    let env = root.get("env");
    let mut variables = Vec::new();
    for (name, field) in env
        .entries()
        .filter(|(name, _)| *name != "vars")
        .chain(env.get("vars").entries())
    {
        if !is_variable_name(name) {
            field.unsupported("is not supported, and is ignored");
        } else if let Some(value) = field.text().filter(|value| !value.contains("${")) {
            root.context.hide_if_sensitive(name, &value);
            variables.push((name.into(), value));
        }
    }
    variables
}

pub fn limits(root: Field<'_>, defaults: Field<'_>) -> Limits {
    let (usual, subagents, store) = (Limits::default(), defaults.get("subagents"), root.get("store"));
    let unless_zero = |field: Field<'_>, usual| field.seconds().map_or(usual, |time| (!time.is_zero()).then_some(time));
    Limits {
        max_spawn_depth: subagents.get("maxSpawnDepth").count(0).unwrap_or(usual.max_spawn_depth),
        max_children: subagents
            .get("maxChildrenPerAgent")
            .count(1)
            .unwrap_or(usual.max_children),
        run_timeout: unless_zero(subagents.get("runTimeoutSeconds"), usual.run_timeout),
        max_concurrent: defaults
            .get("maxConcurrent")
            .whole(1..=100_000)
            .unwrap_or(usual.max_concurrent),
        max_steps: defaults.get("maxSteps").count(1).unwrap_or(usual.max_steps),
        max_hops: root.at("budgets.request.hops").count(0).unwrap_or(usual.max_hops),
        progress_every: unless_zero(defaults.get("progressSeconds"), usual.progress_every),
        outage: defaults
            .get("outageMinutes")
            .duration(Duration::from_secs(60))
            .unwrap_or(usual.outage),
        retention: store
            .get("retentionDays")
            .duration(Duration::from_secs(24 * 3600))
            .unwrap_or(usual.retention),
        backups: store.get("backups").count(0).unwrap_or(usual.backups),
        min_free_bytes: store.get("minFreeMb").megabytes().unwrap_or(usual.min_free_bytes),
    }
}

pub fn overall_budgets(root: Field<'_>) -> Budgets {
    let mut budgets = budgets(root.get("budgets"), root.absent());
    budgets.request.model_calls.get_or_insert(CALLS_PER_REQUEST);
    budgets
}

pub fn budgets(own: Field<'_>, usual: Field<'_>) -> Budgets {
    let [request, daily] = ["request", "daily"].map(|span| budget(own.get(span), usual.get(span)));
    Budgets { request, daily }
}

pub fn budget(own: Field<'_>, usual: Field<'_>) -> Budget {
    let [calls, tokens, usd] = ["modelCalls", "tokens", "usd"].map(|key| own.get(key).or(usual.get(key)));
    let most = 0..=1 << 53;
    let budget = Budget {
        model_calls: calls.whole(most.clone()),
        tokens: tokens.whole(most),
        usd: usd.amount(),
    };
    // Elsewhere an unset variable means the default. Here that would lift the limit.
    for (field, read) in [
        (calls, budget.model_calls.is_some()),
        (tokens, budget.tokens.is_some()),
        (usd, budget.usd.is_some()),
    ] {
        if field.is_set() && !read && !field.has_error() {
            field.error("a limit must have a value. Write a number, or remove the key");
        }
    }
    budget
}

pub fn language(defaults: Field<'_>) -> Option<Language> {
    let options = [
        ("auto", None),
        ("en", Some(Language::English)),
        ("zh-CN", Some(Language::Chinese)),
        ("zh", Some(Language::Chinese)),
    ];
    defaults.get("language").choice(&options).flatten()
}

pub fn timezone(defaults: Field<'_>) -> TimeZone {
    let field = defaults.get("userTimezone");
    let unknown = |_| field.warn("is not a time zone, so this machine's is used. Write one such as \"Asia/Shanghai\"");
    let named = field.text().and_then(|name| TimeZone::get(&name).map_err(unknown).ok());
    named
        .or_else(|| TimeZone::get(field.context.env.get("TZ")?).ok())
        .unwrap_or_else(TimeZone::system)
}

pub fn compaction(defaults: Field<'_>) -> Compaction {
    let field = defaults.get("compaction").optional_object();
    let flush = field.get("memoryFlush");
    let reserves = ["reserveTokens", "reserveTokensFloor"].map(|key| field.get(key).count(0));
    Compaction {
        enabled: !field.get("enabled").is_false(),
        reserve_tokens: reserves.into_iter().max().flatten().filter(|&tokens| tokens > 0),
        keep_recent_tokens: field.get("keepRecentTokens").count(0),
        memory_flush: !if flush.is_object() { flush.get("enabled") } else { flush }.is_false(),
    }
}

pub fn gateway(root: Field<'_>) -> Gateway {
    let (field, auth) = (root.get("gateway"), root.at("gateway.auth").optional_object());
    if field.get("mode").text().is_some_and(|mode| mode != "local") {
        field
            .get("mode")
            .unsupported("is ignored: the service always runs on this machine");
    }
    if auth
        .get("mode")
        .text()
        .is_some_and(|mode| mode != "token" && mode != "password")
    {
        auth.get("mode").unsupported("is ignored: a token is always required");
    }
    let written = auth.get("token").or(auth.get("password"));
    let token = match written.secret() {
        Some(token) => token
            .map_err(|problem| written.warn(format!("{problem}. Until then, gateway.token is used")))
            .ok(),
        None => root.context.secret_from(&["OPENCLAW_GATEWAY_TOKEN"]),
    };
    let origin = |item: Field<'_>| {
        let origin = item
            .url()?
            .map_err(|_| item.warn("is ignored. Write a whole origin, such as https://example.com"));
        origin.ok()
    };
    let deny = NameList {
        key: "gateway.tools.deny".into(),
        patterns: tool_names::read(field.at("tools.deny")),
    };
    Gateway {
        listen: SocketAddr::new(
            bind(field),
            field.get("port").whole(0..=u16::MAX.into()).unwrap_or(PORT),
        ),
        token,
        allowed_origins: field
            .get("controlUi")
            .optional_object()
            .get("allowedOrigins")
            .items()
            .filter_map(origin)
            .collect(),
        tools: NameRule { allow: None, deny },
    }
}

fn bind(gateway: Field<'_>) -> IpAddr {
    let (field, custom, loopback) = (
        gateway.get("bind"),
        gateway.get("customBindHost"),
        Ipv4Addr::LOCALHOST.into(),
    );
    let address = match field.text().as_deref() {
        None | Some("loopback" | "localhost" | "auto") => Some(loopback),
        Some("lan") => Some(Ipv4Addr::UNSPECIFIED.into()),
        Some("custom") => custom.text().and_then(|host| host.parse().ok()),
        Some(host) => host.parse().ok(),
    };
    let tls = gateway.at("tls.enabled");
    match address {
        _ if tls.flag() == Some(true) => tls.warn("is not supported, so only loopback is served. Use a proxy for TLS"),
        Some(address) => return address,
        None => {
            field.warn("is not supported, so only loopback is served. Write \"loopback\", \"lan\" or an IP address")
        }
    }
    loopback
}

pub fn skills(root: Field<'_>) -> Skills {
    let section = root.get("skills");
    if !section.is_object() {
        return Skills::default();
    }
    let entry = |(name, field): (&str, Field<'_>)| {
        let enabled = !if field.is_object() { field.get("enabled") } else { field }.is_off();
        let field = if field.is_object() { field } else { field.absent() };
        let key = field
            .get("apiKey")
            .secret()
            .transpose()
            .map_err(|problem| format!("apiKey {problem}"));
        let (hosts, reveal) = (
            field.get("hosts").is_set().then(|| hosts(field.get("hosts"))),
            field.get("reveal").globs(),
        );
        let entry = match (key, field.get("env").secret_map()) {
            (Ok(api_key), Ok(env)) => SkillEntry {
                enabled,
                api_key,
                env,
                hosts,
                reveal,
            },
            (Err(problem), _) | (_, Err(problem)) => {
                if enabled {
                    field.warn(format!("is off: {problem}"));
                }
                SkillEntry {
                    enabled: false,
                    api_key: None,
                    env: Vec::new(),
                    hosts,
                    reveal,
                }
            }
        };
        (name.to_owned(), entry)
    };
    Skills {
        extra_dirs: section.at("load.extraDirs").paths(),
        entries: section.get("entries").entries().map(entry).collect(),
    }
}

pub fn hosts(list: Field<'_>) -> Vec<HostRule> {
    list.items()
        .filter_map(|item| item.text()?.parse().map_err(|how: &str| item.error(how)).ok())
        .collect()
}

pub fn web_fetch(root: Field<'_>) -> WebFetch {
    let (field, usual) = (root.at("tools.web.fetch"), WebFetch::default());
    let private = field
        .get("allowPrivateNetwork")
        .or(field.at("ssrfPolicy.dangerouslyAllowPrivateNetwork"));
    let cap = field.get("maxCharsCap").count(1).unwrap_or(usize::MAX);
    WebFetch {
        max_chars: field.get("maxChars").count(1).unwrap_or(usual.max_chars).min(cap),
        max_response_bytes: field
            .get("maxResponseBytes")
            .count(1)
            .unwrap_or(usual.max_response_bytes),
        max_document_bytes: field
            .get("maxDocumentBytes")
            .count(1)
            .unwrap_or(usual.max_document_bytes),
        max_redirects: field.get("maxRedirects").count(0).unwrap_or(usual.max_redirects),
        timeout: field
            .get("timeoutSeconds")
            .seconds()
            .filter(|time| !time.is_zero())
            .unwrap_or(usual.timeout),
        user_agent: field.get("userAgent").text(),
        allowed_hosts: field.at("ssrfPolicy.allowedHostnames").globs(),
        allow_private_network: private.flag() == Some(true),
    }
}
