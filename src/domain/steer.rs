//! Messages for work that is under way.

use serde::{Deserialize, Serialize};

use super::{FileRef, Input, Job, QuestionId, is_default};

/// A message for an open task, kept by its session until the task's next model call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Steer {
    pub job: Job,
    /// The name of the person who sent it. None if the task's requester did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub person: Option<String>,
    pub input: Input,
}

/// Something that a task was told after it was given, worded for a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Amendment {
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<FileRef>,
}

/// When a task reads a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SteerDelivery {
    BeforeNextStep,
    AtStart,
    AfterApproval(QuestionId),
    /// Its agent is a program, which takes no message while it runs.
    AfterProgram,
    /// It had asked this, and has been given the message as the answer.
    AsAnswer(QuestionId),
}

/// `messages.queue.mode`: what becomes of a person's message while the agent still works on their last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueueMode {
    /// It joins that work before its next step.
    #[default]
    Steer,
    /// It gets a turn of its own afterwards.
    Followup,
    /// It gets a turn afterwards, together with the person's other waiting messages.
    Collect,
    /// That work is stopped.
    Interrupt,
}
