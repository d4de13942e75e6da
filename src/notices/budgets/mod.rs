//! Limits on steps, spending and messages.

use crate::domain::*;

notices! {
    pub enum BudgetNotice {
        Steps { steps: u32 },
        UsedUp { limit: Notice, spent: Notice, daily: bool, key: Notice },
        Calls { count: u64 },
        Tokens { count: u64 },
        Dollars { amount: String },
        SpentAndNext { spent: Notice, next: Notice },
        AgentsKey { agent: AgentId, key: String },
        NoPrice { key: Notice, model: String },
        GuestRate { limit: u32 },
        TooManyMessages { why: Notice },
    }
}
