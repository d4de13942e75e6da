//! Model providers and their replies.

use crate::domain::Notice;

notices! {
    pub enum ModelNotice {
        CannotBeCalled { model: String },
        Unreachable { model: String },
        Status { model: String, status: u16 },
        Reported { model: String },
        Silent { model: String, time: Notice },
        Slow { model: String, time: Notice },
        BrokeOff { model: String },
        Garbled { model: String },
        Refused { model: String },
        TooLong { model: String },
        Noted { what: Notice, note: Notice },
        AsksToWait { time: Notice },
        CheckWindow,
        CheckSetup,
        CheckAddress,
        CheckKey,
        CheckMoonshotKey,
        CheckId,
        CheckApi,
        RaiseTimeout,
        AskForLess,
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
