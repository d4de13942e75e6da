//! What a task's result had to pass.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::*;

/// Only the runtime writes this.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CheckView {
    pub command: String,
    /// The task has completed, with a result that passed it.
    pub passed: bool,
    /// Oldest first.
    pub runs: Vec<CheckRunView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CheckRunView {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub passed: bool,
    /// The start and the end of what the command printed.
    pub output: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReviewView {
    pub agent_id: AgentId,
    /// The task has completed, with a result that this agent approved.
    pub approved: bool,
    /// Oldest first.
    pub rounds: Vec<ReviewRoundView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReviewRoundView {
    /// The reviewer's task.
    pub task_id: TaskId,
    pub verdict: Verdict,
    pub summary: String,
}

impl CheckView {
    pub(super) fn of(task: &Task) -> Option<Self> {
        let runs = task.acceptance.checks.iter().cloned();
        Some(Self {
            command: task.acceptance.check.clone()?,
            passed: task.passed_check().is_some(),
            runs: runs
                .map(|CheckRun { at, passed, output }| CheckRunView { at, passed, output })
                .collect(),
        })
    }
}

impl ReviewView {
    pub(super) fn of(task: &Task) -> Option<Self> {
        let rounds = task.acceptance.reviews.iter().map(|review| ReviewRoundView {
            task_id: review.task,
            verdict: review.verdict,
            summary: review.summary.clone(),
        });
        Some(Self {
            agent_id: task.acceptance.reviewer.clone()?,
            approved: task.approver().is_some(),
            rounds: rounds.collect(),
        })
    }
}
