//! Models and who serves them.

use std::{sync::Arc, time::Duration};

use crate::{
    config::{Secret, prices},
    domain::{Price, Spend, Thinking, Usage},
};

/// Calls at once to a server on somebody's own machine. More would wait there unheard, until they timed out.
pub const LOCAL_CALLS: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// `provider/id`.
    pub name: String,
    /// What the provider calls it.
    pub id: String,
    pub provider: Arc<Provider>,
    pub context_window: Window,
    /// The cap on one reply, if the config sets one.
    pub max_tokens: Option<u64>,
    pub takes_images: bool,
    /// Its `cost` in the config. Ask [`Model::price`].
    pub cost: Option<Price>,
    /// It takes a thinking level.
    pub reasons: bool,
    /// None leaves it to the provider.
    pub thinking: Option<Thinking>,
}

/// What the config says of a context window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    Set(u64),
    /// The catalogue's holds, or else `guess`; either only up to `cap`.
    Unset {
        guess: u64,
        cap: u64,
    },
}

impl Model {
    /// Its context window, in tokens.
    pub fn window(&self) -> u64 {
        match self.context_window {
            Window::Set(tokens) => tokens,
            Window::Unset { guess, cap } => prices::context_window(self).unwrap_or(guess).min(cap),
        }
    }

    /// Its rates for a request of `input` tokens: the config's, or else the catalogue's.
    pub fn price(&self, input: u64) -> Option<Price> {
        self.cost.or_else(|| prices::price(self, input))
    }

    /// What one call to it comes to.
    pub fn spend(&self, usage: Usage) -> Spend {
        Spend::of_call(usage, self.price(usage.input))
    }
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
