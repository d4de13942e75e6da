//! The hub: its files, and the chat commands for them.

use crate::domain::*;

notices! {
    pub enum HubNotice {
        // Files
        BadName { name: String },
        NoFile { name: String },
        NoFileNear { name: String, nearest: String },
        NoBoard { id: String },
        NothingToShare,
        TooLarge { what: Notice, size: u64, limit: u64, advice: Notice },
        Shared,
        ShortenIt,
        NameFewer,
        AskForLess,
        Full { limit: usize },
        NothingCleared,
        Unusable { name: String, error: String },

        // Commands
        Usage,
        NameAFile,
        SayWhatToDo,
        NameAWorkflow,
        DebateTakesThree,
        NameAgents { most: usize },
        BadRounds { most: u32 },
    }
}
