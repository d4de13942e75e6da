//! Providers, their models, and what each model name in the config means.

mod choices;

use std::{cell::RefCell, collections::HashMap, sync::Arc, time::Duration};

use indexmap::IndexMap;

use super::{
    catalog::{self, KNOWN, Known},
    thinking,
};
use crate::{
    config::{
        Api, LOCAL_CALLS, Model, Pictures, Provider, Secret, Window,
        env::is_variable_name,
        source::{Field, misspelling_of},
    },
    domain::{Price, text},
};

/// Under two minutes, so that a hung call is noticed and retried within them.
const IDLE_TIMEOUT: Duration = Duration::from_secs(110);

const APIS: [(&str, Api); 5] = [
    ("openai-completions", Api::OpenaiCompletions),
    ("openai-responses", Api::OpenaiResponses),
    ("anthropic-messages", Api::AnthropicMessages),
    ("google-generative-ai", Api::GoogleGenerativeAi),
    ("ollama", Api::Ollama),
];

type Chain = Result<Vec<Arc<Model>>, String>;

/// What a provider's `models` says about one.
#[derive(Clone, Copy, Default)]
struct Listing {
    context_window: Option<u64>,
    max_tokens: Option<u64>,
    takes_images: Option<bool>,
    price: Option<Price>,
    reasons: Option<bool>,
}

struct Configured {
    provider: Result<Arc<Provider>, String>,
    listed: IndexMap<String, Listing>,
    /// For the models that it does not list.
    usual: Listing,
}

pub struct Models<'a> {
    defaults: Field<'a>,
    /// By name in lower case.
    providers: IndexMap<String, Configured>,
    aliases: HashMap<String, &'a str>,
    /// `params.maxTokens` of `agents.defaults.models`.
    reply_caps: HashMap<&'a str, u64>,
    context_cap: Option<u64>,
    note: RefCell<Option<String>>,
}

/// The service needs no model for a remote agent. A worker that lacks one says so as it starts.
fn complain(entry: Field<'_>, field: Field<'_>, problem: &str) {
    if entry.get("remote").flag() != Some(true) {
        field.warn(problem);
    }
}

impl<'a> Models<'a> {
    pub fn read(root: Field<'a>, defaults: Field<'a>) -> Self {
        let section = root.get("models").optional_object();
        section.accept(&["mode"]);
        let providers = section.get("providers").optional_object().entries();
        let providers = providers
            .map(|(name, field)| (name.to_lowercase(), configured(name, field, defaults)))
            .collect();
        let (mut aliases, mut reply_caps) = (HashMap::new(), HashMap::new());
        for (name, field) in defaults.get("models").optional_object().entries() {
            let field = field.optional_object();
            aliases.extend(field.get("alias").text().map(|alias| (alias.to_lowercase(), name)));
            // A wrong level is reported even if no agent runs on this model.
            thinking::level(field.at("params.thinking"));
            reply_caps.extend(field.at("params.maxTokens").count(1).map(|cap: u64| (name, cap)));
        }
        let context_cap = defaults.get("contextTokens").count(1);
        Self {
            defaults,
            providers,
            aliases,
            reply_caps,
            context_cap,
            note: RefCell::default(),
        }
    }

    pub fn note(&self) -> Option<String> {
        self.note.take()
    }

    pub fn for_agent(&self, entry: Field<'_>) -> Chain {
        let (own, usual) = (parts(entry.get("model")), parts(self.defaults.get("model")));
        // As in OpenClaw, an agent with a primary of its own falls back only on what it lists itself.
        let (primary, fallbacks) = if own.0.is_set() {
            own
        } else {
            (usual.0, own.1.or(usual.1))
        };
        self.chain(entry, primary, fallbacks)
            .unwrap_or_else(|| self.chosen_for_the_user(entry))
    }

    pub fn for_delegated(&self, entry: Field<'_>) -> Option<Vec<Arc<Model>>> {
        let shared = self.defaults.at("subagents.model");
        let shared = if parts(entry.get("model")).0.is_set() {
            shared.absent()
        } else {
            shared
        };
        let (primary, fallbacks) = parts(entry.at("subagents.model").or(shared));
        self.chain(entry, primary, fallbacks)?.ok()
    }

