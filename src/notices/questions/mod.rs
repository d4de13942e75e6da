//! Questions and approvals.

use crate::domain::*;

notices! {
    pub enum QuestionNotice {
        Asks { id: QuestionId, agent: AgentId, text: String },
        NeedsApproval { id: QuestionId, agent: AgentId, text: String },
        RunNeedsApproval { id: QuestionId, run: Option<TaskId>, text: String },
        RunNeedsApprover { id: QuestionId, run: Option<TaskId>, text: String, who: String },
        RunNeedsInput { id: QuestionId, run: Option<TaskId>, text: String, schema: String },
        Awaited { id: QuestionId, words: bool, summary: String },
        StillWaiting { id: QuestionId },
        Listed { id: QuestionId, words: bool, text: String },
        Answered { id: QuestionId, agent: AgentId },
        Decided { id: QuestionId, approved: bool },
        NameOne,
        NothingToApprove,
        NothingToAnswer,
        OnlyOperators,
        NotDone { why: Notice },
        NoSuchQuestion { id: QuestionId },
        NotYours { id: QuestionId },
        AlreadyUsed { id: QuestionId, by: String, approved: bool },
        AlreadyAnswered { id: QuestionId, by: String },
        NoLongerAsked { id: QuestionId },
        NeedsWords { id: QuestionId },
        TakesNoWords { id: QuestionId },
        OnlyApprover { id: QuestionId, who: String },
        OtherApprover { id: QuestionId, who: String },
        NeedsResponse { id: QuestionId, schema: String },
        BadResponse { id: QuestionId, why: String },
    }
}
