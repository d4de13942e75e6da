use clawcrew::config::{Api, Config};

use crate::support::config::*;

fn chain(config: &Config, agent: &str, delegated: bool) -> Vec<String> {
    config.agents[agent]
        .models_for(delegated)
        .unwrap()
        .iter()
        .map(|model| model.name.clone())
        .collect()
}

#[test]
fn the_usual_variable_of_a_provider_is_enough() {
    for (variable, value, api, url) in [
        (
            "ANTHROPIC_API_KEY",
            "k",
            Api::AnthropicMessages,
            "https://api.anthropic.com",
        ),
        ("OPENAI_API_KEY", "k", Api::OpenaiResponses, "https://api.openai.com/v1"),
        (
            "GEMINI_API_KEY",
            "k",
            Api::GoogleGenerativeAi,
            "https://generativelanguage.googleapis.com/v1beta",
        ),
        (
            "DEEPSEEK_API_KEY",
            "k",
            Api::OpenaiCompletions,
            "https://api.deepseek.com",
        ),
        (
            "OPENROUTER_API_KEY",
            "k",
            Api::OpenaiCompletions,
            "https://openrouter.ai/api/v1",
        ),
        (
            "MOONSHOT_API_KEY",
            "k",
            Api::OpenaiCompletions,
            "https://api.moonshot.ai/v1",
        ),
        (
            "DASHSCOPE_API_KEY",
            "k",
            Api::OpenaiCompletions,
            "https://dashscope.aliyuncs.com/compatible-mode/v1",
        ),
        (
            "ZHIPUAI_API_KEY",
            "k",
            Api::OpenaiCompletions,
            "https://open.bigmodel.cn/api/paas/v4",
        ),
        ("OLLAMA_HOST", "box.test", Api::Ollama, "http://box.test:11434"),
        ("OLLAMA_HOST", ":9", Api::Ollama, "http://127.0.0.1:9"),
        ("OLLAMA_HOST", "https://box.test/", Api::Ollama, "https://box.test"),
    ] {
        let config = parse_with("{}", &[(variable, value)]);
        let model = &config.agents[0].models.as_ref().unwrap()[0];
        assert_eq!((model.provider.api, model.provider.base_url.as_str()), (api, url));
        let note = config.model_note.as_ref().unwrap();
        assert!(note.contains(variable) && note.contains(&model.name), "{note}");
    }
    let bare = parse_with("{}", &[("OPENAI_API_KEY", "")]);
    assert!(
        bare.agents[0]
            .models
            .as_ref()
            .unwrap_err()
            .contains("ANTHROPIC_API_KEY, OPENAI_API_KEY")
    );
}

#[test]
fn each_agent_gets_its_own_chain() {
    let config = parse(
        "{models: {providers: {p: {baseUrl: 'http://p.test/v1/', models: [{id: 'listed'}]}}},
          agents: {defaults: {model: {primary: 'p/a', fallbacks: ['Quick', 'openai/no-key']},
                              models: {'p/vendor/fast': {alias: 'quick'}}, subagents: {model: 'p/cheap'}},
                   entries: {inherits: {}, strict: {model: 'listed'}, own: {model: {fallbacks: ['sonnet']}},
                             split: {model: 'p/b', subagents: {model: {primary: 'p/c'}}}}}}",
    );
    assert_eq!(chain(&config, "inherits", false), ["p/a", "p/vendor/fast"]);
    assert_eq!(chain(&config, "inherits", true), ["p/cheap"]);
    assert_eq!(chain(&config, "strict", true), ["p/listed"]);
    assert_eq!(chain(&config, "own", false), ["p/a", "anthropic/claude-sonnet-5"]);
    assert_eq!(
        (chain(&config, "split", false), chain(&config, "split", true)),
        (vec!["p/b".into()], vec!["p/c".into()])
    );
    assert_eq!(config.agents[0].models.as_ref().unwrap()[1].id, "vendor/fast");
    assert_finding(&config, "agents.defaults.model.fallbacks[1]", "Set OPENAI_API_KEY");
    assert_eq!(config.model_note, None);
}

#[test]
fn a_listed_model_brings_its_limits_and_price() {
    let config = parse_with(
        "{models: {providers: {p: {baseUrl: 'http://p.test', apiKey: 'P_KEY', api: 'anthropic-messages', timeoutSeconds: 1.5,
            headers: {'X-Team': 'blue'}, models: [{id: 'm', input: ['text', 'image'], contextWindow: 9000, maxTokens: '800',
            cost: {input: 3, output: 15, cacheRead: 0.3}}]}}}, budgets: {daily: {usd: 1}}}",
        &[("P_KEY", "from-variable")],
    );
    let model = &config.agents[0].models.as_ref().unwrap()[0];
    assert_eq!(
        (model.window(), model.max_tokens, model.takes_images),
        (9000, Some(800), true)
    );
    assert_eq!(
        model.price(0).map(|price| (price.cache_read, price.cache_write)),
        Some((0.3, 3.0))
    );
    assert_eq!(model.provider.api_key.as_ref().unwrap().expose(), "from-variable");
    assert_eq!(
        (model.provider.idle_timeout.as_millis(), model.provider.headers.len()),
        (1500, 1)
    );
    assert_eq!(config.findings, []);
}

#[test]
fn a_model_that_cannot_be_used_disables_only_its_agent() {
    for (provider, model, words) in [
        (
            "baseUrl: 'http://p.test', apiKey: '${P_KEY}'",
            "p/m",
            "apiKey needs the variable P_KEY",
        ),
        ("baseUrl: '<your-endpoint>'", "p/m", "baseUrl is not a URL"),
        ("", "p/m", "baseUrl is missing"),
        (
            "baseUrl: 'http://p.test', api: 'bedrock-converse-stream'",
            "p/m",
            "Choose one of openai-completions",
        ),
        ("baseUrl: 'http://p.test'", "antropic/m", "Did you mean \"anthropic\""),
        ("baseUrl: 'http://p.test'", "bare", "provider/model"),
    ] {
        let agents = format!("agents: {{entries: {{a: {{model: '{model}'}}, b: {{}}}}}}");
        let config = parse(&format!("{{models: {{providers: {{p: {{{provider}}}}}}}, {agents}}}"));
        assert!(
            config.agents["a"].models.as_ref().unwrap_err().contains(words),
            "{:?}",
            config.agents["a"].models
        );
        assert_finding(&config, "agents.entries.a.model", words);
        assert!(config.agents["b"].models.is_ok());
    }
}