    pub fn pictures(&self) -> Pictures {
        let (primary, fallbacks) = parts(self.defaults.get("imageModel"));
        let named = self
            .chain(self.defaults, primary, fallbacks)
            .and_then(Result::ok)
            .unwrap_or_default();
        // To name a model here says that it takes pictures.
        let describers = named
            .iter()
            .map(|model| {
                Model {
                    takes_images: true,
                    ..(**model).clone()
                }
                .into()
            })
            .collect();
        Pictures {
            max_side: self
                .defaults
                .get("imageMaxDimensionPx")
                .whole(64..=8000)
                .unwrap_or(1200),
            describers,
        }
    }

    /// Those of the named models that can be called. None if none is named.
    fn chain(&self, entry: Field<'_>, primary: Field<'_>, fallbacks: Field<'_>) -> Option<Chain> {
        let (mut usable, mut problems) = (Vec::new(), Vec::new());
        for field in primary.items().chain(fallbacks.items()) {
            let Some(name) = field.text() else { continue };
            match self.model_of(entry, &name) {
                Ok(model) => usable.push(Arc::new(model)),
                Err(problem) => {
                    problems.push(format!("{} cannot be used: {problem}", text::clip(&name, 100)));
                    complain(entry, field, &problems[problems.len() - 1]);
                }
            }
        }
        if usable.is_empty() {
            problems.into_iter().next().map(Err)
        } else {
            Some(Ok(usable))
        }
    }

    /// With no model named: the first that the config lists, else that of the first provider set up in the environment.
    fn chosen_for_the_user(&self, entry: Field<'_>) -> Chain {
        let env = &self.defaults.context.env;
        let listed = self.providers.iter().filter_map(|(name, configured)| {
            let id = configured.listed.keys().next().map(String::as_str);
            let id = id.or_else(|| catalog::known(name)?.usual_model)?;
            Some((format!("{name}/{id}"), format!("models.providers has {name}")))
        });
        let ambient = KNOWN.iter().filter_map(|known| {
            let variable = signs_of(known).find(|variable| env.get(variable).is_some())?;
            Some((
                format!("{}/{}", known.names[0], known.usual_model?),
                format!("{variable} is set"),
            ))
        });
        let found = listed
            .chain(ambient)
            .find_map(|(name, why)| Some((self.model_of(entry, &name).ok()?, why)));
        let Some((model, why)) = found else {
            let variables = KNOWN.iter().filter(|known| known.usual_model.is_some());
            let variables: Vec<_> = variables.filter_map(|known| signs_of(known).next()).collect();
            let problem = format!(
                "no model is set. Set agents.defaults.model, or one of {}",
                variables.join(", ")
            );
            complain(entry, self.defaults, &problem);
            return Err(problem);
        };
        self.note.replace(Some(format!(
            "Using {}, because {why}. agents.defaults.model chooses another.",
            model.name
        )));
        Ok(vec![Arc::new(model)])
    }

    fn model(&self, written: &str) -> Result<Model, String> {
        let name = self.full_name(written)?;
        let (provider_name, id) = name
            .split_once('/')
            .filter(|(_, id)| !id.is_empty())
            .ok_or(NEEDS_PROVIDER)?;
        let provider_name = provider_name.to_lowercase();
        let known = catalog::known(&provider_name);
        let (provider, listing) = match self.providers.get(&provider_name) {
            Some(configured) => (
                configured.provider.clone()?,
                *configured.listed.get(id).unwrap_or(&configured.usual),
            ),
            None if known.is_some() => (
                provider(&provider_name, self.defaults.absent(), self.defaults)?,
                Listing::default(),
            ),
            None => return Err(self.unknown_provider(&provider_name)),
        };
        let alike = known.or_else(|| catalog::known("ollama").filter(|_| provider.api == Api::Ollama));
        let cap = self.context_cap.unwrap_or(u64::MAX);
        let guess = alike.map_or(catalog::USUAL_CONTEXT_WINDOW, |known| known.context_window);
        let set = listing.context_window.map(|tokens| Window::Set(tokens.min(cap)));
        // OpenRouter's own models have its name in their ids.
        let id = if provider_name == "openrouter" && !id.contains('/') {
            format!("openrouter/{id}")
        } else {
            id.into()
        };
        Ok(Model {
            reasons: listing.reasons.unwrap_or_else(|| thinking::takes_a_level(&id)),
            thinking: None,
            id,
            provider,
            context_window: set.unwrap_or(Window::Unset { guess, cap }),
            max_tokens: self.reply_caps.get(name.as_str()).copied().or(listing.max_tokens),
            takes_images: listing
                .takes_images
                .unwrap_or(known.is_some_and(|known| known.takes_images)),
            cost: listing.price,
            name,
        })
    }

