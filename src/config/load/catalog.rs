//! Providers that need only their usual key variable.

use reqwest::Url;

use crate::config::Api::{self, *};

pub struct Known {
    /// The first is the one that we show.
    pub names: &'static [&'static str],
    pub api: Api,
    pub base_url: &'static str,
    /// The variable that the vendor's own clients take another address from.
    pub url_variable: Option<&'static str>,
    pub key_variables: &'static [&'static str],
    /// It runs on the user's own machine and needs no key.
    pub local: bool,
    /// What to use when the config names no model.
    pub usual_model: Option<&'static str>,
    /// On the low side for its current models: a guess that is too low only compacts early.
    pub context_window: u64,
    pub takes_images: bool,
}

pub const USUAL_CONTEXT_WINDOW: u64 = 128_000;

const fn hosted(
    names: &'static [&'static str],
    base_url: &'static str,
    key_variables: &'static [&'static str],
    usual_model: Option<&'static str>,
) -> Known {
    Known {
        names,
        api: OpenaiCompletions,
        base_url,
        url_variable: None,
        key_variables,
        local: false,
        usual_model,
        context_window: USUAL_CONTEXT_WINDOW,
        takes_images: false,
    }
}

/// In the order in which the environment is searched for a model.
pub const KNOWN: &[Known] = &[
    Known {
        api: AnthropicMessages,
        url_variable: Some("ANTHROPIC_BASE_URL"),
        context_window: 200_000,
        takes_images: true,
        ..hosted(
            &["anthropic"],
            "https://api.anthropic.com",
            &["ANTHROPIC_API_KEY"],
            Some("claude-sonnet-5"),
        )
    },
    Known {
        api: OpenaiResponses,
        url_variable: Some("OPENAI_BASE_URL"),
        takes_images: true,
        ..hosted(
            &["openai"],
            "https://api.openai.com/v1",
            &["OPENAI_API_KEY"],
            Some("gpt-5.5"),
        )
    },
    Known {
        api: GoogleGenerativeAi,
        context_window: 1_000_000,
        takes_images: true,
        ..hosted(
            &["google", "gemini"],
            "https://generativelanguage.googleapis.com/v1beta",
            &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            Some("gemini-3.5-flash"),
        )
    },
    hosted(
        &["deepseek"],
        "https://api.deepseek.com",
        &["DEEPSEEK_API_KEY"],
        Some("deepseek-v4-pro"),
    ),
    hosted(
        &["openrouter"],
        "https://openrouter.ai/api/v1",
        &["OPENROUTER_API_KEY"],
        Some("openrouter/auto"),
    ),
    hosted(
        &["moonshot"],
        "https://api.moonshot.ai/v1",
        &["MOONSHOT_API_KEY"],
        Some("kimi-k3"),
    ),
    // Keys from the mainland's platform work only there.
    hosted(
        &["moonshot-cn"],
        "https://api.moonshot.cn/v1",
        &["MOONSHOT_CN_API_KEY", "MOONSHOT_API_KEY"],
        Some("kimi-k3"),
    ),
    hosted(
        &["qwen", "dashscope", "modelstudio"],
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
        &["DASHSCOPE_API_KEY", "QWEN_API_KEY", "MODELSTUDIO_API_KEY"],
        Some("qwen3.5-plus"),
    ),
    hosted(
        &["zai", "z-ai", "z.ai"],
        "https://api.z.ai/api/paas/v4",
        &["ZAI_API_KEY", "Z_AI_API_KEY"],
        Some("glm-5.2"),
    ),
    hosted(
        &["zhipu"],
        "https://open.bigmodel.cn/api/paas/v4",
        &["ZHIPUAI_API_KEY", "ZHIPU_API_KEY"],
        Some("glm-5.2"),
    ),
    Known {
        api: Ollama,
        url_variable: Some("OLLAMA_HOST"),
        local: true,
        context_window: 32_768,
        ..hosted(
            &["ollama"],
            "http://127.0.0.1:11434",
            &["OLLAMA_API_KEY"],
            Some("gemma4"),
        )
    },
    hosted(&["xai"], "https://api.x.ai/v1", &["XAI_API_KEY"], None),
    hosted(&["groq"], "https://api.groq.com/openai/v1", &["GROQ_API_KEY"], None),
    hosted(&["mistral"], "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"], None),
    hosted(
        &["together"],
        "https://api.together.xyz/v1",
        &["TOGETHER_API_KEY"],
        None,
    ),
    hosted(&["cerebras"], "https://api.cerebras.ai/v1", &["CEREBRAS_API_KEY"], None),
    hosted(
        &["fireworks"],
        "https://api.fireworks.ai/inference/v1",
        &["FIREWORKS_API_KEY"],
        None,
    ),
    hosted(
        &["nvidia"],
        "https://integrate.api.nvidia.com/v1",
        &["NVIDIA_API_KEY"],
        None,
    ),
    Known {
        api: AnthropicMessages,
        ..hosted(
            &["minimax"],
            "https://api.minimax.io/anthropic",
            &["MINIMAX_API_KEY"],
            None,
        )
    },
    Known {
        local: true,
        context_window: 32_768,
        ..hosted(&["lmstudio"], "http://localhost:1234/v1", &[], None)
    },
    Known {
        local: true,
        context_window: 32_768,
        ..hosted(&["vllm"], "http://127.0.0.1:8000/v1", &["VLLM_API_KEY"], None)
    },
];

