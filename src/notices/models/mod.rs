//! Model providers and their replies.

use crate::domain::Notice;

notices! {
    pub enum ModelNotice {
        StayedBlank { model: String },
        StayedCut { model: String },
        WroteCallsAsText { model: String },
        ContentRefused { why: Notice },
        /// Why a task failed that wrapped up near a limit.
        Unfinished { limit: Notice },
        /// Goes with an answer or a report that was written near a limit.
        MayBeUnfinished { limit: Notice },
        StepLimit,
        TimeLimit,
        BudgetLimit,
        LengthLimit,
    }
}