    fn full_name(&self, written: &str) -> Result<String, String> {
        if let Some(name) = self.aliases.get(&written.to_lowercase()) {
            return Ok((*name).into());
        }
        if written.contains('/') {
            return Ok(written.into());
        }
        let lister = self
            .providers
            .iter()
            .find(|(_, configured)| configured.listed.contains_key(written));
        let name = lister
            .map(|(provider, _)| format!("{provider}/{written}"))
            .or_else(|| catalog::full_name(written));
        name.ok_or_else(
            || match text::nearest(written, self.aliases.keys().map(String::as_str)) {
                Some(alias) => format!("it is no alias. Did you mean \"{alias}\"?"),
                None => NEEDS_PROVIDER.into(),
            },
        )
    }

    fn unknown_provider(&self, name: &str) -> String {
        let names = self
            .providers
            .keys()
            .map(String::as_str)
            .chain(KNOWN.iter().map(|known| known.names[0]));
        match misspelling_of(name, names) {
            Some(near) => format!("there is no provider \"{name}\". Did you mean \"{near}\"?"),
            None => format!("there is no provider \"{name}\". Add it to models.providers with a baseUrl and an apiKey"),
        }
    }
}

const NEEDS_PROVIDER: &str = "it names no provider. Write it as provider/model";

/// The variables whose presence says that the user has set this provider up.
fn signs_of(known: &Known) -> impl Iterator<Item = &'static str> {
    let keys = if known.local { &[] } else { known.key_variables };
    keys.iter().copied().chain(known.url_variable.filter(|_| known.local))
}

/// The primary and the fallbacks, in either spelling.
fn parts(model: Field<'_>) -> (Field<'_>, Field<'_>) {
    if model.is_object() {
        (model.get("primary"), model.get("fallbacks"))
    } else {
        (model, model.absent())
    }
}

fn configured(name: &str, field: Field<'_>, defaults: Field<'_>) -> Configured {
    let provider = provider(&name.to_lowercase(), field, defaults);
    let (context_window, max_tokens) = (tokens(field.get("contextWindow")), tokens(field.get("maxTokens")));
    let usual = Listing {
        context_window,
        max_tokens,
        ..Listing::default()
    };
    let models = field.get("models");
    let listed = if models.is_object() {
        models
            .entries()
            .map(|(id, model)| (id.into(), listing(model, usual)))
            .collect()
    } else {
        let id = |model: Field<'_>| {
            if model.is_object() {
                model.get("id").text()
            } else {
                model.text()
            }
        };
        models
            .records()
            .filter_map(|(_, model)| Some((id(model)?, listing(model, usual))))
            .collect()
    };
    Configured {
        provider: provider.inspect_err(|problem| field.warn(format!("is off: {problem}"))),
        listed,
        usual,
    }
}

/// Tools that write configs put 0 for a size that they do not know.
fn tokens(field: Field<'_>) -> Option<u64> {
    field.count(0).filter(|&tokens| tokens > 0)
}

fn listing(model: Field<'_>, usual: Listing) -> Listing {
    if !model.is_object() {
        return usual;
    }
    model.accept(&["name"]);
    let (input, cost) = (model.get("input"), model.get("cost").optional_object());
    let [cache_read, cache_write] = ["cacheRead", "cacheWrite"].map(|key| cost.get(key).amount());
    let price = cost
        .get("input")
        .amount()
        .zip(cost.get("output").amount())
        .map(|(input, output)| Price {
            input,
            output,
            cache_read: cache_read.unwrap_or(input),
            cache_write: cache_write.unwrap_or(input),
        });
    Listing {
        context_window: tokens(model.get("contextTokens").or(model.get("contextWindow"))).or(usual.context_window),
        max_tokens: tokens(model.get("maxTokens")).or(usual.max_tokens),
        takes_images: input.is_set().then(|| input.texts().iter().any(|kind| kind == "image")),
        price,
        reasons: model.get("reasoning").flag(),
    }
}

