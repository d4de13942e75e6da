//! Schedules that cannot be made, or that miss a slot.

use crate::domain::*;

notices! {
    pub enum ScheduleNotice {
        Problem { id: ScheduleId, name: String, problem: Notice },
        Skipped { why: Notice },
        StillRunning { run: TaskId, state: TaskState },
        NoLongerAllowed { who: String, why: Notice },
        NoTeamChat,
        TooMany { limit: usize },
        Unknown { id: ScheduleId },
        NoNextSlot { why: String },
    }
}
