//! Models and who serves them.

use std::{sync::Arc, time::Duration};

use crate::{config::Secret, domain::Price};

/// Calls at once to a server on somebody's own machine. More would wait there unheard, until they timed out.
pub const LOCAL_CALLS: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// `provider/id`.
    pub name: String,
    /// What the provider calls it.
    pub id: String,
    pub provider: Arc<Provider>,
    pub context_window: u64,
    /// The cap on one reply, if the config sets one.
    pub max_tokens: Option<u64>,
    pub takes_images: bool,
    pub price: Option<Price>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Provider {
    pub name: String,
    pub api: Api,
    pub base_url: String,
    pub api_key: Option<Secret>,
    pub headers: Vec<(String, Secret)>,
    /// How long a call may stay silent.
    pub idle_timeout: Duration,
    /// Calls at once, if the config limits them or shows it to be a local server.
    pub max_concurrent: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    OpenaiCompletions,
    OpenaiResponses,
    AnthropicMessages,
    GoogleGenerativeAi,
    Ollama,
}

#[derive(Clone, Debug)]
pub struct Pictures {
    /// `agents.defaults.imageMaxDimensionPx`.
    pub max_side: u32,
    /// `agents.defaults.imageModel`, then its fallbacks. They describe pictures to models that cannot see them.
    pub describers: Vec<Arc<Model>>,
}
