//! `tools.web.search`.

use std::time::Duration;

use crate::config::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct WebSearch {
    /// Those to try, in order; or why there is no search, and what to set.
    pub providers: Result<Vec<SearchProvider>, String>,
    pub max_results: usize,
    /// For each provider.
    pub timeout: Duration,
    pub cache_life: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SearchProvider {
    pub engine: SearchEngine,
    pub base_url: String,
    pub key: Option<Secret>,
    /// More parameters of each request.
    pub options: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchEngine {
    Brave,
    Perplexity,
    Tavily,
    Bocha,
    Searxng,
    DuckDuckGo,
}

impl SearchEngine {
    /// In the order of choice when the config names none.
    pub const ALL: [Self; 6] = [
        Self::Brave,
        Self::Perplexity,
        Self::Tavily,
        Self::Bocha,
        Self::Searxng,
        Self::DuckDuckGo,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Brave => "brave",
            Self::Perplexity => "perplexity",
            Self::Tavily => "tavily",
            Self::Bocha => "bocha",
            Self::Searxng => "searxng",
            Self::DuckDuckGo => "duckduckgo",
        }
    }

    /// The variable of its key, if it takes one.
    pub fn key_variable(self) -> Option<&'static str> {
        match self {
            Self::Brave => Some("BRAVE_API_KEY"),
            Self::Perplexity => Some("PERPLEXITY_API_KEY"),
            Self::Tavily => Some("TAVILY_API_KEY"),
            Self::Bocha => Some("BOCHA_API_KEY"),
            Self::Searxng | Self::DuckDuckGo => None,
        }
    }
}