/// `field` is its entry in `models.providers`, which a well-known provider need not have.
fn provider(name: &str, field: Field<'_>, defaults: Field<'_>) -> Result<Arc<Provider>, String> {
    let (context, known) = (field.context, catalog::known(name));
    let wrong = |key: &str, problem: String| format!("models.providers.{name}.{key} {problem}");
    let (api, url, headers) = (
        field.get("api").text(),
        field.get("baseUrl").url(),
        field.get("headers").secret_map(),
    );
    let (key, as_bearer) = (
        api_key(name, field.get("apiKey")),
        field.get("authHeader").flag() == Some(true),
    );
    let timeout = field
        .get("timeoutSeconds")
        .or(defaults.at("llm.idleTimeoutSeconds"))
        .seconds();
    let max_concurrent = field.get("maxConcurrent").count(1);

    let from_variable = known.and_then(|known| context.env.get(known.url_variable?));
    let from_variable = from_variable.map(|url| {
        if name == "ollama" {
            catalog::ollama_url(url)
        } else {
            url.into()
        }
    });
    let own_url = url
        .transpose()
        .map_err(|problem| wrong("baseUrl", problem))?
        .or(from_variable);
    let api = match (api, known.map(|known| known.api)) {
        (Some(api), _) => APIS
            .iter()
            .find(|(name, _)| *name == api)
            .map(|(_, api)| *api)
            .ok_or_else(|| {
                let names = APIS.map(|(name, _)| name).join(", ");
                wrong(
                    "api",
                    format!("\"{}\" is not supported. Choose one of {names}", text::clip(&api, 40)),
                )
            })?,
        // Servers that stand in for OpenAI seldom have its newer API.
        (None, Some(Api::OpenaiResponses)) if own_url.as_deref().is_some_and(|url| !catalog::is_openai(url)) => {
            Api::OpenaiCompletions
        }
        (None, api) => api.unwrap_or(Api::OpenaiCompletions),
    };
    let key = key.transpose().map_err(|problem| wrong("apiKey", problem))?;
    let api_key = key.or_else(|| context.secret_from(known?.key_variables));
    if let Some(known) = known.filter(|known| !known.local && api_key.is_none() && own_url.is_none()) {
        return Err(format!(
            "it has no key. Set {}, or models.providers.{name}.apiKey",
            known.key_variables[0]
        ));
    }
    let base_url = own_url.as_deref().or(known.map(|known| known.base_url));
    let base_url = base_url.ok_or_else(|| wrong("baseUrl", "is missing. Add the provider's address".into()))?;
    let mut headers = headers.map_err(|problem| wrong("headers:", problem))?;
    let has_own = headers
        .iter()
        .any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    if let Some(key) = api_key
        .as_ref()
        .filter(|_| as_bearer && !has_own && api == Api::AnthropicMessages)
    {
        headers.push(("authorization".into(), Secret::new(format!("Bearer {}", key.expose()))));
    }
    Ok(Arc::new(Provider {
        name: name.into(),
        api,
        base_url: base_url.trim_end_matches('/').into(),
        api_key,
        headers,
        idle_timeout: timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(IDLE_TIMEOUT),
        max_concurrent: max_concurrent.or(catalog::is_local_server(name, api, base_url).then_some(LOCAL_CALLS)),
    }))
}

/// What people give a local server that wants no key.
const PLACEHOLDER_KEYS: [&str; 9] = [
    "ollama",
    "lmstudio",
    "lm-studio",
    "litellm",
    "sglang",
    "not-needed",
    "anything",
    "placeholder",
    "unused",
];

fn api_key(provider: &str, field: Field<'_>) -> Option<Result<Secret, String>> {
    Some(field.secret()?.map(|key| {
        let written = key.expose();
        // OpenClaw takes the bare name of a variable here too.
        let named = is_variable_name(written)
            .then(|| field.context.secret_from(&[written]))
            .flatten();
        if named.is_none() && is_variable_name(written) && written.ends_with("_API_KEY") {
            field.warn("names a variable that is not set, so the name itself is sent as the key. Set it");
        }
        // Blanking out an ordinary word would garble messages and the files that agents read.
        if named.is_some() || written == provider || PLACEHOLDER_KEYS.contains(&written.to_lowercase().as_str()) {
            field.context.secrets.borrow_mut().remove(written);
        }
        named.unwrap_or(key)
    }))
}
