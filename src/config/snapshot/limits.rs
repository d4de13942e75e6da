//! How much work may cost, and how long it may take.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub max_spawn_depth: u32,
    /// Open tasks of one session.
    pub max_children: usize,
    /// None means no deadline.
    pub run_timeout: Option<Duration>,
    /// Model calls at once.
    pub max_concurrent: usize,
    /// Model calls in one turn.
    pub max_steps: u32,
    /// `budgets.request.hops`.
    pub max_hops: u32,
    /// `agents.defaults.progressSeconds`: how often a chat is told about long work. None means never.
    pub progress_every: Option<Duration>,
    /// `agents.defaults.outageMinutes`: how long work waits for a provider.
    pub outage: Duration,
    /// `store.retentionDays`: how long finished work stays in the store.
    pub retention: Duration,
    /// `store.backups`: how many daily backups are kept. 0 takes none.
    pub backups: usize,
    /// `store.minFreeMb`: new work is refused below this much free disk space.
    pub min_free_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_spawn_depth: 5,
            max_children: 20,
            run_timeout: Some(Duration::from_secs(7200)),
            max_concurrent: 32,
            max_steps: 300,
            max_hops: 8,
            progress_every: Some(Duration::from_secs(120)),
            outage: Duration::from_secs(360 * 60),
            retention: Duration::from_secs(30 * 24 * 3600),
            backups: 7,
            min_free_bytes: 64 << 20,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budgets {
    pub request: Budget,
    pub daily: Budget,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub model_calls: Option<u64>,
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

/// `agents.defaults.compaction`.
#[derive(Clone, Debug, PartialEq)]
pub struct Compaction {
    /// False leaves only the compaction that a provider's overflow error forces.
    pub enabled: bool,
    /// How much of the window to keep free, if the config says.
    pub reserve_tokens: Option<u64>,
    /// How much of the latest history stays word for word, if the config says.
    pub keep_recent_tokens: Option<u64>,
    /// Whether an agent gets a chance to write its memory first.
    pub memory_flush: bool,
}

impl Default for Compaction {
    fn default() -> Self {
        Self {
            enabled: true,
            reserve_tokens: None,
            keep_recent_tokens: None,
            memory_flush: true,
        }
    }
}
