//! What an operator is asked to approve, why a command needs that, and how one ended.

use crate::domain::*;

notices! {
    pub enum ShellNotice {
        // What is to be approved
        Run { why: Notice, script: String },
        RunWithKeys { skill: String, why: Notice, script: String },
        Write { command: String, why: Notice, input: String },
        Repeat { tool: String, arguments: String },

        // Why
        AlwaysAsked { source: Option<Notice> },
        InputAsked,
        NoCommands { agent: AgentId, source: Option<Notice> },
        NoMatch { source: Option<Notice>, why: Notice },
        Tightened { file: String },
        OpenQuote,
        Unlisted { program: String },
        ShellSyntax { sign: String },
        CannotConfine,
        CannotHide { path: String },

        // How a command ended
        Exited { code: String },
        Signalled { signal: String },
        TimedOut,
        OverMemory { megabytes: u64 },
        OverProcesses { most: u64 },
        OverDisk { megabytes: u64 },
        OverFileSize,
        OverFreeSpace,
    }
}
