//! What an operator is asked to approve, and why a command needs that.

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
    }
}
