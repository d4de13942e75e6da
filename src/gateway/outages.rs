//! What work waits for, and the providers that are down.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Result;
use crate::{
    domain::*,
    store::{
        Store,
        tables::{OUTAGES, WAITERS},
    },
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaitingOnView {
    /// `provider`, `person` or `tasks`.
    pub kind: String,
    /// All of it in a few words, to follow "waits for".
    pub text: String,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub cause: Option<OutageCause>,
    /// A step's inputs that have not completed, or the review of a task's result.
    pub tasks: Vec<TaskId>,
    /// The approval or question that a person has yet to decide.
    pub approval_id: Option<QuestionId>,
}

impl From<WaitingOn> for WaitingOnView {
    fn from(on: WaitingOn) -> Self {
        let text = on.to_string();
        match on {
            WaitingOn::Tasks { tasks } => Self {
                kind: "tasks".into(),
                text,
                tasks,
                ..Self::default()
            },
            WaitingOn::Provider(down) => Self {
                kind: "provider".into(),
                text,
                provider: Some(down.provider().into()),
                model: Some(down.model),
                cause: Some(down.cause),
                ..Self::default()
            },
            WaitingOn::Person { question, .. } => Self {
                kind: "person".into(),
                text,
                approval_id: Some(question),
                ..Self::default()
            },
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutageView {
    pub provider: String,
    /// The remote agent whose workers it fails. Null for the service's own calls.
    pub workers_of: Option<AgentId>,
    pub cause: OutageCause,
    /// The latest failure.
    pub error: String,
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    /// Tasks and messages that wait for it.
    pub waiting: usize,
}

/// The providers that work waits for.
pub(super) fn current(store: &Store) -> Result<Vec<OutageView>> {
    let mut views = Vec::new();
    for Outage {
        upstream,
        cause,
        error,
        since,
        ..
    } in OUTAGES.scan(&()).read(store)?
    {
        let waiting = WAITERS.scan(&upstream).read(store)?.len();
        let Upstream { provider, workers_of } = upstream;
        views.extend((waiting > 0).then_some(OutageView {
            provider,
            workers_of,
            cause,
            error: error.to_string(),
            since,
            waiting,
        }));
    }
    Ok(views)
}
