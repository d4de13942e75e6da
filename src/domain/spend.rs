//! What model calls use and cost.

use std::ops::{AddAssign, SubAssign};

use serde::{Deserialize, Serialize};

use super::is_default;

/// The tokens of one model call. `input` counts the whole prompt, cached parts included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: u64,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

/// A running total. Money is kept in whole nano-dollars, so that a reservation can be taken back exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spend {
    pub calls: u64,
    pub input: u64,
    pub output: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub nano_usd: u64,
    /// Calls to models with no price in the config. `nano_usd` leaves them out.
    #[serde(skip_serializing_if = "is_default")]
    pub unpriced_calls: u64,
    /// Tokens of the calls that handed out work or took in its results.
    #[serde(skip_serializing_if = "is_default")]
    pub coordination: u64,
}

impl Spend {
    pub fn of_call(usage: Usage, price: Option<Price>) -> Self {
        let fresh = usage.input.saturating_sub(usage.cache_read + usage.cache_write);
        let micro_usd = price.map_or(0.0, |price| {
            fresh as f64 * price.input
                + usage.output as f64 * price.output
                + usage.cache_read as f64 * price.cache_read
                + usage.cache_write as f64 * price.cache_write
        });
        Self {
            calls: 1,
            input: usage.input,
            output: usage.output,
            cache_read: usage.cache_read,
            nano_usd: (micro_usd * 1e3).round() as u64,
            unpriced_calls: price.is_none().into(),
            coordination: 0,
        }
    }

    pub fn tokens(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// The cost in dollars, unless some call had no price.
    pub fn usd(&self) -> Option<f64> {
        (self.unpriced_calls == 0).then(|| self.priced_usd())
    }

    pub fn priced_usd(&self) -> f64 {
        self.nano_usd as f64 / 1e9
    }

    /// The cost for people to read.
    pub fn cost(&self) -> String {
        match self.usd() {
            Some(usd) => format!("${usd:.4}"),
            None if self.nano_usd == 0 => "unknown".into(),
            None => format!("${:.4} + unknown", self.priced_usd()),
        }
    }

    fn combine(&mut self, other: Self, op: fn(u64, u64) -> u64) {
        self.calls = op(self.calls, other.calls);
        self.input = op(self.input, other.input);
        self.output = op(self.output, other.output);
        self.cache_read = op(self.cache_read, other.cache_read);
        self.nano_usd = op(self.nano_usd, other.nano_usd);
        self.unpriced_calls = op(self.unpriced_calls, other.unpriced_calls);
        self.coordination = op(self.coordination, other.coordination);
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.combine(other, u64::saturating_add);
    }
}

impl SubAssign for Spend {
    fn sub_assign(&mut self, other: Self) {
        self.combine(other, u64::saturating_sub);
    }
}

/// What one agent spent on one day.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DailySpend {
    pub day: jiff::civil::Date,
    pub agent: super::AgentId,
    pub spend: Spend,
}