pub fn known(provider: &str) -> Option<&'static Known> {
    KNOWN.iter().find(|known| known.names.contains(&provider))
}

/// The full name of a model that is given without its provider: one of OpenClaw's shorthands, or a vendor's own id.
pub fn full_name(model: &str) -> Option<String> {
    let shorthand = match model {
        "opus" => "claude-opus-5",
        "sonnet" => "claude-sonnet-5",
        "gpt" => "gpt-5.4",
        "gpt-mini" => "gpt-5.4-mini",
        "gpt-nano" => "gpt-5.4-nano",
        "gemini" => "gemini-3.1-pro-preview",
        "gemini-flash" => "gemini-3-flash-preview",
        "gemini-flash-lite" => "gemini-3.1-flash-lite",
        id => id,
    };
    let vendors = [
        ("claude-", "anthropic"),
        ("gpt-", "openai"),
        ("gemini-", "google"),
        ("deepseek-", "deepseek"),
    ];
    vendors
        .iter()
        .find(|(start, _)| shorthand.starts_with(start))
        .map(|(_, vendor)| format!("{vendor}/{shorthand}"))
}

/// Whether `url` is OpenAI's own, for any region.
pub fn is_openai(url: &str) -> bool {
    let is_theirs = |host: &str| host == "api.openai.com" || host.ends_with(".api.openai.com");
    Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(is_theirs))
}

/// Whether a provider runs its models itself, on hardware that serves few calls at once. Its address alone does not
/// tell: gateways to hosted models listen on this machine too.
pub fn is_local_server(name: &str, api: Api, url: &str) -> bool {
    const PROGRAMS: [&str; 7] = [
        "ollama",
        "llamacpp",
        "llamaserver",
        "llamafile",
        "lmstudio",
        "mlx",
        "koboldcpp",
    ];
    /// Those of Ollama and LM Studio.
    const PORTS: [u16; 2] = [11434, 1234];
    let Ok(url) = Url::parse(url) else { return false };
    let plain_name = name.replace(['-', '_', '.'], "");
    let is_one = api == Ollama
        || known(name).is_some_and(|known| known.local)
        || PROGRAMS.iter().any(|program| plain_name.contains(program))
        || url.port().is_some_and(|port| PORTS.contains(&port));
    is_one && url.host_str() != Some("ollama.com")
}

/// `OLLAMA_HOST` as a URL. Ollama lets it leave out the scheme, the port or the host.
pub fn ollama_url(host: &str) -> String {
    if host.contains("://") {
        return host.into();
    }
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    let name = if host.starts_with(':') { "127.0.0.1" } else { "" };
    format!("http://{name}{host}{}", if has_port { "" } else { ":11434" })
}
