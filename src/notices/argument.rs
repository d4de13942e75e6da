//! What a notice's fields may hold.

use super::Notice;
use crate::domain::{AgentId, QuestionId, RequestId, ScheduleId, SessionKey, TaskId};

pub trait Argument {
    fn into_notice(self) -> Notice;
}

impl Argument for Notice {
    fn into_notice(self) -> Notice {
        self
    }
}

impl Argument for String {
    fn into_notice(self) -> Notice {
        Notice::Verbatim(self)
    }
}

/// `None` is no words.
impl<T: Argument> Argument for Option<T> {
    fn into_notice(self) -> Notice {
        self.map(T::into_notice).unwrap_or_default()
    }
}

/// `a, b, c`.
impl<T: Argument> Argument for Vec<T> {
    fn into_notice(self) -> Notice {
        Notice::list(self.into_iter().map(T::into_notice))
    }
}

macro_rules! arguments {
    ($convert:expr => $($type:ty),*) => {
        $(impl Argument for $type {
            fn into_notice(self) -> Notice {
                $convert(self)
            }
        })*
    };
}

// A catalogue selects on a `bool` with `[true]` and `*[false]`, and on a number with `[one]` and `*[other]`.
arguments!(Notice::verbatim => bool, AgentId, QuestionId, RequestId, ScheduleId, SessionKey, TaskId);
arguments!(|number| Notice::Number(u64::from(number)) => u16, u32);
arguments!(|number| Notice::Number(number as u64) => usize);
arguments!(Notice::Number => u64);
