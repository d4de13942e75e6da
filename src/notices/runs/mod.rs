//! Workflow runs, and agents that are other programs.

use crate::domain::*;

notices! {
    pub enum RunNotice {
        Skipped { step: String, why: String },
        Retried { step: String, why: String },
        PassedOver { step: String, why: String },
        MoreRemarks { count: usize },
        TimedOut { ms: String },
        NeedsOwnStep { tool: String, question: String },
        Interrupted,
        RunAgain { step: String },
        RunThis { agent: AgentId, why: String, script: String },
        VariablesLost,
        CommandsAreReal,
        NoOutput,
        CommandFailed { exit: Notice, said: String },
        TooMuchOutput { mib: usize },
        NotDealtWith { step: String, why: String },
        RestSkipped { step: String },
        StepFailed { step: String, why: String },
        NoVerdict,
        NoBranchCompleted,
        InItem { index: String, why: String },
        ApproveStep { step: String },
        Approve,
        YourAnswer,
        Denied { by: String, id: String },
        SaidNo { by: String, question: String },
        TaskEnded { agent: AgentId, id: TaskId, state: TaskState, summary: String },
        OverCostLimit { spent: String, limit: String },
        UnknownPrice { model: String },
        HubIsForPeople,
        Saved { files: String },
        OnlyOperatorsSetTriggers,
        TriggerSet { trigger: Notice },
        TriggerRemoved { file: String },
        TooManyHops { limit: u32 },
        TriggerCompleted { file: String, workflow: String, output: String },
        TriggerStopped { file: String, why: String },
        StartsAgentAndSaves { file: String, agent: AgentId, save: String },
        StartsAgent { file: String, agent: AgentId },
        StartsWorkflow { file: String, workflow: String },
        HubCleared { count: usize },
        HubRestored { count: usize },
        HubFile { name: String, bytes: String },
        HubFileBy { name: String, bytes: String, agent: String },
        RunEnded { title: String, id: TaskId, state: TaskState },
        FilesFrom { id: TaskId },
        Usage,
        NotJson { error: String },
        OpenQuote,
        TooManyOpen { limit: usize },
        NoLongerAwaited,
        NoSuchSession { key: SessionKey },
        BadStateKey { limit: usize },
        ProgramRestarted,
        ProgramSaidNothing,
        HubEmpty,
        NoWorkflowNear { name: String, nearest: String },
        NoWorkflowAtAll { name: String },
        NoWorkflowAmong { name: String, known: Vec<String> },
        NotTheOperators { name: String },
        ModelCallEnded { id: TaskId, state: TaskState, why: Notice },
        NeverMetSchema { why: String },
        UndeclaredArgument { name: String },
        TooManyItems { limit: usize },
        NoList { items: String, found: String },
        NoEnvironment { agent: AgentId },
        Title { name: String },
        NoSuchModel { name: String },
        PrintedNoJson { error: String },
        NotGiven { argument: String },
        LeadsBack { file: String, limit: usize },
        MessageHasTarget,
        OnlyInTurns { tool: String },
    }
}

/// A run's title.
impl From<&Source> for Notice {
    fn from(source: &Source) -> Self {
        match source {
            Source::File(file) => {
                let name = file.rsplit('/').next().unwrap_or(file).into();
                RunNotice::Title { name }.into()
            }
            Source::Message { text, .. } => Self::verbatim(text),
            Source::Hub { saves: true, text, .. } => Self::Verbatim(format!("/save {text}")),
            Source::Hub { text, .. } => Self::Verbatim(format!("/hub {text}")),
        }
    }
}
