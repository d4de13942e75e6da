//! Identifiers.

use std::{borrow::Borrow, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

macro_rules! named_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl<T: AsRef<str> + ?Sized> From<&T> for $name {
            fn from(text: &T) -> Self {
                Self(text.as_ref().into())
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

named_id! {
    /// An agent's id in the config. It is safe as a file name and holds no colon.
    AgentId
}

named_id! {
    /// A conversation of one agent, spelt as in OpenClaw: `agent:<id>:<rest>`.
    SessionKey
}

impl SessionKey {
    pub fn new(agent: &AgentId, rest: impl fmt::Display) -> Self {
        Self(format!("agent:{agent}:{rest}").into())
    }

    /// A fresh session for a spawned task.
    pub fn subagent(agent: &AgentId) -> Self {
        Self::new(agent, format_args!("subagent:{}", uuid::Uuid::new_v4()))
    }

    /// A key from outside, if it has the right form.
    pub fn parse(text: &str) -> Option<Self> {
        let key = Self::from(text);
        key.parts().is_some().then_some(key)
    }

    pub fn agent(&self) -> AgentId {
        self.parts().map_or("", |(agent, _)| agent).into()
    }

    /// A rehearsal gets a session of its own, so that it never enters a real conversation's history.
    pub fn for_rehearsal(&self, rehearsal: bool) -> Self {
        match self.parts() {
            Some((agent, rest)) if rehearsal && !rest.starts_with("rehearsal:") => {
                Self::new(&agent.into(), format_args!("rehearsal:{rest}"))
            }
            _ => self.clone(),
        }
    }

    fn parts(&self) -> Option<(&str, &str)> {
        self.0
            .strip_prefix("agent:")?
            .split_once(':')
            .filter(|(agent, rest)| !agent.is_empty() && !rest.is_empty())
    }
}

/// Text that is not an id of the expected kind.
#[derive(Debug, thiserror::Error)]
#[error("\"{text}\" is not an id of the form {prefix}12")]
pub struct BadId {
    text: String,
    prefix: &'static str,
}

macro_rules! counted_id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("{}{}", $prefix, self.0))
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                let digits = text.strip_prefix($prefix).unwrap_or(text);
                digits.parse().map(Self).map_err(|_| BadId { text: text.into(), prefix: $prefix })
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    };
}

counted_id! {
    /// A unit of delegated work. Short, because people type it and models pay for it.
    TaskId, "t"
}

counted_id! {
    /// One message from outside and all the work that descends from it.
    RequestId, "r"
}

counted_id! {
    /// One run of a session, from its input until the model stops calling tools.
    TurnId, "u"
}

counted_id! {
    /// A question that only a person may answer.
    QuestionId, "a"
}

counted_id! {
    /// Tasks whose results wake their requester together. Those that one turn starts take that turn's number.
    BatchId, "u"
}

impl From<TurnId> for BatchId {
    fn from(turn: TurnId) -> Self {
        Self(turn.0)
    }
}

counted_id! {
    /// Work that starts at set times.
    ScheduleId, "s"
}
