//! Workflow runs. A run is a task whose turns are driven by the step engine; these rows are what it has besides.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{AgentId, Delegation, QuestionId, TaskId, Timestamp, is_default};

/// Ends the key of an entry whose `reason` is a warning.
pub const WARNING_SUFFIX: &str = "#warning";

/// The store reads JSON 128 deep, and its rows add levels of their own around a value.
const MAX_DEPTH: usize = 64;

/// Refuses values that could be stored but not read back. `what` names them in the error.
pub fn check_depth<'a>(what: &str, values: impl IntoIterator<Item = &'a Value>) -> Result<(), String> {
    fn fits(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
            Value::Object(fields) => room > 0 && fields.values().all(|field| fits(field, room - 1)),
            _ => true,
        }
    }
    let fit = values.into_iter().all(|value| fits(value, MAX_DEPTH));
    fit.then_some(())
        .ok_or_else(|| format!("{what} is nested more than {MAX_DEPTH} deep"))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// None while it is only planned, as in a schedule.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: Option<TaskId>,
    pub source: Source,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Map<String, Value>,
    /// Where an operator's commands start. None is the home.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cwd: Option<PathBuf>,
    /// Whoever started it gave it environment variables, which are kept in memory only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_variables: bool,
    pub starter: Starter,
    /// The last answer that one of its agents gave in the chat.
    #[serde(default, skip_serializing_if = "is_default")]
    pub said: Option<LastAnswer>,
}

impl Run {
    pub fn new(source: Source, args: Map<String, Value>, starter: Starter) -> Self {
        Self {
            task: None,
            source,
            args,
            cwd: None,
            has_variables: false,
            starter,
            said: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LastAnswer {
    Message(u64),
    /// The agent chose silence.
    Nothing,
}

/// What a run does. Files are read by the engine, because the ledger reads none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// A name in `workflows/`, or a path.
    File(String),
    /// One message to one agent, who answers in the chat.
    Message { agent: AgentId, text: String },
    /// What followed `/save` or `/hub`, and the agent to ask if it names none.
    Hub { saves: bool, text: String, agent: AgentId },
}

impl Source {
    pub fn title(&self) -> String {
        super::Notice::from(self).to_string()
    }
}

/// Whose rights a run has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Starter {
    /// Its commands are not confined, and it may ask any agent.
    Operator,
    /// Anybody else in a chat. It is confined as the chat's bound agent is.
    Person,
    /// It is confined as its agent is, and may ask whom that agent may.
    Agent,
}

/// One line of a run's log. The last line of a key says where that step or effect stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepEntry {
    pub seq: u64,
    pub at: Timestamp,
    /// A step's path, such as `loop/2/build`. What follows a `#` names one effect of that step.
    pub key: String,
    pub state: StepState,
    /// Attempts that have failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: u64,
    /// Why it was skipped or failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: Option<TaskId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: Option<QuestionId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: Value,
}

impl StepEntry {
    /// The ledger sets `seq` and `at`.
    pub fn new(key: &str, state: StepState) -> Self {
        let (at, key, reason) = (Timestamp::UNIX_EPOCH, key.into(), String::new());
        Self {
            seq: 0,
            at,
            key,
            state,
            failures: 0,
            reason,
            task: None,
            approval: None,
            value: Value::Null,
        }
    }

    pub fn done(key: &str, value: Value) -> Self {
        Self {
            value,
            ..Self::new(key, StepState::Completed)
        }
    }

    /// The step that it is about.
    pub fn step(&self) -> &str {
        self.key.split('#').next().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    Running,
    /// It may have changed the outside world.
    InFlight,
    /// For a task or a person.
    Waiting,
    Retrying,
    Completed,
    Failed,
    Skipped,
    Cancelled,
}

impl StepState {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Running | Self::InFlight | Self::Waiting | Self::Retrying)
    }
}

/// A child task that a run asks for.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub delegation: Delegation,
    /// None leaves it to the config.
    pub limit_ms: Option<u64>,
    pub manner: Manner,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Manner {
    Task,
    /// In the session that the agent keeps for the chat's hub turns.
    Hub,
    Prompt(ModelChoice),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelChoice {
    pub name: Option<String>,
    pub max_tokens: Option<u64>,
}

/// What a run asks a person, beside the [`super::Question`] of the same id. The names are Lobster's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Gate {
    pub prompt: String,
    pub items: Vec<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub preview: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub initiated_by: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub required_approver: Option<String>,
    /// The workflow itself names that approver, who then need not be an operator. A command's output cannot do that.
    #[serde(skip_serializing_if = "is_default")]
    pub entitles_approver: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub require_different_approver: bool,
    /// Set if it asks for input, not for a yes.
    #[serde(skip_serializing_if = "is_default")]
    pub response_schema: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub defaults: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub subject: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub response: Value,
}
