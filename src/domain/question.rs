//! What work asks of people: approvals, a workflow's gates, and agents' own questions.

use serde::{Deserialize, Serialize};

use super::{Address, AgentId, Input, Job, QuestionId, SessionKey, Timestamp, Turn, is_default};

/// Something that only a person can decide or tell. Its job waits as a row until then.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub id: QuestionId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: QuestionKind,
    pub session: SessionKey,
    pub agent: AgentId,
    pub job: Job,
    pub chat: Address,
    #[serde(rename = "question")]
    pub text: String,
    /// Answers that its agent suggests. Any other is taken too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Vec<String>,
    pub asked: Timestamp,
    /// The ids of the chat's messages that ask it, by which a reply is known for an answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub posts: Vec<String>,
    /// The uptime at which it is asked again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remind_at: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reminded: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub decision: Option<Decision>,
}

impl Question {
    /// The option that an answer names, by its words or else by its number.
    pub fn option(&self, answer: &str) -> Option<&str> {
        let answer = answer.trim().trim_end_matches(['.', '。']).to_lowercase();
        let by_number = || self.options.get(answer.parse::<usize>().ok()?.checked_sub(1)?);
        let by_words = self.options.iter().find(|option| option.to_lowercase() == answer);
        by_words.or_else(by_number).map(String::as_str)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuestionKind {
    /// May a turn's next tool call run?
    #[default]
    Approval,
    /// May a workflow run go on? Here and for `Input`, the [`super::Gate`] of the same id has the details.
    Gate,
    /// A workflow run needs a value.
    Input,
    /// An agent called `ask`.
    Ask,
}

impl QuestionKind {
    /// It is answered in words, not with a yes or a no.
    pub fn takes_text(self) -> bool {
        matches!(self, Self::Input | Self::Ask)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// True also for any answer in words.
    pub approved: bool,
    pub by: String,
    pub at: Timestamp,
    /// To an agent's `ask`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer: Option<Input>,
}

/// A question as its session keeps track of it, until the job that asked has been given the decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingAnswer {
    pub question: QuestionId,
    pub job: Job,
    /// The turn that asked, once it has made way for the session's other work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended: Option<Box<Turn>>,
    /// That turn goes on as soon as the session is free.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decided: bool,
}

/// The arguments of the `ask` tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub question: String,
    pub options: Vec<String>,
}
