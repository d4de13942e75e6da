//! Amounts and states, which the notices of every subject mention.

use super::Argument;
use crate::domain::*;

notices! {
    pub enum Unit {
        Milliseconds { ms: u64 },
        Seconds { s: u64 },
        Minutes { m: u64, s: u64 },
        Hours { h: u64, m: u64 },
        State { state: String },
        Requests { count: usize },
        Tasks { count: usize },
        UnknownCost,
        Detailed { what: Notice, detail: Notice },
        PartlyUnknownCost { known: String },
    }
}

impl Unit {
    /// `what: detail`.
    pub fn detailed(what: impl Into<Notice>, detail: impl Into<Notice>) -> Notice {
        Notice::from(Unit::Detailed { what: what.into(), detail: detail.into() })
    }

    pub fn cost(spend: Spend) -> Notice {
        let known = format!("${:.4}", spend.priced_usd());
        match spend.usd() {
            Some(_) => Notice::Verbatim(known),
            None if spend.nano_usd == 0 => Unit::UnknownCost.into(),
            None => Unit::PartlyUnknownCost { known }.into(),
        }
    }

    /// `45s`, `3m 20s` or `2h 5m`.
    pub fn duration(ms: u64) -> Notice {
        Notice::from(match ms / 1000 {
            0 => Unit::Milliseconds { ms },
            s @ 1..60 => Unit::Seconds { s },
            s @ 60..3600 => Unit::Minutes { m: s / 60, s: s % 60 },
            s => Unit::Hours {
                h: s / 3600,
                m: s % 3600 / 60,
            },
        })
    }
}

impl Argument for TaskState {
    fn into_notice(self) -> Notice {
        let state = self.as_str().into();
        Unit::State { state }.into()
    }
}
