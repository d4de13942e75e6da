//! Messages for work that is under way, and stopping one task.

use crate::domain::*;

notices! {
    pub enum SteeringNotice {
        BeforeNextStep { id: TaskId },
        AtStart { id: TaskId },
        AfterApproval { id: TaskId, question: QuestionId },
        AfterProgram { id: TaskId },
        AsAnswer { id: TaskId, question: QuestionId },
        Delivered { id: TaskId, from: String, summary: String },
        NotDelivered { id: TaskId, from: String, summary: String },
        Unread { from: String, text: String },
        Joined { agent: AgentId, summary: String },
        GoesToAgent { id: TaskId },
        Superseded,
        Usage,
        NameOne,
        NoSuchTask { id: TaskId },
        NotYours { id: TaskId },
        NotSent { why: Notice },
        HasEnded { id: TaskId },
        TakesNoMessages { id: TaskId },
        TooManyUnread { id: TaskId, count: usize },
        Stopped { id: TaskId },
        NothingToStop { id: TaskId },
        NotATask { word: String },
    }
}
